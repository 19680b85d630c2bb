"""torchvision's ResNets without their classifier, as backbones that return feature maps."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.models import resnet
from torchvision.ops import FrozenBatchNorm2d

# The kind of residual block, and the number of blocks in each stage.
_LAYOUTS = {
    "resnet10": (resnet.BasicBlock, [1, 1, 1, 1]),
    "resnet18": (resnet.BasicBlock, [2, 2, 2, 2]),
    "resnet50": (resnet.Bottleneck, [3, 4, 6, 3]),
}


class ResNet(nn.Module):
    """The first `stages` stages of a ResNet, under torchvision's parameter names.

    With `frozen_norms`, neither the statistics nor the affine weights of the batch norms change in training.
    `channels` lists the width of each stage's output.
    """

    def __init__(self, name: str, *, frozen_norms: bool, stages: int = 4) -> None:
        super().__init__()
        block, depths = _LAYOUTS[name]
        classifier = resnet.ResNet(block, depths, norm_layer=FrozenBatchNorm2d if frozen_norms else nn.BatchNorm2d)
        self.conv1 = classifier.conv1
        self.bn1 = classifier.bn1
        self.stages = [getattr(classifier, f"layer{number}") for number in range(1, stages + 1)]
        for number, stage in enumerate(self.stages, start=1):
            self.add_module(f"layer{number}", stage)
        self.channels = [width * block.expansion for width in (64, 128, 256, 512)[:stages]]

    def forward(self, images: Tensor) -> list[Tensor]:
        """Return each stage's feature map of (batch, 3, H, W) images, at strides 4, 8, 16 and 32."""
        # Max pooling and ReLU commute, and pooling first leaves a quarter of the values.
        x = F.max_pool2d(_conv_norm(self.conv1, self.bn1, images), 3, stride=2, padding=1).relu()
        maps = []
        for stage in self.stages:
            for block in stage:
                x = _residual_block(block, x)
            maps.append(x)
        return maps


def _residual_block(block: Any, x: Tensor) -> Tensor:
    """Return the output of a torchvision BasicBlock or Bottleneck, computed with `_conv_norm`."""
    y = _conv_norm(block.conv1, block.bn1, x).relu_()
    y = _conv_norm(block.conv2, block.bn2, y)
    if isinstance(block, resnet.Bottleneck):
        y = _conv_norm(block.conv3, block.bn3, y.relu_())
    shortcut = x if block.downsample is None else _conv_norm(block.downsample[0], block.downsample[1], x)
    return y.add_(shortcut).relu_()


def _conv_norm(conv: nn.Conv2d, norm: nn.Module, x: Tensor) -> Tensor:
    """Return norm(conv(x))."""
    if not isinstance(norm, FrozenBatchNorm2d):
        result: Tensor = norm(conv(x))
        return result
    scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
    bias = norm.bias - norm.running_mean * scale
    # A frozen norm is affine, so it can scale either the weights or the output. Scale whichever has fewer values.
    if conv.weight[0].numel() * conv.stride[0] ** 2 < x[:, 0].numel():
        return F.conv2d(x, conv.weight * scale[:, None, None, None], bias, conv.stride, conv.padding)
    y: Tensor = conv(x)
    return torch.addcmul(bias[:, None, None].to(y.dtype), y, scale[:, None, None].to(y.dtype))
