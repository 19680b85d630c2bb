"""The experiments that the papers lack: score against darkness, and transfer between synthesizers."""

from typing import Any

from bench.experiments import vis_tables
from bench.experiments.types import SYNTHESIZERS, Cells, Row, Table, cells
from bench.pipeline import darkened, enhance, vis
from bench.pipeline.cache import Stage
from bench.pipeline.dark_data import pooled_dark, real_dark_test
from bench.pipeline.labelled_data import scorable_vis_data
from bench.pipeline.scores import scores_stage
from bench.pipeline.setup import Setup
from bench.scoring.estimates import Scores, over_seeds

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


def _sweep_scores(setup: Setup, clean: Stage[Scores], dark: dict[str, Stage[Scores]]) -> Stage[Scores]:
    def measure() -> Scores:
        found = {f"AP {level}": own.value["AP"] for level, own in dark.items()}
        kept = {f"kept {level}": own.value["AP"].percent_of(clean.value["AP"]) for level, own in dark.items()}
        return {"AP_mean": over_seeds(list(found.values())), "AP_clean": clean.value["AP"], **found, **kept}

    return scores_stage(
        setup, f"{clean.label}, over {', '.join(dark)}", {"sweep": list(dark)}, [clean, *dark.values()], measure
    )


def darkness(setup: Setup) -> list[Table]:
    data, dark, genvis, tables = scorable_vis_data(setup), pooled_dark(setup), vis_tables.genvis(setup), []
    bright = vis.trained_vis(setup, genvis, None)
    models: dict[str, tuple[Any, str]] = {
        "clean-trained": (bright, f"{genvis}, fine-tuned without darkening"),
        "dark-trained": (vis.dark_trained(setup, genvis, dark), "the same, on video darkened by ours"),
        "elvis": (vis.dark_trained(setup, f"{genvis}+elvis", dark), "dark-trained, with the ELVIS head"),
        "enhance-first": (
            vis.enhance_first(setup, f"{enhance.ENHANCER}-then-{genvis}", dark, bright),
            "SDSD-Net, then the clean-trained model",
        ),
    }
    models |= {own.name: (own, "") for own in vis_tables.named_models(setup, dark, [], given=False)}
    for axis, (keys, values, unit) in _SWEEPS.items():
        tests = {}
        for value in values:
            profile = _MILD | dict.fromkeys(keys, value)
            tests[f"{axis}={value}"] = darkened.degraded(setup, data.test, f"{axis} {value}", profile)
        columns = ["AP_mean", "AP_clean", *(f"{kind} {level}" for kind in ("AP", "kept") for level in tests)]
        rows = []
        for name, (model, about) in models.items():
            by_level = {level: vis.vis_scores(setup, model, test) for level, test in tests.items()}
            scores = _sweep_scores(setup, vis.vis_scores(setup, model, data.test), by_level)
            rows.append(Row(name, [cells(scores, columns)], model.kind, about))
        about = (
            f"Test videos of {data.name} under ELVIS's degradation, at 2 stops down with little noise and no blur, "
            f"but for the {axis}, which is {unit}. kept is the percentage of the row's own clean AP, and AP_mean the "
            f"mean over the levels. Dark training used profiles from {dark.name}."
        )
        sources: list[Stage[Any]] = [data.train, dark.footage, *tests.values()]
        tables.append(Table("darkness", f"{data.name}-{axis}", about, columns, sources, rows, [data.coverage]))
    return tables


def transfer(setup: Setup) -> list[Table]:
    data, real, genvis = scorable_vis_data(setup), real_dark_test(setup), vis_tables.genvis(setup)
    # The columns stay the same whatever rows are named, so that all rows are alike.
    tests = {"simulated camera" if real.profiles_from.simulated else "real": real.dark} | {
        name: darkened.frozen_dark(setup, data.test, setup.scale.test_side, name, real.profiles_from)
        for name in SYNTHESIZERS
    }

    def scored(model: Any) -> list[Cells]:
        return [Cells({f"AP on {name}": "AP"}, vis.vis_scores(setup, model, test)) for name, test in tests.items()]

    rows = [
        Row(name, scored(vis.dark_trained(setup, genvis, real.profiles_from, name)))
        for name in setup.synthesizers(SYNTHESIZERS)
    ]
    rows.append(Row("clean", scored(vis.trained_vis(setup, genvis, None)), "control", "trained without darkening"))
    about = (
        f"{genvis}, trained with each row's synthesizer. The first column is Table 3's: {real.about} The others "
        f"are the test videos of {data.name}, darkened once by each synthesizer."
    )
    columns = [f"AP on {name}" for name in tests]
    sources = [data.train, *tests.values()]
    return [Table("transfer", real.name, about, columns, sources, rows, [real.coverage, data.coverage])]
