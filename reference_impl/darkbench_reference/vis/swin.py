"""Swin (Liu et al., ICCV 2021), on the modules of transformers' backbone class.

The pass is ours: it projects tokens before they are padded to whole windows, and on small maps padding is
nearly half of them.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import SwinBackbone, SwinConfig

from darkbench_reference.vis.blocks import feature_map, recomputed

_SIZES: dict[str, dict[str, Any]] = {
    "swin-large": {"embed_dim": 192, "depths": [2, 2, 18, 2], "num_heads": [6, 12, 24, 48], "window_size": 12},
    "swin-tiny": {"embed_dim": 96, "depths": [2, 2, 6, 2], "num_heads": [3, 6, 12, 24], "window_size": 7},
    "swin-nano": {"embed_dim": 16, "depths": [2, 1, 1, 1], "num_heads": [1, 2, 4, 8], "window_size": 4},
}
_DROP_PATH = {"swin-large": 0.3}
_APART = -100.0  # added to the logit of two tokens that only the shift has brought together


class Swin(nn.Module):
    def __init__(self, name: str, recompute: bool) -> None:
        super().__init__()
        config = SwinConfig(**_SIZES[name], drop_path_rate=_DROP_PATH.get(name, 0.0))
        config.out_features = ["stage1", "stage2", "stage3", "stage4"]
        self.trunk: Any = SwinBackbone(config)
        self.trunk.swin.add_module("layernorm", nn.Identity())  # the classifier's norm, which no map passes
        self.recompute = recompute
        self.channels: list[int] = list(self.trunk.channels)

    def forward(self, images: Tensor) -> list[Tensor]:
        x, (height, width) = self.trunk.swin.embeddings(images)
        maps = []
        for stage, norm in zip(self.trunk.swin.encoder.layers, self.trunk.hidden_states_norms.values(), strict=True):
            for block in stage.blocks:
                windows = _windows(height, width, block.window_size, block.shift_size, x.device)
                x = recomputed(_block, block, x, windows, when=self.recompute)
            maps.append(feature_map(norm(x), height, width))
            if stage.downsample is not None:
                x, height, width = stage.downsample(x, (height, width)), (height + 1) // 2, (width + 1) // 2
        return maps


class _Windows(NamedTuple):
    tokens: Tensor  # (windows, places): the token at each place; padding is one token past the last
    places: Tensor  # the place of each token
    apart: Tensor  # (windows, 1, places, places)


@lru_cache(maxsize=16)
def _windows(height: int, width: int, side: int, shift: int, device: torch.device) -> _Windows:
    def cut(grid: Tensor) -> Tensor:
        return grid.roll((-shift, -shift), (0, 1)).unfold(0, side, side).unfold(1, side, side).reshape(-1, side * side)

    count = height * width
    grid = F.pad(torch.arange(count).view(height, width), (0, -width % side, 0, -height % side), value=count)
    tokens = cut(grid)
    wrapped = cut(2 * (torch.arange(grid.shape[0]) < shift)[:, None] + (torch.arange(grid.shape[1]) < shift))
    apart = _APART * (wrapped[:, None, :, None] != wrapped[:, None, None, :])
    return _Windows(tokens.to(device), tokens.flatten().argsort()[:count].to(device), apart.to(device))


def _block(block: Any, x: Tensor, windows: _Windows) -> Tensor:
    attention, padded = block.attention, F.pad(block.layernorm_before(x), (0, 0, 0, 1))
    heads = (len(x), *windows.tokens.shape, attention.num_attention_heads, -1)
    q, k, v = (
        _rows(project(padded), windows.tokens.flatten()).view(heads).transpose(2, 3)
        for project in (attention.q_proj, attention.k_proj, attention.v_proj)
    )
    logits = torch.add(attention.relative_position_bias() + windows.apart, q @ k.mT, alpha=attention.scaling)
    mixed = (logits.softmax(-1) @ v).transpose(2, 3).reshape(len(x), -1, x.shape[-1])
    x = x + block.drop_path(attention.o_proj(_rows(mixed, windows.places)))
    result: Tensor = x + block.mlp(block.layernorm_after(x))
    return result


def _rows(x: Tensor, chosen: Tensor) -> Tensor:
    """x[:, chosen] as a table lookup, whose backward pass adds whole rows."""
    firsts = torch.arange(len(x), device=x.device)[:, None] * x.shape[1]
    return F.embedding(firsts + chosen, x.flatten(0, 1))
