"""Mask2Former's pixel decoder. With three outputs it is also the ELVIS enhancement head."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from darkbench_reference.sampling import Shapes
from darkbench_reference.vis.blocks import feature_maps, recomputed, sine_positions, tokens, xavier
from darkbench_reference.vis.config import Architecture
from darkbench_reference.vis.deformable import DeformableAttention

LEVELS = 3


class Pixels(NamedTuple):
    levels: list[Tensor]  # strides 32, 16 and 8
    fused: Tensor  # stride 4, before the last projection
    output: Tensor


class _EncoderLayer(nn.Module):
    def __init__(self, size: Architecture) -> None:
        super().__init__()
        self.linear1 = nn.Linear(size.width, size.encoder_hidden)
        self.linear2 = nn.Linear(size.encoder_hidden, size.width)
        xavier(self)
        self.self_attn = DeformableAttention(size.width, size.heads, LEVELS)
        self.norm1, self.norm2 = nn.LayerNorm(size.width), nn.LayerNorm(size.width)

    def forward(self, x: Tensor, position: Tensor, shapes: Shapes) -> Tensor:
        x = self.norm1(x + self.self_attn(x + position, shapes, x, shapes))
        result: Tensor = self.norm2(x + self.linear2(self.linear1(x).relu()))
        return result


class _Encoder(nn.Module):
    def __init__(self, size: Architecture, layers: int) -> None:
        super().__init__()
        self.recompute = size.activation_checkpointing
        self.level_embed = nn.Parameter(torch.randn(LEVELS, size.width))
        self.encoder = nn.ModuleDict({"layers": nn.ModuleList(_EncoderLayer(size) for _ in range(layers))})

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        shapes = tuple((level.shape[2], level.shape[3]) for level in maps)
        x = torch.cat([tokens(level) for level in maps], dim=1)
        position = torch.cat(
            [
                sine_positions(*shape, x.shape[-1], x.device) + embedding
                for shape, embedding in zip(shapes, self.level_embed, strict=True)
            ]
        )
        for layer in self.encoder["layers"].children():
            x = recomputed(layer, x, position, shapes, when=self.recompute)
        return feature_maps(x, shapes)


class _GroupNorm(nn.GroupNorm):
    def forward(self, input: Tensor) -> Tensor:
        """In float32, as autocast has it on a GPU. On a CPU that is three times as fast as bfloat16."""
        return super().forward(input.float()).to(input.dtype)


class _NormedConv(nn.Conv2d):
    def __init__(self, inputs: int, size: Architecture, kernel: int) -> None:
        super().__init__(inputs, size.width, kernel, padding=kernel // 2, bias=False)
        self.norm = _GroupNorm(size.norm_groups, size.width)

    def forward(self, input: Tensor) -> Tensor:
        result: Tensor = self.norm(super().forward(input))
        return result


class PixelDecoder(nn.Module):
    def __init__(self, size: Architecture, channels: list[int], layers: int, outputs: int) -> None:
        super().__init__()
        projections = [nn.Conv2d(inputs, size.width, 1) for inputs in channels[:0:-1]]
        self.input_proj = nn.ModuleList(
            nn.Sequential(conv, _GroupNorm(size.norm_groups, size.width)) for conv in projections
        )
        self.transformer = _Encoder(size, layers)
        self.adapter_1, self.layer_1 = _NormedConv(channels[0], size, 1), _NormedConv(size.width, size, 3)
        self.mask_features = nn.Conv2d(size.width, outputs, 1)
        xavier(self.input_proj)
        for conv in (self.adapter_1, self.layer_1, self.mask_features):
            nn.init.kaiming_uniform_(conv.weight, a=1)
        for conv in (*projections, self.mask_features):
            nn.init.zeros_(conv.get_parameter("bias"))

    def forward(self, maps: list[Tensor]) -> Pixels:
        fine, *coarse = maps
        levels = self.transformer([project(x) for project, x in zip(self.input_proj, coarse[::-1], strict=True)])
        lateral = self.adapter_1(fine)
        fused = self.layer_1(lateral + F.interpolate(levels[-1].to(lateral.dtype), fine.shape[2:], mode="bilinear"))
        fused = fused.relu()
        return Pixels(levels, fused, self.mask_features(fused))
