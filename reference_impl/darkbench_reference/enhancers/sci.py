"""SCI, self-calibrated illumination (Ma et al., 2022). Its calibration serves only in training, and is left out."""

from torch import Tensor, nn

_LEAST_LIGHT = 1e-4


def _convolution() -> nn.Module:
    return nn.Conv2d(3, 3, 3, padding=1)


class _Illumination(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.in_conv = nn.Sequential(_convolution(), nn.ReLU())
        self.conv = nn.Sequential(_convolution(), nn.BatchNorm2d(3), nn.ReLU())
        self.out_conv = nn.Sequential(_convolution(), nn.Sigmoid())

    def forward(self, images: Tensor) -> Tensor:
        features = self.in_conv(images)
        light: Tensor = images + self.out_conv(features + self.conv(features))
        return light.clamp(_LEAST_LIGHT, 1)


class Sci(nn.Module):
    """SCI: three small layers estimate the light, and the image is divided by it."""

    def __init__(self) -> None:
        super().__init__()
        self.enhance = _Illumination()

    def forward(self, images: Tensor) -> Tensor:
        """Return the enhanced images."""
        light: Tensor = self.enhance(images)
        return images / light
