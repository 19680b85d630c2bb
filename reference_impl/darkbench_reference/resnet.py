"""torchvision's ResNets without their classifier, as the feature maps that other models read."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.models import resnet
from torchvision.ops import FrozenBatchNorm2d

_LAYOUTS = {
    "resnet10": (resnet.BasicBlock, [1, 1, 1, 1]),
    "resnet18": (resnet.BasicBlock, [2, 2, 2, 2]),
    "resnet50": (resnet.Bottleneck, [3, 4, 6, 3]),
}


class ResNet(nn.Module):
    def __init__(self, name: str, *, frozen_norms: bool, stages: int = 4) -> None:
        super().__init__()
        block, depths = _LAYOUTS[name]
        whole = resnet.ResNet(block, depths, norm_layer=FrozenBatchNorm2d if frozen_norms else nn.BatchNorm2d)
        self.conv1, self.bn1 = whole.conv1, whole.bn1
        self.stages = [getattr(whole, f"layer{number}") for number in range(1, stages + 1)]
        for number, stage in enumerate(self.stages, start=1):
            self.add_module(f"layer{number}", stage)
        self.channels = [width * block.expansion for width in (64, 128, 256, 512)[:stages]]

    def forward(self, images: Tensor) -> list[Tensor]:
        x = F.max_pool2d(_normed(self.conv1, self.bn1, images), 3, stride=2, padding=1).relu()  # the two commute
        maps = []
        for stage in self.stages:
            for block in stage:
                y = _normed(block.conv2, block.bn2, _normed(block.conv1, block.bn1, x).relu_())
                if isinstance(block, resnet.Bottleneck):
                    y = _normed(block.conv3, block.bn3, y.relu_())
                shortcut = x if block.downsample is None else _normed(block.downsample[0], block.downsample[1], x)
                x = y.add_(shortcut).relu_()
            maps.append(x)
        return maps


def _normed(conv: nn.Conv2d, norm: nn.Module, x: Tensor) -> Tensor:
    """A frozen norm is folded into the convolution where its weights are fewer than the map's values."""
    if not isinstance(norm, FrozenBatchNorm2d):
        result: Tensor = norm(conv(x))
        return result
    scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
    bias = norm.bias - norm.running_mean * scale
    if conv.weight[0].numel() * conv.stride[0] ** 2 < x[:, 0].numel():
        return F.conv2d(x, conv.weight * scale[:, None, None, None], bias, conv.stride, conv.padding)
    y: Tensor = conv(x)
    return torch.addcmul(bias[:, None, None].to(y.dtype), y, scale[:, None, None].to(y.dtype))
