"""The tables about video instance segmentation."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from adapters import registry
from adapters.exchange import Given
from bench.data.types import Videos
from bench.experiments.types import RELEASED, Cells, Row, Table, cells, no_cells
from bench.pipeline import darkened, enhance, vis
from bench.pipeline.cache import Stage
from bench.pipeline.dark_data import DarkFootage, DarkTest, pooled_dark, real_dark_test
from bench.pipeline.labelled_data import scorable_vis_data, vis_data
from bench.pipeline.scores import scores_stage
from bench.pipeline.setup import Setup
from bench.pipeline.training import Trained
from bench.scoring.estimates import Estimate, Scores, mean_of

_SHORT = ("AP", "AP50", "AP75", "AR1", "AR10")
_FULL = ("AP", "AP50", "AP75", "APs", "APm", "APl", "AR1", "AR10")
_ON_CLEAN = {"AP_clean": "AP", "AP50_clean": "AP50"}
_UNLABELLED = "the test videos have no labels: upload the submission zip, or score a hold-out with --validation"


def genvis(setup: Setup) -> str:
    return f"genvis-{setup.backbones.cnn}"


def named_models(setup: Setup, dark: DarkFootage, *groups: Sequence[str], given: bool = True) -> list[Trained[Any]]:
    """Each group without and then with the ELVIS head, and any other model that --rows names.

    A file of results is `given` for one test set, so it cannot serve a table of several.
    """
    names = [name + head for group in groups for head in ("", "+elvis") for name in group]
    names += [name for name in registry.vis_models(setup.scale_name) if name in setup.rows and name not in names]
    names += [guest.name for guest in setup.guests("segmenter") if given or not isinstance(guest.origin, Given)]
    return [
        vis.authors_vis(setup, name) if name in setup.weights else vis.dark_trained(setup, name, dark) for name in names
    ]


def _model_row(model: Trained[Any], parts: Sequence[Cells]) -> Row:
    return Row(model.name, parts, model.kind)


def _clean_trained(setup: Setup) -> Trained[Any]:
    return vis.trained_vis(setup, genvis(setup), None)


def _clean_row(setup: Setup, parts: Sequence[Cells]) -> Row:
    return Row("clean", parts, "control", f"{genvis(setup)}, fine-tuned without darkening")


def _on_frozen_dark(setup: Setup, model: Trained[Any], columns: Sequence[str]) -> list[Cells]:
    data = vis_data(setup)
    test = darkened.frozen_dark(
        setup, data.test, model.test_side or setup.scale.test_side, resizing=vis.resizing_for(model)
    )
    if not data.labelled:
        return [no_cells(columns, _UNLABELLED)._replace(submission=vis.predictions(setup, model, test))]
    on_dark = cells(vis.vis_scores(setup, model, test), columns)
    if isinstance(model.model, Given):
        return [on_dark, no_cells(list(_ON_CLEAN), "a file of results is for the dark videos alone")]
    return [on_dark, Cells(_ON_CLEAN, vis.vis_scores(setup, model, data.test))]


def _frozen_dark_sources(setup: Setup) -> list[Stage[Any]]:
    data = vis_data(setup)
    return [data.train, darkened.frozen_dark(setup, data.test, setup.scale.test_side)]


def table1(setup: Setup) -> list[Table]:
    data, dark, (cnn, swin, vit) = vis_data(setup), pooled_dark(setup), setup.backbones
    groups = [f"minvis-{cnn}", f"genvis-{cnn}", f"dvis-{cnn}"], [f"minvis-{swin}", f"genvis-{swin}", f"dvis-{vit}"]
    rows = [_model_row(model, _on_frozen_dark(setup, model, _FULL)) for model in named_models(setup, dark, *groups)]
    rows.append(_clean_row(setup, _on_frozen_dark(setup, _clean_trained(setup), _FULL)))
    if setup.scale_name != "paper":  # there the start is the authors' checkpoint
        start = _on_frozen_dark(setup, vis.trained_vis(setup, genvis(setup), None, start_only=True), _FULL)
        rows.append(Row("start", start, "control", f"{genvis(setup)} before fine-tuning: the clean-trained start"))
    about = "Stand-in for YouTube-VIS. " * (data.name in ("davis", "scenes")) + (
        f"Trained on {data.name} darkened by ours, with profiles from {dark.name}. Tested on unseen {data.name} videos "
        "darkened the same way, once; the _clean columns are those videos as they are."
    )
    return [Table("table1", data.name, about, [*_FULL, *_ON_CLEAN], _frozen_dark_sources(setup), rows, [data.coverage])]


def real_dark_sources(setup: Setup, test: DarkTest) -> list[Stage[Any]]:
    return [vis_data(setup).train, test.dark, test.profiles_from.footage]


def table2(setup: Setup) -> list[Table]:
    test, (cnn, _, vit) = real_dark_test(setup), setup.backbones

    def scored(model: Trained[Any]) -> list[Cells]:
        return [cells(vis.vis_scores(setup, model, test.dark), _SHORT)]

    models = named_models(setup, test.profiles_from, [f"minvis-{cnn}", f"genvis-{cnn}", f"dvis-{cnn}", f"dvis-{vit}"])
    rows = [*(_model_row(model, scored(model)) for model in models), _clean_row(setup, scored(_clean_trained(setup)))]
    about = f"{test.about} Each video keeps {vis.TRACKS_KEPT} tracks."
    return [Table("table2", test.name, about, _SHORT, real_dark_sources(setup, test), rows, [test.coverage])]


def synthesizer_scores(setup: Setup, name: str, test: DarkTest) -> Stage[Scores]:
    return vis.vis_scores(setup, vis.dark_trained(setup, genvis(setup), test.profiles_from, name), test.dark)


def table3(setup: Setup) -> list[Table]:
    test = real_dark_test(setup)
    names = setup.synthesizers(("lv", "cui", "lin", "ours-random", "ours", "matched", *RELEASED))
    rows = [Row(name, [cells(synthesizer_scores(setup, name, test), _SHORT)]) for name in names]
    rows.append(_clean_row(setup, [cells(vis.vis_scores(setup, _clean_trained(setup), test.dark), _SHORT)]))
    about = f"{test.about} Every row is {genvis(setup)}."
    return [Table("table3", test.name, about, _SHORT, real_dark_sources(setup, test), rows, [test.coverage])]


def table_s1(setup: Setup) -> list[Table]:
    data, test, columns = vis_data(setup), real_dark_test(setup), ("Min", "Max", "Mean")

    def counted(videos: Stage[Videos]) -> Cells:
        def measure() -> Scores:
            counts = [len(video.tracks) for video in videos.value.videos]
            exact = {"Min": Estimate(min(counts), np.empty(0)), "Max": Estimate(max(counts), np.empty(0))}
            return exact | {"Mean": mean_of(counts, bounds=(0, np.inf))}

        return cells(scores_stage(setup, f"instances in {videos.label}", {"instances": 1}, [videos], measure), columns)

    own = counted(data.test) if data.labelled else no_cells(columns, "its test videos have no labels")
    rows = [Row(data.name, [own], "data"), Row(test.name, [counted(test.dark)], "data")]
    about = f"Annotated instances in each test video. {test.about}"
    return [Table("tableS1", data.name, about, columns, [data.test, test.dark], rows, [data.coverage, test.coverage])]


def table_s2(setup: Setup) -> list[Table]:
    test, name, columns = real_dark_test(setup), genvis(setup), (*_SHORT, "AR100")

    def scored(model: Trained[Any], videos: Stage[Videos]) -> list[Cells]:
        return [cells(vis.vis_scores(setup, model, videos, keep=100), columns)]

    rows = [_model_row(model, scored(model, test.dark)) for model in named_models(setup, test.profiles_from, [name])]
    released = f"{name}-clean" in setup.weights
    bright = vis.authors_vis(setup, name, f"{name}-clean") if released else _clean_trained(setup)
    about = f"{name} without dark training, on the bright frames"
    rows.append(Row("normal-light", scored(bright, test.bright), "rescored" if released else "control", about))
    about = f"{test.about} Each video keeps up to 100 tracks."
    return [Table("tableS2", test.name, about, columns, real_dark_sources(setup, test), rows, [test.coverage])]


def ready(setup: Setup) -> list[Table]:
    data, dark, base, rows = scorable_vis_data(setup), pooled_dark(setup), genvis(setup), []
    for name, entry in registry.READY_MODELS.items():
        model, unfit = vis.ready_vis(setup, name), no_cells(_SHORT, f"COCO's classes are not those of {data.name}")
        rows.append(Row(name, _on_frozen_dark(setup, model, _SHORT) if model else [unfit], "ready", entry.summary))
    two_steps = vis.enhance_first(setup, f"{enhance.ENHANCER}-then-{base}", dark, _clean_trained(setup))
    for model, about in (
        (two_steps, "enhance, then segment with the clean-trained model"),
        (vis.dark_trained(setup, base, dark), "trained on darkened video, as in Table 1"),
    ):
        rows.append(Row(model.name, _on_frozen_dark(setup, model, _SHORT), about=about))
    about = (
        f"Table 1's test videos: {data.name} darkened by ours, with profiles from {dark.name}. "
        "The _clean columns are those videos as they are, at the same size."
    )
    return [Table("ready", data.name, about, [*_SHORT, *_ON_CLEAN], _frozen_dark_sources(setup), rows, [data.coverage])]
