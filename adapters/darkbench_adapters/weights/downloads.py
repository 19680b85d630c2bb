"""Single files from their publishers' addresses, each checked against its SHA-256."""

import os
import sys
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from darkbench_adapters.fingerprints import file_digest

_TIMEOUT_SECONDS = (5, 30)  # to connect, and between two pieces of the file
_CHUNK_BYTES = 1 << 16
_DIGITS_IN_NAME = 8


class WeightsUnavailable(OSError):
    """Pretrained weights are neither cached nor downloadable."""


class RowUnavailable(WeightsUnavailable):
    """The weights that one row of a table runs with cannot be had. The row is left empty, and the run does not fail."""


class PinnedFile(NamedTuple):
    """A file whose content is known before it is downloaded."""

    address: str
    sha256: str  # in hexadecimal: all of it, or its first digits where no more is published

    @property
    def path(self) -> Path:
        """Its place in PyTorch's cache, under a name that ends with the start of its hash, as PyTorch's own do."""
        name = PurePosixPath(self.address)
        suffix = f"-{self.sha256[:_DIGITS_IN_NAME]}"
        return _checkpoints_folder() / (name.name if suffix in name.stem else f"{name.stem}{suffix}{name.suffix}")

    def matches(self, file: Path) -> bool:
        """Return whether the file exists and has the pinned content."""
        return file.is_file() and file_digest(file).startswith(self.sha256)


def pinned_by_name(address: str) -> PinnedFile:
    """Return the file at an address whose name ends with the start of its hash, as with torchvision's weights."""
    return PinnedFile(address, PurePosixPath(address).stem.rpartition("-")[2])


def _checkpoints_folder() -> Path:
    """Return the folder of `torch.hub`'s downloads, without importing PyTorch."""
    usual_home = Path(os.environ.get("XDG_CACHE_HOME", "~/.cache"), "torch")
    return Path(os.environ.get("TORCH_HOME", usual_home), "hub", "checkpoints").expanduser()


def local_copy(pinned: PinnedFile) -> Path:
    """Return the cached copy of a pinned file, downloading it if need be, or raise WeightsUnavailable.

    No request is made for a file that is cached and intact, nor while HF_HUB_OFFLINE is set.
    """
    from huggingface_hub import is_offline_mode

    if pinned.matches(pinned.path):
        return pinned.path
    if is_offline_mode():
        fault = "is damaged" if pinned.path.exists() else "is not cached"
        raise WeightsUnavailable(f"{pinned.path.name} {fault}, and HF_HUB_OFFLINE is set; give a local copy")
    _download(pinned)
    return pinned.path


def _download(pinned: PinnedFile) -> None:
    """Download the file to its place in the cache, whole and with the right hash or not at all."""
    import pooch

    transfer = pooch.HTTPDownloader(sys.stderr.isatty(), _CHUNK_BYTES, timeout=_TIMEOUT_SECONDS)

    def transfer_and_check(address: str, draft: str, *_: Any) -> None:
        Path(draft).unlink()  # pooch made it readable by its owner alone, and a cache may be shared
        transfer(address, draft, None)
        if not pinned.matches(Path(draft)):  # pooch's own check takes whole hashes only
            raise ValueError("its SHA-256 is not the pinned one")

    pooch.get_logger().setLevel("WARNING")
    try:
        pinned.path.unlink(missing_ok=True)  # a damaged copy
        pooch.retrieve(pinned.address, None, pinned.path.name, pinned.path.parent, downloader=transfer_and_check)
    except (OSError, ValueError) as error:
        cause = type(error).__name__ if isinstance(error, OSError) else error
        raise WeightsUnavailable(f"{pinned.path.name} could not be downloaded ({cause}); give a local copy") from error
