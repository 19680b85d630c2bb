"""VDP-Net (ELVIS, section 3.2): predicts a degradation profile's labels from five dark frames."""

from itertools import cycle, product

import torch
from torch import Tensor, nn

from darkbench_reference.resnet import ResNet
from darkbench_reference.synth.elvis import CLIP_LABELS, FRAME_LABELS, MAX_ANGLE

FRAMES = 5
_STEM_TAPS = 7 * 7  # in each channel of a filter of the ResNet's first convolution


class VdpNet(nn.Module):
    """A ResNet on each frame, with one head for the clip's labels and one for each frame's blur.

    The defaults are the published network, and the layers have its checkpoint's names. `fusion=False` is the ablation
    of Table 4.
    """

    def __init__(self, backbone: str = "resnet18", *, stages: int = 4, fusion: bool = True) -> None:
        super().__init__()
        self.backbone = ResNet(backbone, frozen_norms=False, stages=stages)
        self.fusion3d: nn.Sequential | None = None
        if fusion:
            self.fusion3d = nn.Sequential(nn.Conv1d(FRAMES, 1, 1, bias=False), nn.BatchNorm1d(1), nn.ReLU())
            # Random signs would start from differences between frames, where the shared noise level cancels.
            nn.init.constant_(self.fusion3d.get_parameter("0.weight"), 1 / FRAMES)
        width = self.backbone.channels[-1]
        self.head3d = nn.Linear(width, CLIP_LABELS)
        self.head2d = nn.Linear(width, FRAME_LABELS)

    @torch.no_grad()
    def plant_noise_filters(self, count: int) -> None:
        """Replace the `count` weakest first filters by high-pass ones: one pixel less the mean of its surroundings.

        This is our initialisation for short schedules. ImageNet's filters are smooth, so they average away the skew
        that tells shot noise from read noise.
        """
        filters = self.backbone.conv1.weight  # (C, 3, 7, 7)
        norm = self.backbone.bn1
        typical_length = filters.flatten(1).norm(dim=1).median()
        typical_gain = norm.weight.median()
        weakest = norm.weight.argsort()[:count].tolist()
        patterns = cycle(product((3, 4), (3, 4), range(3), (1, -1)))
        for index, (column, row, channel, sign) in zip(weakest, patterns, strict=False):
            filters[index] = 0
            filters[index, channel] = -sign * typical_length / _STEM_TAPS
            filters[index, channel, row, column] += sign * typical_length
            norm.weight[index] = typical_gain
            norm.bias[index] = 0

    def forward(self, clips: Tensor) -> tuple[Tensor, Tensor]:
        """Return the labels of each clip, (B, 6), and of each frame, (B, 5, 3). `clips` is (B, 5, 3, H, W), 0 to 1."""
        frames = clips.flatten(0, 1).contiguous(memory_format=torch.channels_last)
        features = self.backbone(frames)[-1].float().mean((2, 3)).unflatten(0, clips.shape[:2])  # (B, 5, C)
        with torch.autocast(clips.device.type, enabled=False):
            # The paper does not say what replaces fusion in its ablation; we take the mean over frames.
            fused = features.mean(1) if self.fusion3d is None else self.fusion3d(features)[:, 0]  # (B, C)
            return self.head3d(fused).sigmoid(), self.head2d(features).sigmoid()


def losses(
    predicted: tuple[Tensor, Tensor], clip_labels: Tensor, frame_labels: Tensor, *, angular: bool
) -> dict[str, Tensor]:
    """Return the terms of Eq. 10: the labels' L1 error and, if `angular`, the cosine loss of the blur's angle."""
    clip_errors = predicted[0] - clip_labels
    frame_errors = predicted[1] - frame_labels
    frames = frame_errors.shape[1]
    errors = torch.cat([clip_errors[:, None].expand(-1, frames, -1), frame_errors], dim=-1)  # (B, 5, 9), angle last
    if not angular:
        return {"labels": errors.abs().mean()}
    # As in the authors' release, the angle leaves the L1 term when the cosine term is on.
    return {"labels": errors[..., :-1].abs().mean(), "angle": (1 - (errors[..., -1] * MAX_ANGLE).cos()).mean()}
