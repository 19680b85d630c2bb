"""ELVIS's 21x21 rotated Gaussian blur (Eqs. 2 and 3), as a short sum of separable filters."""

from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from darkbench_reference.jit import kernel
from darkbench_reference.synth.noise import Floats, Pixels

RADIUS = 10
TAPS = 2 * RADIUS + 1
# No image whatever can move by more than this many levels; photographs move by about a tenth of it.
_WORST_ERROR = 0.5

Doubles = NDArray[np.float64]


class Separable(NamedTuple):
    """The kernel is the sum over terms of outer(down[term], across[term])."""

    down: Floats
    across: Floats


@kernel
def gaussian_kernel(sigma_x: float, sigma_y: float, angle: float) -> Doubles:
    cos, sin, weights = np.cos(angle), np.sin(angle), np.empty((TAPS, TAPS))
    # A width of zero means no blur along that axis.
    per_x, per_y = 1 / max(sigma_x, 1e-3), 1 / max(sigma_y, 1e-3)
    for y in range(-RADIUS, RADIUS + 1):
        for x in range(-RADIUS, RADIUS + 1):
            along, across = (x * cos + y * sin) * per_x, (y * cos - x * sin) * per_y
            weights[y + RADIUS, x + RADIUS] = np.exp(-0.5 * (along**2 + across**2))
    return weights / float(weights.sum())


@lru_cache(maxsize=64)
def separate(sigma_x: float, sigma_y: float, angle: float, gain: float) -> Separable:
    """The fewest singular terms that stand for gain times the kernel. Flat regions stay exact."""
    exact = gain * gaussian_kernel(float(sigma_x), float(sigma_y), float(angle))
    return Separable(*_fewest_terms(exact, *np.linalg.svd(exact)))


@kernel
def _fewest_terms(exact: Doubles, left: Doubles, strengths: Doubles, right: Doubles) -> tuple[Floats, Floats]:
    down, total = left.T * strengths[:, None], np.zeros_like(exact)
    for rank in range(1, TAPS + 1):
        total += np.outer(down[rank - 1], right[rank - 1])
        correction = exact.sum() / total.sum()
        if np.abs(correction * total - exact).sum() * 255 / 2 <= _WORST_ERROR:
            break
    return np.ascontiguousarray(correction * down[:rank]).astype(np.float32), right[:rank].astype(np.float32)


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
        rounded = -(-count // 64) * 64  # up to whole vectors
        for y in range(bottom - top + 2 * RADIUS):
            source, target = padded[top + y, start:], window[y * _SPAN :]
            for i in range(count + 6 * RADIUS):
                target[i] = source[i]
        for y in range(bottom - top):
            rows = window[y * _SPAN :]
            total[:] = 0
            for term in range(len(down)):
                _filter_down(rows, down[term], columns[: rounded + 64])
                _filter_across(columns, across[term], total[:rounded])
            target = blurred[y, start:]
            for i in range(count):
                target[i] = total[i]
    return blurred


@kernel
def _filter_down(rows: Floats, weights: Floats, out: Floats) -> None:
    for i in range(len(out)):
        value = np.float32(0)
        for tap in range(TAPS):
            value += weights[tap] * rows[i + tap * _SPAN]
        out[i] = value


@kernel
def _filter_across(row: Floats, weights: Floats, total: Floats) -> None:
    for i in range(len(total)):
        value = total[i]
        for tap in range(TAPS):
            value += weights[tap] * row[i + 3 * tap]
        total[i] = value
