"""The pretrained networks behind LPIPS and the Fréchet distances. Each runs only on its published weights."""

import warnings
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from bench.scoring.estimates import Floats
from bench.scoring.metrics import CompareFrames
from darkbench_adapters.protocols import Frame
from darkbench_adapters.tensors import best_device
from darkbench_adapters.weights import checkpoints, pretrained
from darkbench_adapters.weights.pretrained import (
    DINOV2_SMALL,
    VGG16,
    WeightsUnavailable,
    hub_folder,
    hub_tensors,
    quiet_transformers,
)

type FeatureExtractor = Callable[[Iterable[Frame]], Floats]  # returns (frames, features)

_BATCH = 16


def _unit_image(frame: Frame, device: torch.device) -> Tensor:
    """Return a frame as a batch of one, (1, 3, height, width), with values from 0 to 1."""
    return torch.tensor(frame[None], device=device).permute(0, 3, 1, 2) / 255


def _lpips(
    backbone: str, tensors: Mapping[str, Tensor], source: str, device_name: str | None
) -> Callable[[Frame, Frame], float]:
    """Return a function that gives LPIPS 0.1 of two frames with values from 0 to 255.

    `backbone` is "vgg" or "alex". `tensors` are its weights under torchvision's keys, and `source` names them.
    """
    import lpips

    device = best_device(device_name)
    with warnings.catch_warnings(action="ignore"):  # it calls torchvision in an outdated way
        network = lpips.LPIPS(net=backbone, pretrained=False, pnet_rand=True, verbose=False)
    # The package's own loader fails on its linear layers, which are in PyTorch's format from before 1.6.
    linear_layers = checkpoints.read(Path(lpips.__file__).parent / f"weights/v0.1/{backbone}.pth")
    for index, layer in enumerate(network.lins):
        layer.load_state_dict({key: linear_layers[f"lin{index}.{key}"] for key in layer.state_dict()})
    keys = {"features." + key.partition(".")[2]: key for key in network.net.state_dict()}
    features = {keys.get(key, key): tensor for key, tensor in tensors.items() if key.startswith("features.")}
    checkpoints.load_strictly(network.net, features, source)
    network.to(device, memory_format=torch.channels_last)

    @torch.no_grad()
    def distance(reference: Frame, output: Frame) -> float:
        return float(network(_unit_image(reference, device), _unit_image(output, device), normalize=True))

    return distance


@lru_cache(maxsize=1)
def lpips_vgg(device_name: str | None = None) -> Callable[[Frame, Frame], float]:
    """Return a function that gives LPIPS on VGG-16 of two frames with values from 0 to 255."""
    # These are torchvision's weights, which the hub holds under timm's name.
    return _lpips("vgg", hub_tensors(VGG16), VGG16, device_name)


def _on_8_bit_scale(frame: Any, white: int) -> Any:
    return frame if frame.dtype == np.uint8 else frame.astype(np.float32) * (255 / white)


def _at_any_depth(distance: Callable[[Frame, Frame], float]) -> CompareFrames:
    return lambda reference, output, white: distance(_on_8_bit_scale(reference, white), _on_8_bit_scale(output, white))


def load_lpips(device_name: str | None = None) -> CompareFrames:
    """Return a function that gives LPIPS of a reference and an output of any bit depth, given their white."""
    return _at_any_depth(lpips_vgg(device_name))


def load_lpips_alex(file: Path | None = None, device_name: str | None = None) -> CompareFrames:
    """Return what `load_lpips` does, but on AlexNet. `file` is a local copy of torchvision's weights for it."""
    from torchvision.models import AlexNet_Weights

    tensors = pretrained.download(AlexNet_Weights.IMAGENET1K_V1.url) if file is None else checkpoints.read(file)
    return _at_any_depth(_lpips("alex", tensors, f"{file or 'The download'}, as AlexNet's weights,", device_name))


@torch.no_grad()
def _features(network: Callable[[Tensor], Tensor], images: Iterable[Tensor]) -> Floats:
    parts = []
    for batch in batched(images, _BATCH, strict=False):
        parts.append(network(torch.cat(batch)).flatten(1).double().cpu().numpy())
    return np.concatenate(parts)


def dinov2(device_name: str | None = None) -> FeatureExtractor:
    """Return a function that gives DINOv2-small's class token of each frame, resized whole to 224x224."""
    folder = hub_folder(DINOV2_SMALL)
    device = best_device(device_name)
    from transformers import Dinov2Model

    quiet_transformers()
    network: Any = Dinov2Model.from_pretrained(folder)
    network.to(device).eval()
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], device=device)[..., None, None]

    def prepared(frame: Frame) -> Tensor:
        resized: Tensor = F.interpolate(_unit_image(frame, device), (224, 224), mode="bicubic", antialias=True)
        return resized.sub(mean).div(std)

    return lambda frames: _features(lambda batch: network(batch).pooler_output, map(prepared, frames))


def _fid_inception() -> Any:
    """Return torchvision's Inception with pytorch-fid's blocks."""
    # pytorch-fid builds this network only together with its download.
    from pytorch_fid import inception as fid
    from torchvision.models import Inception3

    network = Inception3(num_classes=1008, aux_logits=False, init_weights=False)
    network.Mixed_5b = fid.FIDInceptionA(192, pool_features=32)
    network.Mixed_5c = fid.FIDInceptionA(256, pool_features=64)
    network.Mixed_5d = fid.FIDInceptionA(288, pool_features=64)
    network.Mixed_6b = fid.FIDInceptionC(768, channels_7x7=128)
    network.Mixed_6c = fid.FIDInceptionC(768, channels_7x7=160)
    network.Mixed_6d = fid.FIDInceptionC(768, channels_7x7=160)
    network.Mixed_6e = fid.FIDInceptionC(768, channels_7x7=192)
    network.Mixed_7b = fid.FIDInceptionE_1(1280)
    network.Mixed_7c = fid.FIDInceptionE_2(2048)
    return network


def inception(file: Path | None = None, device_name: str | None = None) -> FeatureExtractor:
    """Return a function that gives pytorch-fid's features of each frame. `file` is a local copy of its weights."""
    from pytorch_fid.inception import FID_WEIGHTS_URL

    device = best_device(device_name)
    try:
        tensors = pretrained.download(FID_WEIGHTS_URL) if file is None else checkpoints.read(file)
    except WeightsUnavailable as error:
        raise WeightsUnavailable(
            "pytorch-fid's Inception weights could not be downloaded; give a local copy"
        ) from error
    network = _fid_inception()
    checkpoints.load_strictly(network, tensors, f"{file or 'The download'}, as pytorch-fid's Inception weights,")
    network.fc = torch.nn.Identity()
    network.to(device).eval()

    def prepared(frame: Frame) -> Tensor:
        return F.interpolate(_unit_image(frame, device), (299, 299), mode="bilinear")

    return lambda frames: _features(lambda batch: network(2 * batch - 1), map(prepared, frames))
