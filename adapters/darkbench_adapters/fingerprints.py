"""Hashes of the files that an adapter's results depend on."""

import hashlib
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from darkbench_adapters.errors import InputError


def file_digest(path: Path) -> str:
    """Return the SHA-256 of the file's content, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@lru_cache(maxsize=4096)
def _cached_digest(path: Path, *size_and_times: int) -> str:
    """Return `file_digest`. The other arguments only make the cache miss once the file has changed."""
    return file_digest(path)


def _is_hidden(relative: Path) -> bool:
    return any(part.startswith(".") or part == "__pycache__" for part in relative.parts)


def files_digest(places: Iterable[Path]) -> str:
    """Return one short hash of these files, and of all the visible files in these folders.

    It covers their content, and their names within a folder. Moving a file or a whole folder does not change it.
    """
    total = hashlib.sha256()
    for place in places:
        if not place.exists():
            raise InputError(f"{place}: no such file or folder.")
        files = sorted(place.rglob("*")) if place.is_dir() else [place]
        for file in files:
            relative = file.relative_to(place)
            if file.is_file() and not _is_hidden(relative):
                status = file.stat()
                digest = _cached_digest(file.absolute(), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
                total.update(f"{relative.as_posix()!r} {digest}".encode())
    return total.hexdigest()[:20]
