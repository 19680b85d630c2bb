"""Each synthesizer against a slow, literal version of its definition."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, stats
from scipy.io import loadmat

import bench
from bench.synthesis.arrays import profile_source
from bench.synthesis.profile_files import default_bank
from darkbench_adapters import registry
from darkbench_reference.synth import lv, noise
from tests.support import without_pytorch
from tests.support.trees import picture

QUIET = {"exposure": 0, "shot_gain": 0, "read_sigma": 0, "quant_range": 0, "band_sigma": 0, "band_axis": "rows"}
SHARP = {"blur_sigma_x": 0, "blur_sigma_y": 0, "blur_angle": 0}


def literal_blur(image, p):
    y, x = np.mgrid[-10:11, -10:11]
    cos, sin = np.cos(p["blur_angle"]), np.sin(p["blur_angle"])
    turn = np.array([[cos, -sin], [sin, cos]])
    inverse = np.linalg.inv(turn @ np.diag([p["blur_sigma_x"] ** 2, p["blur_sigma_y"] ** 2]) @ turn.T)
    kernel = np.exp(-0.5 * (inverse[0, 0] * x * x + 2 * inverse[0, 1] * x * y + inverse[1, 1] * y * y))
    return ndimage.correlate(image.astype(float), kernel[..., None] / kernel.sum(), mode="mirror")


def literal_elvis(frames, p, rng):
    signal = np.broadcast_to(literal_blur(frames[0] * 2 ** p["exposure"], p), frames.shape)
    count, height, width, _ = frames.shape
    bands = rng.normal(0, p["band_sigma"], (count, height, 1, 3) if p["band_axis"] == "rows" else (count, 1, width, 3))
    additive = rng.normal(0, p["read_sigma"], frames.shape) + rng.uniform(0, p["quant_range"], frames.shape) + bands
    return p["shot_gain"] * rng.poisson(signal / p["shot_gain"]) / 255 + additive


def literal_lv(frames, p, rng):
    grid = np.linspace(0, 1, 100_001) ** 2
    curve = (1 + p["response_knee"]) / (1 + p["response_knee"] * np.maximum(grid, 1e-30) ** -p["response_exponent"])
    light = np.interp(p["beta"] * (p["alpha"] * frames / 255) ** p["gamma"], curve, grid)
    sampled = np.zeros(frames.shape[1:])
    sampled[0::2, 0::2, 0] = sampled[0::2, 1::2, 1] = sampled[1::2, 0::2, 1] = sampled[1::2, 1::2, 2] = 1
    mosaic = (
        np.clip(light + rng.normal(0, np.sqrt(p["shot_sigma"] ** 2 * light + p["read_sigma"] ** 2)), 0, 1) * sampled
    )
    square, cross = np.outer([1, 2, 1], [1, 2, 1]) / 4, np.array([[0, 1, 0], [1, 4, 1], [0, 1, 0]]) / 4
    planes = [
        ndimage.correlate(mosaic[..., k], kernel[None], mode="mirror")
        for k, kernel in enumerate((square, cross, square))
    ]
    return np.interp(np.stack(planes, -1), grid, curve)


def literal_cui(frames, p, rng):
    assert p["camera"] == 2
    camera = np.array([[0.838, -0.263, -0.0639], [-0.2887, 1.0725, 0.2496], [-0.0627, 0.1427, 0.5438]])
    to_xyz = np.array(
        [[0.4124564, 0.3575761, 0.1804375], [0.2126729, 0.7151522, 0.072175], [0.0193339, 0.119192, 0.9503041]]
    )
    product = camera @ to_xyz
    matrix = np.array([[product[i, j] / product[j].sum() for j in range(3)] for i in range(3)])
    gains = np.array([p["red_gain"], 1, p["blue_gain"]])
    x = np.maximum(0.5 - np.sin(np.arcsin(1 - 2 * (frames / 255)) / 3), 1e-8) ** p["gamma"]
    x = x @ matrix.T * p["gain"] / gains * p["darkness"]
    x = x + rng.normal(0, np.sqrt(np.maximum(p["shot_variance"] * x + p["read_variance"], 1e-8)))
    x = x + rng.uniform(-1, 1, x.shape) / (255 * p["bits"])
    return np.maximum((x * gains) @ np.linalg.inv(matrix).T, 1e-8) ** (1 / p["gamma"])


def literal_lin(frames, p, rng):
    count, _, width, _ = frames.shape
    y = p["alpha"] * (frames / 255) ** (1 / p["gamma"])
    z, spectrum = rng.standard_normal((3, count, 3)), np.zeros(frames.shape, complex)
    spectrum[:, 0, 0] = p["periodic_0"] * z[0]
    spectrum[:, 0, width // 4] = p["periodic_1"] * z[1] + 1j * p["periodic_2"] * z[2]
    spectrum[:, 0, 3 * width // 4] = spectrum[:, 0, width // 4].conj()
    bands = rng.normal(0, p["band_sigma"], (count, 1, width, 3)) + rng.normal(
        0, p["grey_band_sigma"], (count, 1, width, 1)
    )
    periodic = abs(np.fft.ifft2(spectrum, axes=(1, 2), norm="ortho"))
    return y + rng.normal(0, p["shot"] * y + p["read"]) + rng.uniform(0, p["quant_range"], y.shape) + bands + periodic


ELVIS = {
    "exposure": -1.5,
    "shot_gain": 2.0,
    "read_sigma": 0.02,
    "quant_range": 0.04,
    "band_sigma": 0.02,
    "band_axis": "rows",
}
ELVIS |= {"blur_sigma_x": 4.0, "blur_sigma_y": 1.0, "blur_angle": 0.6}
LV = {
    "alpha": 0.95,
    "beta": 0.7,
    "gamma": 2.0,
    "shot_sigma": 0.1,
    "read_sigma": 0.02,
    "response_exponent": 0.8,
    "response_knee": 0.5,
}
CUI = {"gamma": 2.6, "camera": 2, "gain": 0.8, "red_gain": 2.2, "blue_gain": 1.6, "darkness": 0.1, "bits": 12}
CUI |= {"shot_variance": 0.002, "read_variance": 4e-6}
LIN = {
    "alpha": 0.25,
    "gamma": 0.6,
    "shot": 0.2,
    "read": 0.01,
    "quant_range": 0.03,
    "band_sigma": 0.01,
    "grey_band_sigma": 0.008,
}
LIN |= {"periodic_0": 0.3, "periodic_1": 0.4, "periodic_2": 0.2}
CASES = {
    "ours": ("ours", ELVIS, literal_elvis),
    "ours, columns": ("ours", ELVIS | {"band_axis": "columns"}, literal_elvis),
    "ours, under one photon": ("ours", ELVIS | {"exposure": -3.5, "shot_gain": 30.0}, literal_elvis),
    "lv": ("lv", LV, literal_lv),
    "cui": ("cui", CUI, literal_cui),
    "lin": ("lin", LIN, literal_lin),
}


def correlations(residual):
    """With neighbours, far along each line, between channels and between frames."""
    shifts = [
        (0, 1, 0, 0),
        (0, 0, 1, 0),
        (0, 1, 1, 0),
        (0, 0, 2, 0),
        (0, 12, 0, 0),
        (0, 0, 12, 0),
        (0, 0, 0, 1),
        (1, 0, 0, 0),
    ]
    return np.array([(residual * np.roll(residual, shift, (0, 1, 2, 3))).mean() for shift in shifts]) / residual.var()


@pytest.mark.parametrize("case", CASES)
def test_mean_variance_and_structure_match_the_definition(case):
    name, profile, literal = CASES[case]
    frames = np.repeat(picture("scene", size=(32, 40))[None], 600, axis=0)
    fast = bench.darken(frames, name, profile=profile, seed=1).astype(float)
    slow = np.rint(255 * np.clip(literal(frames, profile, np.random.default_rng(1)), 0, 1))

    errors = (fast.mean(0) - slow.mean(0)) / np.sqrt((fast.var(0) + slow.var(0)) / len(frames) + 1e-9)
    assert abs(errors).max() < 5.5 and errors.std() < 1.2
    by_frame = fast.mean((1, 2)) - slow.mean((1, 2))
    assert (abs(by_frame.mean(0)) < 4 * stats.sem(by_frame)).all()
    assert fast.var(0).mean((0, 1)) == pytest.approx(slow.var(0).mean((0, 1)), rel=0.03)
    ours, theirs = (correlations(x - x.mean(0)) for x in (fast, slow))
    assert ours == pytest.approx(theirs, abs=0.02)
    assert abs(ours[-1]) < 0.01


@pytest.mark.parametrize("mean", [0, 0.002, 0.3, 1, 3.9, 4.1, 12, 900])
def test_photon_counts_follow_poisson(mean):
    count, key = 1_000_000, np.uint64(7)
    drawn = noise.poisson(
        np.full(count, mean, np.float32), noise.uniforms(count, key, 0, 0), noise.normals(count, key, 0, 1)
    )
    shares = np.bincount(drawn.astype(int)) / count
    assert shares == pytest.approx(stats.poisson.pmf(np.arange(len(shares)), mean), abs=2e-3)
    assert drawn.mean() == pytest.approx(mean, abs=4 * np.sqrt(mean / count))
    assert drawn.var() == pytest.approx(mean, rel=0.01, abs=2e-4)


@given(
    st.floats(0.3, 10),
    st.floats(0.3, 10),
    st.floats(-2, 2),
    st.floats(-3.5, 0),
    st.integers(1, 70),
    st.integers(1, 130),
)
def test_blur_is_within_a_level_of_the_exact_kernel(sigma_x, sigma_y, angle, exposure, height, width):
    frame = np.random.default_rng(height).integers(0, 256, (height, width, 3), np.uint8)
    profile = QUIET | {"exposure": exposure, "blur_sigma_x": sigma_x, "blur_sigma_y": sigma_y, "blur_angle": angle}
    errors = abs(bench.darken(frame, profile=profile) - literal_blur(frame * 2**exposure, profile))
    assert errors.max() <= 1  # half a level of rounding, and at most half from the dropped terms
    assert errors.size < 1000 or errors.mean() < 0.27  # rounding alone gives 0.25


def test_positive_angles_turn_from_right_toward_down():
    dot = np.zeros((41, 41, 3), np.uint8)
    dot[20, 20] = 255
    blurred = bench.darken(dot, profile=QUIET | {"blur_sigma_x": 4, "blur_sigma_y": 0.5, "blur_angle": np.pi / 4})
    assert blurred[23, 23, 0] > 5 and blurred[17, 23, 0] == 0


def test_blur_may_change_from_frame_to_frame():
    clip = np.stack([picture(1)] * 2)
    dark = bench.darken(clip, profile=QUIET | SHARP | {"blur_sigma_x": np.array([0, 5.0])})
    assert (dark[0] == clip[0]).all() and (dark[1] != clip[1]).any()


@pytest.mark.parametrize("name", registry.SYNTHESIZERS)
def test_pixels_follow_from_the_seed_however_the_clip_is_cut(name):
    clip = np.stack([picture(k, size=(300, 401)) for k in range(4)])
    clip.flags.writeable = False
    synthesizer = registry.synthesizer(name)
    profile = synthesizer.draw(np.random.default_rng(0), profile_source(name, None, None).bank_for([clip]), len(clip))
    whole = synthesizer.darken(clip, profile, seed=5)
    assert (whole == np.concatenate([synthesizer.darken(clip[k : k + 1], profile, 5, first=k) for k in range(4)])).all()
    assert (whole != synthesizer.darken(clip, profile, seed=6)).mean() > 0.1
    assert whole.mean() < clip.mean()


def test_any_number_of_threads_gives_the_same_pixels_without_pytorch():
    program = (
        "import hashlib, numpy",
        "clip = numpy.random.default_rng(0).integers(0, 256, (5, 360, 640, 3), 'uint8')",
        "print([hashlib.md5(bench.darken(clip, name, seed=3)).hexdigest() for name in ('lv', 'cui', 'lin', 'ours')])",
    )
    assert without_pytorch(*program, NUMBA_NUM_THREADS="1") == without_pytorch(*program, NUMBA_NUM_THREADS="5")


def test_random_draws_keep_to_their_published_ranges():
    rng = np.random.default_rng(0)
    ranges = {
        "ours-random": {
            "exposure": (-3.5, 0),
            "shot_gain": (0.1, 30),
            "band_sigma": (0, 0.03),
            "blur_angle": (0, np.pi / 2),
        },
        "lv": {
            "alpha": (0.9, 1),
            "beta": (0.5, 1),
            "gamma": (1.5, 5),
            "shot_sigma": (0, 0.16),
            "read_sigma": (0, 0.06),
        },
        "cui": {"gamma": (2, 3.5), "red_gain": (1.9, 2.4), "shot_variance": (0.0001, 0.012)},
        "lin": {"alpha": (0.05, 0.3), "gamma": (0.1, 1)},
    }
    for name, keys in ranges.items():
        bank = default_bank(name, registry.synthesizer(name))
        drawn = [registry.synthesizer(name).draw(rng, bank, 1) for _ in range(1500)]
        for key, (low, high) in keys.items():
            values = [profile[key] for profile in drawn]
            assert (min(values), max(values)) == pytest.approx((low, high), abs=0.03 * (high - low))
    assert (
        np.mean([registry.synthesizer("cui").draw(rng, {}, 1)["darkness"] < 0.0101 for _ in range(500)]) < 0.01
    )  # truncated


def test_a_source_is_drawn_first_and_its_blur_shrinks_with_the_frames():
    bank = {"long": [ELVIS] * 99, "short": [ELVIS | {"exposure": -3.0}]}
    rng = np.random.default_rng(0)
    drawn = [registry.synthesizer("ours").draw(rng, bank, 3, shrink=0.25) for _ in range(400)]
    assert np.mean([profile["exposure"] == -3 for profile in drawn]) == pytest.approx(0.5, abs=0.08)
    assert {(profile["blur_sigma_x"], profile["blur_angle"]) for profile in drawn} == {(1.0, 0.6)}


def test_parametric_responses_have_the_median_of_the_measured_ones(shared):
    measured, light = (loadmat(shared / "data/dorf/201_CRF_data.mat"), np.array([0.005, 0.02, 0.1, 0.3, 0.5, 0.8]))
    real = [np.interp(light, x, y) for x, y in zip(measured["I"], measured["B"], strict=True)]
    rng = np.random.default_rng(0)
    ours = [
        lv.response(light, p.response_exponent, p.response_knee) for p in (lv.random_profile(rng) for _ in range(2000))
    ]
    assert np.median(ours, 0) == pytest.approx(np.median(real, 0), abs=0.025)
