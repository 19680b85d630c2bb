"""NIQE (Mittal et al., 2013): how far a frame's local statistics lie from those of pristine photographs."""

import math
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from scipy.special import gamma

from bench.runtime.files import limit_bytes
from bench.scoring.estimates import Floats
from bench.scoring.fidelity import Pixels
from bench.scoring.jit import kernel
from bench.scoring.metrics import MeasureFrame
from darkbench_adapters.errors import InputError
from darkbench_adapters.weights.downloads import PinnedFile, local_copy

# The authors' parameters, as BasicSR publishes them.
PUBLISHED = PinnedFile(
    "https://raw.githubusercontent.com/XPixelGroup/BasicSR/v1.4.2/basicsr/metrics/niqe_pris_params.npz",
    "2a7c182a68c9e7f1b2e2e5ec723279d6f65d912b6fcaf37eb2bf03d7367c4296",
)
BLOCK = 96

_MAX_FILE_BYTES = 1 << 20
_LUMA = np.array([65.481, 128.553, 24.966])
_HALVING_TAPS = np.array([-3, -9, 29, 111, 111, 29, -9, -3]) / 256  # MATLAB's antialiased bicubic
_SHIFTS = np.array([(0, 1), (1, 0), (1, 1), (1, -1)])  # down and to the right
_SHAPES = np.arange(0.2, 10.001, 0.001)
# In a flat area a pixel less its local mean is only rounding, whose sign must not count.
_ROUNDING = 1e-9


class Pristine(NamedTuple):
    """The Gaussian model of pristine blocks' 36 features, and the window that they were normalised with."""

    mean: Floats
    covariance: Floats
    window: Floats  # (7, 7)


def load(file: Path | None = None) -> MeasureFrame:
    """Return a function that gives a frame's NIQE. `file` is a local copy of the published parameters."""
    if file is None:
        file = local_copy(PUBLISHED)
    limit_bytes(file, _MAX_FILE_BYTES)
    if not PUBLISHED.matches(file):
        raise InputError(
            f"{file}: this is not BasicSR's niqe_pris_params.npz, since its SHA-256 differs. "
            "Other parameters would not give NIQE."
        )
    with np.load(file) as arrays:
        pristine = Pristine(arrays["mu_pris_param"][0], arrays["cov_pris_param"], arrays["gaussian_window"])
    return partial(niqe, pristine)


def niqe(pristine: Pristine, frame: Pixels, white: int = 255) -> float:
    """Return the NIQE of an RGB frame, or NaN if fewer than two of its blocks have any texture."""
    height, width = (side // BLOCK * BLOCK for side in frame.shape[:2])
    luma = np.rint(16 + cv2.transform(frame[:height, :width].astype(np.float64), _LUMA[None]) / white)
    halved = cv2.sepFilter2D(luma, -1, _HALVING_TAPS, _HALVING_TAPS, anchor=(3, 3), borderType=cv2.BORDER_REFLECT)
    full_size = _features(_normalised(luma, pristine.window), BLOCK)
    half_size = _features(_normalised(halved[::2, ::2], pristine.window), BLOCK // 2)
    features = np.hstack([full_size, half_size])
    complete = features[np.isfinite(features).all(1)]
    if len(complete) < 2:
        return math.nan
    difference = pristine.mean - np.nanmean(features, axis=0)
    covariance = (pristine.covariance + np.cov(complete, rowvar=False)) / 2
    return math.sqrt(difference @ np.linalg.pinv(covariance) @ difference)


def _normalised(luma: np.ndarray, window: Floats) -> Floats:
    """Return each pixel less its local mean, over its local deviation plus one."""
    mean = cv2.filter2D(luma, -1, window, borderType=cv2.BORDER_REPLICATE)
    mean_square = cv2.filter2D(luma * luma, -1, window, borderType=cv2.BORDER_REPLICATE)
    centred = luma - mean
    centred[np.abs(centred) < _ROUNDING] = 0
    normalised: Floats = centred / (np.sqrt(np.abs(mean_square - mean * mean)) + 1)
    return normalised


@cache
def _ratios_between_shapes() -> Floats:
    """Return the moment ratios at which one of `_SHAPES` stops being the nearest and the next starts. They rise."""
    ratios = gamma(2 / _SHAPES) ** 2 / (gamma(1 / _SHAPES) * gamma(3 / _SHAPES))
    midpoints: Floats = (ratios[:-1] + ratios[1:]) / 2
    return midpoints


def _features(normalised: Floats, block: int) -> Floats:
    """Return each block's 18 features, from asymmetric generalised Gaussians fitted to it and to its products."""
    left, right, spread_ratio = _block_moments(normalised, block)
    with np.errstate(invalid="ignore"):
        skew = left / right
        ratio = spread_ratio * (skew**3 + 1) * (skew + 1) / (skew**2 + 1) ** 2
    # Where a side has no values the authors' code takes the first shape, and that enters the mean.
    shape = _SHAPES[np.searchsorted(_ratios_between_shapes(), np.nan_to_num(ratio, nan=0))]
    to_scale = np.sqrt(gamma(1 / shape) / gamma(3 / shape))
    left_scale = left * to_scale
    right_scale = right * to_scale
    mean = (right_scale - left_scale) * gamma(2 / shape) / gamma(1 / shape)
    of_products = np.stack([shape, mean, left_scale, right_scale], axis=-1)[:, 1:].reshape(len(shape), -1)
    return np.column_stack([shape[:, 0], (left_scale[:, 0] + right_scale[:, 0]) / 2, of_products])


@kernel
def _block_moments(image: Floats, block: int) -> Floats:
    """Return three moments of each block's values, and of their products with each shifted copy, as (3, blocks, 5).

    They are the root mean squares of the negative and of the positive values, and (mean |v|)² / mean v².
    """
    across = image.shape[1] // block
    blocks = image.shape[0] // block * across
    moments = np.empty((3, blocks, 1 + len(_SHIFTS)))
    for index in range(blocks):
        top = index // across * block
        left = index % across * block
        values = image[top : top + block, left : left + block].copy()
        moments[:, index, 0] = _moments(values.ravel())
        products = np.empty_like(values)
        for number, (down, right) in enumerate(_SHIFTS):
            for row in range(block):
                shifted = values[row - down]  # an index of -1 wraps round
                for column in range(block):
                    source = column - right
                    products[row, column] = values[row, column] * shifted[source if source < block else 0]
            moments[:, index, 1 + number] = _moments(products.ravel())
    return moments


@kernel
def _moments(values: Floats) -> tuple[float, float, float]:
    negative_squares = 0.0
    positive_squares = 0.0
    negatives = 0
    positives = 0
    magnitudes = 0.0
    for value in values:
        negative_squares += min(value, 0.0) ** 2
        positive_squares += max(value, 0.0) ** 2
        negatives += value < 0
        positives += value > 0
        magnitudes += abs(value)
    spread_ratio = magnitudes**2 / (values.size * (negative_squares + positive_squares))
    return math.sqrt(negative_squares / negatives), math.sqrt(positive_squares / positives), spread_ratio
