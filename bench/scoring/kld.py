"""Kullback-Leibler divergences of pixel levels and of noise, from real footage to synthetic.

Neither needs pairs. Bins are 8-bit levels, residuals keep their sign, and no empty bin is dropped.
This definition is fixed, and no synthesizer may use it.
"""

from typing import NamedTuple

import cv2
import numpy as np

from bench.scoring.estimates import Floats
from darkbench_adapters.protocols import Frame

_HIGH_PASS = np.array([[0, -1, 0], [-1, 4, -1], [0, -1, 0]], np.float32)
_SMOOTHING = 3.0  # pixels: enough that the noise hardly decides what is flat or bright
_BAND_EDGES = np.array([4, 8, 16, 32, 64, 128])
# Residuals are whole numbers. Small ones get a bin each, and larger ones bins that grow by a quarter.
_MAGNITUDE_EDGES = np.r_[1:16, np.rint(16 * 1.25 ** np.arange(18))]
_RESIDUALS = np.arange(-4 * 255, 4 * 255 + 1)
_BIN_OF = len(_MAGNITUDE_EDGES) + np.sign(_RESIDUALS) * np.searchsorted(_MAGNITUDE_EDGES, abs(_RESIDUALS), side="right")
_BINS = 2 * len(_MAGNITUDE_EDGES) + 1
_UNIFORM_SHARE = 1e-3  # mixed into both sides, so that sets with nothing in common score high but finite


class Histograms(NamedTuple):
    """The counts of one frame that the two divergences compare."""

    levels: Floats  # (3, 256)
    residuals: Floats  # (bands of brightness, bins)


def histograms(frame: Frame) -> Histograms:
    """Return the histograms of a frame's pixel levels, and of the high-pass residuals in its flatter half."""
    levels = np.stack([np.bincount(frame[..., channel].ravel(), minlength=256) for channel in range(3)])
    smooth = cv2.GaussianBlur(frame.astype(np.float32), (0, 0), _SMOOTHING)
    grey = smooth @ np.full(3, 1 / 3, np.float32)
    slope = np.hypot(cv2.Sobel(grey, -1, 1, 0), cv2.Sobel(grey, -1, 0, 1))[1:-1, 1:-1]
    is_flat = slope <= np.median(slope)
    residuals = cv2.filter2D(frame, cv2.CV_16S, _HIGH_PASS)[1:-1, 1:-1][is_flat]
    bands = np.searchsorted(_BAND_EDGES, np.rint(smooth[1:-1, 1:-1][is_flat]), side="right")
    bins = bands * _BINS + _BIN_OF[residuals - _RESIDUALS[0]]
    counts = np.bincount(bins.ravel(), minlength=(len(_BAND_EDGES) + 1) * _BINS)
    return Histograms(levels.astype(float), counts.reshape(-1, _BINS).astype(float))


def _probabilities(counts: Floats) -> Floats:
    """Return each row of counts as a smoothed distribution. An empty row becomes uniform."""
    totals = np.maximum(counts.sum(1, keepdims=True), 1)
    smoothed = (1 - _UNIFORM_SHARE) * counts / totals + _UNIFORM_SHARE / counts.shape[1]
    probabilities: Floats = smoothed / smoothed.sum(1, keepdims=True)
    return probabilities


def divergence(real: Floats, synthetic: Floats) -> float:
    """Return KL(real || synthetic) in nats within each row of counts, weighted by the rows' shares of the real."""
    p = _probabilities(real)
    q = _probabilities(synthetic)
    return max(float(np.average((p * np.log(p / q)).sum(1), weights=real.sum(1))), 0.0)


def pooled_divergence(real: Floats, synthetic: Floats) -> float:
    """Return the divergence between the summed histograms of two sets of frames, each (frames, rows, bins)."""
    return divergence(real.sum(0), synthetic.sum(0))
