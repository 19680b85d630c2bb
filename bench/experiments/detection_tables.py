"""The tables about detection."""

from dataclasses import replace
from typing import Any

from adapters import detector_recipes, registry
from adapters.errors import InputError
from bench.data.catalogue import missing
from bench.experiments.types import SYNTHESIZERS, Cells, Figure, Row, Table, cells, no_cells
from bench.pipeline import darkened, detect
from bench.pipeline.box_data import BoxData, box_data, coco_photos, footage_at
from bench.pipeline.dark_data import pooled_dark
from bench.pipeline.setup import Setup
from bench.pipeline.training import Trained
from bench.reports import nod_figures

_OVERALL = ("AP", "AP50", "AP75")
_BY_LIGHT = (
    *(f"{metric}_{part}" for part in ("extreme", "non_extreme", "gap") for metric in _OVERALL),
    *("AR100_extreme", "AR100_non_extreme"),
)
_NO_BRIGHT = "it needs coco, with these classes by name, as its bright images"


def _scored(setup: Setup, data: BoxData, model: Trained[Any] | None, columns: tuple[str, ...]) -> list[Cells]:
    if model is None:
        return [no_cells(columns, _NO_BRIGHT)]
    return [cells(detect.detection_scores(setup, detect.detections(setup, model, data.test), data.test), columns)]


def _on_darkened(setup: Setup, data: BoxData, name: str) -> Trained[Any] | None:
    return detect.on_darkened(setup, data, name) if data.train and data.bright else None


def synthesizer_cells(setup: Setup, name: str) -> Cells:
    """The column of `bench compare`."""
    data = box_data(setup)[0]
    return _scored(setup, data, _on_darkened(setup, data, name), ("AP",))[0]._replace(columns={"AP_det": "AP"})


def _models(setup: Setup, data: BoxData) -> dict[str, tuple[Trained[Any] | None, str]]:
    base, models = detect.base_name(setup), dict[str, tuple[Trained[Any] | None, str]]()
    if ready := detect.off_the_shelf(setup, base, data.names):
        models["off-the-shelf"] = ready, f"{base}, as it was published"
    elif start := detect.bright_start(setup, data):
        models["bright-start"] = start, f"in place of an off-the-shelf model: {base}, trained here on bright images"
    if data.train is not None:
        for name, variant in detector_recipes.VARIANTS.items():
            models[name] = detect.fine_tuned(setup, data, name), variant.about
        for name in setup.synthesizers(SYNTHESIZERS):
            models[name] = _on_darkened(setup, data, name), ""
    usual = ["detr"] * (data.name != "scenes-night" and base != "detr")
    for name in dict.fromkeys([*usual, *filter(registry.is_detector, setup.rows)]):
        if ready := detect.off_the_shelf(setup, name, data.names):
            models[name] = ready, "off the shelf, answering with those of its classes that the data has"
        elif data.train is not None:
            models[name] = detect.fine_tuned(setup, data, name=name), "fine-tuned"
    return models | {guest.name: (detect.guest_detector(setup, guest, data), "") for guest in setup.guests("detector")}


def _nod(setup: Setup, data: BoxData) -> Table:
    lit = data.name == "scenes-night" or data.test.kind == "missing" or data.test.value.photos[0].extreme is not None
    columns, models = _OVERALL + _BY_LIGHT * lit, _models(setup, data)
    rows = []
    for name, (model, about) in models.items():
        kind = "control" if name == "bright-start" else model.kind if model else "retrained"
        rows.append(Row(name, _scored(setup, data, model, columns), kind, about))
    about = data.about
    if data.train is not None:
        about += (
            f" Every trained row is {detect.base_name(setup)}. A row named for a synthesizer is fine-tuned on bright "
            "images that it darkened, and sees no dark label."
        )
    if lit:
        about += " A condition's score ignores the other's objects; a gap is non-extreme less extreme."
    sources = [own for own in (data.train, data.test) if own]
    return Table("nod", data.name, about, columns, sources, rows, [data.coverage], _figures(setup, data, models, lit))


def _figures(
    setup: Setup, data: BoxData, models: dict[str, tuple[Trained[Any] | None, str]], lit: bool
) -> list[Figure]:
    known = {name: model for name, (model, _) in models.items() if model is not None}
    pair: dict[str, Trained[Any]] = {
        name: known[name] for name in ("off-the-shelf", "bright-start", "fine-tuned") if name in known
    }
    enhancing: dict[str, Trained[Any]] = {
        name: known[name] for name in ("unet-scratch", "unet-pretrained") if name in known
    }
    figures = [Figure(nod_figures.enhanced(setup, enhancing, data.test), list(enhancing))] if enhancing else []
    if lit and pair:
        results = {name: detect.detections(setup, model, data.test) for name, model in pair.items()}
        figures += [
            Figure(own, list(pair))
            for own in (nod_figures.curves(results, data.test), nod_figures.features(setup, pair, data.test))
        ]
    return figures


def nod(setup: Setup) -> list[Table]:
    return [_nod(setup, data) for data in box_data(setup)]


def shelf(setup: Setup) -> list[Table]:
    if (test := coco_photos(setup, "val")) is None:
        raise InputError(f"shelf needs instances_val2017.json and its images. {missing('coco')}")
    name, dark = setup.scale.detector or "detr", pooled_dark(setup)
    model = detect.off_the_shelf(setup, name, () if test.kind == "missing" else test.value.names)
    if model is None:
        raise InputError(f"{name} has no published weights. Use --set detector=detr, or hf:OWNER/NAME.")
    rows = []
    for row in ("clean", *setup.synthesizers(SYNTHESIZERS)):
        # As for every frozen test set, the darkening does not follow the run's seed.
        darkening = (
            None
            if row == "clean"
            else darkened.darkening(replace(setup, seed=0), row, dark, footage_at(test, None), None)
        )
        scores = detect.detection_scores(setup, detect.detections(setup, model, test, darkening), test)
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
