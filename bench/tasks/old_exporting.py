"""Writing a test set's input, without its labels, for a model that runs elsewhere."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from bench.data.photos import Photos
from bench.data.types import Videos
from bench.media.footage import Footage, save_frames
from bench.media.images import Size, with_short_side, write_image
from bench.runtime.threads import in_parallel
from darkbench_adapters.errors import InputError

FORMAT = 1


def _scene_folders(scenes: Sequence[Footage]) -> list[str]:
    """Return each scene's name, or its number where the names cannot tell the scenes apart."""
    names = [scene.name for scene in scenes]
    are_distinct = len({name.casefold() for name in names} - {"."}) == len(names)
    return names if are_distinct else [str(index) for index in range(len(names))]


def _frame_paths(scene: Footage, folder: str) -> list[str]:
    return [f"{folder}/{scene.frame_name(index)}" for index in range(scene.length)]


def named_frames(scenes: Sequence[Footage]) -> list[list[str]]:
    """Return the path that each frame is exported under. A still that is a scene of its own gets no folder."""

    def paths(scene: Footage, folder: str) -> list[str]:
        name = PurePosixPath(folder)
        if scene.length == 1 and name.name in (scene.files[0].name, scene.files[0].stem):
            return [str(name.with_name(scene.frame_name(0)))]
        return _frame_paths(scene, folder)

    return list(map(paths, scenes, _scene_folders(scenes), strict=True))


def _write_frames(scene: Footage, files: Sequence[Path]) -> None:
    for _ in in_parallel(lambda job: write_image(*job), zip(files, scene.frames(), strict=True)):
        pass


def export_named(scenes: Sequence[Footage], folder: Path) -> None:
    """Write the frames as PNG files under their own names, so that outputs can be scored against their references."""
    for scene, paths in zip(scenes, named_frames(scenes), strict=True):
        _write_frames(scene, [folder / path for path in paths])


def export_numbered(scenes: Sequence[Footage], folder: Path) -> None:
    """Write the scenes as the folders 0, 1 and so on, which is what an enhancer's command is given."""
    for index, scene in enumerate(scenes):
        save_frames(folder / str(index), scene.frames())


def exported_size(size: Size, side: int | None) -> Size:
    """Return the size at which frames are exported, for models that see them at a short side of `side`."""
    return with_short_side(size, side) if side else size


def export_videos(test: Videos, side: int | None, folder: Path) -> None:
    """Write the frames as our own models see them, and a YouTube-VIS file without labels."""
    listed = []
    for video, name in zip(test.videos, _scene_folders([video.footage for video in test.videos]), strict=True):
        size = exported_size(video.size, side)
        files = [folder / path for path in _frame_paths(video.footage, name)]
        _write_frames(replace(video.footage, size=size), files)
        listed.append(video._replace(footage=Footage(name, tuple(files)), size=size, tracks=[]))
    (folder / "input.json").write_bytes(Videos(listed, test.categories).truth_json({"format": FORMAT}))


def export_photos(test: Photos, folder: Path) -> None:
    """Write copies of the images, and a COCO file without labels."""
    for photo in test.photos:
        copy = (folder / photo.name.replace("\\", "/")).resolve()
        if not copy.is_relative_to(folder.resolve()):
            raise InputError(f"The file name {photo.name} points outside its data set.")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(str(photo.file), copy)
    (folder / "input.json").write_bytes(test.truth_json(labelled=False))
