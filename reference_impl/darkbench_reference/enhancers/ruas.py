"""RUAS, Retinex-inspired unrolling with architecture search (Liu et al., 2021), with the cells that it found."""

from collections import OrderedDict
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_STAGES = 3
_NOISE_WIDTH = 6
_SLOPE = 0.05
_LEAST_LIGHT = 1e-3


class _Convolution(nn.Module):
    """A convolution that keeps the size and the channels, and may add its own input."""

    def __init__(self, channels: int, size: int, *, dilation: int = 1, adds_input: bool = False) -> None:
        super().__init__()
        self.op = nn.Conv2d(channels, channels, size, padding=dilation * (size // 2), dilation=dilation)
        self.adds_input = adds_input

    def forward(self, features: Tensor) -> Tensor:
        result: Tensor = self.op(features)
        return result + features if self.adds_input else result


class _Cell(nn.Module):
    """Three steps that each distil some features and refine the rest, and a layer that joins what was distilled."""

    def __init__(self, channels: int, **parts: nn.Module) -> None:
        super().__init__()
        for name in ("c1_d", "c1_r", "c2_d", "c2_r", "c3_d", "c3_r", "c4"):
            self.add_module(name, parts.get(name, nn.Identity()))
        self.c5 = nn.Conv2d(4 * channels, channels, 1)

    def forward(self, features: Tensor) -> Tensor:
        distilled = []
        for step in (1, 2, 3):
            distilled.append(self.get_submodule(f"c{step}_d")(features))
            features = F.leaky_relu(self.get_submodule(f"c{step}_r")(features) + features, _SLOPE)
        distilled.append(self.get_submodule("c4")(features))
        joined: Tensor = self.c5(F.leaky_relu(torch.cat(distilled, 1), _SLOPE))
        return joined


def _light_stage() -> nn.Module:
    cell = _Cell(
        3,
        c1_r=_Convolution(3, 1, adds_input=True),
        c2_d=_Convolution(3, 3, dilation=2, adds_input=True),
        c2_r=_Convolution(3, 3),
        c3_d=_Convolution(3, 3),
        c4=_Convolution(3, 3),
    )
    return nn.Sequential(OrderedDict(cell=cell, sigmoid=nn.Sigmoid()))


def _noise_cell() -> nn.Module:
    pointwise = {name: _Convolution(_NOISE_WIDTH, 1, adds_input=True) for name in ("c1_d", "c1_r", "c3_d", "c3_r")}
    return _Cell(_NOISE_WIDTH, c2_d=_Convolution(_NOISE_WIDTH, 3, dilation=2, adds_input=True), **pointwise)


def _noise_estimator() -> nn.Module:
    layers: dict[str, nn.Module] = {
        "stem": nn.Conv2d(3, _NOISE_WIDTH, 3, padding=1),
        "nrms": nn.Sequential(*(_noise_cell() for _ in range(_STAGES))),
        "activate": nn.Sequential(nn.Conv2d(_NOISE_WIDTH, 3, 3, padding=1)),
    }
    return nn.Sequential(OrderedDict(layers))


def _local_maximum(images: Tensor) -> Tensor:
    """Return the maximum over each pixel and its right, lower and lower right neighbours."""
    return F.max_pool2d(F.pad(images, (0, 1, 0, 1)), 2, stride=1)


class Ruas(nn.Module):
    """RUAS: three stages that each divide the image by an estimate of its light, and then a denoiser."""

    def __init__(self, *, denoises: bool = True) -> None:
        super().__init__()
        self.enhance_net: Any = nn.ModuleDict({"iems": nn.ModuleList(_light_stage() for _ in range(_STAGES))})
        self.denoise_net = _noise_estimator()
        self.denoises = denoises

    def forward(self, images: Tensor) -> Tensor:
        """Return the enhanced images."""
        enhanced = images
        for stage in self.enhance_net["iems"]:
            light = stage(_local_maximum(enhanced) - (enhanced - images) / 2)
            enhanced = (images / light.clamp(_LEAST_LIGHT, 1)).clamp(0, 1)
        if self.denoises:
            enhanced = enhanced - self.denoise_net(enhanced)
        return enhanced
