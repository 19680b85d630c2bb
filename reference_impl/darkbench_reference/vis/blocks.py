"""The post-norm transformer blocks that the segmenter and every tracker share. All are batch-first."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from darkbench_reference.sampling import Shapes


def xavier(module: nn.Module) -> None:
    for parameter in module.parameters():
        if parameter.dim() > 1:
            nn.init.xavier_uniform_(parameter)


def recomputed(layer: Callable[..., Tensor], *inputs: Any, when: bool) -> Tensor:
    """The layer's result. To save memory, its activations may be computed again in the backward pass."""
    return checkpoint(layer, *inputs, use_reentrant=False) if when and torch.is_grad_enabled() else layer(*inputs)


def without_autocast(tensor: Tensor) -> torch.autocast:
    """Turn autocast off on the tensor's device. Under it, a product of float32 tensors is taken in bfloat16."""
    return torch.autocast(tensor.device.type, enabled=False)


def dot_products(rows: Tensor, columns: Tensor) -> Tensor:
    """Return the (..., n, m) dot products of (..., n, width) and (..., m, width) vectors, always in float32."""
    with without_autocast(rows):
        return rows.float() @ columns.float().mT


def attend(q: Tensor, k: Tensor, v: Tensor, allowed: Tensor | None = None) -> Tensor:
    """On a CPU, the fused kernel is several times slower in bfloat16 than in float32 for heads this narrow."""
    if q.device.type != "cpu":
        return F.scaled_dot_product_attention(q, k, v, allowed)
    with torch.autocast("cpu", enabled=False):
        return F.scaled_dot_product_attention(q.float(), k.float(), v.float(), allowed)


class Attention(nn.Module):
    """nn.MultiheadAttention's parameters, with a mask that all heads share instead of copy."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.in_proj_weight = nn.Parameter(torch.empty(3 * width, width))
        self.in_proj_bias = nn.Parameter(torch.zeros(3 * width))
        self.out_proj = nn.Linear(width, width)
        nn.init.zeros_(self.out_proj.bias)
        xavier(self)

    def forward(self, query: Tensor, key: Tensor, value: Tensor, allowed: Tensor | None = None) -> Tensor:
        q, k, v = (
            F.linear(x, weight, bias).unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for x, weight, bias in zip(
                (query, key, value), self.in_proj_weight.chunk(3), self.in_proj_bias.chunk(3), strict=True
            )
        )
        mixed = attend(q, k, v, None if allowed is None else allowed[:, None])
        result: Tensor = self.out_proj(mixed.transpose(1, 2).flatten(2))
        return result


class SelfAttention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.self_attn = Attention(width, heads)
        self.norm = nn.LayerNorm(width)

    def forward(self, x: Tensor, position: Tensor | None = None) -> Tensor:
        placed = x if position is None else x + position
        result: Tensor = self.norm(x + self.self_attn(placed, placed, x))
        return result


class CrossAttention(nn.Module):
    """The residual and the query are given apart, since DVIS++'s tracker asks with another vector."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.multihead_attn = Attention(width, heads)
        self.norm = nn.LayerNorm(width)

    def forward(self, x: Tensor, query: Tensor, key: Tensor, value: Tensor, allowed: Tensor | None) -> Tensor:
        result: Tensor = self.norm(x + self.multihead_attn(query, key, value, allowed))
        return result


class FeedForward(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.linear1, self.linear2 = nn.Linear(width, hidden), nn.Linear(hidden, width)
        self.norm = nn.LayerNorm(width)
        xavier(self)

    def forward(self, x: Tensor) -> Tensor:
        result: Tensor = self.norm(x + self.linear2(self.linear1(x).relu()))
        return result


class Mlp(nn.Module):
    """Three linear layers with ReLU between them."""

    def __init__(self, width: int, out: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList([nn.Linear(width, width), nn.Linear(width, width), nn.Linear(width, out)])

    def forward(self, x: Tensor) -> Tensor:
        result: Tensor = self.layers[2](self.layers[1](self.layers[0](x).relu()).relu())
        return result


class Decoder(nn.Module):
    """Layers of cross-attention, self-attention and feed-forward: the base of three of the modules."""

    def __init__(self, layers: int, width: int, heads: int, hidden: int) -> None:
        super().__init__()
        self.depth = layers
        self.transformer_cross_attention_layers = nn.ModuleList(CrossAttention(width, heads) for _ in range(layers))
        self.transformer_self_attention_layers = nn.ModuleList(SelfAttention(width, heads) for _ in range(layers))
        self.transformer_ffn_layers = nn.ModuleList(FeedForward(width, hidden) for _ in range(layers))
        self.decoder_norm = nn.LayerNorm(width)

    def layer(
        self,
        index: int,
        x: Tensor,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        position: Tensor | None = None,
        allowed: Tensor | None = None,
    ) -> Tensor:
        x = self.transformer_cross_attention_layers[index](x, query, key, value, allowed)
        x = self.transformer_self_attention_layers[index](x, position)
        result: Tensor = self.transformer_ffn_layers[index](x)
        return result


@lru_cache(maxsize=64)
def sine_positions(height: int, width: int, channels: int, device: torch.device) -> Tensor:
    """The normalised 2-D sine encoding, (height * width, channels): y in the first half, then x."""
    half = channels // 2
    periods = 10000 ** (2 * (torch.arange(half, device=device) // 2) / half)

    def encode(count: int) -> Tensor:
        angles = (torch.arange(1, count + 1, device=device) / (count + 1e-6) * 2 * math.pi)[:, None] / periods
        return torch.stack([angles[:, 0::2].sin(), angles[:, 1::2].cos()], dim=-1).flatten(1)

    return torch.cat([encode(height).repeat_interleave(width, dim=0), encode(width).repeat(height, 1)], dim=1)


def tokens(features: Tensor) -> Tensor:
    """(B, C, H, W) as (B, H * W, C); a view when the map is channels-last."""
    return features.flatten(2).transpose(1, 2)


def feature_map(sequence: Tensor, height: int, width: int) -> Tensor:
    return torch.unflatten(sequence, 1, (height, width)).permute(0, 3, 1, 2)


def feature_maps(sequence: Tensor, shapes: Shapes) -> list[Tensor]:
    """The maps that lie end to end in a sequence."""
    parts = sequence.split([height * width for height, width in shapes], dim=1)
    return [feature_map(part, *shape) for part, shape in zip(parts, shapes, strict=True)]
