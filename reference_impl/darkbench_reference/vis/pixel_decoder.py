"""Mask2Former's pixel decoder. With three output channels it is also the ELVIS enhancement head (Sec. 3.3.1)."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from darkbench_reference.sampling import Shapes
from darkbench_reference.vis.blocks import init_xavier
from darkbench_reference.vis.config import Architecture
from darkbench_reference.vis.deformable import DeformableAttention
from darkbench_reference.vis.tensors import checkpointed, sine_positions, to_maps, to_tokens

LEVELS = 3


class PixelFeatures(NamedTuple):
    """The pixel decoder's feature maps, each (frames, channels, H / stride, W / stride)."""

    levels: list[Tensor]  # strides 32, 16 and 8
    fused: Tensor  # stride 4, before the last projection
    output: Tensor  # stride 4: the mask features, or the enhanced frames


class _EncoderLayer(nn.Module):
    """Deformable self-attention and a feed-forward block, each followed by a layer norm."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        width = architecture.width
        self.linear1 = nn.Linear(width, architecture.encoder_hidden)
        self.linear2 = nn.Linear(architecture.encoder_hidden, width)
        init_xavier(self)  # before the attention is added, which initialises itself
        self.self_attn = DeformableAttention(width, architecture.heads, LEVELS)
        self.norm1 = nn.LayerNorm(width)
        self.norm2 = nn.LayerNorm(width)

    def forward(self, x: Tensor, position: Tensor, shapes: Shapes) -> Tensor:
        """Return the updated tokens of all levels, (frames, tokens, width)."""
        x = self.norm1(x + self.self_attn(x + position, shapes, x, shapes))
        result: Tensor = self.norm2(x + self.linear2(self.linear1(x).relu()))
        return result


class _Encoder(nn.Module):
    """The transformer encoder over the tokens of the three coarse levels."""

    def __init__(self, architecture: Architecture, layers: int) -> None:
        super().__init__()
        self.activation_checkpointing = architecture.activation_checkpointing
        self.level_embed = nn.Parameter(torch.randn(LEVELS, architecture.width))
        self.encoder = nn.ModuleDict({"layers": nn.ModuleList(_EncoderLayer(architecture) for _ in range(layers))})

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        """Return the encoded maps, in the same shapes."""
        shapes = tuple((level.shape[2], level.shape[3]) for level in maps)
        x = torch.cat([to_tokens(level) for level in maps], dim=1)
        position = torch.cat(
            [
                sine_positions(*shape, x.shape[-1], x.device) + embedding
                for shape, embedding in zip(shapes, self.level_embed, strict=True)
            ]
        )
        for layer in self.encoder["layers"].children():
            x = checkpointed(layer, x, position, shapes, enabled=self.activation_checkpointing)
        return to_maps(x, shapes)


class _GroupNorm(nn.GroupNorm):
    """A group norm that computes in float32, as it does under autocast on a GPU."""

    def forward(self, input: Tensor) -> Tensor:
        """Return the normalised map, in the input's dtype."""
        # On a CPU, float32 is also three times as fast as bfloat16.
        return super().forward(input.float()).to(input.dtype)


class _ConvNorm(nn.Conv2d):
    """A convolution without bias, then a group norm."""

    def __init__(self, inputs: int, architecture: Architecture, kernel: int) -> None:
        super().__init__(inputs, architecture.width, kernel, padding=kernel // 2, bias=False)
        self.norm = _GroupNorm(architecture.norm_groups, architecture.width)

    def forward(self, input: Tensor) -> Tensor:
        """Return a map of the same size with `width` channels."""
        result: Tensor = self.norm(super().forward(input))
        return result


class PixelDecoder(nn.Module):
    """A deformable-attention encoder over strides 32, 16 and 8, then one feature-pyramid step to stride 4.

    `channels` are those of the backbone's maps, finest first. `outputs` is the number of channels of the result.
    """

    def __init__(self, architecture: Architecture, channels: list[int], layers: int, outputs: int) -> None:
        super().__init__()
        width = architecture.width
        projections = [nn.Conv2d(inputs, width, 1) for inputs in reversed(channels[1:])]
        self.input_proj = nn.ModuleList(
            nn.Sequential(conv, _GroupNorm(architecture.norm_groups, width)) for conv in projections
        )
        self.transformer = _Encoder(architecture, layers)
        self.adapter_1 = _ConvNorm(channels[0], architecture, kernel=1)
        self.layer_1 = _ConvNorm(width, architecture, kernel=3)
        self.mask_features = nn.Conv2d(width, outputs, 1)
        init_xavier(self.input_proj)
        for conv in (self.adapter_1, self.layer_1, self.mask_features):
            nn.init.kaiming_uniform_(conv.weight, a=1)
        for conv in (*projections, self.mask_features):
            nn.init.zeros_(conv.get_parameter("bias"))

    def forward(self, maps: list[Tensor]) -> PixelFeatures:
        """Return the features decoded from the backbone's maps at strides 4, 8, 16 and 32."""
        finest, *coarser = maps
        projected = [project(level) for project, level in zip(self.input_proj, reversed(coarser), strict=True)]
        levels = self.transformer(projected)
        lateral = self.adapter_1(finest)
        upsampled = F.interpolate(levels[-1].to(lateral.dtype), finest.shape[2:], mode="bilinear")
        fused = self.layer_1(lateral + upsampled).relu()
        return PixelFeatures(levels, fused, self.mask_features(fused))
