"""The Swin backbone (Liu et al., ICCV 2021): transformers' modules, with a faster forward pass.

This pass projects the tokens before they are padded to whole windows. On small maps, padding is nearly half of them.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import SwinBackbone, SwinConfig

from darkbench_reference.vis.tensors import checkpointed, to_map

_SIZES: dict[str, dict[str, Any]] = {
    "swin-large": {"embed_dim": 192, "depths": [2, 2, 18, 2], "num_heads": [6, 12, 24, 48], "window_size": 12},
    "swin-tiny": {"embed_dim": 96, "depths": [2, 2, 6, 2], "num_heads": [3, 6, 12, 24], "window_size": 7},
    "swin-nano": {"embed_dim": 16, "depths": [2, 1, 1, 1], "num_heads": [1, 2, 4, 8], "window_size": 4},
}
_DROP_PATH = {"swin-large": 0.3}
_MASKED_LOGIT = -100.0  # added for two tokens that share a window only because the cyclic shift wrapped one around


class Swin(nn.Module):
    """A Swin transformer with a layer norm on each stage's output. `channels` lists the widths of those."""

    def __init__(self, name: str, activation_checkpointing: bool) -> None:
        super().__init__()
        config = SwinConfig(**_SIZES[name], drop_path_rate=_DROP_PATH.get(name, 0.0))
        config.out_features = ["stage1", "stage2", "stage3", "stage4"]
        self.trunk: Any = SwinBackbone(config)
        self.trunk.swin.add_module("layernorm", nn.Identity())  # removes the classifier's norm, which no map uses
        self.activation_checkpointing = activation_checkpointing
        self.channels: list[int] = list(self.trunk.channels)

    def forward(self, images: Tensor) -> list[Tensor]:
        """Return the feature maps of (batch, 3, H, W) images at strides 4, 8, 16 and 32."""
        x, (height, width) = self.trunk.swin.embeddings(images)
        maps = []
        for stage, norm in zip(self.trunk.swin.encoder.layers, self.trunk.hidden_states_norms.values(), strict=True):
            for block in stage.blocks:
                windows = _partition(height, width, block.window_size, block.shift_size, x.device)
                x = checkpointed(_run_block, block, x, windows, enabled=self.activation_checkpointing)
            maps.append(to_map(norm(x), height, width))
            if stage.downsample is not None:
                x = stage.downsample(x, (height, width))
                height = (height + 1) // 2
                width = (width + 1) // 2
        return maps


class _Windows(NamedTuple):
    """The partition of a map into shifted windows, each of side * side cells."""

    token_of_cell: Tensor  # (windows, cells); padding has the index one past the last token
    cell_of_token: Tensor  # (tokens,), an index into all windows' cells
    attention_mask: Tensor  # (windows, 1, cells, cells), added to the logits


@lru_cache(maxsize=16)
def _partition(height: int, width: int, side: int, shift: int, device: torch.device) -> _Windows:
    """Return the windows of a map that is padded to a multiple of `side` and shifted cyclically by `shift`."""

    def to_windows(grid: Tensor) -> Tensor:
        shifted = grid.roll((-shift, -shift), (0, 1))
        return shifted.unfold(0, side, side).unfold(1, side, side).reshape(-1, side * side)

    count = height * width
    grid = F.pad(torch.arange(count).view(height, width), (0, -width % side, 0, -height % side), value=count)
    token_of_cell = to_windows(grid)
    cell_of_token = token_of_cell.flatten().argsort()[:count]
    # Four regions, by whether the shift wraps a cell's row around, its column, both or neither.
    row_wraps = torch.arange(grid.shape[0]) < shift
    column_wraps = torch.arange(grid.shape[1]) < shift
    region = to_windows(2 * row_wraps[:, None] + column_wraps)
    attention_mask = _MASKED_LOGIT * (region[:, None, :, None] != region[:, None, None, :])
    return _Windows(token_of_cell.to(device), cell_of_token.to(device), attention_mask.to(device))


def _run_block(block: Any, x: Tensor, windows: _Windows) -> Tensor:
    """Return (batch, tokens, channels) after one of transformers' Swin blocks: window attention, then an MLP."""
    attention = block.attention
    padded = F.pad(block.layernorm_before(x), (0, 0, 0, 1))  # one token of zeros stands for all the padding

    def project(linear: nn.Module) -> Tensor:
        """Return a projection of the tokens as (batch, windows, heads, cells, channels / heads)."""
        cells = _select_tokens(linear(padded), windows.token_of_cell.flatten())
        return cells.view(len(x), *windows.token_of_cell.shape, attention.num_attention_heads, -1).transpose(2, 3)

    q = project(attention.q_proj)
    k = project(attention.k_proj)
    v = project(attention.v_proj)
    bias = attention.relative_position_bias() + windows.attention_mask
    logits = torch.add(bias, q @ k.mT, alpha=attention.scaling)
    attended = (logits.softmax(-1) @ v).transpose(2, 3).reshape(len(x), -1, x.shape[-1])
    x = x + block.drop_path(attention.o_proj(_select_tokens(attended, windows.cell_of_token)))
    result: Tensor = x + block.mlp(block.layernorm_after(x))
    return result


def _select_tokens(x: Tensor, indices: Tensor) -> Tensor:
    """Return x[:, indices]."""
    # Written as an embedding lookup, whose backward pass adds whole rows at a time.
    first_rows = torch.arange(len(x), device=x.device)[:, None] * x.shape[1]
    return F.embedding(first_rows + indices, x.flatten(0, 1))
