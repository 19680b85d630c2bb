"""SDSD-Net: align and fuse five frames, then estimate the centre frame's noise and illumination."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from darkbench_reference.sdsd.alignment import Alignment, act, conv, join, up

FRAMES = 5
MULTIPLE = 16


class Enhanced(NamedTuple):
    result: Tensor
    illumination: Tensor
    denoised: Tensor


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv1, self.conv2 = conv(width, width), conv(width, width)
        for layer in (self.conv1, self.conv2):
            nn.init.kaiming_normal_(layer.weight).data.mul_(0.1)
            nn.init.zeros_(layer.get_parameter("bias"))

    def forward(self, x: Tensor) -> Tensor:
        result: Tensor = x + self.conv2(self.conv1(x).relu_())
        return result


def _pool(x: Tensor) -> Tensor:
    return join(F.max_pool2d(x, 3, 2, 1), F.avg_pool2d(x, 3, 2, 1))


class _Fusion(nn.Module):
    """Temporal, then spatial attention."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.tAtt_1, self.tAtt_2 = conv(width, width), conv(width, width)
        self.fea_fusion, self.sAtt_1 = conv(FRAMES * width, width, 1), conv(FRAMES * width, width, 1)
        self.sAtt_2, self.sAtt_3 = conv(2 * width, width, 1), conv(width, width)
        self.sAtt_4, self.sAtt_5 = conv(width, width, 1), conv(width, width)
        self.sAtt_L1, self.sAtt_L2, self.sAtt_L3 = (conv(width, width, 1), conv(2 * width, width), conv(width, width))
        self.sAtt_add_1, self.sAtt_add_2 = conv(width, width, 1), conv(width, width, 1)

    def forward(self, aligned: Tensor, frames: int) -> Tensor:
        centres = self.tAtt_2(aligned[frames // 2 :: frames]).repeat_interleave(frames, dim=0)
        weighted = aligned * (self.tAtt_1(aligned) * centres).sum(1, keepdim=True).sigmoid()
        stacked = join(*(weighted[index % frames :: frames] for index in range(FRAMES)))
        p = act(self.sAtt_2(_pool(act(self.sAtt_1(stacked)))))
        q = up(act(self.sAtt_L3(act(self.sAtt_L2(_pool(act(self.sAtt_L1(p))))))))
        r = self.sAtt_5(up(act(self.sAtt_4(act(self.sAtt_3(p)) + q))))
        result: Tensor = 2 * act(self.fea_fusion(stacked)) * r.sigmoid() + self.sAtt_add_2(act(self.sAtt_add_1(r)))
        return result


class SdsdNet(nn.Module):
    """The defaults are the published network. `head_width` is that of the layers after the first pixel shuffle.

    The last two are ours, for narrow networks on short schedules. `gain` multiplies the input and divides the heads'
    outputs, since dark noise is otherwise smaller than one step of the optimiser. `shortcut` hands the first features
    to the heads, since fewer than 48 channels at a quarter of the size cannot carry each pixel's noise.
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
    ) -> None:
        super().__init__()
        self.gain, self.shortcut = gain, shortcut
        self.conv_first_1 = conv(3, head_width)
        self.conv_first_2, self.conv_first_3 = conv(head_width, width, stride=2), conv(width, width, stride=2)
        self.feature_extraction = nn.Sequential(*(_Residual(width) for _ in range(feature_blocks)))
        self.fea_L2_conv1, self.fea_L2_conv2 = conv(width, width, stride=2), conv(width, width)
        self.fea_L3_conv1, self.fea_L3_conv2 = conv(width, width, stride=2), conv(width, width)
        self.pcd_align, self.tsa_fusion = Alignment(width, groups), _Fusion(width)
        for suffix in ("", "_denoise"):
            self.add_module(f"recon_trunk{suffix}", nn.Sequential(*(_Residual(width) for _ in range(head_blocks))))
            self.add_module(f"upconv1{suffix}", conv(width, 4 * head_width))
            self.add_module(f"upconv2{suffix}", conv(head_width, 4 * head_width))
            self.add_module(f"HRconv{suffix}", conv(head_width, head_width))
            self.add_module(f"conv_last{suffix}", conv(head_width, 3))

    def start_gently(self) -> None:
        """Our start for short schedules: no noise, a plain gain, and a signal that survives the depth.

        At the authors' start the illumination lies below most pixels, where it gets no gradient.
        """
        for name, module in self.named_modules():
            if isinstance(module, nn.Conv2d) and not name.endswith((".conv1", ".conv2", "conv_offset_mask")):
                nn.init.kaiming_normal_(module.weight, a=0.1)
                nn.init.zeros_(module.get_parameter("bias"))
        for name in ("conv_last", "conv_last_denoise"):
            nn.init.zeros_(self.get_parameter(f"{name}.weight"))
        nn.init.constant_(self.get_parameter("conv_last.bias"), 0.25 * self.gain)

    def forward(self, clips: Tensor) -> Enhanced:
        """clips is (B, 5, 3, H, W) in [0, 1]. A clip of one frame stands for that frame five times."""
        frames = clips.shape[1]
        x = clips.flatten(0, 1).contiguous(memory_format=torch.channels_last)
        fine = act(self.conv_first_1(self.gain * x))
        first = self.feature_extraction(act(self.conv_first_3(act(self.conv_first_2(fine)))))
        second = act(self.fea_L2_conv2(act(self.fea_L2_conv1(first))))
        levels = [first, second, act(self.fea_L3_conv2(act(self.fea_L3_conv1(second))))]
        centres = [level[frames // 2 :: frames].repeat_interleave(frames, dim=0) for level in levels]
        fused = self.tsa_fusion(self.pcd_align(levels, centres), frames)

        centre = x[frames // 2 :: frames]
        # Computing the centres' features again costs less than slicing them out would in the backward pass.
        detail = None if not self.shortcut else fine if frames == 1 else act(self.conv_first_1(self.gain * centre))
        denoised = centre - self._head(fused, detail, "_denoise")
        illumination = torch.maximum(self._head(fused, detail, ""), centre).clamp(max=1)
        return Enhanced(denoised / illumination.clamp(min=0.001), illumination, denoised)

    def _head(self, x: Tensor, detail: Tensor | None, suffix: str) -> Tensor:
        trunk, first, second, fine, last = (
            self.get_submodule(name + suffix) for name in ("recon_trunk", "upconv1", "upconv2", "HRconv", "conv_last")
        )
        x = act(F.pixel_shuffle(second(act(F.pixel_shuffle(first(trunk(x)), 2))), 2))
        result: Tensor = last(act(fine(x if detail is None else x + detail))).float() / self.gain
        return result


def _charbonnier(a: Tensor, b: Tensor) -> Tensor:
    return ((a - b).square() + 1e-6).sqrt().sum()


def losses(network: SdsdNet, clips: Tensor, truth: Tensor) -> dict[str, Tensor]:
    """Sums, not means. The second pass sees the clip with doubled contrast, and must undo that."""
    centre = clips[:, clips.shape[1] // 2]
    enhanced = network(torch.cat([clips, 2 * clips - clips.mean((3, 4), keepdim=True)]))
    true_illumination = centre / (truth + 0.0001)
    return {
        "result": 0.5 * _charbonnier(enhanced.result.unflatten(0, (2, -1)), truth),
        "illumination": 0.25 * (enhanced.illumination.unflatten(0, (2, -1)) - true_illumination).abs().sum(),
        "noise": _charbonnier(enhanced.denoised[len(clips) :], centre),
    }


def enhance(network: SdsdNet, clips: Tensor) -> Tensor:
    """The enhanced centre frames, for frames of any size."""
    height, width = clips.shape[3:]
    padded = F.pad(clips.flatten(0, 1), (0, -width % MULTIPLE, 0, -height % MULTIPLE), mode="replicate")
    result: Tensor = network(padded.unflatten(0, clips.shape[:2])).result
    return result[..., :height, :width].clamp(0, 1)
