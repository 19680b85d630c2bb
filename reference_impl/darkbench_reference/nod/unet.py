"""NOD's enhancement module: a U-Net with batch normalisation before each activation, and Mish for ReLU."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def _double_conv(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, padding=1, bias=False),
        nn.BatchNorm2d(outputs),
        nn.Mish(),
        nn.Conv2d(outputs, outputs, 3, padding=1, bias=False),
        nn.BatchNorm2d(outputs),
        nn.Mish(),
    )


class UNet(nn.Module):
    """A U-Net with `width` channels at full size, and twice as many after each halving of the size."""

    def __init__(self, width: int, halvings: int) -> None:
        super().__init__()
        widths = [width << level for level in range(halvings + 1)]
        decoder_widths = list(pairwise(reversed(widths)))
        self.down = nn.ModuleList(_double_conv(inputs, outputs) for inputs, outputs in pairwise([3, *widths]))
        self.up = nn.ModuleList(nn.ConvTranspose2d(inputs, outputs, 2, stride=2) for inputs, outputs in decoder_widths)
        self.merge = nn.ModuleList(_double_conv(2 * outputs, outputs) for _, outputs in decoder_widths)
        self.last = nn.Conv2d(width, 3, 1)

    def forward(self, images: Tensor) -> Tensor:
        """Enhance images, (B, 3, H, W) in [0, 1], of any size. The result is not clipped, since a detector reads it."""
        height, width = images.shape[2:]
        multiple = 1 << len(self.up)
        x = F.pad(images, (0, -width % multiple, 0, -height % multiple), mode="replicate")
        x = x.contiguous(memory_format=torch.channels_last)

        skips = []
        for level, down in enumerate(self.down):
            x = down(F.max_pool2d(x, 2) if level > 0 else x)
            skips.append(x)
        for up, merge, skip in zip(self.up, self.merge, reversed(skips[:-1]), strict=True):
            x = merge(torch.cat([skip, up(x)], dim=1))
        result: Tensor = self.last(x).float()[..., :height, :width]
        return result
