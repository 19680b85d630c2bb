"""The NOD paper's figures."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bench.data.photos import Photo, Photos
from bench.data.selection import evenly_spaced
from bench.experiments.figures.drawing import figure_stage, plain, sheet
from bench.media.images import resize
from bench.scoring.estimates import Floats
from bench.scoring.score_stages import truth_file
from bench.stages.cache import Stage
from bench.stages.run import Run
from bench.tasks.detection.scoring import score_det
from bench.tasks.detection.task import DETECTION
from bench.tasks.evaluation import predictions
from bench.tasks.results import RESULTS
from bench.training.models import TrainedModel
from darkbench_adapters.protocols import Clip, Frame

_CONDITIONS = {"non_extreme": ("non-extreme", "tab:orange"), "extreme": ("extreme", "tab:blue")}
_MOST_OBJECTS = 2000  # in the t-SNE
_PERPLEXITY = 50

type Models = Mapping[str, TrainedModel[Any]]  # by row


def extreme_share(report: Mapping[str, Any]) -> float | None:
    """Return the percentage of the missing AP50 that ignoring the extreme objects regains."""
    overall = report["AP50"]
    without_extreme = report["slices"]["non_extreme"]["AP50"]
    return None if without_extreme is None or overall == 100 else 100 * (without_extreme - overall) / (100 - overall)


def _draw_errors(axis: Any, name: str, report: Mapping[str, Any]) -> None:
    overall = np.array(report["curves"]["AP50"], float)
    without_extreme = np.fmax(np.array(report["slices"]["non_extreme"]["curves"]["AP50"], float), overall)
    axis.stackplot(
        report["curves"]["recall"],
        overall,
        without_extreme - overall,
        100 - without_extreme,
        labels=["found", "errors due to extreme objects", "other errors"],
        colors=["white", "tab:blue", "0.8"],
    )
    share = extreme_share(report)
    title = name if share is None else f"{name}: extreme objects cause {share:.0f}% of the loss"
    axis.set_title(title, fontsize="medium")


def curves(run: Run, models: Models, test: Stage[Photos]) -> Stage[Path]:
    """Return the figure of precision against recall, by condition and by the cause of each error."""
    results = {name: predictions(run, DETECTION, model, test) for name, model in models.items()}

    def draw(figure: Any) -> None:
        figure.set_size_inches(4 * (1 + len(results)), 3.6)
        by_condition, *by_model = figure.subplots(1, 1 + len(results))
        for axis, style, (name, folder) in zip(by_model, ("--", "-"), results.items(), strict=False):
            with truth_file(test.value) as truth:
                report = score_det(truth, folder.value / RESULTS)
            for condition, (label, colour) in _CONDITIONS.items():
                precision = np.array(report["slices"][condition]["curves"]["AP50"], float)
                by_condition.plot(report["curves"]["recall"], precision, style, color=colour, label=f"{name}, {label}")
            _draw_errors(axis, name, report)
        by_condition.set_title("By condition, at IoU 0.5", fontsize="medium")
        for axis in (by_condition, *by_model):
            axis.set(xlabel="recall (%)", ylabel="precision (%)", xlim=(0, 100), ylim=(0, 100))
            axis.legend(fontsize="small", loc="lower left")

    return figure_stage("precision-recall", {"rows": list(results)}, [*results.values(), test], draw)


def _object_crops(photo: Photo, side: int | None, crop_side: int) -> Clip:
    """Return what each box holds, padded to a square."""
    frame = next(photo.footage(side).frames())
    crops = []
    for left, top, width, height in photo.boxes * (frame.shape[0] / photo.size[0]):
        inside = frame[max(int(top), 0) : int(top + height) + 1, max(int(left), 0) : int(left + width) + 1]
        shortfalls = [max(1, *inside.shape[:2]) - length for length in inside.shape[:2]]
        padding = [(shortfall // 2, shortfall - shortfall // 2) for shortfall in shortfalls]
        crops.append(resize(np.pad(inside, [*padding, (0, 0)]), (crop_side, crop_side)))
    return np.stack(crops)


def _embedded_objects(run: Run, model: TrainedModel[Any], photos: Sequence[Photo]) -> Floats:
    """Return a point in the plane for each object, by t-SNE of the model's features."""
    from sklearn.manifold import TSNE

    crops = (_object_crops(photo, model.test_side, run.settings.feature_crop) for photo in photos)
    with model.running(run) as (module, _):
        vectors = np.vstack([model.adapter.features(module, objects) for objects in crops])
    if len(vectors) <= 3:  # too few for t-SNE
        return vectors[:, :2]
    points: Floats = TSNE(perplexity=min(_PERPLEXITY, (len(vectors) - 1) / 3), random_state=0).fit_transform(vectors)
    return points


def features(run: Run, models: Models, test: Stage[Photos]) -> Stage[Path]:
    """Return the figure of the objects' features, coloured by class and by lighting."""

    def draw(figure: Any) -> None:
        photos = [photo for photo in test.value.photos if len(photo.boxes)]
        object_count = sum(len(photo.boxes) for photo in photos)
        photos = evenly_spaced(photos, max(1, _MOST_OBJECTS * len(photos) // object_count))
        labels = np.hstack([photo.labels for photo in photos])
        is_extreme = np.hstack([np.asarray(photo.extreme) for photo in photos])
        figure.set_size_inches(8, 3.4 * len(models))
        grid = figure.subplots(len(models), 2, squeeze=False)
        for (by_class, by_light), (name, model) in zip(grid, models.items(), strict=True):
            points = _embedded_objects(run, model, photos)
            for label in np.unique(labels):
                by_class.scatter(*points[labels == label].T, s=8, label=plain(test.value.names[label]))
            for condition, (label, colour) in _CONDITIONS.items():
                by_light.scatter(*points[is_extreme == (condition == "extreme")].T, s=8, color=colour, label=label)
            for axis, title in ((by_class, "class"), (by_light, "lighting")):
                axis.set(xticks=[], yticks=[], title=f"{name}, by {title}")
                axis.legend(fontsize="small")

    weights = [stage for model in models.values() for stage in model.stages]
    settings = {name: model.settings(run) for name, model in models.items()} | {"crop": run.settings.feature_crop}
    return figure_stage("features", settings, [*weights, test], draw)


def _stretched(frame: Frame) -> Frame:
    low, high = np.percentile(frame, [0.5, 99.5])
    return np.asarray(np.clip((frame - low) * 255 / max(high - low, 1), 0, 255), np.uint8)


def enhanced(run: Run, models: Models, test: Stage[Photos]) -> Stage[Path]:
    """Return the figure of what each model's U-Net makes of three test images."""

    def draw(figure: Any) -> None:
        side = next(iter(models.values())).test_side
        frames = [next(photo.footage(side).frames()) for photo in evenly_spaced(test.value.photos, 3)]
        rows = [[frame, _stretched(frame)] for frame in frames]
        for model in models.values():
            with model.running(run) as (module, _):
                for row, frame in zip(rows, frames, strict=True):
                    row.append(model.adapter.enhanced(module, frame))
        sheet(figure, ["input", "input, stretched", *models], rows, "The U-Net serves the detector, not the eye.")

    weights = [model.weights for model in models.values()]
    return figure_stage("enhanced", {"rows": list(models)}, [*weights, test], draw)
