"""The tables about enhancement, realism and the estimators, and the comparison of synthesizers."""

from collections.abc import Sequence
from typing import Any

from adapters import registry
from bench.experiments import vis_tables
from bench.experiments.types import Cells, Row, Table, cells
from bench.media.footage import Footage
from bench.pipeline import enhance, profiles, realism, sources
from bench.pipeline.cache import Stage
from bench.pipeline.profiles import Darkening
from bench.pipeline.setup import Setup
from bench.pipeline.sources import DarkFootage, PairData
from bench.pipeline.training import Trained, imported
from bench.scoring.enhancement import Matching

RIVALS = ("lv", "cui", "lin", "ours")
_FIDELITY = ("PSNR", "SSIM", "LPIPS")
_REALISM = (["KLD", "noise_KLD"], ["FID"], ["FD_DINOv2"])
_REALISM_COLUMNS = [*(name for names in _REALISM for name in names), "samples"]


def pair_darkening(setup: Setup, data: PairData, name: str) -> Darkening:
    """With profiles from the dark side of the set's training split."""
    return profiles.darkening(
        setup,
        name,
        DarkFootage(data.name, sources.side_of(setup, data.train, "dark"), data.shrunk),
        shrunk=data.shrunk,
    )


def _enhancer(setup: Setup, data: PairData, row: str) -> Trained[Any]:
    if row in ("clean", "real-pairs"):
        return enhance.trained_enhancer(setup, data.train, None, real=row == "real-pairs")
    return enhance.trained_enhancer(setup, data.train, pair_darkening(setup, data, row))


def _fidelity(setup: Setup, data: PairData, model: Trained[Any], matching: Matching | None = None) -> list[Cells]:
    outputs = enhance.enhanced(setup, model, sources.side_of(setup, data.test, "dark"))
    truth = sources.side_of(setup, data.test, "bright")
    # LPIPS apart, since its weights may be missing.
    return [
        cells(enhance.enhancement_scores(setup, outputs, truth, names, matching), names)
        for names in (_FIDELITY[:2], _FIDELITY[2:])
    ]


def _about_pairs(data: PairData) -> str:
    if data.name.endswith("-simulated"):
        return "Stand-in for SDSD and DID: pairs from a simulated camera."
    return (
        "Stand-in for SDSD: LOL's real pairs, each a clip of one repeated frame."
        if data.name == "lol"
        else f"Real pairs of {data.name}."
    )


def _enhancement_tables(setup: Setup, name: str, matching: Matching | None) -> list[Table]:
    controls = {
        "clean": "trained without darkening",
        "real-pairs": "trained on the real dark and bright pairs",
    }
    tables = []
    for data in sources.pair_data(setup):
        rows = [
            Row(
                row,
                _fidelity(setup, data, _enhancer(setup, data, row), matching),
                "control" if row in controls else "retrained",
                controls.get(row, ""),
            )
            for row in filter(setup.wants, (*RIVALS, *controls))
        ]
        if data.name in setup.weights and setup.wants("authors"):
            model = imported(setup, data.name, registry.enhancer(enhance.ENHANCER, "paper").model, lambda: 0, None)
            rows.append(
                Row(
                    "authors",
                    _fidelity(setup, data, model, matching),
                    "rescored",
                    "the authors' SDSD-Net checkpoint",
                )
            )
        about = f"{_about_pairs(data)} Every row is SDSD-Net. LPIPS uses VGG-16."
        if matching:
            about += " Each output is first given its reference's histogram, which flatters it."
        tables.append(Table(name, data.name, about, _FIDELITY, [data.train, data.test], rows))
    return tables


def table5(setup: Setup) -> list[Table]:
    return _enhancement_tables(setup, "table5", None)


def table_s3(setup: Setup) -> list[Table]:
    return _enhancement_tables(setup, "tableS3", "histogram")


def _realism(
    setup: Setup, real: Stage[list[Footage]], source: Stage[list[Footage]], darkening: Darkening | None
) -> list[Cells]:
    return [
        cells(
            realism.realism_scores(setup, real, source, darkening, names),
            [*names, "samples"] if "KLD" in names else names,
        )
        for names in _REALISM
    ]


def table4(setup: Setup) -> list[Table]:
    clean, tables = sources.clean_footage(setup).train, []
    variants = {
        "vdpnet-plain": "neither the cosine loss nor fusion",
        "vdpnet-angular": "the cosine loss alone",
        "vdpnet": "both",
    }
    for dark, real in sources.unpaired_dark(setup):
        rows = [
            Row(
                name,
                _realism(setup, real, clean, profiles.darkening(setup, "ours", dark, shrunk=False, estimator=name)),
                "rescored" if name in setup.weights else "retrained",
                about,
            )
            for name, about in variants.items()
            if setup.wants(name)
        ]
        rows.append(
            Row(
                "real",
                _realism(setup, real, dark.footage, None),
                "control",
                "the scenes that the profiles come from",
            )
        )
        about = f"Clean frames of {sources.vis_data(setup).name}, darkened with profiles from some {dark.name} scenes, against its other scenes."
        if not dark.shrunk and all(scene.length < 5 for scene in dark.footage.value):
            about += " These are loose stills, which cannot show what temporal fusion does."
        tables.append(Table("table4", dark.name, about, _REALISM_COLUMNS, [clean, dark.footage, real], rows))
    return tables


def estimators(setup: Setup) -> list[Table]:
    data, tables = sources.vis_data(setup), []
    for name in ("vdpnet", "den"):
        columns = registry.estimator(name, setup.scale_name).model.parameters
        rows = [
            Row(name, [cells(profiles.estimator_errors(setup, name), columns)]),
            Row(
                "constant",
                [cells(profiles.estimator_errors(setup, name, constant=True), columns)],
                "control",
                "the best constant guess",
            ),
        ]
        about = f"Mean absolute error of {name}, as a share of each parameter's range, on darkened clips of unseen {data.name} videos."
        tables.append(Table("estimators", f"{data.name}-{name}", about, columns, [data.train, data.test], rows))
    return tables


def compare(setup: Setup, names: Sequence[str]) -> list[Table]:
    """Table 3's and Table 5's own stages, with realism and speed beside them."""
    test, tables = sources.real_dark_test(setup), []
    for data in sources.pair_data(setup):
        real, bright = sources.side_of(setup, data.test, "dark"), sources.side_of(setup, data.train, "bright")
        rows = []
        for name in names:
            darkening = pair_darkening(setup, data, name)
            taught = [
                cells(vis_tables.synthesizer_scores(setup, name, test), ["AP", "AP50"]),
                *_fidelity(setup, data, _enhancer(setup, data, name)),
            ]
            rows.append(
                Row(
                    name,
                    [
                        *_realism(setup, real, bright, darkening),
                        *taught,
                        cells(realism.speed(setup, darkening, bright), ["frames_per_s"]),
                    ],
                )
            )
        floor = _realism(setup, real, sources.side_of(setup, data.train, "dark"), None)
        about = "the floor: the real dark side of the same training scenes, and SDSD-Net trained on it"
        rows.append(
            Row(
                "real-pairs",
                [*floor, *_fidelity(setup, data, _enhancer(setup, data, "real-pairs"))],
                "control",
                about,
            )
        )
        about = (
            f"Realism: bright training frames of {data.name}, darkened, against its dark test frames. AP: Table 3, on {test.name}. "
            f"PSNR, SSIM and LPIPS (VGG-16): Table 5, on {data.name}. Speed: 720p frames on all cores."
        )
        columns = [*_REALISM_COLUMNS, "AP", "AP50", *_FIDELITY, "frames_per_s"]
        shared = [data.train, data.test, sources.vis_data(setup).train, test.dark, test.profiles_from.footage]
        tables.append(Table("compare", data.name, about, columns, shared, rows))
    return tables
