"""Tone curves as lookup tables, since raising each pixel to a power would cost more than all the noise."""

from collections.abc import Callable

import numpy as np

from darkbench_reference.jit import kernel
from darkbench_reference.synth.aliases import Doubles, Floats, Pixels

LEVELS = np.arange(256) / 255  # the 8-bit levels, scaled to [0, 1]
_STEPS = 1 << 14
# Responses are steepest near black, so the table is indexed by the square root of the light.
_LIGHT = (np.arange(_STEPS + 1) / _STEPS) ** 2


def response_table(response: Callable[[Doubles], Doubles], *, truncate: bool = False) -> Pixels:
    """Return the table, for `encode`, of a curve from linear light in [0, 1] to stored values in [0, 1]."""
    levels = 255 * np.clip(response(_LIGHT), 0, 1)
    return (levels if truncate else np.rint(levels)).astype(np.uint8)


@kernel
def decode(row: Pixels, table: Floats) -> Floats:
    """Return the entry of the table, (256,), for each level of a flat row."""
    values = np.empty(row.size, np.float32)
    for i in range(row.size):
        values[i] = table[row[i]]
    return values


@kernel
def encode(light: Floats, table: Pixels, out: Pixels) -> None:
    """Write the levels of a flat row of linear light into `out`, by a `response_table`. Light is clipped to [0, 1]."""
    steps = np.empty(light.size, np.uint16)
    for i in range(light.size):
        root = np.sqrt(min(max(light[i], np.float32(0)), np.float32(1)))
        steps[i] = np.uint16(np.int32(root * np.float32(_STEPS) + np.float32(0.5)))
    for i in range(light.size):
        out[i] = table[steps[i]]
