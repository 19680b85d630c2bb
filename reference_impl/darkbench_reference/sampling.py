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

from darkbench_reference.sampling_kernels import Shapes as Shapes
from darkbench_reference.sampling_kernels import block_layout, sample_backward, sample_forward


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
        _each_sample(sample_forward, shapes, *inputs, out)
        return out

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        values, positions, weights = inputs = context.saved_tensors
        results = torch.zeros_like(values), torch.empty_like(positions), torch.empty_like(weights)
        _each_sample(sample_backward, context.shapes, *inputs, gradients[0].contiguous(), *results)
        return *results, None


def _each_sample(function: Any, shapes: Shapes, *tensors: Tensor) -> None:
    (batch, pixels, groups, channels), points = tensors[0].shape, tensors[2].shape[-1]
    assert pixels == sum(height * width for height, width in shapes)  # the kernels trust it
    layout = block_layout(shapes, groups, channels, points)
    arrays = [tensor.detach().flatten(1).numpy() for tensor in tensors]

    def work(samples: NDArray[np.int64]) -> None:
        for sample in samples:
            function((0,) * channels, layout, *(array[sample] for array in arrays))

    own, *others = np.array_split(np.arange(batch), torch.get_num_threads())
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        helpers = pool.map(work, others)
        work(own)
        list(helpers)
