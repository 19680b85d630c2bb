"""Pyramid, cascading and deformable (PCD) alignment of each frame's features to the centre frame's."""

from functools import lru_cache

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from darkbench_reference.sampling import weighted_samples
from darkbench_reference.sdsd.layers import concat, conv, lrelu, upsample

_TAPS = 9  # of a 3x3 kernel


@lru_cache(maxsize=8)
def _tap_positions(height: int, width: int, groups: int, device: torch.device) -> Tensor:
    """Return the x and y of each pixel's nine taps, repeated for every group: (H, W, 9 * groups * 2)."""
    pixels = torch.cartesian_prod(torch.arange(height), torch.arange(width))  # (H W, 2), as y and x
    steps = torch.arange(-1.0, 2.0)
    positions = (pixels[:, None] + torch.cartesian_prod(steps, steps)).flip(-1)  # (H W, 9, 2), as x and y
    return positions.repeat(1, 1, groups).view(height, width, -1).to(device)


class DeformableConv(nn.Module):
    """A modulated 3x3 deformable convolution, as sampling followed by one matrix product."""

    def __init__(self, width: int, groups: int) -> None:
        super().__init__()
        self.groups = groups
        bound = (_TAPS * width) ** -0.5
        self.weight = nn.Parameter(torch.empty(width, width, 3, 3).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.zeros(width))
        self.conv_offset_mask = conv(width, 3 * _TAPS * groups)  # two offsets and a mask for each tap and group
        for parameter in self.conv_offset_mask.parameters():
            nn.init.zeros_(parameter)

    def _predict(self, offset_features: Tensor, channels: Tensor) -> Tensor:
        """Return these output channels of `conv_offset_mask`, as (B, H, W, channels)."""
        weight = self.conv_offset_mask.weight[channels]
        bias = self.conv_offset_mask.get_parameter("bias")[channels]
        return F.conv2d(offset_features, weight, bias, padding=1).permute(0, 2, 3, 1).float()

    def forward(self, x: Tensor, offset_features: Tensor) -> Tensor:
        """Convolve `x` at the offsets that `offset_features` predict. Both, and the result, are (B, C, H, W)."""
        batch, channels, height, width = x.shape
        # The authors order the channels by group, then tap, with dy before dx; sampling needs tap, then group, with
        # dx first. Reordering the filters is cheaper than reordering the maps.
        order = torch.arange(_TAPS * self.groups, device=x.device).view(self.groups, _TAPS).T.flatten()
        offsets = self._predict(offset_features, torch.stack([2 * order + 1, 2 * order], dim=1).flatten())
        mask_logits = self._predict(offset_features, 2 * _TAPS * self.groups + order)

        # Each pair of pixel and tap is a query with a single point.
        values = x.permute(0, 2, 3, 1).reshape(batch, height * width, self.groups, -1)
        positions = offsets + _tap_positions(height, width, self.groups, x.device)
        samples = weighted_samples(
            values,
            ((height, width),),
            positions.reshape(batch, -1, self.groups, 1, 1, 2),
            mask_logits.sigmoid().reshape(batch, -1, self.groups, 1, 1),
        )
        columns = samples.reshape(batch, height, width, _TAPS * channels)
        return F.linear(columns, self.weight.permute(0, 2, 3, 1).flatten(1), self.bias).permute(0, 3, 1, 2)


class Alignment(nn.Module):
    """Aligns from the coarsest level (L3) to the finest (L1), and refines once more in the cascade (cas)."""

    def __init__(self, width: int, groups: int) -> None:
        super().__init__()
        # The order of creation decides which random numbers each layer starts from.
        self.L3_offset_conv1 = conv(2 * width, width)
        self.L3_offset_conv2 = conv(width, width)
        self.L2_offset_conv1 = conv(2 * width, width)
        self.L2_offset_conv2 = conv(2 * width, width)
        self.L1_offset_conv1 = conv(2 * width, width)
        self.L1_offset_conv2 = conv(2 * width, width)
        self.L2_offset_conv3 = conv(width, width)
        self.L2_fea_conv = conv(2 * width, width)
        self.L1_offset_conv3 = conv(width, width)
        self.L1_fea_conv = conv(2 * width, width)
        self.cas_offset_conv1 = conv(2 * width, width)
        self.cas_offset_conv2 = conv(width, width)
        self.L3_dcnpack = DeformableConv(width, groups)
        self.L2_dcnpack = DeformableConv(width, groups)
        self.L1_dcnpack = DeformableConv(width, groups)
        self.cas_dcnpack = DeformableConv(width, groups)

    def forward(self, frames: list[Tensor], centres: list[Tensor]) -> Tensor:
        """Return the aligned features of N frames, (N, C, H/4, W/4).

        Both lists hold maps at scales 1/4, 1/8 and 1/16: those of the frames, and those of each one's centre frame.
        """
        frame_1, frame_2, frame_3 = frames
        centre_1, centre_2, centre_3 = centres

        offsets_3 = lrelu(self.L3_offset_conv1(concat(frame_3, centre_3)))
        offsets_3 = lrelu(self.L3_offset_conv2(offsets_3))
        aligned_3 = lrelu(self.L3_dcnpack(frame_3, offsets_3))

        offsets_2 = lrelu(self.L2_offset_conv1(concat(frame_2, centre_2)))
        offsets_2 = lrelu(self.L2_offset_conv2(concat(offsets_2, 2 * upsample(offsets_3))))
        offsets_2 = lrelu(self.L2_offset_conv3(offsets_2))
        aligned_2 = self.L2_dcnpack(frame_2, offsets_2)
        aligned_2 = lrelu(self.L2_fea_conv(concat(aligned_2, upsample(aligned_3))))

        offsets_1 = lrelu(self.L1_offset_conv1(concat(frame_1, centre_1)))
        offsets_1 = lrelu(self.L1_offset_conv2(concat(offsets_1, 2 * upsample(offsets_2))))
        offsets_1 = lrelu(self.L1_offset_conv3(offsets_1))
        aligned_1 = self.L1_dcnpack(frame_1, offsets_1)
        aligned_1 = self.L1_fea_conv(concat(aligned_1, upsample(aligned_2)))  # no activation, as published

        offsets = lrelu(self.cas_offset_conv1(concat(aligned_1, centre_1)))
        offsets = lrelu(self.cas_offset_conv2(offsets))
        return lrelu(self.cas_dcnpack(aligned_1, offsets))
