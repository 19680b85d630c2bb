"""Showing and pruning the cache. Only what has the shape of our own entries is ever touched."""

import re
import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from filelock import FileLock, Timeout

from bench.stages.cache import EVENTS, FRAMES, MANIFEST, stored_record

# A cache from 0.3.1 also holds "enhance", which must stay prunable.
_KINDS = (
    "check",
    "scenes",
    "footage",
    "profiles",
    "import",
    "download",
    "train",
    "predict",
    "enhance",
    "score",
    "speed",
    "figure",
    "schedule",
    "save",
    "onnx",
    "trial",
)
_FOLDER_NAME = re.compile(r"[0-9a-f]{20}(\.partial)?")  # a stage's key, or its draft
_SECONDS_A_DAY = 86400

State = Literal["whole", "unfinished", "damaged"]


class Entry(NamedTuple):
    """One stage's folder in the cache."""

    kind: str
    key: str
    label: str
    state: State
    bytes: int
    seconds: float  # that it took to build
    idle_days: float  # since it was last used


def entries(root: Path) -> Iterator[tuple[Path, Entry]]:
    """Yield each stage's folder in the cache at `root`, with its description."""
    for kind in _KINDS:
        for folder in sorted((root / kind).glob("*")):
            if folder.is_dir() and not folder.is_symlink() and _FOLDER_NAME.fullmatch(folder.name):
                with suppress(FileNotFoundError):  # a run has just finished this draft
                    yield folder, _describe(folder)
    if (root / FRAMES).is_dir() and not (root / FRAMES).is_symlink():
        yield root / FRAMES, _describe_frames(root / FRAMES)


def _describe_frames(folder: Path) -> Entry:
    size = sum(file.stat().st_size for file in folder.rglob("*.npy"))
    idle_days = max(time.time() - folder.stat().st_mtime, 0) / _SECONDS_A_DAY
    return Entry("frames", folder.name, "decoded training frames", "whole", size, 0, idle_days)


def _describe(folder: Path) -> Entry:
    file_stats = [file.stat() for file in (folder, *folder.rglob("*"))]
    is_draft = folder.suffix == ".partial"
    record = None if is_draft else stored_record(folder)
    state: State
    if record is None:
        state = "unfinished" if is_draft else "damaged"
        last_used = max(stat.st_mtime for stat in file_stats)
    else:
        state = "whole"
        last_used = (folder / MANIFEST).stat().st_mtime
    return Entry(
        kind=folder.parent.name,
        key=folder.stem,
        label=record.label if record else "",
        state=state,
        bytes=sum(stat.st_size for stat in file_stats),
        seconds=record.seconds if record else 0,
        idle_days=max(time.time() - last_used, 0) / _SECONDS_A_DAY,
    )


def prune(root: Path, days: float, *, dry_run: bool) -> list[Entry]:
    """Remove the entries that are damaged or unused for so many days, with their training curves, and return them."""
    removed = []
    for folder, entry in list(entries(root)):
        should_go = entry.state == "damaged" or entry.idle_days >= days
        if not should_go:
            continue
        # An entry that a run is building is locked, and stays.
        with suppress(Timeout), FileLock(folder.with_suffix(".lock"), blocking=False):
            if not dry_run:
                curve_folders = (root / EVENTS).glob(f"*-{entry.key}")
                for path in (folder, *curve_folders):
                    shutil.rmtree(path)
            removed.append(entry)
    return removed
