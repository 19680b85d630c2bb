"""Weighted bilinear sampling: the core of both deformable attention and deformable convolution.

PyTorch's grid_sample serves on a GPU. On a CPU its backward pass is scalar and takes most of a
training step, so there a compiled loop reads whole channel vectors instead.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from reference_impl.jit import kernel

Floats = NDArray[np.float32]
Shapes = tuple[tuple[int, int], ...]


def weighted_samples(values: Tensor, shapes: Shapes, positions: Tensor, weights: Tensor) -> Tensor:
    """For each query and group, the weighted sum of the values read at several points.

    values:    (batch, pixels, groups, channels), the maps of `shapes` (height, width) end to end
    positions: (batch, queries, groups, maps, points, 2), as x and y in pixels; outside is zero
    weights:   (batch, queries, groups, maps, points)
    returns    (batch, queries, groups, channels), in float32
    """
    values, positions, weights = values.float(), positions.float(), weights.float()
    if values.device.type != "cpu":
        return with_grid_sample(values, shapes, positions, weights)
    result: Tensor = _OnCpu.apply(values, positions, weights, shapes)
    return result


def with_grid_sample(values: Tensor, shapes: Shapes, positions: Tensor, weights: Tensor) -> Tensor:
    batch, queries, groups = weights.shape[:3]
    total = values.new_zeros(batch * groups, values.shape[-1], queries)
    for level, (pixels, (height, width)) in enumerate(
        zip(values.split([h * w for h, w in shapes], dim=1), shapes, strict=True)
    ):
        maps = pixels.permute(0, 2, 3, 1).reshape(batch * groups, -1, height, width)
        grid = (2 * positions[:, :, :, level] + 1) / positions.new_tensor([width, height]) - 1
        read = F.grid_sample(maps, grid.transpose(1, 2).flatten(0, 1), align_corners=False)
        total = total + (read * weights[:, :, :, level].transpose(1, 2).flatten(0, 1)[:, None]).sum(-1)
    return total.view(batch, groups, -1, queries).permute(0, 3, 1, 2)


class _OnCpu(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Tensor, positions: Tensor, weights: Tensor, shapes: Shapes) -> Tensor:
        inputs = [tensor.contiguous() for tensor in (values, positions, weights)]
        context.save_for_backward(*inputs)
        context.shapes = shapes
        out = values.new_zeros(*weights.shape[:3], values.shape[-1])
        _each_sample(_forward, shapes, *inputs, out)
        return out

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        inputs = context.saved_tensors
        results = [torch.zeros_like(tensor) for tensor in inputs]
        _each_sample(_backward, context.shapes, *inputs, gradients[0].contiguous(), *results)
        return *results, None


def _each_sample(function: Any, shapes: Shapes, *tensors: Tensor) -> None:
    sizes, arrays = np.array(shapes), [tensor.detach().numpy() for tensor in tensors]
    # The channel count travels as a tuple's length, which the compiler treats as a constant.
    lanes = (0,) * tensors[0].shape[-1]
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        list(pool.map(lambda *sample: function(lanes, sizes, *sample), *arrays))


@kernel
def _forward(
    lanes: tuple[int, ...], sizes: NDArray[np.int64], values: Floats, positions: Floats, weights: Floats, out: Floats
) -> None:
    queries, groups, levels, points = weights.shape
    for query in range(queries):
        for group in range(groups):
            first = 0
            for level in range(levels):
                height, width = sizes[level, 0], sizes[level, 1]
                for point in range(points):
                    x, y = positions[query, group, level, point, 0], positions[query, group, level, point, 1]
                    if not (-1 < x < width and -1 < y < height):
                        continue
                    a, b, c, d, left, right, upper, lower, _, _, _, _ = _corners(x, y, height, width, first)
                    weight = weights[query, group, level, point]
                    upper, lower = upper * weight, lower * weight
                    for k in range(len(lanes)):
                        out[query, group, k] += upper * (
                            left * values[a, group, k] + right * values[b, group, k]
                        ) + lower * (left * values[c, group, k] + right * values[d, group, k])
                first += height * width


@kernel
def _corners(x: np.float32, y: np.float32, height: int, width: int, first: int) -> tuple[Any, ...]:
    """The four pixels around a point, the weights of its sides, and whether each side is in the map."""
    column, row = np.floor(x), np.floor(y)
    i, j = int(column), int(row)
    has_left, has_right = np.float32(i >= 0), np.float32(i + 1 < width)
    has_upper, has_lower = np.float32(j >= 0), np.float32(j + 1 < height)
    # Clamped both ways, so that not even a NaN can point outside the map.
    i0, i1 = min(max(i, 0), width - 1), min(max(i + 1, 0), width - 1)
    top, bottom = first + min(max(j, 0), height - 1) * width, first + min(max(j + 1, 0), height - 1) * width
    one, across, down = np.float32(1), x - column, y - row
    return (
        *(np.uint64(top + i0), np.uint64(top + i1), np.uint64(bottom + i0), np.uint64(bottom + i1)),
        *((one - across) * has_left, across * has_right, (one - down) * has_upper, down * has_lower),
        *(has_left, has_right, has_upper, has_lower),
    )


@kernel
def _backward(
    lanes: tuple[int, ...],
    sizes: NDArray[np.int64],
    values: Floats,
    positions: Floats,
    weights: Floats,
    d_out: Floats,
    d_values: Floats,
    d_positions: Floats,
    d_weights: Floats,
) -> None:
    queries, groups, levels, points = weights.shape
    for query in range(queries):
        for group in range(groups):
            first = 0
            for level in range(levels):
                height, width = sizes[level, 0], sizes[level, 1]
                for point in range(points):
                    x, y = positions[query, group, level, point, 0], positions[query, group, level, point, 1]
                    if not (-1 < x < width and -1 < y < height):
                        continue
                    corners = _corners(x, y, height, width, first)
                    a, b, c, d, left, right, upper, lower, has_left, has_right, has_upper, has_lower = corners
                    weight = weights[query, group, level, point]
                    on_a = on_b = on_c = on_d = np.float32(0)
                    for k in range(len(lanes)):
                        gradient = d_out[query, group, k]
                        on_a += gradient * values[a, group, k]
                        on_b += gradient * values[b, group, k]
                        on_c += gradient * values[c, group, k]
                        on_d += gradient * values[d, group, k]
                    for pixel, share in ((a, upper * left), (b, upper * right), (c, lower * left), (d, lower * right)):
                        for k in range(len(lanes)):
                            d_values[pixel, group, k] += weight * share * d_out[query, group, k]
                    above, below = left * on_a + right * on_b, left * on_c + right * on_d
                    before, after = upper * on_a + lower * on_c, upper * on_b + lower * on_d
                    d_weights[query, group, level, point] = upper * above + lower * below
                    d_positions[query, group, level, point, 0] = weight * (has_right * after - has_left * before)
                    d_positions[query, group, level, point, 1] = weight * (has_lower * below - has_upper * above)
                first += height * width
