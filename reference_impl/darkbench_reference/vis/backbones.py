"""The backbones by name. Each returns feature maps at strides 4, 8, 16 and 32."""

from torch import nn

from darkbench_reference.resnet import ResNet
from darkbench_reference.vis.config import Architecture


def build_backbone(architecture: Architecture) -> tuple[nn.Module, list[int]]:
    """Return the architecture's backbone, with random weights, and the channel counts of its four maps."""
    name = architecture.backbone
    if name.startswith("resnet"):
        resnet = ResNet(name, frozen_norms=True)
        return resnet, resnet.channels
    # transformers takes seconds to import, so it is imported only for the backbones that need it.
    if name.startswith("swin"):
        from darkbench_reference.vis.swin import Swin

        swin = Swin(name, architecture.activation_checkpointing)
        return swin, swin.channels
    from darkbench_reference.vis.vit_adapter import VitAdapter

    vit = VitAdapter(name, architecture.activation_checkpointing)
    return vit, vit.channels
