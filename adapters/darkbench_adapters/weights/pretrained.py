"""Pretrained weights from the Hugging Face hub, and from their publishers' own addresses."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatch
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from darkbench_adapters.weights.downloads import PinnedFile, local_copy, pinned_by_name
from darkbench_adapters.weights.downloads import WeightsUnavailable as WeightsUnavailable
from darkbench_adapters.weights.releases import RELEASES

if TYPE_CHECKING:
    from torch import Tensor
    from torch.nn import Module

RESNET18 = "timm/resnet18.a1_in1k"
SWIN_TINY = "microsoft/swin-tiny-patch4-window7-224"
DINOV2_SMALL = "facebook/dinov2-small"
VGG16 = "timm/vgg16.tv_in1k"
MASK2FORMER_SWIN_LARGE = "facebook/mask2former-swin-large-coco-instance"
DETR = "facebook/detr-resnet-50"

# Weights that are not on the hub, by the names that a stage's `needs` gives them.
FID_INCEPTION = "pytorch-fid's Inception"
COCO_RETINANET = "torchvision's COCO RetinaNet"
# Those that no library gives the address of.
PINNED_FILES: dict[str, PinnedFile] = {name: release.file for name, release in RELEASES.items()}


class Pin(NamedTuple):
    """The commit of a built-in repository that is used, and the files of it that are read."""

    revision: str
    files: tuple[str, ...]


_MODEL = ("model.safetensors", "config.json")
_WITH_PROCESSOR = (*_MODEL, "preprocessor_config.json")
PINS = {
    RESNET18: Pin("491b427b45c94c7fb0e78b5474cc919aff584bbf", _MODEL),
    SWIN_TINY: Pin("d00d478bfaf1f417d34a1186673ad4b4be264c51", _MODEL),
    DINOV2_SMALL: Pin("ed25f3a31f01632728cabb09d1542f84ab7b0056", _MODEL),
    VGG16: Pin("b8d8aa2dd860af9233c8c67385a8097fd6c35d3f", _MODEL),
    DETR: Pin("1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b", _WITH_PROCESSOR),
    "facebook/sam-vit-base": Pin("70c1a07f894ebb5b307fd9eaaee97b9dfc16068f", _WITH_PROCESSOR),
    "facebook/sam2.1-hiera-tiny": Pin(
        "de431c4043854a71d8101e17995dfe596bf101a5",
        (*_WITH_PROCESSOR, "processor_config.json", "video_preprocessor_config.json"),
    ),
}

_PATTERNS = ["model.safetensors", "*config.json"]
_LONGEST_HUB_WAIT_SECONDS = 7 * 24 * 3600
_recorders: list[dict[str, str]] = []  # one for each `recording_revisions` that is open


def _cached_folder(repository: str) -> Path | None:
    """Return the local copy of a repository, if it is known to be complete."""
    from huggingface_hub import get_cached_repo_tree, try_to_load_from_cache
    from huggingface_hub.errors import CachedRepoTreeNotFoundError

    pin = PINS.get(repository)
    try:
        listed = pin.files if pin else [file.path for file in get_cached_repo_tree(repository)]
    except CachedRepoTreeNotFoundError:
        return None
    config = try_to_load_from_cache(repository, "config.json", revision=pin.revision if pin else None)
    if not isinstance(config, str):
        return None
    folder = Path(config).parent
    # Another program may have fetched only the files that it reads.
    wanted = [name for name in listed if any(fnmatch(name, pattern) for pattern in _PATTERNS)]
    return folder if all((folder / name).is_file() for name in wanted) else None


def _download_folder(repository: str) -> Path:
    """Download a repository's weights and settings and return their folder, or raise WeightsUnavailable."""
    from huggingface_hub import constants, is_offline_mode, snapshot_download

    # The hub's HTTP library overflows on a timeout of more than 24 days, which is how people write "never".
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _LONGEST_HUB_WAIT_SECONDS)
    pin = PINS.get(repository)
    offline = is_offline_mode()
    if offline:
        failure = f"{repository} is not wholly cached, and HF_HUB_OFFLINE is set; download it first, as with --fetch"
    else:
        failure = f"{repository} could not be downloaded"
    try:
        revision = pin.revision if pin else None
        path = snapshot_download(repository, revision=revision, allow_patterns=_PATTERNS, local_files_only=offline)
    except Exception as error:  # the hub's client raises those of its HTTP library too
        raise WeightsUnavailable(failure if offline else f"{failure} ({type(error).__name__})") from error
    # Where the hub is out of reach, its client returns whatever part it has.
    folder = Path(str(path))
    if pin and not all((folder / name).is_file() for name in pin.files):
        raise WeightsUnavailable(failure)
    return folder


def hub_folder(repository: str) -> Path:
    """Return the local copy of a repository's weights and settings. A complete copy needs no network."""
    from huggingface_hub.errors import HFValidationError

    try:
        folder = _cached_folder(repository) or _download_folder(repository)
    except HFValidationError as error:
        raise WeightsUnavailable(f"{repository} is neither a folder nor the name of a repository") from error
    for revisions in _recorders:
        revisions[repository] = folder.name
    return folder


@contextmanager
def recording_revisions(needs: Sequence[str] = ()) -> Iterator[dict[str, str]]:
    """Collect the commit of each hub repository that is read meanwhile.

    The pinned ones among `needs` count too, since a network may be in memory from an earlier use.
    """
    _recorders.append({name: PINS[name].revision for name in needs if name in PINS})
    try:
        yield _recorders[-1]
    finally:
        _recorders.pop()


def _single_file(name: str) -> PinnedFile | None:
    """Return the file that one of a stage's `needs` names, or None if it names a repository or a folder."""
    if name == FID_INCEPTION:
        from pytorch_fid.inception import FID_WEIGHTS_URL

        return pinned_by_name(FID_WEIGHTS_URL)
    if name == COCO_RETINANET:
        from torchvision.models.detection import RetinaNet_ResNet50_FPN_Weights

        return pinned_by_name(RetinaNet_ResNet50_FPN_Weights.COCO_V1.url)
    return PINNED_FILES.get(name)


def fetch(name: str) -> Path:
    """Download what one of a stage's `needs` names, unless it is here already, and return where it is."""
    if file := _single_file(name):
        return local_copy(file)
    return Path(name) if Path(name).is_dir() else hub_folder(name)


def is_cached(name: str) -> bool:
    """Return whether `fetch` would need no network."""
    if file := _single_file(name):
        return file.matches(file.path)
    return Path(name).is_dir() or _cached_folder(name) is not None


def origin(name: str) -> str:
    """Return the address that `fetch` downloads from."""
    from huggingface_hub import constants

    file = _single_file(name)
    return file.address if file else f"{constants.ENDPOINT}/{name}"


def hub_tensors(repository: str) -> dict[str, Tensor]:
    """Return the tensors of a repository's `model.safetensors`."""
    from safetensors.torch import load_file

    return load_file(hub_folder(repository) / "model.safetensors")


def download(address: str) -> dict[str, Tensor]:
    """Return the tensors of the checkpoint at a publisher's address. The file is kept in PyTorch's cache."""
    from darkbench_adapters.weights import checkpoints

    return checkpoints.read(local_copy(pinned_by_name(address)))


def quiet_transformers() -> None:
    """Turn off transformers' warnings and progress bars in this process."""
    from transformers.utils import logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()


def load_resnet(backbone: Module, repository: str) -> None:
    """Load a timm ResNet's weights into the backbone, leaving out the layers that the backbone lacks."""
    tensors = hub_tensors(repository)
    backbone.load_state_dict({key: tensors[key] for key in backbone.state_dict()})


def load_swin(backbone: Module, repository: str) -> None:
    """Load a Swin classifier's weights into the backbone's trunk."""
    from transformers import SwinForImageClassification

    quiet_transformers()
    tensors = SwinForImageClassification.from_pretrained(hub_folder(repository)).swin.state_dict()
    trunk = backbone.get_submodule("trunk.swin")
    trunk.load_state_dict({key: tensors[key] for key in trunk.state_dict()})


def load_dinov2(backbone: Module, repository: str) -> None:
    """Load DINOv2's weights into the backbone's trunk, with the patch embedding resized to the trunk's patches."""
    from transformers import Dinov2Model

    from darkbench_reference.vis.vit_adapter import resize_patch_kernel

    quiet_transformers()
    tensors = Dinov2Model.from_pretrained(hub_folder(repository)).state_dict()
    kernel = "embeddings.patch_embeddings.projection.weight"
    backbone.get_submodule("trunk").load_state_dict(tensors | {kernel: resize_patch_kernel(tensors[kernel])})
