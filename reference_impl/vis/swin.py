"""Swin, through transformers' backbone class: its plain model shrinks the windows on small maps."""

from typing import Any

from torch import Tensor, nn
from transformers import SwinBackbone, SwinConfig

_SIZES: dict[str, dict[str, Any]] = {
    "swin-large": {"embed_dim": 192, "depths": [2, 2, 18, 2], "num_heads": [6, 12, 24, 48], "window_size": 12},
    "swin-tiny": {"embed_dim": 96, "depths": [2, 2, 6, 2], "num_heads": [3, 6, 12, 24], "window_size": 7},
    "swin-nano": {"embed_dim": 16, "depths": [2, 1, 1, 1], "num_heads": [1, 2, 4, 8], "window_size": 4},
}
_DROP_PATH = {"swin-large": 0.3}


class Swin(nn.Module):
    def __init__(self, name: str, recompute: bool) -> None:
        super().__init__()
        config = SwinConfig(**_SIZES[name], drop_path_rate=_DROP_PATH.get(name, 0.0))
        config.out_features = ["stage1", "stage2", "stage3", "stage4"]
        config._attn_implementation = "eager"  # with a learnt bias, the fused kernel falls back to full precision
        self.trunk = SwinBackbone(config)
        self.trunk.swin.add_module("layernorm", nn.Identity())  # the classifier's norm, which no map passes
        if recompute:
            self.trunk.activation_checkpointing_enable({"use_reentrant": False})
        self.channels: list[int] = list(self.trunk.channels)

    def forward(self, images: Tensor) -> list[Tensor]:
        return list(self.trunk(images).feature_maps)
