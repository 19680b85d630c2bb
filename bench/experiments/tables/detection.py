"""The experiments about detection."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from bench import data, synthesis, tasks
from bench.experiments import figures
from bench.experiments.experiment import Experiment, FigureKind
from bench.experiments.table import SYNTHESIZERS, Cells, Columns, Figure, Row, Table, no_cells, scored
from bench.experiments.tables.enhance_first import enhanced_row
from darkbench_adapters.errors import InputError
from darkbench_adapters.method import DETECTOR

if TYPE_CHECKING:
    from bench.stages.run import Run
    from bench.training.models import TrainedModel

_TOPIC = "Detection"
_OVERALL = ("AP", "AP50", "AP75")
_BY_LIGHT = (
    *(f"{metric}_{part}" for part in ("extreme", "non_extreme", "gap") for metric in _OVERALL),
    "AR100_extreme",
    "AR100_non_extreme",
)
_READY_DETECTOR = "detr"


class _Entrant(NamedTuple):
    model: TrainedModel[Any] | None  # None where the data has no bright images to train it on
    about: str = ""
    is_control: bool = False


def _cells(run: Run, boxes: data.BoxData, model: TrainedModel[Any] | None, columns: Columns) -> list[Cells]:
    if model is None:
        return [no_cells(columns, "it needs bright images with these classes: coco, or the set that `bright` names")]
    return scored(run, tasks.DETECTION, model, boxes.test, columns)


def synthesizer_cells(run: Run, synthesizer: str, columns: Columns) -> list[Cells]:
    """Return the scores on real dark images of the detector, trained with one synthesizer."""
    boxes = data.box_data(run)[0]
    return _cells(run, boxes, tasks.dark_trained_detector(run, boxes, synthesizer), columns)


def _other_entrants(run: Run, boxes: data.BoxData) -> dict[str, _Entrant]:
    """Return DETR where the images are real, and any detector that --rows names."""
    named = {method.name: method for method in run.named_methods(DETECTOR)}
    has_ready_row = (
        boxes.has_coco_classes and not boxes.is_embedded and tasks.detector_name(run, boxes) != _READY_DETECTOR
    )
    entrants = {}
    for name in dict.fromkeys([_READY_DETECTOR, *named] if has_ready_row else named):
        if published := tasks.off_the_shelf(run, name, boxes.names):
            entrants[name] = _Entrant(published, "off the shelf, answering with those of its classes that the data has")
        else:
            about = "fine-tuned" if named[name].learns else ""
            entrants[name] = _Entrant(tasks.fine_tuned_detector(run, boxes, name), about)
    return entrants


def _plain_rivals(run: Run, boxes: data.BoxData) -> dict[str, _Entrant]:
    """Return the detector that is fine-tuned without darkening, and the same behind an automatic gain."""
    clean = tasks.clean_trained_detector(run, boxes)
    brightened = None
    if clean and boxes.bright:
        brightened = tasks.brightened(run, clean, data.footage_at(boxes.bright, clean.test_side))
    about_gain = "clean, after one gain for each image that brings it to the mean of the bright training images"
    return {
        "clean": _Entrant(clean, "fine-tuned on the bright images without darkening", is_control=True),
        "brightened": _Entrant(brightened, about_gain, is_control=True),
    }


def _entrants(run: Run, boxes: data.BoxData) -> dict[str, _Entrant]:
    detector = tasks.detector_name(run, boxes)
    entrants = {}
    if boxes.has_coco_classes and (published := tasks.off_the_shelf(run, detector, boxes.names)):
        entrants["off-the-shelf"] = _Entrant(published, f"{detector}, as it was published")
    elif start := tasks.detector_start(run, boxes):
        about = f"in place of an off-the-shelf model: {detector}, trained here on bright images"
        entrants["bright-start"] = _Entrant(start, about, is_control=True)
    if boxes.train is not None:
        for name, variant in tasks.VARIANTS.items():
            entrants[name] = _Entrant(tasks.fine_tuned_detector(run, boxes, detector, name), variant.about)
        for name in run.synthesizers(SYNTHESIZERS):
            entrants[name] = _Entrant(tasks.dark_trained_detector(run, boxes, name))
        entrants["adapted"] = _Entrant(tasks.adapted_detector(run, boxes), "as `bench adapt` trains it")
        entrants |= _plain_rivals(run, boxes)
    return entrants | _other_entrants(run, boxes)


def _marks_extreme_objects(boxes: data.BoxData) -> bool:
    """Asking the embedded images would mean generating them, and a missing set is taken to be NOD."""
    return boxes.is_embedded or boxes.test.kind == "missing" or boxes.test.value.photos[0].extreme is not None


def _nod_figures(run: Run, boxes: data.BoxData, entrants: dict[str, _Entrant]) -> list[Figure]:
    def models_of(*rows: str) -> dict[str, TrainedModel[Any]]:
        return {row: model for row in rows if row in entrants and (model := entrants[row].model)}

    drawn = []
    if enhancing := models_of("unet-scratch", "unet-pretrained"):
        drawn.append(Figure(figures.nod.enhanced(run, enhancing, boxes.test), list(enhancing)))
    before_and_after = models_of("off-the-shelf", "bright-start", "fine-tuned")
    if before_and_after and _marks_extreme_objects(boxes):
        drawn.append(Figure(figures.nod.curves(run, before_and_after, boxes.test), list(before_and_after)))
        drawn.append(Figure(figures.nod.features(run, before_and_after, boxes.test), list(before_and_after)))
    return drawn


def _nod_table(run: Run, boxes: data.BoxData) -> Table:
    about = boxes.about
    columns = boxes.overall_metrics()
    if by_slice := tuple(f"{columns[0]}_{name}" for name in boxes.slices()):
        columns += by_slice
        about += f" A column such as {by_slice[0]} scores only those images."
    if boxes.train is not None:
        about += (
            f" Every trained row is {tasks.detector_name(run, boxes)}. A row named for a synthesizer is fine-tuned "
            "on bright images that it darkened, and sees no dark label."
        )
    if _marks_extreme_objects(boxes):
        columns += _BY_LIGHT
        about += " A condition's score ignores the other's objects; a gap is non-extreme less extreme."
    entrants = _entrants(run, boxes)
    rows = []
    for name, entrant in entrants.items():
        kind = entrant.model.kind if entrant.model else "retrained"
        parts = _cells(run, boxes, entrant.model, columns)
        rows.append(Row(name, parts, "control" if entrant.is_control else kind, entrant.about))
    rows += [enhanced_row(run, boxes, *pipeline, columns) for pipeline in run.named_pipelines(DETECTOR)]
    sources = [split for split in (boxes.train, boxes.test) if split]
    return Table(boxes.name, about, columns, rows, sources, [boxes.coverage], _nod_figures(run, boxes, entrants))


def _nod(run: Run) -> list[Table]:
    return [_nod_table(run, boxes) for boxes in data.box_data(run)]


def _export_nod(run: Run, folder: Path) -> data.Coverage:
    boxes = data.box_data(run)[0]
    tasks.export_test_set(run, tasks.DETECTION, boxes.test, folder)
    return boxes.coverage()


def _shelf(run: Run) -> list[Table]:
    test = data.coco_photos(run, "val")
    if test is None:
        raise InputError(f"shelf needs instances_val2017.json and its images. {data.missing('coco')}")
    name = run.settings.detector or _READY_DETECTOR
    model = tasks.off_the_shelf(run, name, () if test.kind == "missing" else test.value.names)
    if model is None:
        raise InputError(f"{name} has no published weights. Use --set detector=detr, or hf:OWNER/NAME.")
    dark = data.pooled_dark(run)
    columns = (*_OVERALL, "AR100")
    rows = [Row("clean", scored(run, tasks.DETECTION, model, test, columns), "data")]
    for synthesizer in run.synthesizers(SYNTHESIZERS):
        # As for every frozen test set, the darkening does not follow the run's seed.
        darkening = synthesis.darkening.darkening(
            run.for_test_sets(), synthesizer, dark, data.footage_at(test, None), None
        )
        rows.append(Row(synthesizer, scored(run, tasks.DETECTION, model, test, columns, darkening=darkening), "data"))
    about = (
        f"{name}, off the shelf, on COCO's validation images as they are and darkened by each synthesizer, with "
        f"profiles from {dark.name}. The rows are test sets: a high score means mild, not realistic."
    )
    return [Table("coco", about, columns, rows, [test, dark.footage], [lambda: test.value.coverage("coco")])]


EXPERIMENTS = (
    Experiment(
        name="nod",
        topic=_TOPIC,
        title="NOD: detection under extreme low light",
        question="Which training helps a detector at night, and on the objects that are hardest to see?",
        tables=_nod,
        figures=(
            FigureKind(
                "precision-recall",
                "Precision against recall by condition, and the share of errors due to extreme objects",
            ),
            FigureKind("features", "t-SNE of the objects' features, by class and by lighting"),
            FigureKind(
                "enhanced",
                "The input beside what the U-Net hands the detector",
                shows_footage=True,
                shows_only_test_data=True,
            ),
        ),
        export=_export_nod,
    ),
    Experiment(
        name="shelf",
        topic=_TOPIC,
        title="An off-the-shelf detector on bright images, darkened by each synthesizer",
        question="How much does each synthesizer's darkness cost a detector that never saw it?",
        tables=_shelf,
    ),
)
