"""Showing and pruning the cache. Only what has the shape of our own entries is ever touched."""

import re
import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from filelock import FileLock, Timeout

from bench.stages.cache import EVENTS, MANIFEST, stored_step

_KINDS = ("check", "scenes", "footage", "profiles", "import", "train", "predict", "enhance", "score", "speed", "figure")


State = Literal["whole", "unfinished", "damaged"]


class Entry(NamedTuple):
    kind: str
    key: str
    label: str
    state: State
    bytes: int
    seconds: float  # that it took to make
    idle_days: float


def entries(root: Path) -> Iterator[tuple[Path, Entry]]:
    for folder in (own for kind in _KINDS for own in sorted((root / kind).glob("*"))):
        if folder.is_dir() and not folder.is_symlink() and re.fullmatch(r"[0-9a-f]{20}(\.partial)?", folder.name):
            with suppress(FileNotFoundError):  # a run has just finished it
                files = [file.stat() for file in (folder, *folder.rglob("*"))]
                step = None if folder.suffix else stored_step(folder)
                used = (folder / MANIFEST).stat().st_mtime if step else max(file.st_mtime for file in files)
                state: State = "whole" if step else "unfinished" if folder.suffix else "damaged"
                size, idle = sum(file.st_size for file in files), max(time.time() - used, 0) / 86400
                label, seconds = (step.label, step.seconds) if step else ("", 0)
                yield folder, Entry(folder.parent.name, folder.stem, label, state, size, seconds, idle)


def prune(root: Path, days: float, *, dry_run: bool) -> list[Entry]:
    """Damaged entries, and those unused for so many days. One that a run is building stays."""
    removed = []
    for folder, entry in list(entries(root)):
        if entry.state == "damaged" or entry.idle_days >= days:
            with suppress(Timeout), FileLock(folder.with_suffix(".lock"), blocking=False):
                for path in () if dry_run else (folder, *(root / EVENTS).glob(f"*-{entry.key}")):
                    shutil.rmtree(path)
                removed.append(entry)
    return removed
