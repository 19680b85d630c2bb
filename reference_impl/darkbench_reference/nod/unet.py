"""NOD's enhancement module: a U-Net with batch normalisation before each activation, and Mish for ReLU."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def _double_conv(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        *(nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.Mish()),
        *(nn.Conv2d(outputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.Mish()),
    )


class UNet(nn.Module):
    def __init__(self, width: int, halvings: int) -> None:
        super().__init__()
        widths = [width << level for level in range(halvings + 1)]
        self.down = nn.ModuleList(_double_conv(a, b) for a, b in pairwise([3, *widths]))
        self.up = nn.ModuleList(nn.ConvTranspose2d(a, b, 2, stride=2) for a, b in pairwise(widths[::-1]))
        self.merge = nn.ModuleList(_double_conv(2 * b, b) for b in widths[-2::-1])
        self.last = nn.Conv2d(width, 3, 1)

    def forward(self, images: Tensor) -> Tensor:
        """(B, 3, H, W) in [0, 1], of any size. The result is not clipped, since a detector reads it."""
        height, width, multiple = *images.shape[2:], 1 << len(self.up)
        x = F.pad(images, (0, -width % multiple, 0, -height % multiple), mode="replicate")
        x, skips = x.contiguous(memory_format=torch.channels_last), list[Tensor]()
        for down in self.down:
            x = down(F.max_pool2d(x, 2) if skips else x)
            skips.append(x)
        for up, merge, skip in zip(self.up, self.merge, skips[-2::-1], strict=True):
            x = merge(torch.cat([skip, up(x)], dim=1))
        result: Tensor = self.last(x).float()[..., :height, :width]
        return result
