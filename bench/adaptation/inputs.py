"""The bright set, the night footage and the test sets of an adaptation, as checked stages."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from bench.data.checking import checked
from bench.data.dark_sets import DarkFootage
from bench.data.night_footage import dark_scenes
from bench.data.recognition import is_yolo_settings
from bench.data.selection import evenly_spaced
from bench.data.types import scenes_in
from bench.media.footage import Footage
from bench.stages.cache import Stage
from bench.stages.run import Run
from bench.synthesis.banks import at_short_side
from bench.tasks.task import Adapting
from darkbench_adapters.errors import InputError


class Inputs(NamedTuple):
    """What an adaptation learns from, and what it is tested on."""

    bright: Stage[Any]
    night: Stage[list[Footage]] | None  # None for the control, which sees no night footage
    tests: dict[str, Stage[Any]]  # by "night" and "day"

    def bright_footage(self) -> Stage[list[Footage]]:
        """Return the bright set without its labels."""
        bright = self.bright

        def footage() -> list[Footage]:
            return [scene.sides[-1] for scene in scenes_in(bright.value)]

        return bright.cache.view("frames", bright.label, {}, [bright], footage)

    def night_at(self, side: int | None) -> DarkFootage:
        """Return the night footage at the size that the model sees, since noise and blur are measured in pixels."""
        night = self.night
        assert night is not None

        def resized() -> list[Footage]:
            return [at_short_side(footage, side) for footage in night.value]

        return DarkFootage(night.label, night.cache.view("frames", night.label, {"side": side}, [night], resized), True)


def _label(path: Path) -> str:
    """Return a name for a file or folder that tells nothing of this machine."""
    resolved = path.resolve()
    return resolved.parent.name if is_yolo_settings(path) else resolved.name


def _folder(path: Path) -> Path:
    if not (path.is_dir() or is_yolo_settings(path)):
        raise InputError(f"{path}: no such folder.")
    return path


def read_inputs(run: Run, adapting: Adapting[Any], bright: Path, like: Path | None, test: Path | None) -> Inputs:
    """Read and check every file that the adaptation will use."""
    train, day_test = adapting.read_bright(_folder(bright))
    night = None
    if like is not None:
        scenes = evenly_spaced(dark_scenes(like), run.settings.bank_sources)
        named = [replace(scene, name=_label(like)) if scene.name == "." else scene for scene in scenes]
        night = checked(run.cache, f"the night footage {_label(like)}", named)
    tests = {}
    if test is not None:
        tests["night"] = checked(run.cache, f"{_label(test)}/test", adapting.read_test(_folder(test)))
        if day_test is not None:
            tests["day"] = checked(run.cache, f"{_label(bright)}/test", day_test)
    return Inputs(checked(run.cache, f"{_label(bright)}/train", train), night, tests)
