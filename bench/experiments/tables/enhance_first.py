"""The experiment about enhancing before a detector."""

from typing import TYPE_CHECKING, Any

from bench import data, tasks
from bench.experiments.experiment import Experiment
from bench.experiments.table import Row, Table, no_cells, scored
from bench.runtime.methods import THEN, usual_ready_enhancers
from darkbench_adapters.method import DETECTOR

if TYPE_CHECKING:
    from collections.abc import Sequence

    from bench.stages.run import Run
    from bench.training.models import TrainedModel

_NO_BRIGHT_IMAGES = (
    "it needs a training part, and bright images with these classes: coco, or the set that `bright` names"
)


def _row(
    run: Run, boxes: data.BoxData, name: str, model: TrainedModel[Any] | None, about: str, columns: Sequence[str]
) -> Row:
    if model is None:
        return Row(name, [no_cells(columns, _NO_BRIGHT_IMAGES)], "ready", about)
    return Row(name, scored(run, tasks.DETECTION, model, boxes.test, columns), model.kind, about)


def enhanced_row(run: Run, boxes: data.BoxData, enhancer: str, detector_name: str, columns: Sequence[str]) -> Row:
    """Return the row ENHANCER-then-DETECTOR."""
    name = f"{enhancer}{THEN}{detector_name}"
    about = f"behind {tasks.about_enhancer(run, enhancer)}"
    if reason := tasks.why_left_empty(run, enhancer):
        return Row(name, [no_cells(columns, reason)], "ready", about)
    detector = tasks.daylight_detector(run, boxes, detector_name)
    return _row(run, boxes, name, detector and tasks.enhance_then_detect(run, enhancer, detector), about, columns)


def _detector_row(run: Run, boxes: data.BoxData, name: str) -> Row:
    detector = tasks.daylight_detector(run, boxes, name)
    is_trained = detector is None or detector.kind == "retrained"
    about = "trained on the bright images alone" if is_trained else "with no training here"
    return _row(run, boxes, name, detector, f"{about}, on the night images as they are", boxes.overall_metrics())


def _brightened_row(run: Run, boxes: data.BoxData, detector_name: str) -> Row:
    about = f"{detector_name}, after one gain for each image that brings it to the mean of the bright training images"
    detector = tasks.daylight_detector(run, boxes, detector_name)
    if detector is None or boxes.bright is None:
        return _row(run, boxes, "brightened", None, about, boxes.overall_metrics())
    brightened = tasks.brightened(run, detector, data.footage_at(boxes.bright, detector.test_side))
    # Measuring a mean involves no chance, so the row is of the detector's kind.
    return _row(run, boxes, "brightened", brightened, about, boxes.overall_metrics())._replace(kind=detector.kind)


def _adapted_row(run: Run, boxes: data.BoxData) -> Row:
    about = (
        "fine-tuned on the labelled bright images, darkened by matched to look like the night training images. It sees "
        "no night label. Part of any gain comes from the bright labels, which the row clean of nod shows alone"
    )
    return _row(run, boxes, "adapted", tasks.adapted_detector(run, boxes), about, boxes.overall_metrics())


def _table(run: Run, boxes: data.BoxData) -> Table:
    usual = tasks.detector_name(run, boxes)
    pipelines = [(enhancer, usual) for enhancer in usual_ready_enhancers()] + run.named_pipelines(DETECTOR)
    rows = [_detector_row(run, boxes, usual)]
    rows += [enhanced_row(run, boxes, *pipeline, boxes.overall_metrics()) for pipeline in dict.fromkeys(pipelines)]
    rows += [_brightened_row(run, boxes, usual), _adapted_row(run, boxes)]
    rows += [_detector_row(run, boxes, method.name) for method in run.named_methods(DETECTOR) if method.name != usual]
    about = (
        f"{boxes.about} An enhancer sees each image at full size, before it is resized for the detector, and the "
        "detector is not trained on its output."
    )
    sources = [split for split in (boxes.train, boxes.test) if split]
    return Table(boxes.name, about, boxes.overall_metrics(), rows, sources, [boxes.coverage])


def _enhance_detect(run: Run) -> list[Table]:
    return [_table(run, boxes) for boxes in data.box_data(run)]


EXPERIMENTS = (
    Experiment(
        name="enhance-detect",
        topic="Detection",
        title="A detector behind each enhancer, on night images",
        question="Does enhancing first help a detector at night, and as much as adapting the detector does?",
        tables=_enhance_detect,
    ),
)
