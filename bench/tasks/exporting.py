"""Writing test frames under their own names, for a model that runs elsewhere."""

from collections.abc import Sequence
from pathlib import Path

from bench.media.footage import Footage
from bench.media.images import write_image
from bench.runtime.threads import in_parallel


def scene_folders(scenes: Sequence[Footage]) -> list[str]:
    """Return each scene's name, or its number where the names cannot tell the scenes apart."""
    names = [scene.name for scene in scenes]
    are_distinct = len({name.casefold() for name in names} - {"."}) == len(names)
    return names if are_distinct else [str(index) for index in range(len(names))]


def frame_paths(scene: Footage, folder: str) -> list[str]:
    """Return the path of each of a scene's frames within a folder."""
    return [f"{folder}/{scene.frame_name(index)}" for index in range(scene.length)]


def write_frames(scene: Footage, files: Sequence[Path]) -> None:
    """Write each frame to its file."""
    for _ in in_parallel(lambda job: write_image(*job), zip(files, scene.frames(), strict=True)):
        pass
