"""A frozen DINOv2 trunk with DVIS++'s ViT-Adapter, which has extractors but no injectors: nothing enters the trunk."""

from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import Dinov2Config, Dinov2Model

from darkbench_reference.sampling import Shapes
from darkbench_reference.vis.deformable import DeformableAttention
from darkbench_reference.vis.tensors import checkpointed, to_map, to_maps, to_tokens

PATCH = 16
_POSITION_GRID = 37  # the side of DINOv2's position embeddings, for 518 pixels at patch 14
_INTERACTIONS = 4  # the adapter reads the trunk after each quarter of its blocks
_LayerNorm = partial(nn.LayerNorm, eps=1e-6)


class _Size(NamedTuple):
    """The sizes of the trunk and of its adapter."""

    trunk_width: int
    trunk_blocks: int
    trunk_heads: int
    width: int  # of the adapter; in the published model, that of the trunk
    heads: int
    stem_width: int


_SIZES = {
    "vit-large": _Size(1024, 24, 16, 1024, 16, 64),
    "vit-small": _Size(384, 12, 6, 96, 4, 16),
    "vit-nano": _Size(32, 4, 2, 32, 2, 8),
}


def _conv_block(inputs: int, outputs: int, stride: int) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]


class _SpatialPrior(nn.Module):
    """The spatial prior module: a small convolutional network beside the trunk."""

    def __init__(self, stem_width: int, width: int) -> None:
        super().__init__()
        self.stem = nn.Sequential(
            *_conv_block(3, stem_width, stride=2),
            *_conv_block(stem_width, stem_width, stride=1),
            *_conv_block(stem_width, stem_width, stride=1),
            nn.MaxPool2d(3, 2, 1),
        )
        self.conv2 = nn.Sequential(*_conv_block(stem_width, 2 * stem_width, stride=2))
        self.conv3 = nn.Sequential(*_conv_block(2 * stem_width, 4 * stem_width, stride=2))
        self.conv4 = nn.Sequential(*_conv_block(4 * stem_width, 4 * stem_width, stride=2))
        self.fc1 = nn.Conv2d(stem_width, width, 1)
        self.fc2 = nn.Conv2d(2 * stem_width, width, 1)
        self.fc3 = nn.Conv2d(4 * stem_width, width, 1)
        self.fc4 = nn.Conv2d(4 * stem_width, width, 1)

    def forward(self, images: Tensor) -> list[Tensor]:
        """Return maps of `width` channels at strides 4, 8, 16 and 32."""
        c1 = self.stem(images)
        c2 = self.conv2(c1)
        c3 = self.conv3(c2)
        return [self.fc1(c1), self.fc2(c2), self.fc3(c3), self.fc4(self.conv4(c3))]


class _ConvFeedForward(nn.Module):
    """Two linear layers with a depthwise convolution between them, which is applied to each level separately."""

    def __init__(self, width: int) -> None:
        super().__init__()
        hidden = width // 4
        self.fc1 = nn.Linear(width, hidden)
        self.fc2 = nn.Linear(hidden, width)
        self.dwconv = nn.ModuleDict({"dwconv": nn.Conv2d(hidden, hidden, 3, padding=1, groups=hidden)})

    def forward(self, prior: Tensor, shapes: Shapes) -> Tensor:
        """Return the update of the (batch, tokens, width) prior."""
        convolved = [to_tokens(self.dwconv["dwconv"](level)) for level in to_maps(self.fc1(prior), shapes)]
        result: Tensor = self.fc2(F.gelu(torch.cat(convolved, dim=1)))
        return result


class _Extractor(nn.Module):
    """Deformable attention from the spatial prior's tokens to the trunk's, then a feed-forward block."""

    def __init__(self, size: _Size) -> None:
        super().__init__()
        self.query_norm = _LayerNorm(size.width)
        self.feat_norm = _LayerNorm(size.width)
        self.ffn_norm = _LayerNorm(size.width)
        self.attn = DeformableAttention(size.width, size.heads, levels=1)
        self.ffn = _ConvFeedForward(size.width)

    def forward(self, prior: Tensor, shapes: Shapes, patches: Tensor) -> Tensor:
        """Return the updated prior, whose tokens are those of maps of `shapes` at strides 8, 16 and 32."""
        patch_grid = shapes[1]  # stride 16
        prior = prior + self.attn(self.query_norm(prior), shapes, self.feat_norm(patches), (patch_grid,))
        result: Tensor = prior + self.ffn(self.ffn_norm(prior), shapes)
        return result


class _Interaction(nn.Module):
    """The extractors that read the trunk at one depth. The last interaction has two extra ones."""

    def __init__(self, size: _Size, *, is_last: bool) -> None:
        super().__init__()
        self.extractor = _Extractor(size)
        self.extra_extractors = nn.ModuleList(_Extractor(size) for _ in range(2 if is_last else 0))


class VitAdapter(nn.Module):
    """The backbone of DVIS++'s ViT models. Only the adapter trains. `channels` lists the widths of its maps."""

    def __init__(self, name: str, activation_checkpointing: bool) -> None:
        super().__init__()
        size = _SIZES[name]
        self.activation_checkpointing = activation_checkpointing
        self.channels = [size.width] * 4
        self.spm = _SpatialPrior(size.stem_width, size.width)
        self.level_embed = nn.Parameter(torch.randn(3, size.width))
        self.interactions = nn.ModuleList(
            _Interaction(size, is_last=index == _INTERACTIONS - 1) for index in range(_INTERACTIONS)
        )
        # Projections from the trunk's width to the adapter's, which the published model does not need.
        self.narrow = nn.ModuleList(
            nn.Identity() if size.width == size.trunk_width else nn.Linear(size.trunk_width, size.width)
            for _ in range(_INTERACTIONS)
        )
        self.up = nn.ConvTranspose2d(size.width, size.width, 2, 2)
        self.norm1 = nn.BatchNorm2d(size.width)
        self.norm2 = nn.BatchNorm2d(size.width)
        self.norm3 = nn.BatchNorm2d(size.width)
        self.norm4 = nn.BatchNorm2d(size.width)
        self._init_weights()  # before the trunk is added, which initialises itself
        config = Dinov2Config(
            hidden_size=size.trunk_width,
            num_hidden_layers=size.trunk_blocks,
            num_attention_heads=size.trunk_heads,
            patch_size=PATCH,
            image_size=PATCH * _POSITION_GRID,
        )
        self.trunk = Dinov2Model(config).requires_grad_(False)

    def _init_weights(self) -> None:
        """Initialise the convolutions (He, by fan-out) and the linear layers outside the deformable attention."""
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

    def forward(self, images: Tensor) -> list[Tensor]:
        """Return the feature maps of (batch, 3, H, W) images at strides 4, 8, 16 and 32."""
        c1, *coarser = self.spm(images)
        shapes = tuple((level.shape[2], level.shape[3]) for level in coarser)
        level_tokens = [to_tokens(level) + embed for level, embed in zip(coarser, self.level_embed, strict=True)]
        prior = torch.cat(level_tokens, dim=1)
        trunk_tokens = [narrow(x) for narrow, x in zip(self.narrow, self._trunk_tokens(images), strict=True)]
        for interaction, patches in zip(self.interactions, trunk_tokens, strict=True):
            assert isinstance(interaction, _Interaction)
            for extractor in (interaction.extractor, *interaction.extra_extractors):
                prior = checkpointed(extractor, prior, shapes, patches, enabled=self.activation_checkpointing)

        c2, c3, c4 = to_maps(prior, shapes)
        c1 = c1 + self.up(c2)
        norms = (self.norm1, self.norm2, self.norm3, self.norm4)
        maps = []
        for norm, level, patches in zip(norms, (c1, c2, c3, c4), trunk_tokens, strict=True):
            resized_patches = F.interpolate(to_map(patches, *shapes[1]), level.shape[2:], mode="bilinear")
            maps.append(norm(level + resized_patches))
        return maps

    @torch.no_grad()
    def _trunk_tokens(self, images: Tensor) -> list[Tensor]:
        """Return the patch tokens after each quarter of the trunk, each (batch, patches, trunk width)."""
        embeddings = self.trunk.embeddings
        blocks = self.trunk.encoder.layer
        patches = embeddings.patch_embeddings.projection(images)
        positions = embeddings.position_embeddings
        # Resized by scale factors, as the authors do. Resizing to a target size gives other values.
        factors = [(side + 0.1) / _POSITION_GRID for side in patches.shape[2:]]
        position_map = to_map(positions[:, 1:], _POSITION_GRID, _POSITION_GRID)
        position_map = F.interpolate(position_map, scale_factor=factors, mode="bicubic")
        class_token = (embeddings.cls_token + positions[:, :1]).expand(len(images), -1, -1)
        x = torch.cat([class_token, to_tokens(patches + position_map)], dim=1)
        outputs = []
        for number, block in enumerate(blocks, start=1):
            x = block(x)
            if number % (len(blocks) // _INTERACTIONS) == 0:
                outputs.append(x[:, 1:])
        return outputs


def resize_patch_kernel(kernel: Tensor) -> Tensor:
    """Return DINOv2's 14x14 patch kernel resized to the adapter's patch size. Its values are not rescaled."""
    return F.interpolate(kernel, (PATCH, PATCH), mode="bilinear", align_corners=True)
