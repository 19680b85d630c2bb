"""Hashes of the files that an adapter's results depend on."""

import hashlib
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from darkbench_adapters.errors import InputError


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@lru_cache(maxsize=4096)
def _remembered(path: Path, *stamp: int) -> str:
    return file_digest(path)


def files_digest(places: Iterable[Path]) -> str:
    """Of these files, and of all the visible ones in these folders. Where they lie does not matter."""
    total = hashlib.sha256()
    for place in places:
        if not place.exists():
            raise InputError(f"{place}: no such file or folder.")
        for file in sorted(place.rglob("*")) if place.is_dir() else [place]:
            inside = file.relative_to(place)
            if file.is_file() and not any(part[0] == "." or part == "__pycache__" for part in inside.parts):
                status = file.stat()
                content = _remembered(file.absolute(), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
                total.update(f"{inside.as_posix()!r} {content}".encode())
    return total.hexdigest()[:20]
