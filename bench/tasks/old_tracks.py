"""A segmenter's tracks, as a results file and an overlay video."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import cv2
import msgspec
import numpy as np

from bench.data import masks
from bench.data.checking import checked_videos
from bench.data.dark_sets import pooled_dark
from bench.data.types import LabelledVideo, Videos
from bench.data.video_sets import vis_data
from bench.runtime import methods
from bench.runtime.files import atomic_write
from bench.scoring.coco_json import Category, FoundTrack, Id
from bench.stages.run import Run
from bench.tasks import old_enhance, old_vis
from bench.tasks.drawing import QUALITY, colour_of, draw_box
from bench.tasks.old_job import Job
from bench.training.models import TrainedModel
from darkbench_adapters import registry
from darkbench_adapters.protocols import Frame

_OPACITY = 0.45


def _model(run: Run, job: Job) -> tuple[TrainedModel[Any], list[Category]]:
    own = job.name.removeprefix(f"{old_enhance.ENHANCER}-then-")
    if own in registry.READY_MODELS:
        model = TrainedModel(own, registry.ready_model(own, run.scale.name), None)
        categories = [Category(number, label) for number, label in enumerate(model.model.class_names())]
    elif (guest := methods.guest(own)) and not guest.trains:
        categories = job.categories or vis_data(run).train.value.categories
        model = TrainedModel(own, guest.model([str(category.name) for category in categories]), None)
    else:
        if own in run.weights:
            model = old_vis.authors_vis(run, own)
        elif own == job.name:
            model = old_vis.dark_trained(run, own, pooled_dark(run), job.synthesizer)
        else:  # after an enhancer, the segmenter is one that knows only bright video
            model = old_vis.trained_vis(run, own, None)
        model = replace(model, test_side=model.test_side or run.settings.test_side)
        categories = vis_data(run).train.value.categories
    return model if own == job.name else old_vis.enhance_first(run, job.name, pooled_dark(run), model), categories


def overlay(frame: Frame, index: int, tracks: Sequence[FoundTrack], names: dict[Id, str | None]) -> Frame:
    """Each track keeps its colour and number through the video."""
    picture = frame.copy()
    for number, found in reversed(list(enumerate(tracks))):
        mask = np.ascontiguousarray(masks.decode(found.segmentations[index], frame.shape[:2]))
        if mask.any():
            picture[mask] = (1 - _OPACITY) * frame[mask] + _OPACITY * np.array(colour_of(number))
            label = f"{number + 1} {names[found.category_id]} {found.score:.0%}"
            draw_box(picture, cv2.boundingRect(mask.view(np.uint8)), label, colour_of(number))
    return picture


def _worth_drawing(tracks: Sequence[FoundTrack], least: float) -> list[FoundTrack]:
    """Best first, and one class for each mask track."""
    distinct: dict[bytes, FoundTrack] = {}
    for found in sorted(tracks, key=lambda found: -(found.score or 0)):
        if (found.score or 0) >= least:
            distinct.setdefault(msgspec.json.encode(found.segmentations), found)
    return list(distinct.values())


def predict(run: Run, job: Job) -> dict[str, Any]:
    footage = job.footage
    video_name = footage.files[0].stem if footage.is_video else footage.files[0].parent.resolve().name
    video = LabelledVideo(replace(footage, name=video_name), 1, next(footage.frames()).shape[:2], [])
    checked_videos(run.cache, footage.files[0].name, Videos([video], []))
    model, categories = _model(run, job)
    names, test = {category.id: category.name for category in categories}, Videos([video], categories)
    with atomic_write(job.output) as draft:
        draft.mkdir()
        old_vis.find_tracks(run, model, test, model.test_side, job.keep or old_vis.TRACKS_KEPT, draft / "results.json")
        tracks = msgspec.json.decode((draft / "results.json").read_bytes(), type=list[FoundTrack])
        for found in tracks:  # the user's labels may have other ids
            found.video_name = video_name
            found.category_name = names[found.category_id]
        (draft / "results.json").write_bytes(msgspec.json.encode(tracks))
        shown = _worth_drawing(tracks, job.least_score)
        (draft / "video.json").write_bytes(test.truth_json({"format": 1, "model": job.name}))
        footage.write(
            lambda index, frame: overlay(frame, index, shown, names), draft / "overlay.mp4", as_file=True, crf=QUALITY
        )
    return {"tracks": len(tracks), "drawn": [{"class": names[own.category_id], "score": own.score} for own in shown]}
