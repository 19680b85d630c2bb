"""A segmenter's tracks on a user's footage, as a results file and an overlay video."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from bench.data import masks
from bench.data.checking import checked_videos
from bench.data.types import LabelledVideo, Videos
from bench.media.footage import Footage
from bench.media.images import Size
from bench.scoring.coco_json import Category, PredictedTrack
from bench.stages.run import Run
from bench.tasks.drawing import Mark, box_around, colour_of, require_folder_name, write_overlay
from bench.tasks.results import RESULTS
from bench.tasks.task import FootageJob


def unlabelled(footage: Footage, categories: list[Category]) -> Videos:
    """Return the footage as a test set of one video, named for its file or its folder."""
    name = footage.files[0].stem if footage.is_video else footage.files[0].parent.resolve().name
    size = next(footage.frames()).shape[:2]
    return Videos([LabelledVideo(replace(footage, name=name), 1, size, [])], categories)


def check(run: Run, job: FootageJob) -> None:
    """Refuse an output that is no folder, and frames that are damaged or differ in size."""
    require_folder_name(job.output)
    checked_videos(run.cache, job.footage.files[0].name, unlabelled(job.footage, []))


def _marks(tracks: Sequence[PredictedTrack], index: int, size: Size) -> list[Mark]:
    """Return the masks of one frame. Each track keeps its colour and number through the video."""
    marks = []
    for number, track in enumerate(tracks, start=1):
        mask = masks.decode(track.segmentations[index], size)
        if mask.any():
            labels = [f"{number} {track.category_name} {track.score:.0%}", str(number)]
            marks.append(Mark(box_around(mask), labels, colour_of(number - 1), mask))
    return marks


def worth_drawing(tracks: Sequence[PredictedTrack], least_score: float) -> list[PredictedTrack]:
    """Return the confident tracks, best first, with one class for each run of masks."""
    distinct: dict[bytes, PredictedTrack] = {}
    for track in sorted(tracks, key=lambda track: -(track.score or 0)):
        if (track.score or 0) >= least_score:
            distinct.setdefault(msgspec.json.encode(track.segmentations), track)
    return list(distinct.values())


def draw(job: FootageJob, test: Videos, outputs: Iterable[list[PredictedTrack]], folder: Path) -> dict[str, Any]:
    """Write the tracks, the video's description and the overlay, and return what was found."""
    (tracks,) = outputs
    class_names = {category.id: category.name for category in test.categories}
    for track in tracks:  # the user's own labels may have other ids
        track.video_name = test.videos[0].footage.name
        track.category_name = class_names[track.category_id]
    shown = worth_drawing(tracks, job.least_score)
    folder.mkdir()
    (folder / RESULTS).write_bytes(msgspec.json.encode(tracks))
    (folder / "video.json").write_bytes(test.truth_json({"format": 1, "model": job.name}))
    size = test.videos[0].size
    write_overlay(job.footage, lambda index: _marks(shown, index, size), job.least_score, folder / "overlay.mp4")
    return {"tracks": len(tracks), "drawn": [{"class": track.category_name, "score": track.score} for track in shown]}
