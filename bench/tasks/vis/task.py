"""The declaration of video instance segmentation."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from bench.data import given_sets, masks
from bench.data.types import LabelledVideo, Videos
from bench.data.video_sets import at_side
from bench.media.footage import Resizing
from bench.runtime.progress import track
from bench.scoring.coco_json import PredictedTrack
from bench.scoring.estimates import Scores
from bench.scoring.objects import track_scores
from bench.scoring.score_stages import truth_file
from bench.tasks.results import RESULTS
from bench.tasks.task import Adapting, Draw, Exchange, Inference, OnFootage, Scoring, Task, Trial
from bench.tasks.trials import require
from bench.tasks.vis import exchange, overlay
from bench.tasks.vis.exchange import TRACKS_KEPT
from bench.training import sampling
from darkbench_adapters.lazy import Lazy
from darkbench_adapters.method import SEGMENTER
from darkbench_adapters.protocols import Clip, Frame, Segmenter, VisSample

if TYPE_CHECKING:
    from torch.nn import Module


def _sample(videos: Videos, draw: Draw) -> VisSample:
    rng = draw.rng()
    is_still = draw.stills is not None and rng.random() < draw.phase.stills_share
    video = draw.pick((draw.stills if is_still else videos).videos)
    clean, instance_masks, shown = sampling.labelled_clip(video, draw.phase, rng, still=is_still)
    category_ids = [category.id for category in videos.categories]
    labels = np.array([category_ids.index(video.tracks[slot].category_id) for slot in shown], np.int64)
    return VisSample(draw.darken(clean), clean, instance_masks, labels)


def resizing(*, as_authors: bool) -> Resizing:
    """Return how test frames are resized: as in our training, or for a given checkpoint as in its authors'."""
    return "antialiased bilinear" if as_authors else "area"


def _predict(
    adapter: Segmenter, module: Module, test: Videos, video: LabelledVideo, inference: Inference
) -> list[PredictedTrack]:
    footage = video.footage
    if inference.side:
        footage = at_side(video, inference.side, resizing(as_authors=inference.as_authors))

    def frames_from(start: int) -> Iterator[Frame]:
        frames = footage.frames(start)
        return track(frames, "predicting", footage.length, done=start) if len(test.videos) == 1 else frames

    return [
        PredictedTrack(
            video.id,
            test.categories[found.label].id,
            found.score,
            [masks.from_counts(counts, video.size) for counts in found.masks],
        )
        for found in adapter.predict(module, frames_from, video.size, inference.keep or TRACKS_KEPT)
    ]


def _score(test: Videos, folder: Path, scoring: Scoring) -> Scores:
    with truth_file(test) as truth:
        return track_scores(truth, folder / RESULTS)


def _trial_answer(adapter: Segmenter, module: Module, clip: Clip) -> Any:
    size = (70, 100)
    tracks = adapter.predict(module, lambda start: iter(clip[start:]), size, 3)
    require(
        len(tracks) <= 3 and all(len(found.masks) == len(clip) for found in tracks), "a track needs one mask a frame"
    )
    return [
        (
            found.label,
            found.score,
            [masks.decode(masks.from_counts(counts, size), size).sum() for counts in found.masks],
        )
        for found in tracks
    ]


def _trial_batch(adapter: Any, labelled_clip: Callable[..., VisSample]) -> list[VisSample]:
    clip = labelled_clip(frames=3)
    return [clip, clip._replace(masks=clip.masks[:, :0], labels=clip.labels[:0])]


VIS = Task[Videos](
    name="vis",
    version=1,
    role=SEGMENTER,
    metrics=lambda: ("AP", "AR"),
    class_names=lambda videos: tuple(category.name or str(category.id) for category in videos.categories),
    sample=_sample,
    units=lambda videos: videos.videos,
    predict=_predict,
    score=_score,
    usual_side=lambda run: run.settings.test_side,
    usual_method=lambda run: f"minvis-{run.backbones.cnn}",
    exchange=Exchange(exchange.export, exchange.export, RESULTS, exchange.read),
    # Choosing a model trains it for this task, so that module imports this one.
    on_footage=OnFootage(overlay.check, Lazy("bench.tasks.vis.models:for_footage"), overlay.unlabelled, overlay.draw),
    trial=Trial(_trial_answer, lambda adapter, clip: clip, _trial_batch),
    adapting=Adapting(given_sets.bright_videos, given_sets.test_videos, ("AP", "AP50")),
)
