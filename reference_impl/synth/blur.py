"""ELVIS's 21x21 rotated Gaussian blur (Eqs. 2 and 3), as a short sum of separable filters."""

from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from reference_impl.jit import kernel
from reference_impl.synth.noise import Floats, Pixels

RADIUS = 10
TAPS = 2 * RADIUS + 1
# No image whatever can move by more than this many levels; photographs move by about a tenth of it.
_WORST_ERROR = 0.5
_POSITIONS = np.stack(np.meshgrid(*[np.arange(-RADIUS, RADIUS + 1.0)] * 2), axis=-1)


class Separable(NamedTuple):
    """The kernel is the sum over terms of outer(down[term], across[term])."""

    down: Floats
    across: Floats


def gaussian_kernel(sigma_x: float, sigma_y: float, angle: float) -> NDArray[np.float64]:
    cos, sin = np.cos(angle), np.sin(angle)
    rotation = np.array([[cos, -sin], [sin, cos]])
    # A width of zero means no blur along that axis.
    whitened = _POSITIONS @ rotation / np.maximum([sigma_x, sigma_y], 1e-3)
    weights: NDArray[np.float64] = np.exp(-0.5 * (whitened**2).sum(-1))
    return weights / float(weights.sum())


@lru_cache(maxsize=64)
def separate(sigma_x: float, sigma_y: float, angle: float, gain: float) -> Separable:
    """The fewest singular terms that stand for gain times the kernel. Flat regions stay exact."""
    exact = gain * gaussian_kernel(sigma_x, sigma_y, angle)
    left, strengths, right = np.linalg.svd(exact)
    for rank in range(1, TAPS + 1):
        down, across = left.T[:rank] * strengths[:rank, None], right[:rank]
        down = down * gain / (down.T @ across).sum()
        if np.abs(down.T @ across - exact).sum() * 255 / 2 <= _WORST_ERROR:
            break
    return Separable(np.ascontiguousarray(down, np.float32), np.ascontiguousarray(across, np.float32))


def reflect_border(frame: Pixels) -> Pixels:
    """The frame with a mirrored margin, as rows of interleaved channels."""
    padded = np.asarray(cv2.copyMakeBorder(frame, RADIUS, RADIUS, RADIUS, RADIUS, cv2.BORDER_REFLECT_101), np.uint8)
    return padded.reshape(len(padded), -1)


# Rows are blurred in pieces whose window of floats stays in the first-level cache.
_PIECE = 320
_SPAN = _PIECE + 64  # room for the 60 values of margin, in whole vectors


@kernel
def blur(padded: Pixels, top: int, bottom: int, down: Floats, across: Floats) -> Floats:
    """Rows top to bottom of the blurred frame, from the output of `reflect_border`."""
    size = padded.shape[1] - 6 * RADIUS
    blurred = np.empty((bottom - top, size), np.float32)
    window = np.zeros((bottom - top + 2 * RADIUS) * _SPAN, np.float32)
    columns = np.empty(_SPAN, np.float32)
    total = np.empty(_SPAN, np.float32)
    for start in range(0, size, _PIECE):
        count = min(_PIECE, size - start)
        for y in range(bottom - top + 2 * RADIUS):
            source, target = padded[top + y, start:], window[y * _SPAN :]
            for i in range(count + 6 * RADIUS):
                target[i] = source[i]
        for y in range(bottom - top):
            rows = window[y * _SPAN :]
            total[:] = 0
            for term in range(len(down)):
                _filter_down(rows, down[term], columns)
                _filter_across(columns, across[term], total)
            target = blurred[y, start:]
            for i in range(count):
                target[i] = total[i]
    return blurred


@kernel
def _filter_down(rows: Floats, weights: Floats, out: Floats) -> None:
    for i in range(_SPAN):
        value = np.float32(0)
        for tap in range(TAPS):
            value += weights[tap] * rows[i + tap * _SPAN]
        out[i] = value


@kernel
def _filter_across(row: Floats, weights: Floats, total: Floats) -> None:
    for i in range(_PIECE):
        value = total[i]
        for tap in range(TAPS):
            value += weights[tap] * row[i + 3 * tap]
        total[i] = value
