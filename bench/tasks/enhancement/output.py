"""An enhancer's frames of a user's footage, as an image, a video or a folder."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from bench.data.checking import checked_footage
from bench.data.types import Pair
from bench.media import video
from bench.media.finding import is_one_scene
from bench.media.footage import Footage
from bench.runtime.progress import track
from bench.scoring.coco_json import Category
from bench.stages.run import Run
from bench.synthesis.files import check_output
from bench.tasks.task import FootageJob
from darkbench_adapters.protocols import Frame


def unlabelled(footage: Footage, categories: list[Category]) -> list[Pair]:
    """Return the footage as a test set with no bright side. Unrelated stills are no window, so each is a scene."""
    scenes = [footage]
    if len(footage.files) > 1 and not is_one_scene(footage.files):
        scenes = [replace(footage, name=file.name, files=(file,)) for file in footage.files]
    return [Pair(scene, scene) for scene in scenes]


def check(run: Run, job: FootageJob) -> None:
    """Refuse damaged frames, and an output that cannot hold them."""
    check_output([job.footage], job.output)
    checked_footage(run.cache, job.footage.files[0].name, [job.footage])
    job.footage.say_unused_range()


def _frame_times(footage: Footage) -> Iterable[Any]:
    if footage.is_video:
        return (timed.seconds for timed in footage.transformed(lambda _, frame: frame))
    return (index / footage.timing.rate for index in range(footage.length))


def write(job: FootageJob, test: list[Pair], outputs: Iterable[Iterable[Frame]], target: Path) -> dict[str, Any]:
    """Write the enhanced frames, with the footage's times, alpha and sound where the output holds them."""
    footage = job.footage
    frames: Iterable[video.Timed] = map(video.Timed, chain.from_iterable(outputs), _frame_times(footage), strict=True)
    if len(test) == 1:
        frames = track(frames, "enhancing", footage.length)
    footage.save(frames, target, as_file=check_output([footage], job.output))
    return {}
