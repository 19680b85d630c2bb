"""SDSD-Net: align and fuse five frames, then estimate the centre frame's noise and illumination."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from darkbench_reference.sdsd.alignment import Alignment
from darkbench_reference.sdsd.layers import concat, conv, lrelu, upsample

FRAMES = 5
MULTIPLE = 16  # the height and width must be multiples of this

# The two heads have the same layers, whose names end differently.
ILLUMINATION_HEAD = ""
NOISE_HEAD = "_denoise"


class Enhanced(NamedTuple):
    """The network's outputs for the centre frames, each (B, 3, H, W)."""

    result: Tensor  # denoised / illumination
    illumination: Tensor
    denoised: Tensor  # still dark


class _Residual(nn.Module):
    """A residual block without normalisation."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv1 = conv(width, width)
        self.conv2 = conv(width, width)
        for layer in (self.conv1, self.conv2):
            nn.init.kaiming_normal_(layer.weight).data.mul_(0.1)
            nn.init.zeros_(layer.get_parameter("bias"))

    def forward(self, x: Tensor) -> Tensor:
        """Return x + conv2(relu(conv1(x)))."""
        result: Tensor = x + self.conv2(self.conv1(x).relu_())
        return result


def _residual_blocks(width: int, count: int) -> nn.Sequential:
    return nn.Sequential(*(_Residual(width) for _ in range(count)))


def _max_and_mean_pool(x: Tensor) -> Tensor:
    return concat(F.max_pool2d(x, 3, 2, 1), F.avg_pool2d(x, 3, 2, 1))


def _centres(x: Tensor, frames: int) -> Tensor:
    """Return the centre frame of each clip: (B, ...) from (B * frames, ...)."""
    return x[frames // 2 :: frames]


class _Fusion(nn.Module):
    """Fusion by temporal, then spatial attention (TSA)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.tAtt_1 = conv(width, width)
        self.tAtt_2 = conv(width, width)
        self.fea_fusion = conv(FRAMES * width, width, kernel=1)
        self.sAtt_1 = conv(FRAMES * width, width, kernel=1)
        self.sAtt_2 = conv(2 * width, width, kernel=1)
        self.sAtt_3 = conv(width, width)
        self.sAtt_4 = conv(width, width, kernel=1)
        self.sAtt_5 = conv(width, width)
        self.sAtt_L1 = conv(width, width, kernel=1)
        self.sAtt_L2 = conv(2 * width, width)
        self.sAtt_L3 = conv(width, width)
        self.sAtt_add_1 = conv(width, width, kernel=1)
        self.sAtt_add_2 = conv(width, width, kernel=1)

    def forward(self, aligned: Tensor, frames: int) -> Tensor:
        """Return one map for each clip, (B, C, h, w), from those of its frames, (B * frames, C, h, w)."""
        # Temporal attention weights each frame by its likeness to the centre frame, pixel by pixel.
        centres = self.tAtt_2(_centres(aligned, frames)).repeat_interleave(frames, dim=0)
        weighted = aligned * (self.tAtt_1(aligned) * centres).sum(1, keepdim=True).sigmoid()
        stacked = concat(*(weighted[index % frames :: frames] for index in range(FRAMES)))  # (B, 5 C, h, w)

        # Spatial attention is computed at a half and a quarter of that size.
        half = lrelu(self.sAtt_1(stacked))
        half = lrelu(self.sAtt_2(_max_and_mean_pool(half)))
        quarter = lrelu(self.sAtt_L1(half))
        quarter = lrelu(self.sAtt_L2(_max_and_mean_pool(quarter)))
        context = upsample(lrelu(self.sAtt_L3(quarter)))
        attention = lrelu(self.sAtt_3(half)) + context
        attention = self.sAtt_5(upsample(lrelu(self.sAtt_4(attention))))

        gated = 2 * lrelu(self.fea_fusion(stacked)) * attention.sigmoid()
        result: Tensor = gated + self.sAtt_add_2(lrelu(self.sAtt_add_1(attention)))
        return result


class SdsdNet(nn.Module):
    """SDSD-Net. The defaults are the published network; `head_width` is that of the layers after a pixel shuffle.

    `gain` and `shortcut` are ours, for narrow networks on short schedules. The first multiplies the input and divides
    the heads' outputs, since dark noise is otherwise smaller than one step of the optimiser. The second hands the
    first features to the heads, since fewer than 48 channels at a quarter of the size cannot carry each pixel's noise.
    """

    def __init__(
        self,
        width: int = 64,
        groups: int = 8,
        feature_blocks: int = 5,
        head_blocks: int = 10,
        head_width: int = 64,
        gain: float = 1.0,
        shortcut: bool = False,
        heads: Sequence[str] = (ILLUMINATION_HEAD, NOISE_HEAD),
    ) -> None:
        super().__init__()
        self.gain = gain
        self.shortcut = shortcut
        self.conv_first_1 = conv(3, head_width)
        self.conv_first_2 = conv(head_width, width, stride=2)
        self.conv_first_3 = conv(width, width, stride=2)
        self.feature_extraction = _residual_blocks(width, feature_blocks)
        self.fea_L2_conv1 = conv(width, width, stride=2)
        self.fea_L2_conv2 = conv(width, width)
        self.fea_L3_conv1 = conv(width, width, stride=2)
        self.fea_L3_conv2 = conv(width, width)
        self.pcd_align = Alignment(width, groups)
        self.tsa_fusion = _Fusion(width)
        for suffix in heads:
            self.add_module(f"recon_trunk{suffix}", _residual_blocks(width, head_blocks))
            self.add_module(f"upconv1{suffix}", conv(width, 4 * head_width))
            self.add_module(f"upconv2{suffix}", conv(head_width, 4 * head_width))
            self.add_module(f"HRconv{suffix}", conv(head_width, head_width))
            self.add_module(f"conv_last{suffix}", conv(head_width, 3))

    def init_for_short_schedule(self) -> None:
        """Initialise for a short schedule: no noise, a uniform illumination, and a signal that survives the depth.

        This is ours. With the authors' initialisation the illumination lies below most pixels, where it gets no
        gradient.
        """
        for name, module in self.named_modules():
            if isinstance(module, nn.Conv2d) and not name.endswith((".conv1", ".conv2", "conv_offset_mask")):
                nn.init.kaiming_normal_(module.weight, a=0.1)
                nn.init.zeros_(module.get_parameter("bias"))
            if name.startswith("conv_last"):
                nn.init.zeros_(module.get_parameter("weight"))
            if name == f"conv_last{ILLUMINATION_HEAD}":
                nn.init.constant_(module.get_parameter("bias"), 0.25 * self.gain)

    def forward(self, clips: Tensor) -> Enhanced:
        """Enhance the centre frames of clips, (B, 5, 3, H, W) in [0, 1]. A clip of one frame stands for five of it."""
        frames = clips.shape[1]
        images = clips.flatten(0, 1).contiguous(memory_format=torch.channels_last)  # (B * frames, 3, H, W)
        full_size = lrelu(self.conv_first_1(self.gain * images))
        fused = self.fuse(full_size, frames)

        centre = _centres(images, frames)
        detail = None
        if self.shortcut:
            # Computing the centres' features again costs less than slicing them out would in the backward pass.
            detail = full_size if frames == 1 else lrelu(self.conv_first_1(self.gain * centre))
        denoised = centre - self.head(fused, detail, NOISE_HEAD)
        illumination = torch.maximum(self.head(fused, detail, ILLUMINATION_HEAD), centre).clamp(max=1)
        return Enhanced(denoised / illumination.clamp(min=0.001), illumination, denoised)

    def fuse(self, full_size: Tensor, frames: int) -> Tensor:
        """Return each clip's aligned and fused features, (B, C, H/4, W/4), from its frames' first features."""
        pyramid = self._pyramid(full_size)
        centre_pyramid = [_centres(level, frames).repeat_interleave(frames, dim=0) for level in pyramid]
        fused: Tensor = self.tsa_fusion(self.pcd_align(pyramid, centre_pyramid), frames)
        return fused

    def _pyramid(self, full_size: Tensor) -> list[Tensor]:
        """Return each frame's features at scales 1/4, 1/8 and 1/16."""
        level_1 = lrelu(self.conv_first_2(full_size))
        level_1 = self.feature_extraction(lrelu(self.conv_first_3(level_1)))
        level_2 = lrelu(self.fea_L2_conv1(level_1))
        level_2 = lrelu(self.fea_L2_conv2(level_2))
        level_3 = lrelu(self.fea_L3_conv1(level_2))
        level_3 = lrelu(self.fea_L3_conv2(level_3))
        return [level_1, level_2, level_3]

    def head(self, fused: Tensor, detail: Tensor | None, suffix: str) -> Tensor:
        """Return the output, (B, 3, H, W), of the head whose layers' names end in `suffix`."""

        def layer(name: str) -> nn.Module:
            return self.get_submodule(name + suffix)

        x = layer("recon_trunk")(fused)
        x = lrelu(F.pixel_shuffle(layer("upconv1")(x), 2))
        x = lrelu(F.pixel_shuffle(layer("upconv2")(x), 2))
        x = lrelu(layer("HRconv")(x if detail is None else x + detail))
        result: Tensor = layer("conv_last")(x).float() / self.gain
        return result


def charbonnier(predicted: Tensor, target: Tensor) -> Tensor:
    """Return the sum of the smoothed absolute errors."""
    return ((predicted - target).square() + 1e-6).sqrt().sum()


def losses(network: SdsdNet, clips: Tensor, truth: Tensor) -> dict[str, Tensor]:
    """Return the weighted terms of the loss, for clips, (B, 5, 3, H, W), and bright centre frames, (B, 3, H, W).

    They are sums, not means, as published. The network also sees each clip with doubled contrast, and must undo that.
    """
    centre = clips[:, clips.shape[1] // 2]
    doubled_contrast = 2 * clips - clips.mean((3, 4), keepdim=True)
    enhanced = network(torch.cat([clips, doubled_contrast]))  # (2 B, 3, H, W)
    true_illumination = centre / (truth + 0.0001)
    return {
        "result": 0.5 * charbonnier(enhanced.result.unflatten(0, (2, -1)), truth),
        "illumination": 0.25 * (enhanced.illumination.unflatten(0, (2, -1)) - true_illumination).abs().sum(),
        "noise": charbonnier(enhanced.denoised[len(clips) :], centre),
    }


def pad_to_multiple(clips: Tensor) -> Tensor:
    """Return clips, (B, frames, 3, H, W), padded at the bottom and right to a size that the network takes."""
    height, width = clips.shape[3:]
    padded = F.pad(clips.flatten(0, 1), (0, -width % MULTIPLE, 0, -height % MULTIPLE), mode="replicate")
    return padded.view(*clips.shape[:3], *padded.shape[2:])


def enhance(network: SdsdNet, clips: Tensor) -> Tensor:
    """Return the enhanced centre frames, (B, 3, H, W) in [0, 1], of clips of any height and width."""
    height, width = clips.shape[3:]
    result: Tensor = network(pad_to_multiple(clips)).result
    return result[..., :height, :width].clamp(0, 1)
