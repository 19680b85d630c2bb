"""Lin et al.'s degradation estimation network (DEN): a U-Net whose bottleneck also gives eight noise labels."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from darkbench_reference import frame_statistics
from darkbench_reference.synth.lin import NOISE_MAXIMA

_HALVINGS = 4


def _double_conv(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, padding=1),
        nn.SELU(),
        nn.Conv2d(outputs, outputs, 3, padding=1),
        nn.SELU(),
    )


def _down_block(inputs: int, outputs: int) -> nn.Sequential:
    """Halve the size by a depthwise convolution, then convolve twice."""
    return nn.Sequential(nn.Conv2d(inputs, inputs, 2, stride=2, groups=inputs), _double_conv(inputs, outputs))


class Den(nn.Module):
    """The estimator, for square patches of side `patch`. The defaults are the published network."""

    def __init__(self, width: int = 32, patch: int = 64) -> None:
        super().__init__()
        widths = [width * factor for factor in (1, 2, 4, 8, 8)]
        decoder_widths = list(pairwise(reversed(widths)))
        self.first = _double_conv(3, width)
        self.down = nn.ModuleList(_down_block(inputs, outputs) for inputs, outputs in pairwise(widths))
        self.up = nn.ModuleList(nn.ConvTranspose2d(inputs, outputs, 2, stride=2) for inputs, outputs in decoder_widths)
        self.merge = nn.ModuleList(_double_conv(2 * outputs, outputs) for _, outputs in decoder_widths)
        self.last = nn.Conv2d(width, 3, 1)

        head_width = 16 * width
        bottleneck_side = patch >> _HALVINGS
        self.head = nn.Sequential(
            nn.Conv2d(widths[-1], head_width, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(head_width, head_width, 3, padding=1),
            nn.Tanh(),
            nn.Flatten(),
            nn.Linear(head_width * bottleneck_side**2, 128),
            nn.ReLU(),
            nn.Linear(128, len(NOISE_MAXIMA)),
        )
        for module in self.modules():
            if isinstance(module, nn.Conv2d):  # the variance that SELU is designed to keep
                nn.init.kaiming_normal_(module.weight, nonlinearity="linear")
                nn.init.zeros_(module.get_parameter("bias"))

    def forward(self, patches: Tensor) -> tuple[Tensor, Tensor]:
        """Return the noise labels, (B, 8), of dark patches, (B, 3, patch, patch) in [0, 1], and those denoised."""
        x = self.first(patches.contiguous(memory_format=torch.channels_last))
        skips = []
        for down in self.down:
            skips.append(x)
            x = down(x)
        labels = self.head(x)
        for up, merge in zip(self.up, self.merge, strict=True):
            x = merge(torch.cat([skips.pop(), up(x)], dim=1))
        return labels.float(), self.last(x).float()


class NarrowDen(nn.Module):
    """Ours, for short schedules: the eight labels from a frame's statistics, with no U-Net and so no reconstruction."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            frame_statistics.standardising(frame_statistics.COUNT),
            nn.Linear(frame_statistics.COUNT, width),
            nn.SiLU(),
            nn.Linear(width, width),
            nn.SiLU(),
            nn.Linear(width, len(NOISE_MAXIMA)),
            nn.Sigmoid(),
        )

    def forward(self, statistics: Tensor) -> Tensor:
        """Return the noise labels, (B, 8), for the statistics of dark patches, (B, COUNT)."""
        with torch.autocast(statistics.device.type, enabled=False):
            labels: Tensor = self.layers(statistics)
        return labels


def losses(predicted: tuple[Tensor, Tensor], labels: Tensor, noiseless: Tensor) -> dict[str, Tensor]:
    """Return the labels' mean squared error, and the L1 error of the denoised patches."""
    predicted_labels, denoised = predicted
    return {"labels": F.mse_loss(predicted_labels, labels), "reconstruction": F.l1_loss(denoised, noiseless)}
