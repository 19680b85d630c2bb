"""Pyramid, cascading and deformable alignment of each frame's features to the centre frame's."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from reference_impl.sampling import weighted_samples


def conv(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2)


def act(x: Tensor) -> Tensor:
    return F.leaky_relu(x, 0.1, inplace=True)


def up(x: Tensor) -> Tensor:
    return F.interpolate(x, scale_factor=2, mode="bilinear")


def join(*maps: Tensor) -> Tensor:
    return torch.cat(maps, dim=1)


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
        groups, device = self.groups, x.device
        fields = self.conv_offset_mask(offset_features).permute(0, 2, 3, 1).float()
        offsets = fields[..., : 18 * groups].reshape(batch, -1, groups, 9, 2)  # dy, then dx
        masks = fields[..., 18 * groups :].reshape(batch, -1, groups, 9).sigmoid()
        pixels = torch.cartesian_prod(torch.arange(height, device=device), torch.arange(width, device=device))
        taps = torch.cartesian_prod(*[torch.arange(-1, 2, device=device)] * 2)
        positions = (offsets + (pixels[:, None, None] + taps)).flip(-1)
        # Each pair of pixel and tap is a query with a single point.
        samples = weighted_samples(
            x.permute(0, 2, 3, 1).reshape(batch, height * width, groups, -1),
            ((height, width),),
            positions.transpose(2, 3).reshape(batch, -1, groups, 1, 1, 2),
            masks.transpose(2, 3).reshape(batch, -1, groups, 1, 1),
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
