"""Plain statistics of a frame's level, noise, banding and sharpness.

They are ours. The narrow estimators read them in place of a convolutional network's features, since a schedule of
minutes cannot teach such a network to average over a whole frame. Each function takes images, (N, 3, H, W) in
[0, 1], and returns (N, features).
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

LEAST_SIDE = 32
COUNT = 93  # of the statistics of one image

_BLOCK = 8  # the side of the blocks within which noise is measured
_LEVEL_GROUPS = 4
_DIRECTIONS = 6
_OCTAVES = 4
_FLOOR = 0.25 / 255  # under a logarithm: about the noise of rounding


def _log(values: Tensor) -> Tensor:
    return (values + _FLOOR).log()


def _root(values: Tensor) -> Tensor:
    return values.sign() * values.abs().sqrt()


def _noise_by_level(images: Tensor) -> Tensor:
    """Return the level, the share of black, and the noise's size, in groups of blocks from dark to bright."""
    # A 2x2 chequer cancels smooth content and bands.
    rows = images[:, :, 0:-1:2] - images[:, :, 1::2]
    chequer = (rows[..., 0:-1:2] - rows[..., 1::2]) / 2
    power = chequer.square().mean(1)
    sparse = images[:, :, 0:-1:2, 0:-1:2]
    of_pixels = [sparse.mean(1), (sparse == 0).float().mean(1), power]
    of_blocks = F.avg_pool2d(torch.stack(of_pixels, 1), _BLOCK // 2).flatten(2)
    in_order = of_blocks.gather(2, of_blocks[:, :1].argsort(dim=2, stable=True).expand_as(of_blocks))
    level, black, variance = F.adaptive_avg_pool1d(in_order, _LEVEL_GROUPS).unbind(1)
    return torch.cat([level, _log(level), black, variance.sqrt(), _log(variance.sqrt())], 1)


def _extremes(images: Tensor) -> Tensor:
    """Return the level of the darkest and the brightest block in any channel, and the noise's skew."""
    blocks = F.avg_pool2d(images, _BLOCK).flatten(1)
    darkest, brightest = blocks.aminmax(dim=1)
    pixels = images[:, :, ::2]
    residual = pixels[..., 1:-1] - (pixels[..., :-2] + pixels[..., 2:]) / 2
    squares = residual.square()
    skew = (squares * residual).mean((1, 2, 3)) / (squares.mean((1, 2, 3)) + _FLOOR**2) ** 1.5
    return torch.stack([darkest, _log(darkest), brightest, _log(brightest), skew], 1)


def _column_bands(images: Tensor) -> Tensor:
    """Return the strength of column bands: those of each channel, those that all share, and waves of four pixels."""
    # Noise differs between the upper and the lower half, so their product keeps only what runs down a whole column.
    halves = torch.stack([half.mean(2) for half in images.chunk(2, dim=2)])  # (2, N, 3, W)
    bends = halves[..., 1:-1] - (halves[..., :-2] + halves[..., 2:]) / 2
    grey = bends.mean(2, keepdim=True)
    coloured = bends - grey
    columns = torch.arange(bends.shape[-1], device=images.device)
    wave = (bends * torch.exp(0.5j * math.pi * columns)).mean(-1)
    ripple = (bends * (-1) ** columns).mean(-1)
    powers = [
        coloured.prod(0).mean((1, 2)),
        grey.prod(0).mean((1, 2)),
        grey.prod(0).flatten(1).median(1).values,
        coloured.diff(dim=0).square().mean((0, 2, 3)),
        wave.real.prod(0).mean(1),
        wave.imag.prod(0).mean(1),
        ripple.prod(0).mean(1),
        (coloured[0, ..., 1:] * coloured[1, ..., :-1]).mean((1, 2)),
        (grey[0, ..., 1:] * grey[1, ..., :-1]).mean((1, 2)),
    ]
    return _root(torch.stack(powers, 1))


def _sharpness(images: Tensor) -> Tensor:
    """Return the steepest slope and the mean curvature in each direction and octave, relative to the contrast."""
    angles = torch.arange(_DIRECTIONS, device=images.device) * math.pi / _DIRECTIONS
    directions = torch.stack([angles.cos(), angles.sin()], 1)
    binomial = images.new_tensor([1, 3, 3, 1]) / 8
    shrinking = torch.outer(binomial, binomial)[None, None]
    grey = images.mean(1, keepdim=True)
    steepest = []
    curvature = []
    for octave in range(_OCTAVES):
        if octave:
            grey = F.conv2d(F.pad(grey, (1, 1, 1, 1), mode="replicate"), shrinking, stride=2)
        across = grey[..., :, 1:] - grey[..., :, :-1]
        down = grey[..., 1:, :] - grey[..., :-1, :]
        gradient = torch.cat([across[..., 1:, :] + across[..., :-1, :], down[..., 1:] + down[..., :-1]], 1) / 2
        steepest.append((directions @ gradient.flatten(2)).abs().amax(2))
        # The curvature in any direction is a weighted sum of these three, so their moments give its mean square.
        mixed = gradient[:, :1].diff(dim=2).unfold(3, 2, 1).mean(4)
        hessian = torch.cat([across.diff(dim=3)[..., 1:-1, :], mixed, down.diff(dim=2)[..., 1:-1]], 1).flatten(2)
        weights = torch.stack([angles.cos() ** 2, (2 * angles).sin(), angles.sin() ** 2], 1)
        moments = hessian @ hessian.mT / hessian.shape[2]
        curvature.append(((weights @ moments) * weights).sum(2).clamp(min=0).sqrt())
    contrast = steepest[-1].amax(1, keepdim=True)
    return (torch.cat([*steepest, *curvature], 1) + 0.1 * _FLOOR).log() - _log(contrast)


@torch.no_grad()
def frame_statistics(images: Tensor) -> Tensor:
    """Return all the statistics, (N, COUNT), in float32. Each side of the images must be at least LEAST_SIDE."""
    with torch.autocast(images.device.type, enabled=False):
        images = images.float().contiguous()
        bands = [_column_bands(images), _column_bands(images.mT)]
        size = images.new_tensor(images.shape[2:]).log().expand(len(images), 2)  # which sets the others' precision
        return torch.cat([size, _noise_by_level(images), _extremes(images), *bands, _sharpness(images)], 1)


def standardising(count: int) -> nn.Sequential:
    """Return the layers that turn statistics, (N, count), into deviations from their mean in training."""
    # Real footage can lie far outside the synthetic range in one statistic, which must not outweigh all the others.
    return nn.Sequential(nn.BatchNorm1d(count, affine=False, eps=1e-8), nn.Hardtanh(-3, 3))
