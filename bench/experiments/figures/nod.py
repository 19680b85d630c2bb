"""The NOD paper's figures."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from bench.data.photos import Photo, Photos
from bench.data.selection import evenly_spaced
from bench.experiments.figures.drawing import figure_stage, plain, sheet
from bench.media.images import resize
from bench.scoring.objects import score_det
from bench.scoring.score_stages import truth_file
from bench.stages.cache import Stage
from bench.stages.run import Run
from bench.training.models import TrainedModel
from darkbench_adapters.protocols import Clip, Frame

_CONDITIONS = {"non_extreme": ("non-extreme", "tab:orange"), "extreme": ("extreme", "tab:blue")}
_MOST_OBJECTS, _PERPLEXITY = 2000, 50


def extreme_share(report: Mapping[str, Any]) -> float | None:
    """The percentage of the missing AP50 that ignoring the extreme objects regains."""
    overall, lit = report["AP50"], report["slices"]["non_extreme"]["AP50"]
    return None if lit is None or overall == 100 else 100 * (lit - overall) / (100 - overall)


def curves(results: Mapping[str, Stage[Path]], test: Stage[Photos]) -> Stage[Path]:
    def draw(figure: Any) -> None:
        figure.set_size_inches(4 * (1 + len(results)), 3.6)
        by_condition, *others = figure.subplots(1, 1 + len(results))
        for axis, style, (name, own) in zip(others, ("--", "-"), results.items(), strict=False):
            with truth_file(test.value) as truth:
                report = score_det(truth, own.value)
            recall, overall = report["curves"]["recall"], np.array(report["curves"]["AP50"], float)
            for key, (label, colour) in _CONDITIONS.items():
                curve = np.array(report["slices"][key]["curves"]["AP50"], float)
                by_condition.plot(recall, curve, style, color=colour, label=f"{name}, {label}")
            lit = np.fmax(np.array(report["slices"]["non_extreme"]["curves"]["AP50"], float), overall)
            share = extreme_share(report)
            labels = ["found", "errors due to extreme objects", "other errors"]
            axis.stackplot(
                recall, overall, lit - overall, 100 - lit, labels=labels, colors=["white", "tab:blue", "0.8"]
            )
            axis.set_title(
                name + ("" if share is None else f": extreme objects cause {share:.0f}% of the loss"), fontsize="medium"
            )
        by_condition.set_title("By condition, at IoU 0.5", fontsize="medium")
        for axis in (by_condition, *others):
            axis.set(xlabel="recall (%)", ylabel="precision (%)", xlim=(0, 100), ylim=(0, 100))
            axis.legend(fontsize="small", loc="lower left")

    return figure_stage("precision-recall", {"rows": list(results)}, [*results.values(), test], draw)


def _crops(photo: Photo, side: int | None, crop: int) -> Clip:
    """Each box, padded to a square."""
    frame, crops = next(photo.footage(side).frames()), []
    for left, top, width, height in photo.boxes * (frame.shape[0] / photo.size[0]):
        inside = frame[max(int(top), 0) : int(top + height) + 1, max(int(left), 0) : int(left + width) + 1]
        room = [max(1, *inside.shape[:2]) - length for length in inside.shape[:2]]
        crops.append(resize(np.pad(inside, [*((own // 2, own - own // 2) for own in room), (0, 0)]), (crop, crop)))
    return np.stack(crops)


def features(run: Run, models: Mapping[str, TrainedModel[Any]], test: Stage[Photos]) -> Stage[Path]:
    crop = run.settings.feature_crop

    def draw(figure: Any) -> None:
        from sklearn.manifold import TSNE

        photos = [photo for photo in test.value.photos if len(photo.boxes)]
        photos = evenly_spaced(photos, max(1, _MOST_OBJECTS * len(photos) // sum(len(photo.boxes) for photo in photos)))
        labels = np.hstack([own.labels for own in photos])
        extreme = np.hstack([np.asarray(own.extreme) for own in photos])
        figure.set_size_inches(8, 3.4 * len(models))
        for (by_class, by_light), (name, model) in zip(
            figure.subplots(len(models), 2, squeeze=False), models.items(), strict=True
        ):
            with model.running(run) as (module, _):
                vectors = np.vstack(
                    [model.model.features(module, _crops(own, model.test_side, crop)) for own in photos]
                )
            perplexity = min(_PERPLEXITY, (len(vectors) - 1) / 3)
            points = (
                TSNE(perplexity=perplexity, random_state=0).fit_transform(vectors)
                if len(vectors) > 3
                else vectors[:, :2]
            )
            for label in np.unique(labels):
                by_class.scatter(*points[labels == label].T, s=8, label=plain(test.value.names[label]))
            for key, (label, colour) in _CONDITIONS.items():
                by_light.scatter(*points[extreme == (key == "extreme")].T, s=8, color=colour, label=label)
            for axis, title in ((by_class, "class"), (by_light, "lighting")):
                axis.set(xticks=[], yticks=[], title=f"{name}, by {title}")
                axis.legend(fontsize="small")

    weights = [stage for model in models.values() for stage in model.stages]
    return figure_stage(
        "features", {name: own.settings(run) for name, own in models.items()} | {"crop": crop}, [*weights, test], draw
    )


def _stretched(frame: Frame) -> Frame:
    low, high = np.percentile(frame, [0.5, 99.5])
    return np.asarray(np.clip((frame - low) * 255 / max(high - low, 1), 0, 255), np.uint8)


def enhanced(run: Run, models: Mapping[str, TrainedModel[Any]], test: Stage[Photos]) -> Stage[Path]:
    def draw(figure: Any) -> None:
        side = next(iter(models.values())).test_side
        with ExitStack() as running:
            modules = [(model.model, running.enter_context(model.running(run))[0]) for model in models.values()]
            frames = [next(photo.footage(side).frames()) for photo in evenly_spaced(test.value.photos, 3)]
            rows = [
                [own, _stretched(own), *(model.enhanced(module, own) for model, module in modules)] for own in frames
            ]
        sheet(figure, ["input", "input, stretched", *models], rows, "The U-Net serves the detector, not the eye.")

    return figure_stage("enhanced", {"rows": list(models)}, [*(own.weights for own in models.values()), test], draw)
