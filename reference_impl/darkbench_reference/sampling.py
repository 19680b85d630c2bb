"""Weighted bilinear sampling: the core of both deformable attention and deformable convolution.

A GPU uses PyTorch's grid_sample. On a CPU, its backward pass is not vectorised and takes most of a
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
    """Return, for each query and group, the weighted sum of the values read bilinearly at several points.

    values:    (batch, pixels, groups, channels), the maps of `shapes` (height, width), flattened and concatenated
    positions: (batch, queries, groups, maps, points, 2), as x and y in pixels; outside a map, values are zero
    weights:   (batch, queries, groups, maps, points)
    returns    (batch, queries, groups, channels), in float32
    """
    values = values.float()
    positions = positions.float()
    weights = weights.float()
    if values.device.type != "cpu":
        return with_grid_sample(values, shapes, positions, weights)
    result: Tensor = _CpuSampling.apply(values, positions, weights, shapes)
    return result


def with_grid_sample(values: Tensor, shapes: Shapes, positions: Tensor, weights: Tensor) -> Tensor:
    """Return `weighted_samples` of float32 inputs, computed with PyTorch's grid_sample on any device."""
    batch, queries, groups = weights.shape[:3]
    total = values.new_zeros(batch * groups, values.shape[-1], queries)
    level_values = values.split([height * width for height, width in shapes], dim=1)
    for level, (height, width) in enumerate(shapes):
        maps = level_values[level].permute(0, 2, 3, 1).reshape(batch * groups, -1, height, width)
        grid = (2 * positions[:, :, :, level] + 1) / positions.new_tensor([width, height]) - 1
        # (batch * groups, channels, queries, points)
        sampled = F.grid_sample(maps, grid.transpose(1, 2).flatten(0, 1), align_corners=False)
        level_weights = weights[:, :, :, level].transpose(1, 2).flatten(0, 1)
        total = total + (sampled * level_weights[:, None]).sum(-1)
    return total.view(batch, groups, -1, queries).permute(0, 3, 1, 2)


class _CpuSampling(torch.autograd.Function):
    """`weighted_samples` and its gradients, computed by the compiled kernels."""

    @staticmethod
    def forward(context: Any, values: Tensor, positions: Tensor, weights: Tensor, shapes: Shapes) -> Tensor:
        """Return the weighted sums, (batch, queries, groups, channels)."""
        inputs = [tensor.contiguous() for tensor in (values, positions, weights)]
        context.save_for_backward(*inputs)
        context.shapes = shapes
        output = values.new_zeros(*weights.shape[:3], values.shape[-1])
        _run_on_batch(sample_forward, shapes, *inputs, output)
        return output

    @staticmethod
    def backward(context: Any, *output_gradients: Tensor) -> tuple[Tensor | None, ...]:
        """Return the gradients of the values, the positions and the weights."""
        values, positions, weights = context.saved_tensors
        d_output = output_gradients[0].contiguous()
        gradients = (torch.zeros_like(values), torch.empty_like(positions), torch.empty_like(weights))
        _run_on_batch(sample_backward, context.shapes, values, positions, weights, d_output, *gradients)
        return *gradients, None


def _run_on_batch(
    kernel: Any, shapes: Shapes, values: Tensor, positions: Tensor, weights: Tensor, *others: Tensor
) -> None:
    """Call a kernel on the flat arrays of each sample of the batch, in as many threads as PyTorch uses."""
    batch, pixels, groups, channels = values.shape
    assert pixels == sum(height * width for height, width in shapes)  # the kernels do not check their bounds
    layout = block_layout(shapes, groups, channels, points=weights.shape[-1])
    channel_tuple = (0,) * channels  # see vectors.py
    arrays = [tensor.detach().flatten(1).numpy() for tensor in (values, positions, weights, *others)]

    def run(samples: NDArray[np.int64]) -> None:
        for sample in samples:
            kernel(channel_tuple, layout, *(array[sample] for array in arrays))

    first_chunk, *other_chunks = np.array_split(np.arange(batch), torch.get_num_threads())
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        pending = pool.map(run, other_chunks)
        run(first_chunk)
        list(pending)  # raises what another thread raised
