"""The backbones by name. Each gives maps at strides 4, 8, 16 and 32, and lists their `channels`."""

from torch import nn

from darkbench_reference.resnet import ResNet
from darkbench_reference.vis.config import Architecture


def build_backbone(size: Architecture) -> tuple[nn.Module, list[int]]:
    if size.backbone.startswith("resnet"):
        resnet = ResNet(size.backbone, frozen_norms=True)
        return resnet, resnet.channels
    # transformers takes seconds to import, so only its own backbones pay for it.
    if size.backbone.startswith("swin"):
        from darkbench_reference.vis.swin import Swin

        swin = Swin(size.backbone, size.activation_checkpointing)
        return swin, swin.channels
    from darkbench_reference.vis.vit_adapter import VitAdapter

    vit = VitAdapter(size.backbone, size.activation_checkpointing)
    return vit, vit.channels
