"""Finding things in a data set however deep its archive wrapped them."""

from collections.abc import Callable
from pathlib import Path

from adapters.errors import InputError
from bench.files import subfolders

_WRAPPERS = 4


class NoImages(InputError):
    """A data set has its annotations but none of its images, so below paper scale a stand-in may serve."""


def child(folder: Path, *names: str) -> Path | None:
    """The first of these names that the folder holds, in any letter case. A name may have slashes."""
    for name in names:
        found: Path | None = folder
        for part in name.lower().split("/"):
            inside = sorted(path.name for path in found.iterdir()) if found is not None and found.is_dir() else []
            found = next((found / own for own in inside if found is not None and own.lower() == part), None)
        if found is not None:
            return found
    return None


def folders_where(root: Path, fits: Callable[[Path], object], depth: int = _WRAPPERS) -> list[Path]:
    """The topmost folders at or below `root` that fit."""
    if fits(root):
        return [root]
    return [found for folder in subfolders(root) for found in folders_where(folder, fits, depth - 1)] if depth else []


def folder_holding(root: Path, *names: str) -> Path:
    if not (found := folders_where(root, lambda folder: child(folder, *names))):
        raise InputError(f"{root}: found no {' or '.join(names)} in it.")
    return found[0]
