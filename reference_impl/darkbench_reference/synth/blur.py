"""ELVIS's 21x21 rotated Gaussian blur (section 3.1.2), as a short sum of separable filters."""

from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from darkbench_reference.jit import kernel
from darkbench_reference.synth.aliases import Doubles, Floats, Pixels

RADIUS = 10
TAPS = 2 * RADIUS + 1
_MARGIN = 2 * RADIUS * 3  # the values that padding adds to a row: two sides, three channels
# Dropping terms moves no image by more than this many levels; photographs move by about a tenth of it.
_WORST_ERROR = 0.5

# Rows are blurred in tiles whose window of floats stays in the first-level cache.
_BLOCK = 64  # a number of values that fills whole vector registers, and holds the margin
_TILE = 320
_WINDOW_WIDTH = _TILE + _BLOCK


class Separable(NamedTuple):
    """A kernel as the sum over terms of outer(down[term], across[term])."""

    down: Floats  # (terms, 21)
    across: Floats  # (terms, 21)


@kernel
def gaussian_kernel(sigma_x: float, sigma_y: float, angle: float) -> Doubles:
    """Return the normalised kernel H of Eqs. 2 and 3, (21, 21). The angle is in radians, from +x toward +y (down)."""
    cos = np.cos(angle)
    sin = np.sin(angle)
    # A width of zero means no blur along that axis.
    inverse_x = 1 / max(sigma_x, 1e-3)
    inverse_y = 1 / max(sigma_y, 1e-3)
    weights = np.empty((TAPS, TAPS))
    for y in range(-RADIUS, RADIUS + 1):
        for x in range(-RADIUS, RADIUS + 1):
            along = (x * cos + y * sin) * inverse_x
            across = (y * cos - x * sin) * inverse_y
            weights[y + RADIUS, x + RADIUS] = np.exp(-0.5 * (along**2 + across**2))
    return weights / float(weights.sum())


@lru_cache(maxsize=64)
def separate(sigma_x: float, sigma_y: float, angle: float, gain: float) -> Separable:
    """Return `gain` times the kernel as the fewest terms of its singular value decomposition that are close enough."""
    exact = gain * gaussian_kernel(float(sigma_x), float(sigma_y), float(angle))
    left, singular_values, right = np.linalg.svd(exact)
    return Separable(*_fewest_terms(exact, left, singular_values, right))


@kernel
def _fewest_terms(exact: Doubles, left: Doubles, singular_values: Doubles, right: Doubles) -> tuple[Floats, Floats]:
    down = left.T * singular_values[:, None]
    approximation = np.zeros_like(exact)
    for rank in range(1, TAPS + 1):
        approximation += np.outer(down[rank - 1], right[rank - 1])
        correction = exact.sum() / approximation.sum()  # so that flat regions stay exact
        if np.abs(correction * approximation - exact).sum() * 255 / 2 <= _WORST_ERROR:
            break
    return np.ascontiguousarray(correction * down[:rank]).astype(np.float32), right[:rank].astype(np.float32)


def reflect_border(frame: Pixels) -> Pixels:
    """Return the frame, (H, W, 3), with a mirrored margin and interleaved channels: (H + 20, 3 (W + 20))."""
    padded = np.asarray(cv2.copyMakeBorder(frame, RADIUS, RADIUS, RADIUS, RADIUS, cv2.BORDER_REFLECT_101), np.uint8)
    return padded.reshape(len(padded), -1)


@kernel
def blur(padded: Pixels, top: int, bottom: int, down: Floats, across: Floats) -> Floats:
    """Return rows `top` to `bottom` of the blurred frame, (bottom - top, 3W), from the result of `reflect_border`."""
    row_length = padded.shape[1] - _MARGIN
    window_height = bottom - top + 2 * RADIUS
    blurred = np.empty((bottom - top, row_length), np.float32)
    window = np.zeros(window_height * _WINDOW_WIDTH, np.float32)
    filtered_down = np.empty(_WINDOW_WIDTH, np.float32)
    total = np.empty(_WINDOW_WIDTH, np.float32)
    for start in range(0, row_length, _TILE):
        count = min(_TILE, row_length - start)
        rounded_up = -(-count // _BLOCK) * _BLOCK
        for y in range(window_height):
            source = padded[top + y, start:]
            target = window[y * _WINDOW_WIDTH :]
            for i in range(count + _MARGIN):
                target[i] = source[i]
        for y in range(bottom - top):
            rows = window[y * _WINDOW_WIDTH :]
            total[:] = 0
            for term in range(len(down)):
                _filter_down(rows, down[term], filtered_down[: rounded_up + _BLOCK])
                _filter_across(filtered_down, across[term], total[:rounded_up])
            target = blurred[y, start:]
            for i in range(count):
                target[i] = total[i]
    return blurred


@kernel
def _filter_down(rows: Floats, weights: Floats, out: Floats) -> None:
    """Write the weighted sum of the window's next 21 rows into `out`."""
    for i in range(len(out)):
        value = np.float32(0)
        for tap in range(TAPS):
            value += weights[tap] * rows[i + tap * _WINDOW_WIDTH]
        out[i] = value


@kernel
def _filter_across(row: Floats, weights: Floats, total: Floats) -> None:
    """Add the row, filtered within each of its three channels, to `total`."""
    for i in range(len(total)):
        value = total[i]
        for tap in range(TAPS):
            value += weights[tap] * row[i + 3 * tap]
        total[i] = value
