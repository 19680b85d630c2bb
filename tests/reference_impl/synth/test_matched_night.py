"""`matched`'s light, lamps and processing, against footage that is made here without its code."""

import json
from pathlib import Path

import cv2
import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from skimage import data

import bench
from bench.media.images import read_image
from darkbench_adapters import registry
from darkbench_adapters.errors import InputError
from darkbench_reference.synth.matched import fitting, processing
from darkbench_reference.synth.matched.lamps import measure_lighting
from tests.support.trees import picture

MATCHED = registry.synthesizer("matched")
HEIGHT, WIDTH = 192, 256
ROWS, COLUMNS = np.mgrid[:HEIGHT, :WIDTH] + 0.5
PHOTO = cv2.resize(data.coffee(), (WIDTH, HEIGHT), interpolation=cv2.INTER_AREA)
POOL = 6 + 50 * np.exp(-((ROWS - 150) ** 2 + (COLUMNS - 128) ** 2) / (2 * 45**2))


def stored(values):
    return np.clip(np.rint(values), 0, 255).astype(np.uint8)


def surfaces(seed):
    """Reflectances around 1, in patches of four pixels."""
    return np.kron(np.random.default_rng(seed).uniform(0.7, 1.3, (HEIGHT // 4, WIDTH // 4)), np.ones((4, 4)))[..., None]


def day(seed=0):
    frame = stored(110 * surfaces(seed) * np.ones(3))
    frame[:60] = (225, 235, 250)
    return frame


def night(seed=1, lamp=True):
    """A pool of light on the ground, under an orange lamp of radius 5."""
    frame = POOL[..., None] * surfaces(seed) * np.ones(3)
    if lamp:
        distances = np.hypot(ROWS - 40, COLUMNS - 128)[..., None]
        frame = np.where(distances < 5, (255, 200, 120), frame + 30 * np.exp(-(distances - 10) / 5).clip(0, 2))
    return stored(frame)


def fitted(dark, clean):
    measurements = [fitting.measure([frame[None]]) for frame in dark]
    return [own for (own,) in fitting.profiles(measurements, [fitting.clean_scene([frame]) for frame in clean])]


@pytest.fixture(scope="module")
def street():
    return msgspec.to_builtins(fitted([night()], [day()])[0])


def test_a_lamp_is_measured():
    (lamp,) = measure_lighting(night()).lamps
    assert (lamp.x * WIDTH, lamp.y * HEIGHT) == pytest.approx((128, 40), abs=0.5)
    assert (lamp.radius_across * HEIGHT, lamp.radius_down * HEIGHT) == pytest.approx((5, 5), abs=0.3)
    assert lamp.colour == (255, 200, 120) and lamp.glare == pytest.approx((30, 30, 30), abs=5)


def test_hot_pixels_lit_walls_and_bright_scenes_are_no_lamps():
    frame = night(lamp=False)
    frame[20, 20] = frame[60:120, 10:50] = 255
    assert not measure_lighting(frame).lamps and not measure_lighting(PHOTO).lamps


def test_the_sky_goes_dark_and_the_lamp_and_its_pool_appear(street):
    dark = MATCHED.darken(day(2)[None], street, 0)[0]
    assert dark[:50, :60].mean() < 8
    assert dark[38:42, 126:130].mean((0, 1)) == pytest.approx((255, 200, 120), abs=8)
    ground = cv2.blur(dark.mean(2), (24, 24))[80:]
    assert np.abs(np.log(ground / POOL[80:])).mean() < 0.2


def test_a_dark_sky_makes_a_night_without_lamps():
    (profile,) = fitted([night(lamp=False)], [day()])
    assert profile.lighting and not profile.lighting.lamps


def test_rooms_get_no_lamps_from_one_that_has_a_lamp():
    rooms = [picture(k, size=(HEIGHT, WIDTH)) for k in range(3)]
    dark = [room // 8 for room in rooms]
    dark[0][30:36, 50:56] = 255
    assert measure_lighting(dark[0]).lamps
    assert [profile.lighting for profile in fitted(dark, rooms)] == [None] * 3


def test_things_keep_their_place_and_their_contrast(street):
    frame = day(2)
    frame[130:170, 120:132] = 30
    dark = MATCHED.darken(frame[None], street, 0)[0].mean(2)[120:180, 110:142]
    rows, columns = np.nonzero(cv2.medianBlur(stored(dark), 3) < 0.6 * POOL[120:180, 110:142])
    assert (rows.min(), rows.max(), columns.min(), columns.max()) == pytest.approx((10, 49, 10, 21), abs=1)


def test_the_light_is_steady_and_chunks_agree(street):
    profile = street | {"processing": {"saturation": 0.5, "denoising": 1.0, "quality": 80}}
    profile["lighting"] = street["lighting"] | {"levels": [[10, 30, 60]]}
    clip = np.stack([np.roll(day(), 3 * k, axis=1) for k in range(6)])
    sides = set()
    for seed in range(8):
        dark = MATCHED.darken(clip, profile, seed)
        parts = [MATCHED.darken(clip[first : first + 2], profile, seed, first) for first in (0, 2, 4)]
        assert (np.concatenate(parts) == dark).all()
        left = dark[:, 80:, :100].mean((1, 2, 3))
        assert np.ptp(left) < 0.03 * left.mean()
        sides.add(left[0] > dark[0, 80:, -100:].mean())
    assert sides == {False, True}


def test_a_crop_gets_a_part_of_the_light_and_not_all_of_it(street):
    profile = street | {"lighting": {"levels": street["lighting"]["levels"]}}
    crops = np.array([MATCHED.darken(np.full((1, 16, 16, 3), 110, np.uint8), profile, seed) for seed in range(20)])
    means = crops.mean((1, 2, 3, 4))
    assert means.max() > 3 * means.min() and np.median(crops.std((1, 2, 3, 4)) / means) < 0.25


@settings(max_examples=25, deadline=None)
@given(st.integers(1, 70), st.integers(1, 70), st.integers(0, 255))
def test_any_size_stays_dark(street, height, width, level):
    profile = street | {"lighting": {"levels": [[10]]}, "processing": {"denoising": 2.0, "quality": 90}}
    dark = MATCHED.darken(np.full((1, height, width, 3), level, np.uint8), profile, 0)
    assert dark.shape == (1, height, width, 3) and dark.mean() < 25


def test_a_grey_camera_gives_grey_pictures():
    grey = np.repeat(PHOTO[:, ::-1].mean(2, keepdims=True), 3, axis=2)
    dark = bench.darken(PHOTO, "matched", like=stored(grey / 4), seed=0)
    assert np.ptp(dark, axis=2).mean() < 1


def test_a_camera_that_does_nothing_gets_no_processing():
    (profile,) = fitted([stored(PHOTO / 2)], [PHOTO])
    assert profile.processing is None and profile.lighting is None and profile.blur == 0


def test_a_camera_that_denoises_is_found_out():
    smooth = picture(0, size=(HEIGHT, WIDTH))
    clean = stored(smooth + 40 * (surfaces(0) - 1))
    (profile,) = fitted([stored(smooth / 4)], [clean])
    assert profile.processing.denoising > 0.3


def test_denoising_takes_weak_texture_and_leaves_edges():
    clean = stored(np.where(COLUMNS < 128, 60, 200)[..., None] + 40 * (surfaces(0) - 1) * np.ones(3))
    noise = {"levels": [0], "sigmas": [0]}
    profile = {"clean_levels": [[0, 255]] * 3, "dark_levels": [[0, 64]] * 3, "noise": noise}

    def darkened(denoising):
        return MATCHED.darken(clean[None], profile | {"processing": {"denoising": denoising}}, 0)[0].astype(float)

    with_it, without = darkened(3.0), darkened(0.0)
    assert np.diff(with_it[:, :100], axis=1).std() < 0.6 * np.diff(without[:, :100], axis=1).std()
    assert (with_it[:, 128] - with_it[:, 127]).mean() == pytest.approx(35, rel=0.1)


@pytest.mark.parametrize("quality", [35, 70])
def test_a_codec_is_measured_and_its_blocks_come_back(quality):
    clean = data.astronaut()[:256, :256]
    dark = cv2.imdecode(cv2.imencode(".jpg", clean // 3, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], cv2.IMREAD_COLOR)
    assert processing.measure_quality([clean // 3]) is None
    assert processing.measure_quality([dark]) == pytest.approx(quality, abs=20)

    def blockiness(frame):
        steps = np.abs(np.diff(frame.mean(2), axis=0))
        return steps[7::8].mean() / steps[3::8].mean()

    assert blockiness(bench.darken(clean, "matched", like=dark, seed=0)) == pytest.approx(blockiness(dark), rel=0.25)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"lighting": {"levels": [[1, 2], [3]]}}, "equally long"),
        ({"lighting": {"levels": []}}, "lighting.levels"),
        ({"processing": {"quality": 0}}, "processing.quality"),
    ],
)
def test_a_bad_profile_is_refused(street, change, cause):
    with pytest.raises(InputError, match=cause):
        bench.darken(day(), "matched", profile=street | change)


def test_a_profile_without_light_or_processing_gives_the_stored_pixels():
    """Version 3 of the synthesizer, which had neither, made the picture. The profile uses every key that it had."""
    stem = Path(__file__).with_name("matched-3")
    dark = bench.darken(
        picture(0, size=(32, 40)), "matched", profile=json.loads(stem.with_suffix(".json").read_text()), seed=5
    )
    assert (dark == read_image(stem.with_suffix(".png"))).all()


def test_lamps_from_the_command_line(cli):
    cv2.imwrite("night.png", night())
    cv2.imwrite("day.png", day())
    assert "colourfulness" in cli("profile", "night.png", "--synth", "matched", "--output", "night.json").out
    cli("synth", "day.png", "a.png", "--synth", "matched", "--profile", "night.json")
    cli("synth", "day.png", "b.png", "--synth", "matched", "--profile", "a.png.profile.json")
    assert Path("a.png").read_bytes() == Path("b.png").read_bytes() and read_image(Path("a.png"))[40, 128].max() > 240
