"""VDP-Net (ELVIS, section 3.2): predicts a degradation profile's labels from five dark frames."""

import torch
from torch import Tensor, nn

from darkbench_reference import frame_statistics
from darkbench_reference.resnet import ResNet
from darkbench_reference.synth.elvis import CLIP_LABELS, FRAME_LABELS, MAX_ANGLE

FRAMES = 5


def _temporal_fusion() -> nn.Sequential:
    fusion = nn.Sequential(nn.Conv1d(FRAMES, 1, 1, bias=False), nn.BatchNorm1d(1), nn.ReLU())
    # Random signs would start from differences between frames, where the shared noise level cancels.
    nn.init.constant_(fusion.get_parameter("0.weight"), 1 / FRAMES)
    return fusion


def _fused(features: Tensor, fusion: nn.Module | None) -> Tensor:
    """Return each clip's features, (B, C), from those of its frames, (B, 5, C)."""
    # The paper does not say what replaces fusion in its ablation; we take the mean over frames.
    return features.mean(1) if fusion is None else fusion(features)[:, 0]


class VdpNet(nn.Module):
    """A ResNet on each frame, with one head for the clip's labels and one for each frame's blur.

    The defaults are the published network, and the layers have its checkpoint's names. `fusion=False` is the ablation
    of Table 4.
    """

    def __init__(self, backbone: str = "resnet18", *, stages: int = 4, fusion: bool = True) -> None:
        super().__init__()
        self.backbone = ResNet(backbone, frozen_norms=False, stages=stages)
        self.fusion3d = _temporal_fusion() if fusion else None
        width = self.backbone.channels[-1]
        self.head3d = nn.Linear(width, CLIP_LABELS)
        self.head2d = nn.Linear(width, FRAME_LABELS)

    def forward(self, clips: Tensor) -> tuple[Tensor, Tensor]:
        """Return the labels of each clip, (B, 6), and of each frame, (B, 5, 3). `clips` is (B, 5, 3, H, W), 0 to 1."""
        frames = clips.flatten(0, 1).contiguous(memory_format=torch.channels_last)
        features = self.backbone(frames)[-1].float().mean((2, 3)).unflatten(0, clips.shape[:2])  # (B, 5, C)
        with torch.autocast(clips.device.type, enabled=False):
            return self.head3d(_fused(features, self.fusion3d)).sigmoid(), self.head2d(features).sigmoid()


class NarrowVdpNet(nn.Module):
    """Ours, for short schedules: VDP-Net's fusion and two heads, on each frame's statistics in place of a ResNet."""

    def __init__(self, width: int, *, fusion: bool = True) -> None:
        super().__init__()
        inputs = 2 * frame_statistics.COUNT
        self.standardise = frame_statistics.standardising(inputs)
        self.encoder = nn.Sequential(nn.Linear(inputs, width), nn.SiLU(), nn.Linear(width, width), nn.SiLU())
        self.fusion3d = _temporal_fusion() if fusion else None
        self.head3d = nn.Linear(width, CLIP_LABELS)
        self.head2d = nn.Sequential(nn.Linear(2 * width, width), nn.SiLU(), nn.Linear(width, FRAME_LABELS))

    def forward(self, statistics: Tensor) -> tuple[Tensor, Tensor]:
        """Return the labels of each clip, (B, 6), and of each frame, (B, 5, 3). `statistics` is (B, 5, COUNT)."""
        with torch.autocast(statistics.device.type, enabled=False):
            # Frames share their content, so what differs between them is their blur.
            inputs = torch.cat([statistics, statistics - statistics.mean(1, keepdim=True)], dim=2)
            features = self.encoder(self.standardise(inputs.flatten(0, 1))).unflatten(0, inputs.shape[:2])
            fused = _fused(features, self.fusion3d)
            in_context = torch.cat([features, fused[:, None].expand_as(features)], dim=2)
            return self.head3d(fused).sigmoid(), self.head2d(in_context).sigmoid()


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
