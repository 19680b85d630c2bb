"""Tensor helpers that the VIS modules share: reshaping, position encoding, precision and activation checkpointing."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from darkbench_reference.sampling import Shapes


def to_tokens(features: Tensor) -> Tensor:
    """Return a (batch, channels, h, w) map as (batch, h * w, channels); a view if the map is channels-last."""
    return features.flatten(2).transpose(1, 2)


def to_map(tokens: Tensor, height: int, width: int) -> Tensor:
    """Return (batch, height * width, channels) tokens as a (batch, channels, height, width) map."""
    return torch.unflatten(tokens, 1, (height, width)).permute(0, 3, 1, 2)


def to_maps(tokens: Tensor, shapes: Shapes) -> list[Tensor]:
    """Return the maps of `shapes` whose tokens were concatenated into one sequence."""
    parts = tokens.split([height * width for height, width in shapes], dim=1)
    return [to_map(part, *shape) for part, shape in zip(parts, shapes, strict=True)]


@lru_cache(maxsize=64)
def sine_positions(height: int, width: int, channels: int, device: torch.device) -> Tensor:
    """Return the normalised 2-D sine position encoding, (height * width, channels): y in the first half, then x."""
    half = channels // 2
    periods = 10000 ** (2 * (torch.arange(half, device=device) // 2) / half)

    def encode(length: int) -> Tensor:
        angles = (torch.arange(1, length + 1, device=device) / (length + 1e-6) * 2 * math.pi)[:, None] / periods
        return torch.stack([angles[:, 0::2].sin(), angles[:, 1::2].cos()], dim=-1).flatten(1)

    return torch.cat([encode(height).repeat_interleave(width, dim=0), encode(width).repeat(height, 1)], dim=1)


def checkpointed(layer: Callable[..., Tensor], *inputs: Any, enabled: bool) -> Tensor:
    """Return `layer(*inputs)`. If enabled, its activations are not kept but computed again in the backward pass."""
    if enabled and torch.is_grad_enabled():
        result: Tensor = checkpoint(layer, *inputs, use_reentrant=False)
        return result
    return layer(*inputs)


def without_autocast(tensor: Tensor) -> torch.autocast:
    """Return a context with autocast off on the tensor's device, in which float32 products stay float32."""
    return torch.autocast(tensor.device.type, enabled=False)


def dot_products(rows: Tensor, columns: Tensor) -> Tensor:
    """Return the (..., n, m) dot products of (..., n, width) and (..., m, width) vectors, always in float32."""
    with without_autocast(rows):
        return rows.float() @ columns.float().mT
