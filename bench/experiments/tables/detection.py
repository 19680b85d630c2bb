"""The tables about detection."""

from dataclasses import replace
from typing import Any

from bench.data.box_sets import BoxData, box_data, coco_photos, footage_at
from bench.data.catalogue import missing
from bench.data.dark_sets import pooled_dark
from bench.experiments.figures import nod
from bench.experiments.table import SYNTHESIZERS, Cells, Figure, Row, Table, cells, no_cells
from bench.stages.run import Run
from bench.synthesis import darkening
from bench.tasks import old_detect
from bench.training.models import TrainedModel
from darkbench_adapters import registry
from darkbench_adapters.detection import recipes
from darkbench_adapters.errors import InputError

_OVERALL = ("AP", "AP50", "AP75")
_BY_LIGHT = (
    *(f"{metric}_{part}" for part in ("extreme", "non_extreme", "gap") for metric in _OVERALL),
    *("AR100_extreme", "AR100_non_extreme"),
)
_NO_BRIGHT = "it needs coco, with these classes by name, as its bright images"


def _scored(run: Run, data: BoxData, model: TrainedModel[Any] | None, columns: tuple[str, ...]) -> list[Cells]:
    if model is None:
        return [no_cells(columns, _NO_BRIGHT)]
    return [cells(old_detect.detection_scores(run, old_detect.detections(run, model, data.test), data.test), columns)]


def _on_darkened(run: Run, data: BoxData, name: str) -> TrainedModel[Any] | None:
    return old_detect.on_darkened(run, data, name) if data.train and data.bright else None


def synthesizer_cells(run: Run, name: str) -> Cells:
    """The column of `bench compare`."""
    data = box_data(run)[0]
    return _scored(run, data, _on_darkened(run, data, name), ("AP",))[0]._replace(columns={"AP_det": "AP"})


def _models(run: Run, data: BoxData) -> dict[str, tuple[TrainedModel[Any] | None, str]]:
    base, models = old_detect.base_name(run), dict[str, tuple[TrainedModel[Any] | None, str]]()
    if ready := old_detect.off_the_shelf(run, base, data.names):
        models["off-the-shelf"] = ready, f"{base}, as it was published"
    elif start := old_detect.bright_start(run, data):
        models["bright-start"] = start, f"in place of an off-the-shelf model: {base}, trained here on bright images"
    if data.train is not None:
        for name, variant in recipes.VARIANTS.items():
            models[name] = old_detect.fine_tuned(run, data, name), variant.about
        for name in run.synthesizers(SYNTHESIZERS):
            models[name] = _on_darkened(run, data, name), ""
    usual = ["detr"] * (data.name != "scenes-night" and base != "detr")
    for name in dict.fromkeys([*usual, *filter(registry.is_detector, run.rows)]):
        if ready := old_detect.off_the_shelf(run, name, data.names):
            models[name] = ready, "off the shelf, answering with those of its classes that the data has"
        elif data.train is not None:
            models[name] = old_detect.fine_tuned(run, data, name=name), "fine-tuned"
    return models | {guest.name: (old_detect.guest_detector(run, guest, data), "") for guest in run.guests("detector")}


def _nod(run: Run, data: BoxData) -> Table:
    lit = data.name == "scenes-night" or data.test.kind == "missing" or data.test.value.photos[0].extreme is not None
    columns, models = _OVERALL + _BY_LIGHT * lit, _models(run, data)
    rows = []
    for name, (model, about) in models.items():
        kind = "control" if name == "bright-start" else model.kind if model else "retrained"
        rows.append(Row(name, _scored(run, data, model, columns), kind, about))
    about = data.about
    if data.train is not None:
        about += (
            f" Every trained row is {old_detect.base_name(run)}. A row named for a synthesizer is fine-tuned on bright "
            "images that it darkened, and sees no dark label."
        )
    if lit:
        about += " A condition's score ignores the other's objects; a gap is non-extreme less extreme."
    sources = [own for own in (data.train, data.test) if own]
    return Table("nod", data.name, about, columns, sources, rows, [data.coverage], _figures(run, data, models, lit))


def _figures(
    run: Run, data: BoxData, models: dict[str, tuple[TrainedModel[Any] | None, str]], lit: bool
) -> list[Figure]:
    known = {name: model for name, (model, _) in models.items() if model is not None}
    pair: dict[str, TrainedModel[Any]] = {
        name: known[name] for name in ("off-the-shelf", "bright-start", "fine-tuned") if name in known
    }
    enhancing: dict[str, TrainedModel[Any]] = {
        name: known[name] for name in ("unet-scratch", "unet-pretrained") if name in known
    }
    figures = [Figure(nod.enhanced(run, enhancing, data.test), list(enhancing))] if enhancing else []
    if lit and pair:
        results = {name: old_detect.detections(run, model, data.test) for name, model in pair.items()}
        figures += [
            Figure(own, list(pair)) for own in (nod.curves(results, data.test), nod.features(run, pair, data.test))
        ]
    return figures


def nod_tables(run: Run) -> list[Table]:
    return [_nod(run, data) for data in box_data(run)]


def shelf(run: Run) -> list[Table]:
    if (test := coco_photos(run, "val")) is None:
        raise InputError(f"shelf needs instances_val2017.json and its images. {missing('coco')}")
    name, dark = run.settings.detector or "detr", pooled_dark(run)
    model = old_detect.off_the_shelf(run, name, () if test.kind == "missing" else test.value.names)
    if model is None:
        raise InputError(f"{name} has no published weights. Use --set detector=detr, or hf:OWNER/NAME.")
    rows = []
    for row in ("clean", *run.synthesizers(SYNTHESIZERS)):
        # As for every frozen test set, the darkening does not follow the run's seed.
        applied = (
            None
            if row == "clean"
            else darkening.darkening(replace(run, seed=0), row, dark, footage_at(test, None), None)
        )
        scores = old_detect.detection_scores(run, old_detect.detections(run, model, test, applied), test)
        rows.append(Row(row, [cells(scores, (*_OVERALL, "AR100"))], "data"))
    about = (
        f"{name}, off the shelf, on COCO's validation images as they are and darkened by each synthesizer, with "
        f"profiles from {dark.name}. The rows are test sets: a high score means mild, not realistic."
    )
    return [
        Table(
            "shelf",
            "coco",
            about,
            (*_OVERALL, "AR100"),
            [test, dark.footage],
            rows,
            [lambda: test.value.coverage("coco")],
        )
    ]
