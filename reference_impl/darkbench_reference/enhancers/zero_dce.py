"""Zero-DCE (Guo et al., 2020) and Zero-DCE++ (Li et al., 2021), which estimate a tone curve for each pixel."""

from collections import OrderedDict
from collections.abc import Callable, Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_WIDTH = 32
_STEPS = 8
_REACH = 7  # in pixels: one for each of the seven 3x3 layers
_STRIP_PIXELS = 2**20
_SHRINK = 12


class _CurveEstimator(nn.Module):
    """Seven layers, of which the last three also read the first three in reverse order."""

    def __init__(self, layer: Callable[[int, int], nn.Module], curve_channels: int) -> None:
        super().__init__()
        self.e_conv1 = layer(3, _WIDTH)
        self.e_conv2 = layer(_WIDTH, _WIDTH)
        self.e_conv3 = layer(_WIDTH, _WIDTH)
        self.e_conv4 = layer(_WIDTH, _WIDTH)
        self.e_conv5 = layer(2 * _WIDTH, _WIDTH)
        self.e_conv6 = layer(2 * _WIDTH, _WIDTH)
        self.e_conv7 = layer(2 * _WIDTH, curve_channels)

    def curves(self, images: Tensor) -> Tensor:
        """Return each pixel's curve parameters, from -1 to 1."""
        first = F.relu(self.e_conv1(images))
        second = F.relu(self.e_conv2(first))
        third = F.relu(self.e_conv3(second))
        features = F.relu(self.e_conv4(third))
        features = F.relu(self.e_conv5(torch.cat([third, features], 1)))
        features = F.relu(self.e_conv6(torch.cat([second, features], 1)))
        return torch.tanh(self.e_conv7(torch.cat([first, features], 1)))


def _bent(images: Tensor, curves: Iterable[Tensor]) -> Tensor:
    """Return the images after each quadratic curve in turn."""
    for curve in curves:
        images = images + curve * (images**2 - images)
    return images


def _plain_layer(inputs: int, outputs: int) -> nn.Module:
    return nn.Conv2d(inputs, outputs, 3, padding=1)


def _separable_layer(inputs: int, outputs: int) -> nn.Module:
    depth_conv = nn.Conv2d(inputs, inputs, 3, padding=1, groups=inputs)
    return nn.Sequential(OrderedDict(depth_conv=depth_conv, point_conv=nn.Conv2d(inputs, outputs, 1)))


class ZeroDce(_CurveEstimator):
    """Zero-DCE: eight curves for each pixel, estimated at full size."""

    def __init__(self, strip_pixels: int = _STRIP_PIXELS) -> None:
        super().__init__(_plain_layer, 3 * _STEPS)
        self.strip_pixels = strip_pixels

    def forward(self, images: Tensor) -> Tensor:
        """Return the enhanced images."""
        # The features take about a kilobyte a pixel, so a photograph goes in strips. Their margins keep it exact.
        height, width = images.shape[-2:]
        strip_height = max(self.strip_pixels // width, 1)
        strips = []
        for top in range(0, height, strip_height):
            margin = min(top, _REACH)
            strip = images[..., top - margin : top + strip_height + _REACH, :]
            enhanced = _bent(strip, self.curves(strip).chunk(_STEPS, 1))
            strips.append(enhanced[..., margin : margin + strip_height, :])
        return torch.cat(strips, -2)


class ZeroDcePlusPlus(_CurveEstimator):
    """Zero-DCE++: one curve that is applied eight times, estimated at a twelfth of the size."""

    def __init__(self) -> None:
        super().__init__(_separable_layer, 3)

    def forward(self, images: Tensor) -> Tensor:
        """Return the enhanced images. They are padded to multiples of 12 and cut back, where the authors crop them."""
        height, width = images.shape[-2:]
        padded = F.pad(images, (0, -width % _SHRINK, 0, -height % _SHRINK), mode="replicate")
        padded_size = padded.shape[-2:]
        small = F.interpolate(padded, [side // _SHRINK for side in padded_size], mode="bilinear")
        curve = F.interpolate(self.curves(small), padded_size, mode="bilinear", align_corners=True)
        return _bent(images, [curve[..., :height, :width]] * _STEPS)
