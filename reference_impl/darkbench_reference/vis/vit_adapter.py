"""A frozen DINOv2 trunk with DVIS++'s adapter, which reads the trunk and feeds nothing back."""

from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import Dinov2Config, Dinov2Model

from darkbench_reference.sampling import Shapes
from darkbench_reference.vis.blocks import feature_map, feature_maps, recomputed, tokens
from darkbench_reference.vis.deformable import DeformableAttention

PATCH = 16
_GRID = 37  # DINOv2's positions, for 518 pixels at patch 14
_TAPS = 4
_LayerNorm = partial(nn.LayerNorm, eps=1e-6)


class _Size(NamedTuple):
    trunk_width: int
    blocks: int
    trunk_heads: int
    width: int  # of the adapter; as published, that of the trunk
    heads: int
    stem: int


_SIZES = {
    "vit-large": _Size(1024, 24, 16, 1024, 16, 64),
    "vit-small": _Size(384, 12, 6, 96, 4, 16),
    "vit-nano": _Size(32, 4, 2, 32, 2, 8),
}


def _conv_block(inputs: int, outputs: int, stride: int) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]


class _SpatialPrior(nn.Module):
    def __init__(self, stem: int, width: int) -> None:
        super().__init__()
        self.stem = nn.Sequential(
            *_conv_block(3, stem, 2), *_conv_block(stem, stem, 1), *_conv_block(stem, stem, 1), nn.MaxPool2d(3, 2, 1)
        )
        self.conv2 = nn.Sequential(*_conv_block(stem, 2 * stem, 2))
        self.conv3 = nn.Sequential(*_conv_block(2 * stem, 4 * stem, 2))
        self.conv4 = nn.Sequential(*_conv_block(4 * stem, 4 * stem, 2))
        self.fc1, self.fc2, self.fc3, self.fc4 = (nn.Conv2d(k * stem, width, 1) for k in (1, 2, 4, 4))

    def forward(self, images: Tensor) -> list[Tensor]:
        c1 = self.stem(images)
        c2 = self.conv2(c1)
        c3 = self.conv3(c2)
        return [self.fc1(c1), self.fc2(c2), self.fc3(c3), self.fc4(self.conv4(c3))]


class _ConvFeedForward(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        hidden = width // 4
        self.fc1, self.fc2 = nn.Linear(width, hidden), nn.Linear(hidden, width)
        self.dwconv = nn.ModuleDict({"dwconv": nn.Conv2d(hidden, hidden, 3, padding=1, groups=hidden)})

    def forward(self, c: Tensor, shapes: Shapes) -> Tensor:
        mixed = [tokens(self.dwconv["dwconv"](level)) for level in feature_maps(self.fc1(c), shapes)]
        result: Tensor = self.fc2(F.gelu(torch.cat(mixed, dim=1)))
        return result


class _Extractor(nn.Module):
    def __init__(self, size: _Size) -> None:
        super().__init__()
        self.query_norm, self.feat_norm, self.ffn_norm = (_LayerNorm(size.width) for _ in range(3))
        self.attn = DeformableAttention(size.width, size.heads, levels=1)
        self.ffn = _ConvFeedForward(size.width)

    def forward(self, c: Tensor, shapes: Shapes, patches: Tensor) -> Tensor:
        c = c + self.attn(self.query_norm(c), shapes, self.feat_norm(patches), shapes[1:2])
        result: Tensor = c + self.ffn(self.ffn_norm(c), shapes)
        return result


class _Interaction(nn.Module):
    def __init__(self, size: _Size, extras: int) -> None:
        super().__init__()
        self.extractor = _Extractor(size)
        self.extra_extractors = nn.ModuleList(_Extractor(size) for _ in range(extras))


class VitAdapter(nn.Module):
    def __init__(self, name: str, recompute: bool) -> None:
        super().__init__()
        size, self.recompute = _SIZES[name], recompute
        self.channels = [size.width] * 4
        self.spm = _SpatialPrior(size.stem, size.width)
        self.level_embed = nn.Parameter(torch.randn(3, size.width))
        self.interactions = nn.ModuleList(_Interaction(size, 2 * (tap == _TAPS - 1)) for tap in range(_TAPS))
        self.narrow = nn.ModuleList(
            nn.Identity() if size.width == size.trunk_width else nn.Linear(size.trunk_width, size.width)
            for _ in range(_TAPS)
        )
        self.up = nn.ConvTranspose2d(size.width, size.width, 2, 2)
        self.norm1, self.norm2, self.norm3, self.norm4 = (nn.BatchNorm2d(size.width) for _ in range(4))
        for path, module in self.named_modules():
            if isinstance(module, nn.Conv2d | nn.ConvTranspose2d):
                fan_out = module.weight[0, 0].numel() * module.out_channels // module.groups
                nn.init.normal_(module.weight, std=(2 / fan_out) ** 0.5)
            elif isinstance(module, nn.Linear) and ".attn." not in path:
                nn.init.trunc_normal_(module.weight, std=0.02)
            else:
                continue
            if module.bias is not None:
                nn.init.zeros_(module.bias)
        config = Dinov2Config(
            hidden_size=size.trunk_width,
            num_hidden_layers=size.blocks,
            num_attention_heads=size.trunk_heads,
            patch_size=PATCH,
            image_size=PATCH * _GRID,
        )
        self.trunk = Dinov2Model(config).requires_grad_(False)

    def forward(self, images: Tensor) -> list[Tensor]:
        c1, *coarse = self.spm(images)
        shapes = tuple((level.shape[2], level.shape[3]) for level in coarse)
        c = torch.cat([tokens(level) + code for level, code in zip(coarse, self.level_embed, strict=True)], dim=1)
        taps = [narrow(x) for narrow, x in zip(self.narrow, self._trunk_taps(images), strict=True)]
        for interaction, patches in zip(self.interactions, taps, strict=True):
            assert isinstance(interaction, _Interaction)
            for extractor in (interaction.extractor, *interaction.extra_extractors):
                c = recomputed(extractor, c, shapes, patches, when=self.recompute)
        c2, c3, c4 = feature_maps(c, shapes)
        maps, norms = (c1 + self.up(c2), c2, c3, c4), (self.norm1, self.norm2, self.norm3, self.norm4)
        return [
            norm(level + F.interpolate(feature_map(patches, *shapes[1]), level.shape[2:], mode="bilinear"))
            for norm, level, patches in zip(norms, maps, taps, strict=True)
        ]

    @torch.no_grad()
    def _trunk_taps(self, images: Tensor) -> list[Tensor]:
        """The patch tokens after each quarter of the trunk."""
        embeddings, blocks = self.trunk.embeddings, self.trunk.encoder.layer
        patches = embeddings.patch_embeddings.projection(images)
        positions = embeddings.position_embeddings
        # By scale factors, as the authors do; resizing to a size gives other values.
        factors = [(side + 0.1) / _GRID for side in patches.shape[2:]]
        grid = F.interpolate(feature_map(positions[:, 1:], _GRID, _GRID), scale_factor=factors, mode="bicubic")
        first = (embeddings.cls_token + positions[:, :1]).expand(len(images), -1, -1)
        x, taps = torch.cat([first, tokens(patches + grid)], dim=1), []
        for number, block in enumerate(blocks, start=1):
            x = block(x)
            if number % (len(blocks) // _TAPS) == 0:
                taps.append(x[:, 1:])
        return taps


def resize_patch_kernel(kernel: Tensor) -> Tensor:
    """DINOv2's 14x14 patch kernel at the adapter's patch size; its values are not rescaled."""
    return F.interpolate(kernel, (PATCH, PATCH), mode="bilinear", align_corners=True)
