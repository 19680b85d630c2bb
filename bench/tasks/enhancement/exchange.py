"""The files of an enhancer that runs elsewhere: dark frames out, and enhanced frames in."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path, PurePosixPath

from bench.data.types import Pair
from bench.media.footage import Footage, save_frames
from bench.media.images import images_in
from bench.runtime.files import first_few, walk
from bench.scoring import joining
from bench.tasks.exporting import frame_paths, scene_folders, write_frames
from bench.tasks.task import Inference
from darkbench_adapters.errors import InputError
from darkbench_adapters.protocols import Frame


def named_frames(scenes: Sequence[Footage]) -> list[list[str]]:
    """Return the path that each frame is exported under. A still that is a scene of its own gets no folder."""

    def paths(scene: Footage, folder: str) -> list[str]:
        name = PurePosixPath(folder)
        if scene.length == 1 and name.name in (scene.files[0].name, scene.files[0].stem):
            return [str(name.with_name(scene.frame_name(0)))]
        return frame_paths(scene, folder)

    return list(map(paths, scenes, scene_folders(scenes), strict=True))


def export_named(test: list[Pair], inference: Inference, folder: Path) -> None:
    """Write the dark frames under their own names, so that outputs can be scored against their references."""
    scenes = [pair.dark for pair in test]
    for scene, paths in zip(scenes, named_frames(scenes), strict=True):
        write_frames(scene, [folder / path for path in paths])


def export_numbered(test: list[Pair], inference: Inference, folder: Path) -> None:
    """Write the dark scenes as the folders 0, 1 and so on, which is what a command is given."""
    for index, pair in enumerate(test):
        save_frames(folder / str(index), pair.dark.frames())


def _numbered_outputs(results: Path, scenes: Sequence[Footage]) -> list[Footage]:
    outputs = []
    for index, scene in enumerate(scenes):
        place = results / str(index)
        files = images_in(place) if place.is_dir() else []
        if len(files) != scene.length:
            raise InputError(f"{place}: expected {scene.length} frames, one for each that was exported.")
        outputs.append(Footage(scene.name, tuple(files)))
    return outputs


def _named_outputs(results: Path, scenes: Sequence[Footage]) -> list[Footage]:
    """Find each frame's output by its exported name. The folder may hold frames that the scale leaves out."""
    wanted = [path for paths in named_frames(scenes) for path in paths]
    files = [file for folder in walk(results) for file in images_in(folder)]
    names = [file.relative_to(results).as_posix() for file in files]
    if len(names) <= len(wanted):
        places = joining.pair(wanted, names, (Path("the test set"), results), "frames").places
    else:
        try:
            places = joining.join(wanted, names, results)
        except InputError:
            raise InputError(
                f"{results}: expected an output for each test frame under its own name, such as {first_few(wanted, 2)}."
            ) from None
    in_order = (files[place] for place in places)
    return [Footage(scene.name, tuple(islice(in_order, scene.length))) for scene in scenes]


def read(results: Path, test: list[Pair], inference: Inference, from_command: bool) -> list[Iterator[Frame]]:
    """Return each scene's enhanced frames, from a folder in either of the exported layouts."""
    scenes = [pair.dark for pair in test]
    is_numbered = from_command or ((results / "0").is_dir() and all(scene.name != "0" for scene in scenes))
    outputs = _numbered_outputs(results, scenes) if is_numbered else _named_outputs(results, scenes)
    for scene, output in zip(scenes, outputs, strict=True):
        height, width = next(scene.frames()).shape[:2]
        output_height, output_width = next(output.frames()).shape[:2]
        if (output_height, output_width) != (height, width):
            raise InputError(f"{output.files[0]}: it is {output_width}x{output_height}, not {width}x{height}.")
    return [output.frames() for output in outputs]
