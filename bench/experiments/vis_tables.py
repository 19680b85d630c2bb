"""The tables about video instance segmentation."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from adapters import registry
from adapters.errors import InputError
from bench.data.types import Videos
from bench.experiments.types import Cells, Kind, Row, Table, cells
from bench.pipeline import enhance, profiles, sources, vis
from bench.pipeline.cache import Stage
from bench.pipeline.scores import scores_stage
from bench.pipeline.setup import Setup
from bench.pipeline.sources import DarkFootage
from bench.pipeline.training import Trained
from bench.scoring.estimates import Estimate, Scores, mean_of

SHORT = ("AP", "AP50", "AP75", "AR1", "AR10")
_FULL = ("AP", "AP50", "AP75", "APs", "APm", "APl", "AR1", "AR10")
_CLEAN = ("AP", "AP50")
_UNLABELLED = "the test videos have no labels: upload the submission zip, or score a hold-out with --validation"


def genvis(setup: Setup) -> str:
    return f"genvis-{registry.BACKBONES[setup.scale_name].cnn}"


def dark_trained(setup: Setup, name: str, dark: DarkFootage, synthesizer: str = "ours") -> Trained[Any]:
    return vis.trained_vis(setup, name, profiles.darkening(setup, synthesizer, dark, shrunk=True))


def _model(setup: Setup, name: str, dark: DarkFootage) -> Trained[Any]:
    return vis.authors_vis(setup, name) if name in setup.weights else dark_trained(setup, name, dark)


def _kind(model: Trained[Any]) -> Kind:
    return "rescored" if model.imported else "retrained"


def _with_and_without_head(setup: Setup, *groups: Sequence[str]) -> list[str]:
    """The table's own models, then those that were asked for by name."""
    names = [name + head for group in groups for head in ("", "+elvis") for name in group]
    names += [name for name in setup.rows if name in registry.vis_models(setup.scale_name) and name not in names]
    return [name for name in names if setup.wants(name)]


def table1(setup: Setup) -> list[Table]:
    data, dark = sources.vis_data(setup), sources.pooled_dark(setup)
    cnn, swin, vit = registry.BACKBONES[setup.scale_name]

    def row(name: str, model: Trained[Any], kind: Kind, about: str = "") -> Row:
        test = profiles.frozen_dark(setup, data.test, model.test_side or setup.scale.test_side)
        if not data.labelled:
            empty = Cells({column: column for column in _FULL}, None, _UNLABELLED)
            return Row(name, [empty], kind, about, vis.predictions(setup, model, test))
        on_dark, on_clean = (vis.vis_scores(setup, model, videos) for videos in (test, data.test))
        return Row(name, [cells(on_dark, _FULL), cells(on_clean, _CLEAN, "_clean")], kind, about)

    names = _with_and_without_head(
        setup,
        [f"minvis-{cnn}", f"genvis-{cnn}", f"dvis-{cnn}"],
        [f"minvis-{swin}", f"genvis-{swin}", f"dvis-{vit}"],
    )
    rows = [row(name, model := _model(setup, name, dark), _kind(model)) for name in names]
    if setup.wants("clean"):
        rows.append(
            row(
                "clean",
                vis.trained_vis(setup, genvis(setup), None),
                "control",
                f"{genvis(setup)}, fine-tuned without darkening",
            )
        )
    if setup.wants("start") and setup.scale_name != "paper":  # there the start is the authors' checkpoint
        start = vis.trained_vis(setup, genvis(setup), None, start_only=True)
        rows.append(row("start", start, "control", f"{genvis(setup)} before fine-tuning: the clean-trained start"))
    about = (
        f"Trained on {data.name} darkened by ours, with profiles from {dark.name}. Tested on unseen {data.name} videos "
        "darkened the same way, once; the _clean columns are those videos as they are."
    )
    columns = [*_FULL, *(f"{name}_clean" for name in _CLEAN)]
    return [Table("table1", data.name, about, columns, [data.train, data.test, dark.footage], rows)]


def _on_real_dark(
    setup: Setup, name: str, test: sources.DarkTest, columns: Sequence[str], rows: list[Row], about: str = ""
) -> list[Table]:
    shared = [sources.vis_data(setup).train, test.dark, test.profiles_from.footage]
    return [Table(name, test.name, f"{test.about} {about}".strip(), columns, shared, rows)]


def clean_control(setup: Setup, test: sources.DarkTest) -> list[Row]:
    if not setup.wants("clean"):
        return []
    scores = vis.vis_scores(setup, vis.trained_vis(setup, genvis(setup), None), test.dark)
    return [Row("clean", [cells(scores, SHORT)], "control", f"{genvis(setup)}, fine-tuned without darkening")]


def table2(setup: Setup) -> list[Table]:
    test, (cnn, _, vit) = sources.real_dark_test(setup), registry.BACKBONES[setup.scale_name]
    names = _with_and_without_head(setup, [f"minvis-{cnn}", f"genvis-{cnn}", f"dvis-{cnn}", f"dvis-{vit}"])
    models = [_model(setup, name, test.profiles_from) for name in names]
    rows = [Row(model.name, [cells(vis.vis_scores(setup, model, test.dark), SHORT)], _kind(model)) for model in models]
    return _on_real_dark(setup, "table2", test, SHORT, rows + clean_control(setup, test), "Each video keeps 10 tracks.")


def synthesizer_scores(setup: Setup, name: str, test: sources.DarkTest) -> Stage[Scores]:
    return vis.vis_scores(setup, dark_trained(setup, genvis(setup), test.profiles_from, name), test.dark)


def table3(setup: Setup) -> list[Table]:
    test = sources.real_dark_test(setup)
    names = [name for name in ("lv", "cui", "lin", "ours-random", "ours") if setup.wants(name)]
    rows = [Row(name, [cells(synthesizer_scores(setup, name, test), SHORT)]) for name in names]
    return _on_real_dark(
        setup, "table3", test, SHORT, rows + clean_control(setup, test), f"Every row is {genvis(setup)}."
    )


def table_s2(setup: Setup) -> list[Table]:
    test, name, columns = sources.real_dark_test(setup), genvis(setup), (*SHORT, "AR100")
    models = [_model(setup, own, test.profiles_from) for own in _with_and_without_head(setup, [name])]
    rows = [
        Row(model.name, [cells(vis.vis_scores(setup, model, test.dark, 100), columns)], _kind(model))
        for model in models
    ]
    if setup.wants("normal-light"):
        released = f"{name}-clean"
        model = (
            vis.authors_vis(setup, name, released) if released in setup.weights else vis.trained_vis(setup, name, None)
        )
        scores = vis.vis_scores(setup, model, test.bright, 100)
        rows.append(
            Row(
                "normal-light",
                [cells(scores, columns)],
                "control",
                f"{name} without dark training, on the bright frames",
            )
        )
    return _on_real_dark(setup, "tableS2", test, columns, rows, "Each video keeps up to 100 tracks.")


def table_s1(setup: Setup) -> list[Table]:
    data, test, columns = sources.vis_data(setup), sources.real_dark_test(setup), ("Min", "Max", "Mean")

    def row(name: str, videos: Stage[Videos]) -> Row:
        def measure() -> Scores:
            counts = [len(video.tracks) for video in videos.value.videos]
            exact = {"Min": Estimate(min(counts), np.empty(0)), "Max": Estimate(max(counts), np.empty(0))}
            return exact | {"Mean": mean_of(counts, bounds=(0, np.inf))}

        return Row(
            name,
            [
                cells(
                    scores_stage(setup, f"instances in {videos.label}", {"instances": 1}, [videos], measure),
                    columns,
                )
            ],
            "data",
        )

    unlabelled = Row(
        data.name, [Cells({name: name for name in columns}, None, "its test videos have no labels")], "data"
    )
    rows = [row(data.name, data.test) if data.labelled else unlabelled, row(test.name, test.dark)]
    return [
        Table(
            "tableS1",
            data.name,
            f"Annotated instances in each test video. {test.about}",
            columns,
            [data.test, test.dark],
            rows,
        )
    ]


def ready(setup: Setup) -> list[Table]:
    data, dark = sources.vis_data(setup), sources.pooled_dark(setup)
    if not data.labelled:
        raise InputError(f"{setup.data[data.name]}: {_UNLABELLED}.")
    test = profiles.frozen_dark(setup, data.test, setup.scale.test_side)
    rows = []
    for name in filter(setup.wants, registry.READY_MODELS):
        if (model := vis.ready_vis(setup, name)) is None:
            rows.append(
                Row(
                    name,
                    [Cells({own: own for own in SHORT}, None, f"COCO's classes are not those of {data.name}")],
                    "ready",
                )
            )
            continue
        on_dark, on_clean = (vis.vis_scores(setup, model, videos) for videos in (test, data.test))
        rows.append(
            Row(
                name,
                [cells(on_dark, SHORT), cells(on_clean, _CLEAN, "_clean")],
                "ready",
                registry.READY_MODELS[name].summary,
            )
        )
    if setup.wants(name := f"{enhance.ENHANCER}-then-{genvis(setup)}"):
        model = vis.enhance_first(setup, name, dark, vis.trained_vis(setup, genvis(setup), None))
        rows.append(
            Row(
                name,
                [cells(vis.vis_scores(setup, model, test), SHORT)],
                about="enhance, then segment with the clean-trained model",
            )
        )
    if setup.wants(genvis(setup)):
        scores = vis.vis_scores(setup, dark_trained(setup, genvis(setup), dark), test)
        rows.append(Row(genvis(setup), [cells(scores, SHORT)], about="trained on darkened video, as in Table 1"))
    about = f"Table 1's test videos: {data.name} darkened by ours, with profiles from {dark.name}."
    return [
        Table(
            "ready",
            data.name,
            about,
            [*SHORT, *(f"{name}_clean" for name in _CLEAN)],
            [data.train, test],
            rows,
        )
    ]
