"""Multi-scale deformable attention (Zhu et al., ICLR 2021), without a compiled extension."""

import math
from functools import lru_cache

import torch
from torch import Tensor, nn

from darkbench_reference.sampling import Shapes, weighted_samples

POINTS = 4


class DeformableAttention(nn.Module):
    def __init__(self, width: int, heads: int, levels: int) -> None:
        super().__init__()
        self.heads = heads
        self.sampling_offsets = nn.Linear(width, heads * levels * POINTS * 2)
        self.attention_weights = nn.Linear(width, heads * levels * POINTS)
        self.value_proj, self.output_proj = nn.Linear(width, width), nn.Linear(width, width)
        for parameter in self.parameters():
            nn.init.zeros_(parameter)
        nn.init.xavier_uniform_(self.value_proj.weight)
        nn.init.xavier_uniform_(self.output_proj.weight)
        # Each head starts by looking along its own direction, one pixel further with each point.
        angles = torch.arange(heads) * 2 * math.pi / heads
        directions = torch.stack([angles.cos(), angles.sin()], dim=-1)
        directions /= directions.abs().amax(-1, keepdim=True)
        offsets = directions[:, None, None] * torch.arange(1, POINTS + 1)[:, None]
        self.sampling_offsets.bias.data.copy_(offsets.expand(-1, levels, -1, -1).flatten())

    def forward(self, query: Tensor, query_shapes: Shapes, value: Tensor, shapes: Shapes) -> Tensor:
        """Queries and values are maps laid end to end. Each query looks around its own cell's centre."""
        layout = (self.heads, len(shapes), POINTS)
        # Offsets are a few pixels, which half precision holds; they are added to the centres in full precision.
        positions = self.sampling_offsets(query).float() + _centres(query_shapes, shapes, self.heads, query.device)
        logits = self.attention_weights(query).unflatten(-1, (self.heads, -1))
        weights = logits.movedim(-1, 0).float().softmax(0).movedim(0, -1)  # along so short a last axis it is scalar
        samples = weighted_samples(
            self.value_proj(value).unflatten(-1, (self.heads, -1)),
            shapes,
            positions.unflatten(-1, (*layout, 2)),
            weights.unflatten(-1, layout[1:]),
        )
        result: Tensor = self.output_proj(samples.flatten(2))
        return result


@lru_cache(maxsize=16)
def _centres(query_shapes: Shapes, shapes: Shapes, heads: int, device: torch.device) -> Tensor:
    """Where each query's cell centre falls in each value map, in that map's pixels, for every head and point."""
    fractions = torch.cat(
        [
            torch.cartesian_prod((torch.arange(height) + 0.5) / height, (torch.arange(width) + 0.5) / width)
            for height, width in query_shapes
        ]
    )
    centres = (fractions[:, None] * torch.tensor(shapes) - 0.5).flip(-1)
    return centres[:, None, :, None].expand(-1, heads, -1, POINTS, -1).flatten(1).to(device)
