"""The small operations that all parts of SDSD-Net use. Feature maps are (B, C, H, W)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def conv(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Conv2d:
    """Return a convolution whose zero padding keeps the size at stride 1."""
    return nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2)


def lrelu(x: Tensor) -> Tensor:
    """Apply a leaky ReLU of slope 0.1, in place."""
    return F.leaky_relu(x, 0.1, inplace=True)


def upsample(x: Tensor) -> Tensor:
    """Return the maps at twice the height and width, by bilinear interpolation."""
    return F.interpolate(x, scale_factor=2, mode="bilinear")


def concat(*maps: Tensor) -> Tensor:
    """Return the maps concatenated along their channels."""
    return torch.cat(maps, dim=1)
