"""Lin et al.'s degradation estimation network: a U-Net whose bottleneck also gives eight noise labels."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from darkbench_reference.synth.lin import NOISE_MAXIMA

_HALVINGS = 4


def _double_conv(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, padding=1), nn.SELU(), nn.Conv2d(outputs, outputs, 3, padding=1), nn.SELU()
    )


class Den(nn.Module):
    def __init__(self, width: int = 32, patch: int = 64) -> None:
        super().__init__()
        widths = [width * factor for factor in (1, 2, 4, 8, 8)]
        self.first = _double_conv(3, width)
        self.down = nn.ModuleList(
            nn.Sequential(nn.Conv2d(a, a, 2, stride=2, groups=a), _double_conv(a, b)) for a, b in pairwise(widths)
        )
        self.up = nn.ModuleList(nn.ConvTranspose2d(a, b, 2, stride=2) for a, b in pairwise(widths[::-1]))
        self.merge = nn.ModuleList(_double_conv(2 * b, b) for b in widths[-2::-1])
        self.last = nn.Conv2d(width, 3, 1)
        wide = 16 * width
        self.head = nn.Sequential(
            *(nn.Conv2d(widths[-1], wide, 3, padding=1), nn.ReLU(), nn.Conv2d(wide, wide, 3, padding=1), nn.Tanh()),
            *(nn.Flatten(), nn.Linear(wide * (patch >> _HALVINGS) ** 2, 128), nn.ReLU()),
            nn.Linear(128, len(NOISE_MAXIMA)),
        )
        for module in self.modules():
            if isinstance(module, nn.Conv2d):  # the variance that SELU is designed to keep
                nn.init.kaiming_normal_(module.weight, nonlinearity="linear")
                nn.init.zeros_(module.get_parameter("bias"))

    def forward(self, patches: Tensor) -> tuple[Tensor, Tensor]:
        """From (B, 3, patch, patch) in [0, 1] to the labels and the dark patch without its noise."""
        skips = [self.first(patches.contiguous(memory_format=torch.channels_last))]
        for down in self.down:
            skips.append(down(skips[-1]))
        x = skips.pop()
        labels = self.head(x)
        for up, merge in zip(self.up, self.merge, strict=True):
            x = merge(torch.cat([skips.pop(), up(x)], dim=1))
        return labels.float(), self.last(x).float()


def losses(predicted: tuple[Tensor, Tensor], labels: Tensor, noiseless: Tensor) -> dict[str, Tensor]:
    return {"labels": F.mse_loss(predicted[0], labels), "reconstruction": F.l1_loss(predicted[1], noiseless)}
