"""Finding things in a data set however deep its archive wrapped them."""

from collections.abc import Callable
from pathlib import Path

from bench.runtime.files import subfolders
from darkbench_adapters.errors import InputError

_WRAPPERS = 4


class NoImages(InputError):
    """A data set has its annotations but none of its images, so below paper scale a stand-in may serve."""


def children(folder: Path) -> dict[str, Path]:
    """Return what a folder holds, by lower-case name. Looking many names up in this lists the folder only once."""
    return {path.name.lower(): path for path in sorted(folder.iterdir(), reverse=True)} if folder.is_dir() else {}


def child(folder: Path, *names: str) -> Path | None:
    """Return the first of these names that the folder holds, in any letter case. A name may have slashes."""
    inside = children(folder)
    for name in names:
        first, _, rest = name.lower().partition("/")
        if first in inside and (found := child(inside[first], rest) if rest else inside[first]):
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
