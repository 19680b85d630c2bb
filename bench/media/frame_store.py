"""Decoded frames on disk, shared by all loaders, so that a crop costs a few pages and not a whole decode."""

import hashlib
import os
import shutil
import uuid
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bench.media.footage import Footage
from darkbench_adapters.protocols import Frame

_LEAST_FREE_SHARE = 0.2  # of the disk, which the store leaves free


class FrameStore(NamedTuple):
    """A folder with one NumPy file for each frame that has been read. Any of them may be deleted at any time."""

    folder: Path

    def read(self, footage: Footage, indices: Sequence[int]) -> list[Frame]:
        """Return frames in any order, as `Footage.read` does, but mapped from the disk where they are stored."""
        files = {index: self._file(footage, index) for index in sorted(set(indices))}
        frames = {index: frame for index, file in files.items() if (frame := _mapped(file)) is not None}
        if lacking := [index for index in files if index not in frames]:
            for index, frame in zip(lacking, footage.chosen(lacking), strict=True):
                frames[index] = frame
                self._keep(frame, files[index])
        return [frames[index] for index in indices]

    def _file(self, footage: Footage, index: int) -> Path:
        name = hashlib.sha256(repr(footage.frame_identity(index)).encode()).hexdigest()
        return self.folder / name[:2] / f"{name[2:32]}.npy"

    def _keep(self, frame: Frame, file: Path) -> None:
        """Store the frame, whole or not at all. Without room, it is simply decoded again next time."""
        draft = file.with_name(f"{uuid.uuid4().hex}.partial")
        with suppress(OSError):
            file.parent.mkdir(parents=True, exist_ok=True)
            disk = shutil.disk_usage(self.folder)
            if disk.free < _LEAST_FREE_SHARE * disk.total:
                return
            try:
                with draft.open("wb") as stream:
                    np.save(stream, frame)
                draft.replace(file)
            finally:
                draft.unlink(missing_ok=True)


def _mapped(file: Path) -> Frame | None:
    try:
        frame: Frame = np.asarray(np.load(file, mmap_mode="r"))
    except OSError, ValueError, EOFError:  # not stored yet, or cut short by a power failure
        return None
    return frame


def open_store(folder: Path) -> FrameStore:
    """Return the store in this folder, and mark it as used now, for pruning."""
    with suppress(OSError):  # a cache may be read-only
        folder.mkdir(parents=True, exist_ok=True)
        os.utime(folder)
    return FrameStore(folder)


def stored_bytes(footages: Iterable[Footage]) -> int:
    """Return the room that these frames take once all are stored."""
    return sum(footage.length * next(footage.frames()).nbytes for footage in set(footages))
