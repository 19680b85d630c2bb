"""The tables about realism and the estimators, and the comparison of synthesizers."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from adapters import registry
from bench.data.coverage import Coverage
from bench.experiments import detection_tables, vis_tables
from bench.experiments.enhancement_tables import FIDELITY, fidelity_cells, row_enhancer
from bench.experiments.types import SYNTHESIZERS, Cells, Figure, Row, Table, cells
from bench.media.footage import Footage
from bench.pipeline import darkened, estimators, realism
from bench.pipeline.box_data import box_data
from bench.pipeline.cache import Stage
from bench.pipeline.dark_data import DarkFootage, PairData, pair_data, real_dark_test, side_of, unpaired_dark
from bench.pipeline.darkened import Darkening
from bench.pipeline.labelled_data import footage_of, vis_data
from bench.pipeline.setup import Setup
from bench.reports import realism_figures
from bench.scoring.realism import frame_count

_ABLATION = {
    "vdpnet-plain": "neither the cosine loss nor fusion",
    "vdpnet-angular": "the cosine loss alone",
    "vdpnet": "both",
}
_FLOOR = "the floor: the dark scenes that the profiles come from"
_REALISM = ("KLD", "noise_KLD", "FID", "FD_DINOv2", "samples")


def _realism(
    setup: Setup, real: Stage[list[Footage]], source: Stage[list[Footage]], darkening: Darkening | None
) -> list[Cells]:
    """One stage a network, since its weights may be missing."""
    levels, inception, dinov2 = (
        realism.realism_scores(setup, real, source, darkening, names)
        for names in (["KLD", "noise_KLD"], ["FID"], ["FD_DINOv2"])
    )
    return [cells(levels, ["KLD", "noise_KLD", "samples"]), cells(inception, ["FID"]), cells(dinov2, ["FD_DINOv2"])]


def _realism_coverage(setup: Setup, name: str, real: Stage[list[Footage]], clean: Stage[list[Footage]]) -> Coverage:
    available = frame_count(real.value)
    return Coverage(name, "frames", min(setup.scale.realism_frames, available, frame_count(clean.value)), available)


def _trial_coverage(setup: Setup) -> Coverage:
    """Each trial takes one window of the next test video."""
    whole = vis_data(setup).coverage()
    return Coverage(whole.data, whole.unit, min(whole.used, setup.scale.estimator_trials), whole.of)


def table4(setup: Setup) -> list[Table]:
    data, tables = vis_data(setup), []
    clean = footage_of(data.train)
    for dark, real in unpaired_dark(setup):
        rows = []
        for name, about in _ABLATION.items():
            parts = _realism(setup, real, clean, darkened.darkening(setup, "ours", dark, clean, None, name))
            rows.append(Row(name, parts, "rescored" if name in setup.weights else "retrained", about))
        floor = _realism(setup, real, dark.footage, None)
        rows.append(Row("real", floor, "control", _FLOOR))
        about = f"Clean frames of {data.name}, darkened with profiles from some {dark.name} scenes, against its others."
        if dark.footage.kind == "data" and all(scene.length < 5 for scene in dark.footage.value):
            about += " These are loose stills, which cannot show what temporal fusion does."
        coverage = partial(_realism_coverage, setup, dark.name, real, clean)
        tables.append(Table("table4", dark.name, about, _REALISM, [clean, dark.footage, real], rows, [coverage]))
    return tables


def estimator_table(setup: Setup) -> list[Table]:
    data, tables = vis_data(setup), []
    for name in ("vdpnet", "den"):
        columns = registry.estimator(name, setup.scale_name).model.parameters
        own, constant = (
            cells(estimators.estimator_errors(setup, name, constant=flag), columns) for flag in (False, True)
        )
        rows = [
            Row(name, [own], "rescored" if name in setup.weights else "retrained"),
            Row("constant", [constant], "control", "the best constant guess"),
        ]
        about = (
            f"Mean absolute error of {name}, as a share of each parameter's range, "
            f"on darkened clips of unseen {data.name} videos."
        )
        tables.append(
            Table(
                "estimators",
                f"{data.name}-{name}",
                about,
                columns,
                [data.train, data.test],
                rows,
                [partial(_trial_coverage, setup)],
            )
        )
    return tables


class _Likeness(NamedTuple):
    """Clean frames to darken, dark scenes to take profiles from, and other dark scenes to compare with."""

    dark: DarkFootage
    clean: Stage[list[Footage]]
    real: Stage[list[Footage]]
    side: int | None
    about: str

    def darkening(self, setup: Setup, name: str) -> Darkening:
        return darkened.darkening(setup, name, self.dark, self.clean, self.side)

    def figures(self, setup: Setup, names: Sequence[str]) -> list[Figure]:
        own = [self.darkening(setup, name) for name in names]
        title = "simulated camera" if self.dark.simulated else "real"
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
        sources = [own.clean, own.dark.footage, own.real]
        coverage = partial(_realism_coverage, setup, own.dark.name, own.real, own.clean)
        tables.append(Table("realism", own.dark.name, own.about, _REALISM, sources, rows, [coverage], figures))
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
                *fidelity_cells(setup, data, row_enhancer(setup, data, name)),
            ]
            rows.append(Row(name, [*parts, cells(realism.speed(setup, darkening, like.clean), ["frames_per_s"])]))
        floor = _realism(setup, like.real, like.dark.footage, None) + fidelity_cells(
            setup, data, row_enhancer(setup, data, "real-pairs")
        )
        rows.append(Row("real-pairs", floor, "control", f"{_FLOOR}, and SDSD-Net trained on real pairs"))
        about = (
            f"Realism: {like.about} AP and AP50: Table 3, on {test.name}. AP_det: nod, on {boxes.name}. "
            f"PSNR, SSIM and LPIPS (VGG-16): Table 5, on {data.name}. Speed: 720p frames on all cores."
        )
        columns = [*_REALISM, "AP", "AP50", "AP_det", *FIDELITY, "frames_per_s"]
        shared = [data.train, data.test, like.real, boxes.test, *vis_tables.real_dark_sources(setup, test)]
        of_realism = partial(_realism_coverage, setup, like.dark.name, like.real, like.clean)
        coverage: list[Callable[[], Coverage]] = [data.coverage, test.coverage, boxes.coverage, of_realism]
        tables.append(Table("compare", data.name, about, columns, shared, rows, coverage, like.figures(setup, names)))
    return tables
