"""The declaration of object detection."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from bench.data import given_sets
from bench.data.photos import Photo, Photos, result_entries
from bench.media.images import resize, with_short_side
from bench.runtime.seeds import rng_for
from bench.runtime.threads import in_parallel
from bench.scoring.coco_json import PredictedBox
from bench.scoring.estimates import Scores
from bench.scoring.objects import box_scores
from bench.scoring.score_stages import truth_file
from bench.stages.run import Run
from bench.tasks.detection import exchange, overlay
from bench.tasks.results import RESULTS
from bench.tasks.task import Adapting, Draw, Exchange, Inference, OnFootage, Scoring, Task, Trial
from bench.tasks.trials import require
from bench.training import sampling
from darkbench_adapters.lazy import Lazy
from darkbench_adapters.method import DETECTOR
from darkbench_adapters.protocols import BoxSample, Clip, Detector, Frame, VisSample

if TYPE_CHECKING:
    from torch.nn import Module


def usual_detector(run: Run) -> str:
    """Return the name of the scale's RetinaNet."""
    return f"retinanet-{run.backbones.cnn}"


def _sample(photos: Photos, draw: Draw) -> BoxSample:
    sample = sampling.boxed_image(draw.pick(photos.photos), draw.phase, draw.rng())
    sample = sample._replace(image=draw.darken(sample.image[None])[0])
    augmented: BoxSample = draw.adapter.augment(sample, draw.rng("augment"))
    return augmented


def _at_test_side(frame: Frame, inference: Inference) -> Frame:
    """Resize a frame for the model. A given checkpoint gets torchvision's resizing, which has no antialiasing."""
    if not inference.side:
        return frame
    return resize(frame, with_short_side(frame.shape[:2], inference.side), antialias=not inference.as_authors)


def _read(photo: Photo, inference: Inference) -> Frame:
    if inference.darkening is None and not inference.as_authors:
        return next(photo.footage(inference.side).frames())  # a JPEG is then decoded at a reduced size
    frame = next(photo.footage().frames())
    if inference.darkening is not None:
        frame = inference.darkening.apply(frame[None], rng_for("frozen test set", photo.name))[0]
    return _at_test_side(frame, inference)


def _load(test: Photos, photos: Sequence[Photo], inference: Inference) -> Iterable[tuple[Photo, Frame]]:
    if test.stream is None:
        frames = in_parallel(lambda photo: _read(photo, inference), photos)
    else:
        frames = (_at_test_side(frame, inference) for frame in test.stream.frames())
    return zip(photos, frames, strict=True)


def _predict(
    adapter: Detector, module: Module, test: Photos, loaded: tuple[Photo, Frame], inference: Inference
) -> list[PredictedBox]:
    photo, frame = loaded
    return result_entries(photo, test.categories, adapter.detect(module, frame), frame.shape[:2])


def _score(test: Photos, folder: Path, scoring: Scoring) -> Scores:
    with truth_file(test) as truth:
        return box_scores(truth, folder / RESULTS, test.protocol)


def _trial_answer(adapter: Detector, module: Module, clip: Clip) -> Any:
    boxes, scores, labels = adapter.detect(module, clip[0])
    require(boxes.shape == (len(scores), 4) == (len(labels), 4) and np.isfinite(boxes).all(), "its boxes are malformed")
    return boxes.tolist(), scores.tolist(), labels.tolist()


def _trial_batch(adapter: Any, labelled_clip: Callable[..., VisSample]) -> list[BoxSample]:
    clip = labelled_clip(frames=1)
    pixels = [np.nonzero(mask) for mask in clip.masks[0]]
    boxes = np.array([[x.min(), y.min(), x.max() + 1, y.max() + 1] for y, x in pixels], np.float32)
    return [BoxSample(clip.frames[0], boxes, clip.labels), BoxSample(clip.frames[0], boxes[:0], clip.labels[:0])]


DETECTION = Task[Photos](
    name="detection",
    version=1,
    role=DETECTOR,
    metrics=lambda: ("AP", "AR"),
    class_names=lambda photos: photos.names,
    sample=_sample,
    units=lambda photos: photos.photos,
    load=_load,
    predict=_predict,
    score=_score,
    usual_method=usual_detector,
    exchange=Exchange(exchange.export, exchange.export, RESULTS, exchange.read),
    # Choosing a model trains it for this task, so that module imports this one.
    on_footage=OnFootage(
        overlay.check, Lazy("bench.tasks.detection.models:for_footage"), overlay.unlabelled, overlay.draw
    ),
    trial=Trial(_trial_answer, lambda adapter, clip: clip[0], _trial_batch),
    adapting=Adapting(
        given_sets.bright_boxes,
        given_sets.test_boxes,
        ("AP", "AP50"),
        published=Lazy("bench.tasks.detection.models:off_the_shelf"),
    ),
)
