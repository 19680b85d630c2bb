"""The compiled loops of weighted bilinear sampling, on one sample's flat arrays.

Points are taken a block at a time: first all their geometry, in vector instructions, then all their channels.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from darkbench_reference.jit import kernel
from darkbench_reference.vectors import add_scaled, dot

Floats = NDArray[np.float32]
Indices = NDArray[np.int32]
Shapes = tuple[tuple[int, int], ...]

_BLOCK = 592  # points: few enough for their geometry to stay in the first-level cache


class Layout(NamedTuple):
    """A block of whole queries. The arrays have an entry for each point."""

    heights: Indices  # of the point's map
    widths: Indices
    starts: Indices  # of that map and the point's group, within the values
    outputs: Indices  # where the point is summed, from the block's first output
    pixel_stride: int
    block_stride: int  # of the outputs
    points_a_sum: int


@lru_cache(maxsize=64)
def block_layout(shapes: Shapes, groups: int, channels: int, points: int) -> Layout:
    queries = _BLOCK // (groups * len(shapes) * points)
    assert queries, "one query must fit in a block"
    query, group, level, _ = np.indices((queries, groups, len(shapes), points)).reshape(4, -1)
    heights, widths = np.array(shapes).T
    firsts, stride = np.cumsum(heights * widths) - heights * widths, groups * channels
    heights, widths, starts, outputs = np.array(
        [heights[level], widths[level], firsts[level] * stride + group * channels, query * stride + group * channels],
        np.int32,
    )
    return Layout(heights, widths, starts, outputs, stride, queries * stride, len(shapes) * points)


@kernel
def _axis(position: np.float32, length: int) -> tuple[Any, ...]:
    """The pixels before and after a position, their weights, and the slopes of those. Outside weighs nothing."""
    floor = np.floor(min(max(position, np.float32(-2)), np.float32(length)))
    index: Any = np.int32(floor)
    share = position - floor
    # Clamped as integers, so that not even a NaN can point outside the map.
    before, after = np.int32(min(max(index, 0), length - 1)), np.int32(min(max(index + 1, 0), length - 1))
    has_before, has_after = np.float32(before == index), np.float32(after == index + 1)
    return (before, after), ((np.float32(1) - share) * has_before, share * has_after), (-has_before, has_after)


@kernel
def _corners(layout: Layout, positions: Floats, weights: Floats, places: Indices, shares: Floats) -> None:
    """Fill in where each point's four pixels are, and their shares of the sum. A corner's entries are one run."""
    heights, widths, starts, stride = layout.heights, layout.widths, layout.starts, np.int32(layout.pixel_stride)
    for i in range(len(weights)):
        columns, across, _ = _axis(positions[2 * i], widths[i])
        rows, down, _ = _axis(positions[2 * i + 1], heights[i])
        for corner in range(4):
            y, x = corner // 2, corner % 2
            places[corner * _BLOCK + i] = starts[i] + (rows[y] * widths[i] + columns[x]) * stride
            shares[corner * _BLOCK + i] = weights[i] * down[y] * across[x]


@kernel
def sample_forward(
    lanes: tuple[int, ...], layout: Layout, values: Floats, positions: Floats, weights: Floats, out: Floats
) -> None:
    size, outputs = len(layout.outputs), layout.outputs
    places, shares = np.empty(4 * _BLOCK, np.int32), np.empty(4 * _BLOCK, np.float32)
    for first in range(0, len(weights), size):
        own, sums = weights[first : first + size], out[first // size * layout.block_stride :]
        _corners(layout, positions[2 * first :], own, places, shares)
        for corner in range(4):
            # One point of every sum in turn, so that no addition waits for the one before it.
            for point in range(layout.points_a_sum):
                for i in range(point, len(own), layout.points_a_sum):
                    at = np.uint64(corner * _BLOCK + i)
                    add_scaled(lanes, sums, outputs[np.uint64(i)], values, places[at], shares[at])


@kernel
def sample_backward(
    lanes: tuple[int, ...],
    layout: Layout,
    values: Floats,
    positions: Floats,
    weights: Floats,
    d_out: Floats,
    d_values: Floats,
    d_positions: Floats,
    d_weights: Floats,
) -> None:
    size, outputs = len(layout.outputs), layout.outputs
    places, shares = np.empty(4 * _BLOCK, np.int32), np.empty(4 * _BLOCK, np.float32)
    reads = np.empty_like(shares)
    for first in range(0, len(weights), size):
        own, d_sums = weights[first : first + size], d_out[first // size * layout.block_stride :]
        _corners(layout, positions[2 * first :], own, places, shares)
        for i in range(len(own)):
            output = outputs[i]
            for corner in range(4):
                reads[corner * _BLOCK + i] = dot(lanes, d_sums, output, values, places[corner * _BLOCK + i])
        for i in range(len(own)):
            output = outputs[i]
            for corner in range(4):
                add_scaled(lanes, d_values, places[corner * _BLOCK + i], d_sums, output, shares[corner * _BLOCK + i])
        found = _point_gradients(layout, positions[2 * first :], own, reads)
        d_own, d_where = d_weights[first:], d_positions[2 * first :]
        for i in range(len(own)):
            d_own[i], d_where[2 * i], d_where[2 * i + 1] = found[i], found[_BLOCK + i], found[2 * _BLOCK + i]


@kernel
def _point_gradients(layout: Layout, positions: Floats, weights: Floats, reads: Floats) -> Floats:
    """By weight, by x and by y, in three runs. `reads` is each corner's values times the gradient of its sum."""
    heights, widths, found = layout.heights, layout.widths, np.empty(3 * _BLOCK, np.float32)
    for i in range(len(weights)):
        _, across, across_slopes = _axis(positions[2 * i], widths[i])
        _, down, down_slopes = _axis(positions[2 * i + 1], heights[i])
        corners = reads[i], reads[_BLOCK + i], reads[2 * _BLOCK + i], reads[3 * _BLOCK + i]
        found[i] = _blend(corners, down, across)
        found[_BLOCK + i] = weights[i] * _blend(corners, down, across_slopes)
        found[2 * _BLOCK + i] = weights[i] * _blend(corners, down_slopes, across)
    return found


@kernel
def _blend(corners: tuple[float, ...], down: tuple[float, ...], across: tuple[float, ...]) -> float:
    upper, lower = across[0] * corners[0] + across[1] * corners[1], across[0] * corners[2] + across[1] * corners[3]
    return down[0] * upper + down[1] * lower
