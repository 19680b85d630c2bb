"""The experiments that the papers lack: score against darkness, and transfer between synthesizers."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from bench import data, scoring, synthesis, tasks
from bench.experiments.experiment import Experiment
from bench.experiments.table import SYNTHESIZERS, Cells, Row, Table, cells, scored
from bench.experiments.tables.segmentation import TOPIC, clean_trained, genvis, plain_rivals, segmenters, unfit_row
from darkbench_adapters.registry import HEAD_SUFFIX

if TYPE_CHECKING:
    from bench.stages.cache import Stage
    from bench.stages.run import Run
    from bench.training.models import TrainedModel

# A profile of ELVIS's model. Each sweep changes one part of it.
_MILD = {
    "exposure": -2,
    "shot_gain": 0.5,
    "read_sigma": 0.005,
    "quant_range": 0,
    "band_sigma": 0,
    "band_axis": "rows",
    "blur_sigma_x": 0,
    "blur_sigma_y": 0,
    "blur_angle": 0,
}


class _Sweep(NamedTuple):
    axis: str
    parameters: tuple[str, ...]
    levels: tuple[float, ...]
    unit: str


_SWEEPS = (
    _Sweep("exposure", ("exposure",), (-1, -2, -3, -4, -5), "in stops"),
    _Sweep("noise", ("read_sigma",), (0.005, 0.02, 0.05, 0.1), "the read noise's deviation, as a share of full scale"),
    _Sweep(
        "blur",
        ("blur_sigma_x", "blur_sigma_y"),
        (0, 4, 8, 16),
        "a Gaussian's deviation, in pixels at a short side of 360",
    ),
)


def _sweep_scores(
    run: Run, model: TrainedModel[Any], clean_test: Stage[data.Videos], dark_tests: Mapping[str, Stage[data.Videos]]
) -> Stage[scoring.Scores]:
    """Return the stage with a model's AP at each level, and the share of its clean AP that it keeps there."""

    def scores_on(test: Stage[data.Videos]) -> Stage[scoring.Scores]:
        return tasks.scores(run, tasks.VIS, tasks.predictions(run, tasks.VIS, model, test), test)

    clean = scores_on(clean_test)
    by_level = {level: scores_on(test) for level, test in dark_tests.items()}

    def measure() -> scoring.Scores:
        clean_ap = clean.value["AP"]
        dark_aps = {level: scores.value["AP"] for level, scores in by_level.items()}
        return {
            "AP_mean": scoring.over_seeds(list(dark_aps.values())),
            "AP_clean": clean_ap,
            **{f"AP {level}": ap for level, ap in dark_aps.items()},
            **{f"kept {level}": ap.percent_of(clean_ap) for level, ap in dark_aps.items()},
        }

    label = f"{clean.label}, over {', '.join(by_level)}"
    return scoring.scores_stage(run, label, {"sweep": list(by_level)}, [clean, *by_level.values()], measure)


def _swept_models(run: Run, dark: data.DarkFootage) -> dict[str, tuple[TrainedModel[Any] | None, str]]:
    """Return each row's model and its description."""
    name = genvis(run)
    named = segmenters(run, dark, [], one_test_set=False)
    return {
        "clean-trained": (clean_trained(run), f"{name}, fine-tuned without darkening"),
        "dark-trained": (tasks.dark_trained_segmenter(run, name, dark), "the same, on video darkened by ours"),
        "elvis": (tasks.dark_trained_segmenter(run, name + HEAD_SUFFIX, dark), "dark-trained, with the ELVIS head"),
        "enhance-first": (tasks.enhance_first(run, dark, clean_trained(run)), "SDSD-Net, then the clean-trained model"),
        **{row: (model, "") for row, model in named.items()},
    }


def _sweep_table(run: Run, sweep: _Sweep) -> Table:
    videos = data.scorable_vis_data(run)
    dark = data.pooled_dark(run)
    tests = {}
    for level in sweep.levels:
        profile = _MILD | dict.fromkeys(sweep.parameters, level)
        tests[f"{sweep.axis}={level}"] = synthesis.darkening.dark_at_profile(
            run, videos.test, f"{sweep.axis} {level}", profile
        )
    columns = ["AP_mean", "AP_clean", *(f"{score} {level}" for score in ("AP", "kept") for level in tests)]
    rows = [
        Row(name, [cells(_sweep_scores(run, model, videos.test, tests), columns)], model.kind, about)
        if model
        else unfit_row(run, name, columns)
        for name, (model, about) in _swept_models(run, dark).items()
    ]
    about = (
        f"Test videos of {videos.name} under ELVIS's degradation, at 2 stops down with little noise and no blur, "
        f"but for the {sweep.axis}, which is {sweep.unit}. kept is the percentage of the row's own clean AP, and "
        f"AP_mean the mean over the levels. Dark training used profiles from {dark.name}."
    )
    sources: list[Stage[Any]] = [videos.train, dark.footage, *tests.values()]
    return Table(f"{videos.name}-{sweep.axis}", about, columns, rows, sources, [videos.coverage])


def _darkness(run: Run) -> list[Table]:
    return [_sweep_table(run, sweep) for sweep in _SWEEPS]


def _transfer(run: Run) -> list[Table]:
    videos = data.scorable_vis_data(run)
    real = data.real_dark_test(run)
    dark = real.profiles_from
    # The columns stay the same whatever rows are named, so that all rows are alike.
    tests = {"AP on simulated camera" if dark.simulated else "AP on real": real.dark}
    for name in SYNTHESIZERS:
        tests[f"AP on {name}"] = synthesis.darkening.frozen_dark(run, videos.test, run.settings.test_side, name, dark)

    def on_every_test(model: TrainedModel[Any]) -> list[Cells]:
        return [part for column, test in tests.items() for part in scored(run, tasks.VIS, model, test, {column: "AP"})]

    rows = [
        Row(name, on_every_test(tasks.dark_trained_segmenter(run, genvis(run), dark, name)))
        for name in run.synthesizers(SYNTHESIZERS)
    ]
    rows += plain_rivals(run, on_every_test)
    about = (
        f"{genvis(run)}, trained with each row's synthesizer. The first column is Table 3's: {real.about} The others "
        f"are the test videos of {videos.name}, darkened once by each synthesizer."
    )
    sources = [videos.train, *tests.values()]
    return [Table(real.name, about, list(tests), rows, sources, [real.coverage, videos.coverage])]


EXPERIMENTS = (
    Experiment(
        name="darkness",
        topic=TOPIC,
        title="Score against exposure, noise and blur",
        question="How quickly does each kind of model fail as video gets darker, noisier or more blurred?",
        tables=_darkness,
        chart="sweep",
    ),
    Experiment(
        name="transfer",
        topic=TOPIC,
        title="Trained on one synthesizer, tested on every other and on real dark video",
        question="Does a model that one synthesizer trained work on the darkness of another?",
        tables=_transfer,
        chart="heat map",
    ),
)
