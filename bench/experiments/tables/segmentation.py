"""The experiments about video instance segmentation."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bench import data, scoring, tasks
from bench.experiments.experiment import Experiment
from bench.experiments.table import Cells, Row, Table, cells, no_cells, scored, trained_behind
from bench.runtime import methods
from darkbench_adapters.method import SEGMENTER
from darkbench_adapters.registry import HEAD_SUFFIX

if TYPE_CHECKING:
    from bench.stages.cache import Stage
    from bench.stages.run import Run
    from bench.training.models import TrainedModel

TOPIC = "Video instance segmentation"

_SHORT = ("AP", "AP50", "AP75", "AR1", "AR10")
_FULL = ("AP", "AP50", "AP75", "APs", "APm", "APl", "AR1", "AR10")
_ON_CLEAN = {"AP_clean": "AP", "AP50_clean": "AP50"}
_UNLABELLED = "the test videos have no labels: upload the submission zip, or score a hold-out with --validation"


def genvis(run: Run) -> str:
    """Return the name of the model that judges synthesizers."""
    return f"genvis-{run.backbones.cnn}"


def with_and_without_head(*groups: Sequence[str]) -> list[str]:
    """Return the names of each group without the ELVIS head, and then with it."""
    return [name + head for group in groups for head in ("", HEAD_SUFFIX) for name in group]


def _at_this_scale(run: Run, names: Sequence[str]) -> list[str]:
    """Return the names without those of models on a transformer, where the scale leaves these to --rows."""
    on_transformers = (f"-{run.backbones.swin}", f"-{run.backbones.vit}")
    return [
        name
        for name in names
        if run.scale.has_transformers or not name.removesuffix(HEAD_SUFFIX).endswith(on_transformers)
    ]


def segmenters(
    run: Run, dark: data.DarkFootage, usual: Sequence[str], *, one_test_set: bool = True
) -> dict[str, TrainedModel[Any] | None]:
    """Return a table's usual models and any other that --rows names. One whose classes do not fit the data is None.

    A file of results answers for one test set, so it cannot serve a table of several.
    """
    named = [method for method in run.named_methods(SEGMENTER) if one_test_set or not method.is_results_file]
    models: dict[str, TrainedModel[Any] | None] = {}
    for name in dict.fromkeys([*_at_this_scale(run, usual), *(method.name for method in named)]):
        if name in run.weights:
            models[name] = tasks.authors_segmenter(run, name)
        elif methods.model(name, run.scale).knows_coco:
            models[name] = tasks.coco_segmenter(run, name)
        else:
            models[name] = tasks.dark_trained_segmenter(run, name, dark)
    return models


def unfit_row(run: Run, name: str, columns: Sequence[str]) -> Row:
    """Return the empty row of a model that knows only COCO's classes."""
    return Row(name, [no_cells(columns, f"COCO's classes are not those of {data.vis_data(run).name}")], "ready")


def clean_trained(run: Run) -> TrainedModel[Any]:
    """Return the control that is fine-tuned without darkening."""
    return tasks.clean_trained_segmenter(run, genvis(run))


def plain_rivals(run: Run, cells_of: Callable[[TrainedModel[Any]], Sequence[Cells]]) -> list[Row]:
    """Return the control rows `clean` and `brightened`, with the cells that `cells_of` gives for a model."""
    clean = clean_trained(run)
    brightened = tasks.brightened(run, clean, data.footage_of(data.vis_data(run).train))
    about_gain = "clean, after one gain for each video that brings it to the mean of the bright training videos"
    return [
        Row("clean", cells_of(clean), "control", f"{genvis(run)}, fine-tuned without darkening"),
        Row("brightened", cells_of(brightened), "control", about_gain),
    ]


def _enhanced_rows(
    run: Run, dark: data.DarkFootage, cells_of: Callable[[TrainedModel[Any]], Sequence[Cells]]
) -> list[Row]:
    """Return a row for each ENHANCER-then-SEGMENTER that --rows names."""
    rows = []
    for enhancer, name in run.named_pipelines(SEGMENTER):
        if segmenter := tasks.daylight_segmenter(run, name):
            model = tasks.enhance_first(run, dark, segmenter, enhancer)
            rows.append(Row(model.name, cells_of(model), model.kind, f"behind {tasks.about_enhancer(run, enhancer)}"))
        else:
            rows.append(unfit_row(run, f"{enhancer}{methods.THEN}{name}", _SHORT))
    return rows


def _on_frozen_dark(run: Run, model: TrainedModel[Any], columns: Sequence[str]) -> list[Cells]:
    """Return a model's cells on the darkened test videos, and on the same videos as they are."""
    videos = data.vis_data(run)
    dark_test = tasks.frozen_test_set(run, model)
    if not videos.labelled:
        submission = tasks.predictions(run, tasks.VIS, model, dark_test)
        trained = trained_behind(run, tasks.VIS, model, dark_test)
        return [no_cells(columns, _UNLABELLED)._replace(submission=submission, trained=trained)]
    on_dark = scored(run, tasks.VIS, model, dark_test, columns)
    if model.is_results_file:
        return [*on_dark, no_cells(_ON_CLEAN, "a file of results is for the dark videos alone")]
    return [*on_dark, *scored(run, tasks.VIS, model, videos.test, _ON_CLEAN)]


def _frozen_dark_row(run: Run, name: str, model: TrainedModel[Any] | None, columns: Sequence[str]) -> Row:
    return Row(name, _on_frozen_dark(run, model, columns), model.kind) if model else unfit_row(run, name, columns)


def _frozen_dark_table(run: Run, about: str, columns: Sequence[str], rows: Sequence[Row]) -> Table:
    videos = data.vis_data(run)
    sources = [videos.train, tasks.frozen_test_set(run)]
    return Table(videos.name, about, [*columns, *_ON_CLEAN], rows, sources, [videos.coverage])


def _table1(run: Run) -> list[Table]:
    videos = data.vis_data(run)
    dark = data.pooled_dark(run)
    cnn, swin, vit = run.backbones
    usual = with_and_without_head(
        [f"minvis-{cnn}", f"genvis-{cnn}", f"dvis-{cnn}"], [f"minvis-{swin}", f"genvis-{swin}", f"dvis-{vit}"]
    )
    rows = [_frozen_dark_row(run, name, model, _FULL) for name, model in segmenters(run, dark, usual).items()]
    rows += plain_rivals(run, lambda model: _on_frozen_dark(run, model, _FULL))
    if start := tasks.segmenter_start(run, genvis(run)):
        about_start = f"{genvis(run)} before fine-tuning: the clean-trained start"
        rows.append(Row("start", _on_frozen_dark(run, start, _FULL), "control", about_start))
    about = (
        f"Trained on {videos.name} darkened by ours, with profiles from {dark.name}. Tested on unseen {videos.name} "
        "videos darkened the same way, once; the _clean columns are those videos as they are."
    )
    if videos.is_stand_in:
        about = f"Stand-in for YouTube-VIS. {about}"
    return [_frozen_dark_table(run, about, _FULL, rows)]


def real_dark_sources(run: Run, test: data.DarkTest) -> list[Stage[Any]]:
    """Return the data that all rows on real dark video share."""
    return [data.vis_data(run).train, test.dark, test.profiles_from.footage]


def _real_dark_rows(run: Run, usual: Sequence[str], columns: Sequence[str], keep: int | None = None) -> list[Row]:
    test = data.real_dark_test(run)
    return [
        Row(name, scored(run, tasks.VIS, model, test.dark, columns, keep=keep), model.kind)
        if model
        else unfit_row(run, name, columns)
        for name, model in segmenters(run, test.profiles_from, usual).items()
    ]


def _real_dark_rivals(run: Run) -> list[Row]:
    return plain_rivals(run, lambda model: scored(run, tasks.VIS, model, data.real_dark_test(run).dark, _SHORT))


def _real_dark_table(run: Run, about: str, columns: Sequence[str], rows: Sequence[Row]) -> Table:
    test = data.real_dark_test(run)
    return Table(test.name, f"{test.about} {about}", columns, rows, real_dark_sources(run, test), [test.coverage])


def _table2(run: Run) -> list[Table]:
    cnn, _, vit = run.backbones
    usual = with_and_without_head([f"minvis-{cnn}", f"genvis-{cnn}", f"dvis-{cnn}", f"dvis-{vit}"])
    rows = _real_dark_rows(run, usual, _SHORT)
    rows += _real_dark_rivals(run)
    test = data.real_dark_test(run)
    rows += _enhanced_rows(run, test.profiles_from, lambda model: scored(run, tasks.VIS, model, test.dark, _SHORT))
    return [_real_dark_table(run, f"Each video keeps {tasks.TRACKS_KEPT} tracks.", _SHORT, rows)]


def synthesizer_cells(run: Run, synthesizer: str, columns: Sequence[str]) -> list[Cells]:
    """Return the scores on real dark video of GenVIS, trained with one synthesizer."""
    test = data.real_dark_test(run)
    model = tasks.dark_trained_segmenter(run, genvis(run), test.profiles_from, synthesizer)
    return scored(run, tasks.VIS, model, test.dark, columns)


def _table3(run: Run) -> list[Table]:
    synthesizers = run.synthesizers(("lv", "cui", "lin", "ours-random", "ours", "matched"))
    rows = [Row(name, synthesizer_cells(run, name, _SHORT)) for name in synthesizers]
    rows += _real_dark_rivals(run)
    return [_real_dark_table(run, f"Every row is {genvis(run)}.", _SHORT, rows)]


def _instance_counts(run: Run, videos: Stage[data.Videos]) -> Stage[scoring.Scores]:
    def measure() -> scoring.Scores:
        counts = [len(video.tracks) for video in videos.value.videos]
        return {
            "Min": scoring.exact(min(counts)),
            "Max": scoring.exact(max(counts)),
            "Mean": scoring.mean_of(counts, bounds=(0, math.inf)),
        }

    return scoring.scores_stage(run, f"instances in {videos.label}", {"instances": 1}, [videos], measure)


def _table_s1(run: Run) -> list[Table]:
    videos = data.vis_data(run)
    real = data.real_dark_test(run)
    columns = ("Min", "Max", "Mean")
    if videos.labelled:
        synthetic_counts = cells(_instance_counts(run, videos.test), columns)
    else:
        synthetic_counts = no_cells(columns, "its test videos have no labels")
    rows = [
        Row(videos.name, [synthetic_counts], "data"),
        Row(real.name, [cells(_instance_counts(run, real.dark), columns)], "data"),
    ]
    about = f"Annotated instances in each test video. {real.about}"
    return [Table(videos.name, about, columns, rows, [videos.test, real.dark], [videos.coverage, real.coverage])]


def _table_s2(run: Run) -> list[Table]:
    name = genvis(run)
    columns = (*_SHORT, "AR100")
    rows = _real_dark_rows(run, with_and_without_head([name]), columns, keep=100)
    is_released = f"{name}-clean" in run.weights
    model = tasks.authors_segmenter(run, name, f"{name}-clean") if is_released else clean_trained(run)
    on_bright = scored(run, tasks.VIS, model, data.real_dark_test(run).bright, columns, keep=100)
    about = f"{name} without dark training, on the bright frames"
    rows.append(Row("normal-light", on_bright, "rescored" if is_released else "control", about))
    return [_real_dark_table(run, "Each video keeps up to 100 tracks.", columns, rows)]


def _ready(run: Run) -> list[Table]:
    videos = data.scorable_vis_data(run)
    dark = data.pooled_dark(run)
    rows = []
    for method in methods.model_methods():
        if method.role == SEGMENTER and method.knows_coco:
            row = _frozen_dark_row(run, method.name, tasks.coco_segmenter(run, method.name), _SHORT)
            rows.append(row._replace(about=method.summary))
    baselines = {
        "enhance, then segment with the clean-trained model": tasks.enhance_first(run, dark, clean_trained(run)),
        "trained on darkened video, as in Table 1": tasks.dark_trained_segmenter(run, genvis(run), dark),
    }
    rows += [Row(model.name, _on_frozen_dark(run, model, _SHORT), about=about) for about, model in baselines.items()]
    usual = {row.name for row in rows}
    named = _enhanced_rows(run, dark, lambda model: _on_frozen_dark(run, model, _SHORT))
    rows += [row for row in named if row.name not in usual]
    about = (
        f"Table 1's test videos: {videos.name} darkened by ours, with profiles from {dark.name}. "
        "The _clean columns are those videos as they are, at the same size."
    )
    return [_frozen_dark_table(run, about, _SHORT, rows)]


def _export(run: Run, test: Stage[data.Videos], folder: Path) -> data.Coverage:
    tasks.export_test_set(run, tasks.VIS, test, folder)
    return test.value.coverage(test.label)


def _export_frozen_dark(run: Run, folder: Path) -> data.Coverage:
    return _export(run, tasks.frozen_test_set(run), folder)


def _export_real_dark(run: Run, folder: Path) -> data.Coverage:
    return _export(run, data.real_dark_test(run).dark, folder)


EXPERIMENTS = (
    Experiment(
        name="table1",
        topic=TOPIC,
        title="VIS methods with and without the ELVIS head, on synthetic dark video",
        question="Does the ELVIS head help a segmenter on video that was darkened as its training video was?",
        tables=_table1,
        export=_export_frozen_dark,
    ),
    Experiment(
        name="table2",
        topic=TOPIC,
        title="The same methods on real dark video",
        question="Does the ELVIS head help a segmenter on real dark video?",
        tables=_table2,
        export=_export_real_dark,
    ),
    Experiment(
        name="table3",
        topic=TOPIC,
        title="Synthesizers, judged by GenVIS on real dark video",
        question="Which synthesizer best prepares a segmenter for real dark video?",
        tables=_table3,
    ),
    Experiment(
        name="tableS1",
        topic=TOPIC,
        title="Instances in each test video",
        question="How crowded are the test videos?",
        tables=_table_s1,
    ),
    Experiment(
        name="tableS2",
        topic=TOPIC,
        title="GenVIS on real dark video, keeping 100 tracks",
        question="How do the scores on real dark video change when a video may keep 100 tracks?",
        tables=_table_s2,
        export=_export_real_dark,
    ),
    Experiment(
        name="ready",
        topic=TOPIC,
        title="A segmenter that needs no training, and enhancing first",
        question="Can a ready-made segmenter, or enhancing first, take the place of training on dark video?",
        tables=_ready,
    ),
)
