"""Pretrained weights from the Hugging Face hub, and from their publishers' own addresses."""

import socket
import sys
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor
    from torch.nn import Module

RESNET18 = "timm/resnet18.a1_in1k"
SWIN_TINY = "microsoft/swin-tiny-patch4-window7-224"
DINOV2_SMALL = "facebook/dinov2-small"
VGG16 = "timm/vgg16.tv_in1k"
MASK2FORMER_SWIN_LARGE = "facebook/mask2former-swin-large-coco-instance"
DETR = "facebook/detr-resnet-50"

_DOWNLOAD_SECONDS = 30


class WeightsUnavailable(OSError):
    """Pretrained weights are neither cached nor downloadable."""


def hub_folder(repository: str) -> Path:
    """The local copy of a repository's weights and settings. Once it is there, the network is not asked."""
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    cached = [try_to_load_from_cache(repository, name) for name in ("model.safetensors", "config.json")]
    if all(isinstance(path, str) for path in cached):
        return Path(str(cached[0])).parent
    try:
        return Path(str(snapshot_download(repository, allow_patterns=["model.safetensors", "*config.json"])))
    except Exception as error:  # the hub's client raises those of its HTTP library too
        raise WeightsUnavailable(f"{repository} could not be downloaded ({type(error).__name__})") from error


def hub_tensors(repository: str) -> dict[str, Tensor]:
    from safetensors.torch import load_file

    return load_file(hub_folder(repository) / "model.safetensors")


def download(address: str) -> dict[str, Tensor]:
    """The tensors of a checkpoint at its publisher's address, kept in PyTorch's cache. Offline, no request is made."""
    import torch
    from huggingface_hub import is_offline_mode

    from adapters import checkpoints

    file = Path(torch.hub.get_dir(), "checkpoints", address.rpartition("/")[2])
    if not file.exists():
        if is_offline_mode():
            raise WeightsUnavailable(f"{file.name} is not cached, and HF_HUB_OFFLINE is set; give a local copy")
        _fetch(address, file)
    return checkpoints.read(file)


def _fetch(address: str, file: Path) -> None:
    import torch

    hash_start = file.stem.rpartition("-")[2]  # PyTorch's publishers end a file's name with it
    timeout = socket.getdefaulttimeout()
    socket.setdefaulttimeout(_DOWNLOAD_SECONDS)  # torch.hub has no limit of its own
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        torch.hub.download_url_to_file(address, str(file), hash_start, progress=sys.stderr.isatty())
    except (OSError, RuntimeError) as error:
        raise WeightsUnavailable(f"{file.name} could not be downloaded; give a local copy") from error
    finally:
        socket.setdefaulttimeout(timeout)


def quiet_transformers() -> None:
    from transformers.utils import logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()


def load_resnet(backbone: Module, repository: str) -> None:
    tensors = hub_tensors(repository)
    backbone.load_state_dict({key: tensors[key] for key in backbone.state_dict()})


def load_swin(backbone: Module, repository: str) -> None:
    from transformers import SwinForImageClassification

    quiet_transformers()
    tensors = SwinForImageClassification.from_pretrained(hub_folder(repository)).swin.state_dict()
    trunk = backbone.get_submodule("trunk.swin")
    trunk.load_state_dict({key: tensors[key] for key in trunk.state_dict()})


def load_dinov2(backbone: Module, repository: str) -> None:
    from transformers import Dinov2Model

    from reference_impl.vis.vit_adapter import resize_patch_kernel

    quiet_transformers()
    tensors = Dinov2Model.from_pretrained(hub_folder(repository)).state_dict()
    kernel = "embeddings.patch_embeddings.projection.weight"
    backbone.get_submodule("trunk").load_state_dict(tensors | {kernel: resize_patch_kernel(tensors[kernel])})
