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
_MARGIN = 3 * (WINDOW - 1)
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
    x, y = (np.require(frame, requirements=["C", "W"]).reshape(len(frame), -1) for frame in (reference, output))
    strips = (slice(top, top + _STRIP + WINDOW - 1) for top in range(0, len(x) - WINDOW + 1, _STRIP))
    total = sum(in_parallel(lambda rows: _ssim_sum(x[rows], y[rows], (0.01 * white) ** 2, (0.03 * white) ** 2), strips))
    return total / ((x.shape[0] - WINDOW + 1) * (x.shape[1] - _MARGIN))


@kernel
def _ssim_sum(x: Pixels, y: Pixels, c1: float, c2: float) -> float:
    """Works on s = x + y and d = x - y, which need four local means where x and y would need five."""
    height, size = x.shape
    moments, across = np.zeros((4, _SPAN)), np.zeros((4, WINDOW * _PIECE))
    means, sums = np.empty((4, _PIECE)), np.zeros(_PIECE)  # one a column, since a single sum would not vectorise
    for start in range(0, size - _MARGIN, _PIECE):
        count = min(_PIECE, size - _MARGIN - start)
        for row in range(height):
            a, b = x[row, start:], y[row, start:]
            s, d, ss, dd = moments[0], moments[1], moments[2], moments[3]
            for i in range(count + _MARGIN):
                plus, minus = (np.float64(np.int32(a[i]) + np.int32(b[i])), np.float64(np.int32(a[i]) - np.int32(b[i])))
                s[i], d[i], ss[i], dd[i] = plus, minus, plus * plus, minus * minus
            slot = row % WINDOW
            for k in range(4):
                _filter_across(moments[k], across[k, slot * _PIECE :])
            if row < WINDOW - 1:
                continue
            for k in range(4):
                _filter_down(across[k], _TURNED[slot], means[k])
            s, d, ss, dd = means[0], means[1], means[2], means[3]
            for i in range(count):
                s2, d2 = s[i] * s[i], d[i] * d[i]
                of_s, of_d = ss[i] - s2, dd[i] - d2
                alike = (s2 - d2 + 2 * c1) * (of_s - of_d + 2 * c2)
                sums[i] += alike / ((s2 + d2 + 2 * c1) * (of_s + of_d + 2 * c2))
    return float(sums.sum())


# The last rows lie in a ring, so the weights turn with the newest row's slot.
_TURNED = np.stack([np.roll(_WEIGHTS, slot + 1) for slot in range(WINDOW)])


@kernel
def _filter_across(row: Floats, out: Floats) -> None:
    for i in range(_PIECE):
        value = _WEIGHTS[WINDOW // 2] * row[i + _MARGIN // 2]
        for tap in range(WINDOW // 2):  # the window is symmetric
            value += _WEIGHTS[tap] * (row[i + 3 * tap] + row[i + _MARGIN - 3 * tap])
        out[i] = value


@kernel
def _filter_down(ring: Floats, weights: Floats, out: Floats) -> None:
    for i in range(_PIECE):
        value = 0.0
        for tap in range(WINDOW):
            value += weights[tap] * ring[i + tap * _PIECE]
        out[i] = value
