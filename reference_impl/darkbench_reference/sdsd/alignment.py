"""Pyramid, cascading and deformable alignment of each frame's features to the centre frame's."""

from functools import lru_cache

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from darkbench_reference.sampling import weighted_samples


def conv(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2)


def act(x: Tensor) -> Tensor:
    return F.leaky_relu(x, 0.1, inplace=True)


def up(x: Tensor) -> Tensor:
    return F.interpolate(x, scale_factor=2, mode="bilinear")


def join(*maps: Tensor) -> Tensor:
    return torch.cat(maps, dim=1)


@lru_cache(maxsize=8)
def _taps(height: int, width: int, groups: int, device: torch.device) -> Tensor:
    """The x and y of each pixel's nine taps, for every group: (height, width, 9 * groups * 2)."""
    pixels = torch.cartesian_prod(torch.arange(height), torch.arange(width))
    taps = (pixels[:, None] + torch.cartesian_prod(*[torch.arange(-1.0, 2.0)] * 2)).flip(-1)
    return taps.repeat(1, 1, groups).view(height, width, -1).to(device)


class DeformableConv(nn.Module):
    """A modulated 3x3 deformable convolution, as sampling followed by one matrix product."""

    def __init__(self, width: int, groups: int) -> None:
        super().__init__()
        self.groups = groups
        bound = (9 * width) ** -0.5
        self.weight = nn.Parameter(torch.empty(width, width, 3, 3).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.zeros(width))
        self.conv_offset_mask = conv(width, 27 * groups)
        for parameter in self.conv_offset_mask.parameters():
            nn.init.zeros_(parameter)

    def forward(self, x: Tensor, offset_features: Tensor) -> Tensor:
        batch, channels, height, width = x.shape
        # The authors order the fields by group, then tap, with dy before dx. Reordering the filters spares the maps.
        order = torch.arange(9 * self.groups, device=x.device).view(self.groups, 9).T.flatten()
        fields = self.conv_offset_mask
        offsets, masks = (
            F.conv2d(offset_features, fields.weight[own], fields.get_parameter("bias")[own], padding=1)
            .permute(0, 2, 3, 1)
            .float()
            for own in (torch.stack([2 * order + 1, 2 * order], dim=1).flatten(), 18 * self.groups + order)
        )
        # Each pair of pixel and tap is a query with a single point.
        samples = weighted_samples(
            x.permute(0, 2, 3, 1).reshape(batch, height * width, self.groups, -1),
            ((height, width),),
            (offsets + _taps(height, width, self.groups, x.device)).reshape(batch, -1, self.groups, 1, 1, 2),
            masks.sigmoid().reshape(batch, -1, self.groups, 1, 1),
        )
        columns = samples.reshape(batch, height, width, 9 * channels)
        return F.linear(columns, self.weight.permute(0, 2, 3, 1).flatten(1), self.bias).permute(0, 3, 1, 2)


class Alignment(nn.Module):
    def __init__(self, width: int, groups: int) -> None:
        super().__init__()
        pair = 2 * width
        self.L3_offset_conv1, self.L3_offset_conv2 = conv(pair, width), conv(width, width)
        self.L2_offset_conv1, self.L2_offset_conv2 = conv(pair, width), conv(pair, width)
        self.L1_offset_conv1, self.L1_offset_conv2 = conv(pair, width), conv(pair, width)
        self.L2_offset_conv3, self.L2_fea_conv = conv(width, width), conv(pair, width)
        self.L1_offset_conv3, self.L1_fea_conv = conv(width, width), conv(pair, width)
        self.cas_offset_conv1, self.cas_offset_conv2 = conv(pair, width), conv(width, width)
        self.L3_dcnpack, self.L2_dcnpack, self.L1_dcnpack, self.cas_dcnpack = (
            DeformableConv(width, groups) for _ in range(4)
        )

    def forward(self, frames: list[Tensor], centres: list[Tensor]) -> Tensor:
        """Both lists hold features at scales 1/4, 1/8 and 1/16."""
        offsets = act(self.L3_offset_conv2(act(self.L3_offset_conv1(join(frames[2], centres[2])))))
        aligned = act(self.L3_dcnpack(frames[2], offsets))
        for level in (2, 1):
            first, second, third, deform, fuse = (
                self.get_submodule(f"L{level}_{name}")
                for name in ("offset_conv1", "offset_conv2", "offset_conv3", "dcnpack", "fea_conv")
            )
            own = act(first(join(frames[level - 1], centres[level - 1])))
            offsets = act(third(act(second(join(own, 2 * up(offsets))))))
            aligned = fuse(join(deform(frames[level - 1], offsets), up(aligned)))
            if level == 2:
                aligned = act(aligned)
        offsets = act(self.cas_offset_conv2(act(self.cas_offset_conv1(join(aligned, centres[0])))))
        return act(self.cas_dcnpack(aligned, offsets))
