"""The experiments that the papers lack: score against darkness, and transfer between synthesizers."""

from typing import Any

from bench.data.dark_sets import pooled_dark, real_dark_test
from bench.data.video_sets import scorable_vis_data
from bench.experiments.table import SYNTHESIZERS, Cells, Row, Table, cells
from bench.experiments.tables import segmentation
from bench.scoring.estimates import Scores, over_seeds
from bench.scoring.score_stages import scores_stage
from bench.stages.cache import Stage
from bench.stages.run import Run
from bench.synthesis import darkening
from bench.tasks import old_enhance, old_vis

# Each sweep changes one part of this profile of ELVIS's model.
_MILD = {"exposure": -2, "shot_gain": 0.5, "read_sigma": 0.005, "quant_range": 0, "band_sigma": 0, "band_axis": "rows"}
_MILD |= {"blur_sigma_x": 0, "blur_sigma_y": 0, "blur_angle": 0}
_SWEEPS: dict[str, tuple[tuple[str, ...], tuple[float, ...], str]] = {
    "exposure": (("exposure",), (-1, -2, -3, -4, -5), "in stops"),
    "noise": (("read_sigma",), (0.005, 0.02, 0.05, 0.1), "the read noise's deviation, as a share of full scale"),
    "blur": (
        ("blur_sigma_x", "blur_sigma_y"),
        (0, 4, 8, 16),
        "a Gaussian's deviation, in pixels at a short side of 360",
    ),
}


def _sweep_scores(run: Run, clean: Stage[Scores], dark: dict[str, Stage[Scores]]) -> Stage[Scores]:
    def measure() -> Scores:
        found = {f"AP {level}": own.value["AP"] for level, own in dark.items()}
        kept = {f"kept {level}": own.value["AP"].percent_of(clean.value["AP"]) for level, own in dark.items()}
        return {"AP_mean": over_seeds(list(found.values())), "AP_clean": clean.value["AP"], **found, **kept}

    return scores_stage(
        run, f"{clean.label}, over {', '.join(dark)}", {"sweep": list(dark)}, [clean, *dark.values()], measure
    )


def darkness(run: Run) -> list[Table]:
    data, dark, genvis, tables = scorable_vis_data(run), pooled_dark(run), segmentation.genvis(run), []
    bright = old_vis.trained_vis(run, genvis, None)
    models: dict[str, tuple[Any, str]] = {
        "clean-trained": (bright, f"{genvis}, fine-tuned without darkening"),
        "dark-trained": (old_vis.dark_trained(run, genvis, dark), "the same, on video darkened by ours"),
        "elvis": (old_vis.dark_trained(run, f"{genvis}+elvis", dark), "dark-trained, with the ELVIS head"),
        "enhance-first": (
            old_vis.enhance_first(run, f"{old_enhance.ENHANCER}-then-{genvis}", dark, bright),
            "SDSD-Net, then the clean-trained model",
        ),
    }
    models |= {own.name: (own, "") for own in segmentation.named_models(run, dark, [], given=False)}
    for axis, (keys, values, unit) in _SWEEPS.items():
        tests = {}
        for value in values:
            profile = _MILD | dict.fromkeys(keys, value)
            tests[f"{axis}={value}"] = darkening.degraded(run, data.test, f"{axis} {value}", profile)
        columns = ["AP_mean", "AP_clean", *(f"{kind} {level}" for kind in ("AP", "kept") for level in tests)]
        rows = []
        for name, (model, about) in models.items():
            by_level = {level: old_vis.vis_scores(run, model, test) for level, test in tests.items()}
            scores = _sweep_scores(run, old_vis.vis_scores(run, model, data.test), by_level)
            rows.append(Row(name, [cells(scores, columns)], model.kind, about))
        about = (
            f"Test videos of {data.name} under ELVIS's degradation, at 2 stops down with little noise and no blur, "
            f"but for the {axis}, which is {unit}. kept is the percentage of the row's own clean AP, and AP_mean the "
            f"mean over the levels. Dark training used profiles from {dark.name}."
        )
        sources: list[Stage[Any]] = [data.train, dark.footage, *tests.values()]
        tables.append(Table("darkness", f"{data.name}-{axis}", about, columns, sources, rows, [data.coverage]))
    return tables


def transfer(run: Run) -> list[Table]:
    data, real, genvis = scorable_vis_data(run), real_dark_test(run), segmentation.genvis(run)
    # The columns stay the same whatever rows are named, so that all rows are alike.
    tests = {"simulated camera" if real.profiles_from.simulated else "real": real.dark} | {
        name: darkening.frozen_dark(run, data.test, run.settings.test_side, name, real.profiles_from)
        for name in SYNTHESIZERS
    }

    def scored(model: Any) -> list[Cells]:
        return [Cells({f"AP on {name}": "AP"}, old_vis.vis_scores(run, model, test)) for name, test in tests.items()]

    rows = [
        Row(name, scored(old_vis.dark_trained(run, genvis, real.profiles_from, name)))
        for name in run.synthesizers(SYNTHESIZERS)
    ]
    rows.append(Row("clean", scored(old_vis.trained_vis(run, genvis, None)), "control", "trained without darkening"))
    about = (
        f"{genvis}, trained with each row's synthesizer. The first column is Table 3's: {real.about} The others "
        f"are the test videos of {data.name}, darkened once by each synthesizer."
    )
    columns = [f"AP on {name}" for name in tests]
    sources = [data.train, *tests.values()]
    return [Table("transfer", real.name, about, columns, sources, rows, [real.coverage, data.coverage])]
