"""NIQE against its definition written out, and `bench score quality`."""

import hashlib
from math import gamma, sqrt
from pathlib import Path

import cv2
import numpy as np
import pytest
from scipy import ndimage, special
from skimage import data

import bench
from bench.media.images import read_image
from bench.scoring import niqe
from tests.support.trees import save

SHAPES = np.arange(0.2, 10.001, 0.001)
RATIOS = special.gamma(2 / SHAPES) ** 2 / (special.gamma(1 / SHAPES) * special.gamma(3 / SHAPES))


def fitted(values):
    with np.errstate(invalid="ignore"):
        left = np.sqrt((values[values < 0] ** 2).sum() / (values < 0).sum())
        right = np.sqrt((values[values > 0] ** 2).sum() / (values > 0).sum())
        g = left / right
        ratio = abs(values).mean() ** 2 / (values**2).mean() * (g**3 + 1) * (g + 1) / (g**2 + 1) ** 2
    shape = SHAPES[np.argmin(abs(RATIOS - ratio))]
    return shape, *(side * sqrt(gamma(1 / shape) / gamma(3 / shape)) for side in (left, right))


def block_features(block):
    shape, left, right = fitted(block)
    features = [shape, (left + right) / 2]
    for shift in ((0, 1), (1, 0), (1, 1), (1, -1)):
        shape, left, right = fitted(block * np.roll(block, shift, (0, 1)))
        features += [shape, (right - left) * gamma(2 / shape) / gamma(1 / shape), left, right]
    return features


def halving_matrix(length):
    """MATLAB's imresize by 0.5: Keys's cubic at twice its width, with mirrored edges."""
    mirrored = np.pad(np.arange(length), 4, "symmetric")
    matrix = np.zeros((length // 2, length))
    for row in range(length // 2):
        for source in range(2 * row - 3, 2 * row + 5):
            x = abs(2 * row + 0.5 - source) / 2
            weight = 1.5 * x**3 - 2.5 * x**2 + 1 if x <= 1 else -0.5 * x**3 + 2.5 * x**2 - 4 * x + 2
            matrix[row, mirrored[source + 4]] += weight / 2
    return matrix


def literal_niqe(pristine, frame):
    red, green, blue = np.moveaxis(frame / 255, -1, 0)
    rows, columns = frame.shape[0] // 96, frame.shape[1] // 96
    y = np.round(16 + 65.481 * red + 128.553 * green + 24.966 * blue)[: 96 * rows, : 96 * columns]
    by_size = []
    for image, side in ((y, 96), (halving_matrix(96 * rows) @ y @ halving_matrix(96 * columns).T, 48)):
        mean = ndimage.correlate(image, pristine.window, mode="nearest")
        deviation = np.sqrt(abs(ndimage.correlate(image**2, pristine.window, mode="nearest") - mean**2))
        normalised = np.where(np.isclose(image, mean, rtol=0, atol=1e-9), 0, image - mean) / (deviation + 1)
        blocks = normalised.reshape(rows, side, columns, side).swapaxes(1, 2).reshape(-1, side, side)
        by_size.append(list(map(block_features, blocks)))
    features = np.hstack(by_size)
    difference = np.nanmean(features, 0) - pristine.mean
    covariance = np.cov(features[~np.isnan(features).any(1)].T)
    return sqrt(difference @ np.linalg.pinv((covariance + pristine.covariance) / 2) @ difference)


def invented():
    """Parameters of the right shapes, since the published ones may not be passed on."""
    rng = np.random.default_rng(0)
    taps = cv2.getGaussianKernel(7, 7 / 6)
    return niqe.Pristine(rng.random(36), np.cov(rng.normal(0, 0.1, (36, 200))), taps @ taps.T)


def noisy(frame, sigma):
    return np.clip(frame + np.random.default_rng(0).normal(0, sigma, frame.shape), 0, 255).astype(np.uint8)


@pytest.mark.parametrize("case", ["plain", "dark", "with a blank block"])
def test_niqe_is_its_definition(case):
    frame = data.astronaut()[:200, 100:400] // (12 if case == "dark" else 1)
    if case == "with a blank block":
        frame[:110, :110] = 255
    assert niqe.niqe(invented(), frame) == pytest.approx(literal_niqe(invented(), frame), rel=1e-6)
    assert niqe.niqe(invented(), frame.astype(np.uint16) * 4, 1020) == pytest.approx(niqe.niqe(invented(), frame))


def test_niqe_rises_with_blur_and_with_noise_on_lol(shared):
    if not niqe.PUBLISHED.matches(niqe.PUBLISHED.path):
        pytest.skip("NIQE's published parameters are not cached")
    measure = niqe.load()
    frames = [read_image(file) for file in sorted((shared / "data/lol/eval15/high").iterdir())[::4]]
    for spoil, strengths in (
        (noisy, (10, 30)),
        (lambda frame, sigma: cv2.GaussianBlur(frame, (0, 0), sigma), (1.5, 4)),
    ):
        for frame in frames:
            scores = [measure(frame, 255), *(measure(spoil(frame, strength), 255) for strength in strengths)]
            assert scores == sorted(scores)


@pytest.fixture
def parameters(monkeypatch):
    """A file of invented parameters that passes for the published one, and two folders."""
    file = Path("parameters.npz")
    mean, covariance, window = invented()
    np.savez(file, mu_pris_param=mean[None], cov_pris_param=covariance, gaussian_window=window)
    monkeypatch.setattr(
        niqe, "PUBLISHED", niqe.PUBLISHED._replace(sha256=hashlib.sha256(file.read_bytes()).hexdigest())
    )
    for number in range(4):
        frame = data.astronaut()[60 * number :, 100:][:100, :300]
        save(Path(f"a/{number}.png"), frame)
        save(Path(f"b/{number}.png"), noisy(frame, 20))
    return file


def test_without_the_published_parameters_niqe_is_unavailable(parameters, cli):
    report = cli("score", "quality", "a", "--json").json
    assert report["NIQE"] is None and "niqe_pris_params" in report["unavailable"]["NIQE"]
    assert "NIQE unavailable" in cli("score", "quality", "a", "b").out
    parameters.write_bytes(parameters.read_bytes() + b" ")
    assert "would not give NIQE" in cli("score", "quality", "a", "--niqe-parameters", parameters, status=2).err


def test_a_frame_without_a_score_is_left_out_of_every_output(parameters):
    save(Path("b/2.png"), np.zeros((100, 300, 3), np.uint8))
    report = bench.score_quality("a", "b", niqe_parameters=parameters)
    expected = np.mean([literal_niqe(invented(), read_image(Path(f"a/{number}.png"))) for number in (0, 1, 3)])
    assert {row["name"]: row["metrics"]["NIQE"] for row in report["rows"]}["a"] == pytest.approx(expected)
    assert (report["coverage"]["used"], report["coverage"]["of"]) == (3, 4) and "2.png" in report["notes"][1]


def test_a_small_image_is_refused(parameters):
    with pytest.raises(bench.InputError, match="it is 300x95, but NIQE needs 96 pixels a side"):
        bench.score_quality(save(Path("small.png"), np.zeros((95, 300, 3), np.uint8)), niqe_parameters=parameters)
