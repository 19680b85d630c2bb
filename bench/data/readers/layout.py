"""Finding a data set's files, however many folders its archive wrapped them in."""

from collections.abc import Callable
from pathlib import Path

from bench.runtime.files import subfolders
from darkbench_adapters.errors import InputError

_MOST_WRAPPERS = 4


class NoImages(InputError):
    """A data set has its annotations but none of its images, so a stand-in may serve at the scales that have them."""


def children(folder: Path) -> dict[str, Path]:
    """Return what a folder holds, by lower-case name. Looking many names up in this lists the folder only once."""
    if not folder.is_dir():
        return {}
    return {path.name.lower(): path for path in sorted(folder.iterdir(), reverse=True)}


def child(folder: Path, *names: str) -> Path | None:
    """Return the first of these names that the folder holds, in any letter case. A name may have slashes."""
    inside = children(folder)
    for name in names:
        first, _, rest = name.lower().partition("/")
        path = inside.get(first)
        if path and rest:
            path = child(path, rest)
        if path:
            return path
    return None


def folders_where(root: Path, fits: Callable[[Path], object], depth: int = _MOST_WRAPPERS) -> list[Path]:
    """Return the topmost folders that fit, from `root` itself to `depth` levels below it."""
    if fits(root):
        return [root]
    if depth == 0:
        return []
    return [match for folder in subfolders(root) for match in folders_where(folder, fits, depth - 1)]


def folder_holding(root: Path, *names: str) -> Path:
    """Return the first folder at or below `root` that holds one of these names, or raise InputError."""
    folders = folders_where(root, lambda folder: child(folder, *names))
    if not folders:
        raise InputError(f"{root}: found no {' or '.join(names)} in it.")
    return folders[0]
