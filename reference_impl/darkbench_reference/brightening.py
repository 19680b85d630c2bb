"""Automatic brightening with no network: the plain rivals that a trained method has to beat.

Frames are uint8 RGB as stored, and a mean is over all pixels and channels, from 0 to 255.
"""

from collections.abc import Iterable

import cv2
import numpy as np
from numpy.typing import NDArray

type Frame = NDArray[np.uint8]

_BLUR_SIGMA = 1.0  # in pixels
_WHITE_16_BITS = 65535
_GAMMA_RANGE = (0.01, 100.0)
_BISECTIONS = 24


def mean_level(frames: Iterable[Frame]) -> float:
    """Return the mean of the frames' means, reading one frame at a time."""
    return float(np.mean([frame.mean() for frame in frames]))


def automatic_gain(frames: Iterable[Frame], target_mean: float) -> float:
    """Return the one gain that brings the frames' mean to the target before clipping. It is never below 1."""
    mean = mean_level(frames)
    return target_mean / mean if 0 < mean < target_mean else 1.0


def amplified(frame: Frame, gain: float) -> Frame:
    """Return the frame times the gain, rounded, and clipped at white."""
    curve = np.minimum(np.rint(np.arange(256) * gain), 255).astype(np.uint8)
    return curve[frame]


def _gamma_for_mean(levels: NDArray[np.float64], counts: NDArray[np.intp], target: float) -> float:
    """Return the exponent that gives a histogram of levels from 0 to 1 the target mean, or the nearest in range."""
    low, high = _GAMMA_RANGE
    for _ in range(_BISECTIONS):
        gamma = (low * high) ** 0.5
        if np.average(levels**gamma, weights=counts) > target:
            low = gamma
        else:
            high = gamma
    return float(gamma)


def blur_and_gamma(frame: Frame, target_mean: float) -> Frame:
    """Return the frame after a Gaussian blur of one pixel and the gamma curve that brings its mean to the target."""
    # In 16 bits, since the curve stretches the fractions of a level that the blur recovers in the shadows.
    deep = frame.astype(np.uint16) * (_WHITE_16_BITS // 255)
    blurred = np.asarray(cv2.GaussianBlur(deep, (0, 0), _BLUR_SIGMA), np.uint16)
    counts = np.bincount(blurred.ravel())
    levels = np.arange(len(counts)) / _WHITE_16_BITS
    present = counts > 0
    gamma = _gamma_for_mean(levels[present], counts[present], target_mean / 255)
    curve: Frame = np.rint(255 * levels**gamma).astype(np.uint8)
    return curve.take(blurred)
