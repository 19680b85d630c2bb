"""VDP-Net (ELVIS, section 3.2): reads a degradation profile's labels from five dark frames."""

from itertools import cycle, product

import torch
from torch import Tensor, nn

from darkbench_reference.resnet import ResNet
from darkbench_reference.synth.elvis import CLIP_LABELS, FRAME_LABELS, MAX_ANGLE

FRAMES = 5


class VdpNet(nn.Module):
    def __init__(self, backbone: str = "resnet18", *, stages: int = 4, fusion: bool = True) -> None:
        super().__init__()
        self.backbone = ResNet(backbone, frozen_norms=False, stages=stages)
        width = self.backbone.channels[-1]
        self.fusion3d = (
            nn.Sequential(nn.Conv1d(FRAMES, 1, 1, bias=False), nn.BatchNorm1d(1), nn.ReLU()) if fusion else None
        )
        if self.fusion3d is not None:
            # Random signs would start from differences between frames, where the shared noise level cancels.
            nn.init.constant_(self.fusion3d.get_parameter("0.weight"), 1 / FRAMES)
        self.head3d, self.head2d = nn.Linear(width, CLIP_LABELS), nn.Linear(width, FRAME_LABELS)

    @torch.no_grad()
    def plant_noise_filters(self, count: int) -> None:
        """Our start for short schedules: the weakest first filters become one pixel less its surroundings.

        ImageNet's filters are smooth, so they average away the skew that tells shot noise from read noise.
        """
        filters, norm = self.backbone.conv1.weight, self.backbone.bn1
        length, gain = filters.flatten(1).norm(dim=1).median(), norm.weight.median()
        patterns = cycle(product((3, 4), (3, 4), range(3), (1, -1)))
        for index, (column, row, channel, sign) in zip(norm.weight.argsort()[:count].tolist(), patterns, strict=False):
            filters[index] = 0
            filters[index, channel] = -sign * length / 49
            filters[index, channel, row, column] += sign * length
            norm.weight[index], norm.bias[index] = gain, 0

    def forward(self, clips: Tensor) -> tuple[Tensor, Tensor]:
        """From (B, 5, 3, H, W) in [0, 1] to labels of the clip, (B, 6), and of each frame's blur, (B, 5, 3)."""
        frames = clips.flatten(0, 1).contiguous(memory_format=torch.channels_last)
        features = self.backbone(frames)[-1].float().mean((2, 3)).unflatten(0, clips.shape[:2])
        with torch.autocast(clips.device.type, enabled=False):
            # The paper does not say what replaces fusion in its ablation; we take the mean over frames.
            fused = features.mean(1) if self.fusion3d is None else self.fusion3d(features)[:, 0]
            return self.head3d(fused).sigmoid(), self.head2d(features).sigmoid()


def losses(
    predicted: tuple[Tensor, Tensor], clip_labels: Tensor, frame_labels: Tensor, *, angular: bool
) -> dict[str, Tensor]:
    """Eq. 10. As in the release, the angle leaves the L1 term when the cosine term is on."""
    of_clip, of_frames = predicted[0] - clip_labels, predicted[1] - frame_labels
    errors = torch.cat([of_clip[:, None].expand(-1, of_frames.shape[1], -1), of_frames], dim=-1)
    if not angular:
        return {"labels": errors.abs().mean()}
    return {"labels": errors[..., :-1].abs().mean(), "angle": (1 - (errors[..., -1] * MAX_ANGLE).cos()).mean()}
