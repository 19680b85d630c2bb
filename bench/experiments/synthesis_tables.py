"""The tables about enhancement, realism and the estimators, and the comparison of synthesizers."""

from collections.abc import Sequence
from typing import Any

from adapters import registry
from bench.experiments import vis_tables
from bench.experiments.types import Cells, Row, Table, cells
from bench.media.footage import Footage
from bench.pipeline import enhance, profiles, realism
from bench.pipeline.cache import Stage
from bench.pipeline.dark_data import PairData, pair_data, real_dark_test, side_of, unpaired_dark
from bench.pipeline.labelled_data import footage_of, vis_data
from bench.pipeline.profiles import Darkening
from bench.pipeline.setup import Setup
from bench.pipeline.training import Trained, imported
from bench.scoring.enhancement import Matching

RIVALS = ("lv", "cui", "lin", "ours")
_CONTROLS = {"clean": "trained without darkening", "real-pairs": "trained on the real dark and bright pairs"}
_ABLATION = {
    "vdpnet-plain": "neither the cosine loss nor fusion",
    "vdpnet-angular": "the cosine loss alone",
    "vdpnet": "both",
}
_FIDELITY = ("PSNR", "SSIM", "LPIPS")
_REALISM = ("KLD", "noise_KLD", "FID", "FD_DINOv2", "samples")


def _enhancer(setup: Setup, data: PairData, row: str) -> Trained[Any]:
    darkening = None if row in _CONTROLS else profiles.pair_darkening(setup, data, row)
    return enhance.trained_enhancer(setup, data.train, darkening, real=row == "real-pairs")


def _fidelity(setup: Setup, data: PairData, model: Trained[Any], matching: Matching | None = None) -> list[Cells]:
    outputs, truth = enhance.enhanced(setup, model, side_of(data.test, "dark")), side_of(data.test, "bright")
    parts = _FIDELITY[:2], _FIDELITY[2:]  # LPIPS apart, since its weights may be missing
    return [cells(enhance.enhancement_scores(setup, outputs, truth, names, matching), names) for names in parts]


def _about_pairs(data: PairData) -> str:
    if data.simulated:
        return "Stand-in for SDSD and DID: pairs from a simulated camera."
    if data.name == "lol":
        return "Stand-in for SDSD: LOL's real pairs, each a clip of one repeated frame."
    return f"Real pairs of {data.name}."


def _enhancement_table(setup: Setup, name: str, data: PairData, matching: Matching | None) -> Table:
    def scored(row: str) -> list[Cells]:
        return _fidelity(setup, data, _enhancer(setup, data, row), matching)

    rows = [Row(row, scored(row)) for row in RIVALS]
    rows += [Row(row, scored(row), "control", about) for row, about in _CONTROLS.items()]
    if data.name in setup.weights:
        model = imported(setup, data.name, registry.enhancer(enhance.ENHANCER, "paper").model)
        rows.append(Row("authors", _fidelity(setup, data, model, matching), "rescored", "a given SDSD-Net checkpoint"))
    about = f"{_about_pairs(data)} Every row is SDSD-Net. LPIPS uses VGG-16."
    if matching:
        about += " Each output is first given its reference's histogram, which flatters it."
    return Table(name, data.name, about, _FIDELITY, [data.train, data.test], rows)


def table5(setup: Setup) -> list[Table]:
    return [_enhancement_table(setup, "table5", data, None) for data in pair_data(setup)]


def table_s3(setup: Setup) -> list[Table]:
    return [_enhancement_table(setup, "tableS3", data, "histogram") for data in pair_data(setup)]


def _realism(
    setup: Setup, real: Stage[list[Footage]], source: Stage[list[Footage]], darkening: Darkening | None
) -> list[Cells]:
    """One stage a network, since its weights may be missing."""
    levels, inception, dinov2 = (
        realism.realism_scores(setup, real, source, darkening, names)
        for names in (["KLD", "noise_KLD"], ["FID"], ["FD_DINOv2"])
    )
    return [cells(levels, ["KLD", "noise_KLD", "samples"]), cells(inception, ["FID"]), cells(dinov2, ["FD_DINOv2"])]


def table4(setup: Setup) -> list[Table]:
    data, tables = vis_data(setup), []
    clean = footage_of(data.train)
    for dark, real in unpaired_dark(setup):
        rows = []
        for name, about in _ABLATION.items():
            parts = _realism(setup, real, clean, profiles.darkening(setup, "ours", dark, shrunk=False, estimator=name))
            rows.append(Row(name, parts, "rescored" if name in setup.weights else "retrained", about))
        floor = _realism(setup, real, dark.footage, None)
        rows.append(Row("real", floor, "control", "the floor: the scenes that the profiles come from"))
        about = f"Clean frames of {data.name}, darkened with profiles from some {dark.name} scenes, against its others."
        if dark.footage.kind == "data" and all(scene.length < 5 for scene in dark.footage.value):
            about += " These are loose stills, which cannot show what temporal fusion does."
        tables.append(Table("table4", dark.name, about, _REALISM, [clean, dark.footage, real], rows))
    return tables


def estimators(setup: Setup) -> list[Table]:
    data, tables = vis_data(setup), []
    for name in ("vdpnet", "den"):
        columns = registry.estimator(name, setup.scale_name).model.parameters
        own, constant = (
            cells(profiles.estimator_errors(setup, name, constant=flag), columns) for flag in (False, True)
        )
        rows = [
            Row(name, [own], "rescored" if name in setup.weights else "retrained"),
            Row("constant", [constant], "control", "the best constant guess"),
        ]
        about = (
            f"Mean absolute error of {name}, as a share of each parameter's range, "
            f"on darkened clips of unseen {data.name} videos."
        )
        tables.append(Table("estimators", f"{data.name}-{name}", about, columns, [data.train, data.test], rows))
    return tables


def compare(setup: Setup, names: Sequence[str]) -> list[Table]:
    """Table 3's and Table 5's own stages, with realism and speed beside them."""
    test, tables = real_dark_test(setup), []
    for data in pair_data(setup):
        real, bright, rows = side_of(data.test, "dark"), side_of(data.train, "bright"), []
        for name in names:
            darkening = profiles.pair_darkening(setup, data, name)
            parts = _realism(setup, real, bright, darkening)
            parts.append(cells(vis_tables.synthesizer_scores(setup, name, test), ["AP", "AP50"]))
            parts += _fidelity(setup, data, _enhancer(setup, data, name))
            rows.append(Row(name, [*parts, cells(realism.speed(setup, darkening, bright), ["frames_per_s"])]))
        floor = _realism(setup, real, side_of(data.train, "dark"), None)
        floor += _fidelity(setup, data, _enhancer(setup, data, "real-pairs"))
        about = "the floor: the dark side of the same training scenes, and SDSD-Net trained on it"
        rows.append(Row("real-pairs", floor, "control", about))
        about = (
            f"Realism: bright training frames of {data.name}, darkened, against its dark test frames. "
            f"AP: Table 3, on {test.name}. PSNR, SSIM and LPIPS (VGG-16): Table 5, on {data.name}. "
            "Speed: 720p frames on all cores."
        )
        columns = [*_REALISM, "AP", "AP50", *_FIDELITY, "frames_per_s"]
        shared = [data.train, data.test, *vis_tables.real_dark_sources(setup, test)]
        tables.append(Table("compare", data.name, about, columns, shared, rows))
    return tables
