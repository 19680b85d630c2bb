"""The tables about enhancement, realism and the estimators, and the comparison of synthesizers."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from adapters import registry
from bench.experiments import detection_tables, vis_tables
from bench.experiments.types import RELEASED, SYNTHESIZERS, Cells, Figure, Row, Table, cells
from bench.media.footage import Footage
from bench.pipeline import enhance, profiles, realism
from bench.pipeline.box_data import box_data
from bench.pipeline.cache import Stage
from bench.pipeline.dark_data import DarkFootage, PairData, pair_data, real_dark_test, side_of, unpaired_dark
from bench.pipeline.labelled_data import footage_of, vis_data
from bench.pipeline.profiles import Darkening
from bench.pipeline.setup import Setup
from bench.pipeline.training import Trained, imported
from bench.reports import realism_figures
from bench.scoring.enhancement import Matching

_CONTROLS = {"clean": "trained without darkening", "real-pairs": "trained on the real dark and bright pairs"}
_ABLATION = {
    "vdpnet-plain": "neither the cosine loss nor fusion",
    "vdpnet-angular": "the cosine loss alone",
    "vdpnet": "both",
}
_FLOOR = "the floor: the dark scenes that the profiles come from"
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

    rows = [Row(row, scored(row)) for row in setup.synthesizers((*SYNTHESIZERS, *RELEASED))]
    rows += [Row(row, scored(row), "control", about) for row, about in _CONTROLS.items()]
    for guest in setup.guests("enhancer"):
        model = enhance.trained_enhancer(setup, data.train, None, real=True, guest=guest)
        about = "another enhancer" + ", trained on the real pairs" * guest.trains
        # The ranked rows differ in their synthesizer alone, so this one stands beside real-pairs.
        rows.append(
            Row(guest.name, _fidelity(setup, data, model, matching), "control" if guest.trains else model.kind, about)
        )
    if data.name in setup.weights:
        model = imported(setup, data.name, registry.enhancer(enhance.ENHANCER, "paper").model)
        rows.append(Row("authors", _fidelity(setup, data, model, matching), "rescored", "a given SDSD-Net checkpoint"))
    about = f"{_about_pairs(data)} Every ranked row is SDSD-Net. LPIPS uses VGG-16."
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
            parts = _realism(setup, real, clean, profiles.darkening(setup, "ours", dark, clean, None, name))
            rows.append(Row(name, parts, "rescored" if name in setup.weights else "retrained", about))
        floor = _realism(setup, real, dark.footage, None)
        rows.append(Row("real", floor, "control", _FLOOR))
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


class _Likeness(NamedTuple):
    """Clean frames to darken, dark scenes to take profiles from, and other dark scenes to compare with."""

    dark: DarkFootage
    clean: Stage[list[Footage]]
    real: Stage[list[Footage]]
    side: int | None
    about: str

    def darkening(self, setup: Setup, name: str) -> Darkening:
        return profiles.darkening(setup, name, self.dark, self.clean, self.side)

    def figures(self, setup: Setup, names: Sequence[str]) -> list[Figure]:
        own, title = (
            [self.darkening(setup, name) for name in names],
            "simulated camera" if self.dark.simulated else "real",
        )
        return [
            Figure(realism_figures.contact_sheet(setup, self.dark.footage, self.clean, own, title), names),
            Figure(realism_figures.statistics(setup, self.real, self.clean, own, title), names),
        ]


def _paired_likeness(setup: Setup, data: PairData) -> _Likeness:
    dark = DarkFootage(data.name, side_of(data.train, "dark"), data.simulated)
    about = f"Bright training frames of {data.name}, darkened, against its dark test frames."
    side = setup.scale.test_side if data.simulated else None
    return _Likeness(dark, side_of(data.train, "bright"), side_of(data.test, "dark"), side, about)


def _unpaired_likenesses(setup: Setup) -> list[_Likeness]:
    data = vis_data(setup)
    about = "Clean frames of {}, darkened with profiles from some {} scenes, against its others."
    return [
        _Likeness(dark, footage_of(data.train), real, None, about.format(data.name, dark.name))
        for dark, real in unpaired_dark(setup)
        if not dark.simulated
    ]


def realism_table(setup: Setup) -> list[Table]:
    unpaired, names, tables = _unpaired_likenesses(setup), setup.synthesizers(SYNTHESIZERS), []
    paired = [_paired_likeness(setup, data) for data in pair_data(setup) if not (data.simulated and unpaired)]
    for own in (*paired, *unpaired):
        rows = [Row(name, _realism(setup, own.real, own.clean, own.darkening(setup, name))) for name in names]
        rows.append(Row("real", _realism(setup, own.real, own.dark.footage, None), "control", _FLOOR))
        figures = own.figures(setup, [name for name in names if name in (setup.rows or names)])
        tables.append(
            Table("realism", own.dark.name, own.about, _REALISM, [own.clean, own.dark.footage, own.real], rows, figures)
        )
    return tables


def compare(setup: Setup, names: Sequence[str]) -> list[Table]:
    """The stages of Tables 3 and 5 and of nod, with realism and speed beside them."""
    test, boxes, tables = real_dark_test(setup), box_data(setup)[0], []
    for data in pair_data(setup):
        # Real footage without pairs says more about realism than the simulated camera does.
        like, rows = [*(_unpaired_likenesses(setup) if data.simulated else ()), _paired_likeness(setup, data)][0], []
        for name in names:
            darkening = like.darkening(setup, name)
            parts = _realism(setup, like.real, like.clean, darkening)
            parts.append(cells(vis_tables.synthesizer_scores(setup, name, test), ["AP", "AP50"]))
            parts += [
                detection_tables.synthesizer_cells(setup, name),
                *_fidelity(setup, data, _enhancer(setup, data, name)),
            ]
            rows.append(Row(name, [*parts, cells(realism.speed(setup, darkening, like.clean), ["frames_per_s"])]))
        floor = _realism(setup, like.real, like.dark.footage, None) + _fidelity(
            setup, data, _enhancer(setup, data, "real-pairs")
        )
        rows.append(Row("real-pairs", floor, "control", f"{_FLOOR}, and SDSD-Net trained on real pairs"))
        about = (
            f"Realism: {like.about} AP and AP50: Table 3, on {test.name}. AP_det: nod, on {boxes.name}. "
            f"PSNR, SSIM and LPIPS (VGG-16): Table 5, on {data.name}. Speed: 720p frames on all cores."
        )
        columns = [*_REALISM, "AP", "AP50", "AP_det", *_FIDELITY, "frames_per_s"]
        shared = [data.train, data.test, like.real, boxes.test, *vis_tables.real_dark_sources(setup, test)]
        tables.append(Table("compare", data.name, about, columns, shared, rows, like.figures(setup, names)))
    return tables
