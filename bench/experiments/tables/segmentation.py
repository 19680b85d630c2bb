"""The tables about video instance segmentation."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bench.data.dark_sets import DarkFootage, DarkTest, pooled_dark, real_dark_test
from bench.data.types import Videos
from bench.data.video_sets import scorable_vis_data, vis_data
from bench.experiments.table import RELEASED, Cells, Row, Table, cells, no_cells
from bench.scoring.estimates import Estimate, Scores, mean_of
from bench.scoring.score_stages import scores_stage
from bench.stages.cache import Stage
from bench.stages.run import Run
from bench.synthesis import darkening
from bench.tasks import old_enhance, old_vis
from bench.training.models import TrainedModel
from darkbench_adapters import registry
from darkbench_adapters.plugins.external import ResultsFile

_SHORT = ("AP", "AP50", "AP75", "AR1", "AR10")
_FULL = ("AP", "AP50", "AP75", "APs", "APm", "APl", "AR1", "AR10")
_ON_CLEAN = {"AP_clean": "AP", "AP50_clean": "AP50"}
_UNLABELLED = "the test videos have no labels: upload the submission zip, or score a hold-out with --validation"


def genvis(run: Run) -> str:
    return f"genvis-{run.backbones.cnn}"


def named_models(run: Run, dark: DarkFootage, *groups: Sequence[str], given: bool = True) -> list[TrainedModel[Any]]:
    """Each group without and then with the ELVIS head, and any other model that --rows names.

    A file of results is `given` for one test set, so it cannot serve a table of several.
    """
    names = [name + head for group in groups for head in ("", "+elvis") for name in group]
    names += [name for name in registry.vis_models(run.scale.name) if name in run.rows and name not in names]
    names += [guest.name for guest in run.guests("segmenter") if given or not isinstance(guest.origin, ResultsFile)]
    return [
        old_vis.authors_vis(run, name) if name in run.weights else old_vis.dark_trained(run, name, dark)
        for name in names
    ]


def _model_row(model: TrainedModel[Any], parts: Sequence[Cells]) -> Row:
    return Row(model.name, parts, model.kind)


def _clean_trained(run: Run) -> TrainedModel[Any]:
    return old_vis.trained_vis(run, genvis(run), None)


def _clean_row(run: Run, parts: Sequence[Cells]) -> Row:
    return Row("clean", parts, "control", f"{genvis(run)}, fine-tuned without darkening")


def _on_frozen_dark(run: Run, model: TrainedModel[Any], columns: Sequence[str]) -> list[Cells]:
    data = vis_data(run)
    test = darkening.frozen_dark(
        run, data.test, model.test_side or run.settings.test_side, resizing=old_vis.resizing_for(model)
    )
    if not data.labelled:
        return [no_cells(columns, _UNLABELLED)._replace(submission=old_vis.predictions(run, model, test))]
    on_dark = cells(old_vis.vis_scores(run, model, test), columns)
    if isinstance(model.model, ResultsFile):
        return [on_dark, no_cells(list(_ON_CLEAN), "a file of results is for the dark videos alone")]
    return [on_dark, Cells(_ON_CLEAN, old_vis.vis_scores(run, model, data.test))]


def _frozen_dark_sources(run: Run) -> list[Stage[Any]]:
    data = vis_data(run)
    return [data.train, darkening.frozen_dark(run, data.test, run.settings.test_side)]


def table1(run: Run) -> list[Table]:
    data, dark, (cnn, swin, vit) = vis_data(run), pooled_dark(run), run.backbones
    groups = [f"minvis-{cnn}", f"genvis-{cnn}", f"dvis-{cnn}"], [f"minvis-{swin}", f"genvis-{swin}", f"dvis-{vit}"]
    rows = [_model_row(model, _on_frozen_dark(run, model, _FULL)) for model in named_models(run, dark, *groups)]
    rows.append(_clean_row(run, _on_frozen_dark(run, _clean_trained(run), _FULL)))
    if run.scale.name != "paper":  # there the start is the authors' checkpoint
        start = _on_frozen_dark(run, old_vis.trained_vis(run, genvis(run), None, start_only=True), _FULL)
        rows.append(Row("start", start, "control", f"{genvis(run)} before fine-tuning: the clean-trained start"))
    about = "Stand-in for YouTube-VIS. " * (data.name in ("davis", "scenes")) + (
        f"Trained on {data.name} darkened by ours, with profiles from {dark.name}. Tested on unseen {data.name} videos "
        "darkened the same way, once; the _clean columns are those videos as they are."
    )
    return [Table("table1", data.name, about, [*_FULL, *_ON_CLEAN], _frozen_dark_sources(run), rows, [data.coverage])]


def real_dark_sources(run: Run, test: DarkTest) -> list[Stage[Any]]:
    return [vis_data(run).train, test.dark, test.profiles_from.footage]


def table2(run: Run) -> list[Table]:
    test, (cnn, _, vit) = real_dark_test(run), run.backbones

    def scored(model: TrainedModel[Any]) -> list[Cells]:
        return [cells(old_vis.vis_scores(run, model, test.dark), _SHORT)]

    models = named_models(run, test.profiles_from, [f"minvis-{cnn}", f"genvis-{cnn}", f"dvis-{cnn}", f"dvis-{vit}"])
    rows = [*(_model_row(model, scored(model)) for model in models), _clean_row(run, scored(_clean_trained(run)))]
    about = f"{test.about} Each video keeps {old_vis.TRACKS_KEPT} tracks."
    return [Table("table2", test.name, about, _SHORT, real_dark_sources(run, test), rows, [test.coverage])]


def synthesizer_scores(run: Run, name: str, test: DarkTest) -> Stage[Scores]:
    return old_vis.vis_scores(run, old_vis.dark_trained(run, genvis(run), test.profiles_from, name), test.dark)


def table3(run: Run) -> list[Table]:
    test = real_dark_test(run)
    names = run.synthesizers(("lv", "cui", "lin", "ours-random", "ours", "matched", *RELEASED))
    rows = [Row(name, [cells(synthesizer_scores(run, name, test), _SHORT)]) for name in names]
    rows.append(_clean_row(run, [cells(old_vis.vis_scores(run, _clean_trained(run), test.dark), _SHORT)]))
    about = f"{test.about} Every row is {genvis(run)}."
    return [Table("table3", test.name, about, _SHORT, real_dark_sources(run, test), rows, [test.coverage])]


def table_s1(run: Run) -> list[Table]:
    data, test, columns = vis_data(run), real_dark_test(run), ("Min", "Max", "Mean")

    def counted(videos: Stage[Videos]) -> Cells:
        def measure() -> Scores:
            counts = [len(video.tracks) for video in videos.value.videos]
            exact = {"Min": Estimate(min(counts), np.empty(0)), "Max": Estimate(max(counts), np.empty(0))}
            return exact | {"Mean": mean_of(counts, bounds=(0, np.inf))}

        return cells(scores_stage(run, f"instances in {videos.label}", {"instances": 1}, [videos], measure), columns)

    own = counted(data.test) if data.labelled else no_cells(columns, "its test videos have no labels")
    rows = [Row(data.name, [own], "data"), Row(test.name, [counted(test.dark)], "data")]
    about = f"Annotated instances in each test video. {test.about}"
    return [Table("tableS1", data.name, about, columns, [data.test, test.dark], rows, [data.coverage, test.coverage])]


def table_s2(run: Run) -> list[Table]:
    test, name, columns = real_dark_test(run), genvis(run), (*_SHORT, "AR100")

    def scored(model: TrainedModel[Any], videos: Stage[Videos]) -> list[Cells]:
        return [cells(old_vis.vis_scores(run, model, videos, keep=100), columns)]

    rows = [_model_row(model, scored(model, test.dark)) for model in named_models(run, test.profiles_from, [name])]
    released = f"{name}-clean" in run.weights
    bright = old_vis.authors_vis(run, name, f"{name}-clean") if released else _clean_trained(run)
    about = f"{name} without dark training, on the bright frames"
    rows.append(Row("normal-light", scored(bright, test.bright), "rescored" if released else "control", about))
    about = f"{test.about} Each video keeps up to 100 tracks."
    return [Table("tableS2", test.name, about, columns, real_dark_sources(run, test), rows, [test.coverage])]


def ready(run: Run) -> list[Table]:
    data, dark, base, rows = scorable_vis_data(run), pooled_dark(run), genvis(run), []
    for name, entry in registry.READY_MODELS.items():
        model, unfit = old_vis.ready_vis(run, name), no_cells(_SHORT, f"COCO's classes are not those of {data.name}")
        rows.append(Row(name, _on_frozen_dark(run, model, _SHORT) if model else [unfit], "ready", entry.summary))
    two_steps = old_vis.enhance_first(run, f"{old_enhance.ENHANCER}-then-{base}", dark, _clean_trained(run))
    for model, about in (
        (two_steps, "enhance, then segment with the clean-trained model"),
        (old_vis.dark_trained(run, base, dark), "trained on darkened video, as in Table 1"),
    ):
        rows.append(Row(model.name, _on_frozen_dark(run, model, _SHORT), about=about))
    about = (
        f"Table 1's test videos: {data.name} darkened by ours, with profiles from {dark.name}. "
        "The _clean columns are those videos as they are, at the same size."
    )
    return [Table("ready", data.name, about, [*_SHORT, *_ON_CLEAN], _frozen_dark_sources(run), rows, [data.coverage])]
