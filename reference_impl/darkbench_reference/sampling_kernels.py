"""The compiled loops of weighted bilinear sampling. Each works on the flattened arrays of one sample of a batch.

Points are taken a block at a time: first the geometry of all of them, in vector instructions, then their channels.
A name that starts with `d_` is a gradient of the loss. `channel_tuple` is explained in vectors.py.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from darkbench_reference.jit import kernel
from darkbench_reference.vectors import add_scaled, dot

Floats = NDArray[np.float32]
Indices = NDArray[np.int32]
Shapes = tuple[tuple[int, int], ...]  # the height and width of each map

_BLOCK = 592  # points: few enough for their geometry to stay in the first-level cache


class BlockLayout(NamedTuple):
    """Where the points of a block of whole queries read and write. Each array has one entry for each point."""

    heights: Indices  # of the point's map
    widths: Indices
    value_starts: Indices  # the offset in the values of the point's map and group
    output_starts: Indices  # the offset of the sum that the point belongs to, from the block's first output
    pixel_stride: int  # values in one pixel
    block_stride: int  # outputs in one block
    points_per_sum: int


@lru_cache(maxsize=64)
def block_layout(shapes: Shapes, groups: int, channels: int, points: int) -> BlockLayout:
    """Return the layout of a block, where each query and group reads `points` points from each map of `shapes`."""
    queries = _BLOCK // (groups * len(shapes) * points)
    assert queries, "one query must fit in a block"
    query, group, level, _ = np.indices((queries, groups, len(shapes), points)).reshape(4, -1)
    heights, widths = np.array(shapes).T
    first_pixels = np.cumsum(heights * widths) - heights * widths
    stride = groups * channels
    return BlockLayout(
        heights=heights[level].astype(np.int32),
        widths=widths[level].astype(np.int32),
        value_starts=(first_pixels[level] * stride + group * channels).astype(np.int32),
        output_starts=(query * stride + group * channels).astype(np.int32),
        pixel_stride=stride,
        block_stride=queries * stride,
        points_per_sum=len(shapes) * points,
    )


@kernel
def _neighbours(position: np.float32, length: int) -> tuple[Any, ...]:
    """Return three pairs: the pixels before and after a position on one axis, their weights, and the weights' slopes.

    A pixel outside the map has a weight of zero.
    """
    floor = np.floor(min(max(position, np.float32(-2)), np.float32(length)))
    index: Any = np.int32(floor)
    fraction = position - floor
    # Clamped as integers, so that not even a NaN can point outside the map.
    before = np.int32(min(max(index, 0), length - 1))
    after = np.int32(min(max(index + 1, 0), length - 1))
    # 1 or 0. Multiplying by these needs no branch, so the callers' loops can be vectorised.
    before_inside = np.float32(before == index)
    after_inside = np.float32(after == index + 1)
    weights = ((np.float32(1) - fraction) * before_inside, fraction * after_inside)
    return (before, after), weights, (-before_inside, after_inside)


@kernel
def _locate_corners(layout: BlockLayout, positions: Floats, weights: Floats, offsets: Indices, factors: Floats) -> None:
    """Fill in the offsets in the values of the four pixels around each point, and their factors in the sum.

    Corner c of point i is at index c * _BLOCK + i.
    """
    heights = layout.heights
    widths = layout.widths
    starts = layout.value_starts
    stride = np.int32(layout.pixel_stride)
    for i in range(len(weights)):
        columns, x_weights, _ = _neighbours(positions[2 * i], widths[i])
        rows, y_weights, _ = _neighbours(positions[2 * i + 1], heights[i])
        for corner in range(4):
            y = corner // 2
            x = corner % 2
            offsets[corner * _BLOCK + i] = starts[i] + (rows[y] * widths[i] + columns[x]) * stride
            factors[corner * _BLOCK + i] = weights[i] * y_weights[y] * x_weights[x]


@kernel
def sample_forward(
    channel_tuple: tuple[int, ...], layout: BlockLayout, values: Floats, positions: Floats, weights: Floats, out: Floats
) -> None:
    """Add the weighted samples to `out`."""
    output_starts = layout.output_starts
    block_points = len(output_starts)
    offsets = np.empty(4 * _BLOCK, np.int32)
    factors = np.empty(4 * _BLOCK, np.float32)
    for first in range(0, len(weights), block_points):
        block_weights = weights[first : first + block_points]
        sums = out[first // block_points * layout.block_stride :]
        _locate_corners(layout, positions[2 * first :], block_weights, offsets, factors)
        for corner in range(4):
            # One point of every sum in turn, so that no addition waits for the one before it.
            for point in range(layout.points_per_sum):
                for i in range(point, len(block_weights), layout.points_per_sum):
                    index = np.uint64(corner * _BLOCK + i)
                    add_scaled(channel_tuple, sums, output_starts[np.uint64(i)], values, offsets[index], factors[index])


@kernel
def sample_backward(
    channel_tuple: tuple[int, ...],
    layout: BlockLayout,
    values: Floats,
    positions: Floats,
    weights: Floats,
    d_out: Floats,
    d_values: Floats,
    d_positions: Floats,
    d_weights: Floats,
) -> None:
    """Backpropagate `d_out`: add to `d_values`, and fill in `d_positions` and `d_weights`."""
    output_starts = layout.output_starts
    block_points = len(output_starts)
    offsets = np.empty(4 * _BLOCK, np.int32)
    factors = np.empty(4 * _BLOCK, np.float32)
    d_factors = np.empty_like(factors)
    for first in range(0, len(weights), block_points):
        block_weights = weights[first : first + block_points]
        d_sums = d_out[first // block_points * layout.block_stride :]
        _locate_corners(layout, positions[2 * first :], block_weights, offsets, factors)
        for i in range(len(block_weights)):
            output_start = output_starts[i]
            for corner in range(4):
                index = corner * _BLOCK + i
                d_factors[index] = dot(channel_tuple, d_sums, output_start, values, offsets[index])
        for i in range(len(block_weights)):
            output_start = output_starts[i]
            for corner in range(4):
                index = corner * _BLOCK + i
                add_scaled(channel_tuple, d_values, offsets[index], d_sums, output_start, factors[index])
        gradients = _point_gradients(layout, positions[2 * first :], block_weights, d_factors)
        d_block_weights = d_weights[first:]
        d_block_positions = d_positions[2 * first :]
        for i in range(len(block_weights)):
            d_block_weights[i] = gradients[i]
            d_block_positions[2 * i] = gradients[_BLOCK + i]
            d_block_positions[2 * i + 1] = gradients[2 * _BLOCK + i]


@kernel
def _point_gradients(layout: BlockLayout, positions: Floats, weights: Floats, d_factors: Floats) -> Floats:
    """Return the gradients of the points' weights, x and y, as three runs of _BLOCK entries.

    `d_factors` holds the dot product of each corner's values with the gradient of its sum.
    """
    heights = layout.heights
    widths = layout.widths
    gradients = np.empty(3 * _BLOCK, np.float32)
    for i in range(len(weights)):
        _, x_weights, x_slopes = _neighbours(positions[2 * i], widths[i])
        _, y_weights, y_slopes = _neighbours(positions[2 * i + 1], heights[i])
        corners = (d_factors[i], d_factors[_BLOCK + i], d_factors[2 * _BLOCK + i], d_factors[3 * _BLOCK + i])
        gradients[i] = _bilinear(corners, y_weights, x_weights)
        gradients[_BLOCK + i] = weights[i] * _bilinear(corners, y_weights, x_slopes)
        gradients[2 * _BLOCK + i] = weights[i] * _bilinear(corners, y_slopes, x_weights)
    return gradients


@kernel
def _bilinear(corners: tuple[float, ...], y_weights: tuple[float, ...], x_weights: tuple[float, ...]) -> float:
    """Return the weighted sum of four corners, which come row by row."""
    upper = x_weights[0] * corners[0] + x_weights[1] * corners[1]
    lower = x_weights[0] * corners[2] + x_weights[1] * corners[3]
    return y_weights[0] * upper + y_weights[1] * lower
