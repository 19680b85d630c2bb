"""PSNR and SSIM of 8-bit or 16-bit RGB frames, as SDSD's authors compute them."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from bench.runtime.threads import in_parallel
from bench.scoring.jit import kernel

Floats = NDArray[np.float64]
Pixels = NDArray[np.uint8] | NDArray[np.uint16]

MAX_PSNR = 100.0  # for identical frames, whose true value is infinite
WINDOW = 11

_WEIGHTS = np.exp(-0.5 * ((np.arange(WINDOW) - WINDOW // 2) / 1.5) ** 2)
_WEIGHTS /= _WEIGHTS.sum()
# The window's weights for a ring of rows, for each slot that the newest row can be in.
_RING_WEIGHTS = np.stack([np.roll(_WEIGHTS, slot + 1) for slot in range(WINDOW)])
_MARGIN = 3 * (WINDOW - 1)  # the values of a row, of three channels, at which no window starts
# Columns are taken in pieces, so that a window of rows stays in the first-level cache.
_PIECE = 256
_SPAN = _PIECE + 32
_STRIP = 128  # rows for one thread


def psnr(reference: Pixels, output: Pixels, white: int = 255) -> float:
    """Return the PSNR in dB, over all channels, of two frames in which `white` is the value of white."""
    error = cv2.norm(reference, output, cv2.NORM_L2SQR) / reference.size
    return min(10 * math.log10(white**2 / error), MAX_PSNR) if error else MAX_PSNR


def ssim(reference: Pixels, output: Pixels, white: int = 255) -> float:
    """Return the SSIM: per channel, in an 11x11 Gaussian window of deviation 1.5, where it fits whole."""
    x = _as_rows(reference)
    y = _as_rows(output)
    c1 = (0.01 * white) ** 2
    c2 = (0.03 * white) ** 2
    strips = (slice(top, top + _STRIP + WINDOW - 1) for top in range(0, len(x) - WINDOW + 1, _STRIP))
    total = sum(in_parallel(lambda rows: _ssim_sum(x[rows], y[rows], c1, c2), strips))
    windows: int = (x.shape[0] - WINDOW + 1) * (x.shape[1] - _MARGIN)
    return total / windows


def _as_rows(frame: Pixels) -> Pixels:
    """Return a frame as (height, width * 3), in the one memory layout that the kernel is compiled for."""
    return np.require(frame, requirements=["C", "W"]).reshape(len(frame), -1)


@kernel
def _ssim_sum(x: Pixels, y: Pixels, c1: float, c2: float) -> float:
    """Return the sum of the SSIM map of two frames of shape (height, width * 3)."""
    # It works on s = x + y and d = x - y, which need four local means (of s, d, s², d²) where x and y would need five.
    height, row_length = x.shape
    moments = np.zeros((4, _SPAN))  # of the current row
    ring = np.zeros((4, WINDOW * _PIECE))  # the last rows' moments, filtered across
    means = np.empty((4, _PIECE))
    sums = np.zeros(_PIECE)  # one a column, since a single sum would not vectorise
    s = moments[0]
    d = moments[1]
    s_squared = moments[2]
    d_squared = moments[3]
    mean_s = means[0]
    mean_d = means[1]
    mean_s_squared = means[2]
    mean_d_squared = means[3]
    for start in range(0, row_length - _MARGIN, _PIECE):
        count = min(_PIECE, row_length - _MARGIN - start)
        for row in range(height):
            x_row = x[row, start:]
            y_row = y[row, start:]
            for i in range(count + _MARGIN):
                plus = np.float64(np.int32(x_row[i]) + np.int32(y_row[i]))
                minus = np.float64(np.int32(x_row[i]) - np.int32(y_row[i]))
                s[i] = plus
                d[i] = minus
                s_squared[i] = plus * plus
                d_squared[i] = minus * minus
            slot = row % WINDOW
            for k in range(4):
                _filter_across(moments[k], ring[k, slot * _PIECE :])
            if row < WINDOW - 1:
                continue
            for k in range(4):
                _filter_down(ring[k], _RING_WEIGHTS[slot], means[k])
            for i in range(count):
                s2 = mean_s[i] * mean_s[i]
                d2 = mean_d[i] * mean_d[i]
                variance_s = mean_s_squared[i] - s2
                variance_d = mean_d_squared[i] - d2
                numerator = (s2 - d2 + 2 * c1) * (variance_s - variance_d + 2 * c2)
                sums[i] += numerator / ((s2 + d2 + 2 * c1) * (variance_s + variance_d + 2 * c2))
    return float(sums.sum())


@kernel
def _filter_across(row: Floats, out: Floats) -> None:
    """Write the Gaussian mean along a piece of a row, channel by channel, to `out`."""
    for i in range(_PIECE):
        value = _WEIGHTS[WINDOW // 2] * row[i + _MARGIN // 2]
        for tap in range(WINDOW // 2):  # the window is symmetric
            value += _WEIGHTS[tap] * (row[i + 3 * tap] + row[i + _MARGIN - 3 * tap])
        out[i] = value


@kernel
def _filter_down(ring: Floats, weights: Floats, out: Floats) -> None:
    """Write the weighted mean of the ring's rows to `out`."""
    for i in range(_PIECE):
        value = 0.0
        for tap in range(WINDOW):
            value += weights[tap] * ring[i + tap * _PIECE]
        out[i] = value
