"""Multi-scale deformable attention (Zhu et al., ICLR 2021), without a compiled extension."""

import math
from functools import lru_cache

import torch
from torch import Tensor, nn

from darkbench_reference.sampling import Shapes, weighted_samples

POINTS = 4  # that each head samples on each level


class DeformableAttention(nn.Module):
    """Attention in which each query samples a few points, at predicted offsets from the centre of its cell."""

    def __init__(self, width: int, heads: int, levels: int) -> None:
        super().__init__()
        self.heads = heads
        self.sampling_offsets = nn.Linear(width, heads * levels * POINTS * 2)
        self.attention_weights = nn.Linear(width, heads * levels * POINTS)
        self.value_proj = nn.Linear(width, width)
        self.output_proj = nn.Linear(width, width)
        for parameter in self.parameters():
            nn.init.zeros_(parameter)
        nn.init.xavier_uniform_(self.value_proj.weight)
        nn.init.xavier_uniform_(self.output_proj.weight)
        # Each head starts by looking in a different direction, one pixel further with each point.
        angles = torch.arange(heads) * 2 * math.pi / heads
        directions = torch.stack([angles.cos(), angles.sin()], dim=-1)
        directions /= directions.abs().amax(-1, keepdim=True)
        offsets = directions[:, None, None] * torch.arange(1, POINTS + 1)[:, None]  # (heads, 1, POINTS, 2)
        self.sampling_offsets.bias.data.copy_(offsets.expand(-1, levels, -1, -1).flatten())

    def forward(self, query: Tensor, query_shapes: Shapes, value: Tensor, value_shapes: Shapes) -> Tensor:
        """Return the attention's output, in the shape of `query`.

        `query` and `value` are (batch, cells, width): maps of the given shapes, flattened and concatenated.
        """
        levels = len(value_shapes)
        centres = _reference_points(query_shapes, value_shapes, self.heads, query.device)
        # Offsets are a few pixels, which half precision holds; they are added to the centres in full precision.
        positions = self.sampling_offsets(query).float() + centres
        logits = self.attention_weights(query).unflatten(-1, (self.heads, -1))
        # A softmax over the last axis, which is moved first because PyTorch does not vectorise so short a last axis.
        weights = logits.movedim(-1, 0).float().softmax(0).movedim(0, -1)
        samples = weighted_samples(
            self.value_proj(value).unflatten(-1, (self.heads, -1)),
            value_shapes,
            positions.unflatten(-1, (self.heads, levels, POINTS, 2)),
            weights.unflatten(-1, (levels, POINTS)),
        )
        result: Tensor = self.output_proj(samples.flatten(2))
        return result


@lru_cache(maxsize=16)
def _reference_points(query_shapes: Shapes, value_shapes: Shapes, heads: int, device: torch.device) -> Tensor:
    """Return the centre of each query's cell, as x and y in the pixels of each value map.

    The result is (queries, heads * levels * POINTS * 2), the same for every head and point.
    """
    fractions = torch.cat(
        [
            torch.cartesian_prod((torch.arange(height) + 0.5) / height, (torch.arange(width) + 0.5) / width)
            for height, width in query_shapes
        ]
    )
    centres = (fractions[:, None] * torch.tensor(value_shapes) - 0.5).flip(-1)  # (queries, levels, 2)
    return centres[:, None, :, None].expand(-1, heads, -1, POINTS, -1).flatten(1).to(device)
