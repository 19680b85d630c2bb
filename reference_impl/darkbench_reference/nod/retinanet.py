"""torchvision's RetinaNet, the paper's baseline, on images that are already sized and padded.

Parameter names are torchvision's, so its COCO checkpoint loads.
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
Target = dict[str, Tensor]  # "boxes" as left, top, right and bottom; "labels"; and in results, "scores"

_PUBLISHED_WIDTH = 256


class ImageOutline(NamedTuple):
    """A training image without its pixels, small enough to send to every process."""

    size: tuple[int, int]
    objects: int


class _Pyramid(nn.Module):
    def __init__(self, name: str, width: int) -> None:
        super().__init__()
        self.body, self.out_channels = ResNet(name, frozen_norms=True), width
        self.fpn = FeaturePyramidNetwork(self.body.channels[1:], width, LastLevelP6P7(width, width))

    def forward(self, images: Tensor) -> list[Tensor]:
        return list(self.fpn(dict(zip("012", self.body(images)[1:], strict=True))).values())


class RetinaNet(retinanet.RetinaNet):  # type: ignore[misc]
    def __init__(self, backbone: str, classes: int, width: int = _PUBLISHED_WIDTH, least_anchor: int = 32) -> None:
        sides = [least_anchor << level for level in range(5)]
        anchors = AnchorGenerator([[int(side * 2 ** (k / 3)) for k in range(3)] for side in sides], [(0.5, 1, 2)] * 5)
        # Without a norm, as published, a narrow head needs thousands of steps to get going.
        norm = None if width == _PUBLISHED_WIDTH else partial(nn.GroupNorm, 4)
        head = retinanet.RetinaNetHead(width, anchors.num_anchors_per_location()[0], classes, norm)
        super().__init__(_Pyramid(backbone, width), classes, anchor_generator=anchors, head=head)

    def _normalised(self, images: Tensor, sizes: Sizes) -> Tensor:
        x: Tensor = normalize(images, self.transform.image_mean, self.transform.image_std)
        for image, (height, width) in zip(range(len(x)), sizes, strict=True):
            if (height, width) != x.shape[2:]:
                x[image, :, height:] = x[image, :, :, width:] = 0
        return x

    def _outputs(self, images: Tensor, sizes: Sizes) -> tuple[Target, list[Tensor], list[int]]:
        """The head's outputs, each image's anchors, and how many of those each level has."""
        maps = self.backbone(self._normalised(images, sizes))
        # Anchors take the maps' type, and half precision cannot place a box.
        anchors = self.anchor_generator(ImageList(images, sizes), [level[:0].float() for level in maps])
        each = self.anchor_generator.num_anchors_per_location()[0]
        outputs = {name: values.float() for name, values in self.head(maps).items()}
        return outputs, anchors, [each * level.shape[2] * level.shape[3] for level in maps]

    def losses(
        self, images: Tensor, sizes: Sizes, targets: list[Target], batch: Sequence[ImageOutline]
    ) -> dict[str, Tensor]:
        """Return these images' part of the loss of the whole `batch`, which is a mean over images."""
        outputs, anchors, _ = self._outputs(images, sizes)
        share = len(images) / len(batch)
        return {name: share * term for name, term in self.compute_loss(targets, outputs, anchors).items()}

    @torch.no_grad()
    def detect(self, images: Tensor, sizes: Sizes) -> list[Target]:
        outputs, anchors, counts = self._outputs(images, sizes)
        by_level = {name: values.split(counts, dim=1) for name, values in outputs.items()}
        found: list[Target] = self.postprocess_detections(by_level, [own.split(counts) for own in anchors], sizes)
        return found

    def features(self, images: Tensor) -> Tensor:
        """The last stage of the backbone, averaged over the image."""
        sizes = [(images.shape[2], images.shape[3])] * len(images)
        pooled: Tensor = self.backbone.body(self._normalised(images, sizes))[-1].float().mean((2, 3))
        return pooled
