"""torchvision's RetinaNet, the paper's baseline, on images that are already sized and padded.

Parameter names are torchvision's, so its COCO checkpoint loads. Throughout, `images` is (B, 3, H, W) in [0, 1], and
`sizes` holds each image's height and width before padding.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torchvision.models.detection import retinanet
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.image_list import ImageList
from torchvision.ops.feature_pyramid_network import FeaturePyramidNetwork, LastLevelP6P7
from torchvision.transforms.functional import normalize

from darkbench_reference.resnet import ResNet

Sizes = Sequence[tuple[int, int]]
Target = dict[str, Tensor]  # "boxes", (N, 4), as left, top, right and bottom; "labels"; and in results, "scores"

_PUBLISHED_WIDTH = 256
_PYRAMID_LEVELS = 5  # P3 to P7
_ASPECT_RATIOS = (0.5, 1, 2)


class ImageOutline(NamedTuple):
    """A training image without its pixels, small enough to send to every process."""

    size: tuple[int, int]  # height and width
    objects: int


class _Pyramid(nn.Module):
    """A ResNet with a feature pyramid on its last three stages."""

    def __init__(self, name: str, width: int) -> None:
        super().__init__()
        self.out_channels = width
        self.body = ResNet(name, frozen_norms=True)
        self.fpn = FeaturePyramidNetwork(self.body.channels[1:], width, LastLevelP6P7(width, width))

    def forward(self, images: Tensor) -> list[Tensor]:
        """Return the maps P3 to P7, each (B, width, h, w)."""
        stages = {str(number): stage for number, stage in enumerate(self.body(images)[1:])}
        return list(self.fpn(stages).values())


def _anchor_sides(smallest: int) -> list[int]:
    """Return the sides of one level's anchors, a third of an octave apart."""
    return [int(smallest * 2 ** (step / 3)) for step in range(3)]


class RetinaNet(retinanet.RetinaNet):  # type: ignore[misc]
    """RetinaNet on the named ResNet. `least_anchor` is the side of the smallest anchor, in pixels."""

    def __init__(self, backbone: str, classes: int, width: int = _PUBLISHED_WIDTH, least_anchor: int = 32) -> None:
        sides = [_anchor_sides(least_anchor << level) for level in range(_PYRAMID_LEVELS)]
        anchors = AnchorGenerator(sides, [_ASPECT_RATIOS] * _PYRAMID_LEVELS)
        # Without a norm, as published, a narrow head needs thousands of steps to get going.
        norm = None if width == _PUBLISHED_WIDTH else partial(nn.GroupNorm, 4)
        head = retinanet.RetinaNetHead(width, anchors.num_anchors_per_location()[0], classes, norm)
        super().__init__(_Pyramid(backbone, width), classes, anchor_generator=anchors, head=head)

    def _normalised(self, images: Tensor, sizes: Sizes) -> Tensor:
        """Return the images normalised for the backbone, with zeros in their padding."""
        x: Tensor = normalize(images, self.transform.image_mean, self.transform.image_std)
        for index, (height, width) in zip(range(len(x)), sizes, strict=True):
            if (height, width) != x.shape[2:]:
                x[index, :, height:] = 0
                x[index, :, :, width:] = 0
        return x

    def _outputs(self, images: Tensor, sizes: Sizes) -> tuple[dict[str, Tensor], list[Tensor], list[int]]:
        """Return the head's outputs, (B, A, ...); each image's anchors, (A, 4); and each level's number of anchors."""
        maps = self.backbone(self._normalised(images, sizes))
        # Anchors take the maps' type, and half precision cannot place a box.
        anchors = self.anchor_generator(ImageList(images, sizes), [level[:0].float() for level in maps])
        per_location = self.anchor_generator.num_anchors_per_location()[0]
        outputs = {name: values.float() for name, values in self.head(maps).items()}
        return outputs, anchors, [per_location * level.shape[2] * level.shape[3] for level in maps]

    def losses(
        self, images: Tensor, sizes: Sizes, targets: list[Target], batch: Sequence[ImageOutline]
    ) -> dict[str, Tensor]:
        """Return these images' part of the loss of the whole `batch`, which is a mean over images."""
        outputs, anchors, _ = self._outputs(images, sizes)
        share = len(images) / len(batch)
        return {name: share * term for name, term in self.compute_loss(targets, outputs, anchors).items()}

    @torch.no_grad()
    def detect(self, images: Tensor, sizes: Sizes) -> list[Target]:
        """Return each image's boxes, scores and labels, after non-maximum suppression."""
        outputs, anchors, counts = self._outputs(images, sizes)
        outputs_by_level = {name: values.split(counts, dim=1) for name, values in outputs.items()}
        anchors_by_level = [image_anchors.split(counts) for image_anchors in anchors]
        detections: list[Target] = self.postprocess_detections(outputs_by_level, anchors_by_level, sizes)
        return detections

    def features(self, images: Tensor) -> Tensor:
        """Return the last stage of the backbone, averaged over each image: (B, C)."""
        sizes = [(images.shape[2], images.shape[3])] * len(images)
        pooled: Tensor = self.backbone.body(self._normalised(images, sizes))[-1].float().mean((2, 3))
        return pooled
