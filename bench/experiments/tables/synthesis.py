"""The tables about realism and the estimators, and the comparison of synthesizers."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from bench.data.box_sets import box_data
from bench.data.coverage import Coverage
from bench.data.dark_sets import DarkFootage, PairData, pair_data, real_dark_test, side_of, unpaired_dark
from bench.data.video_sets import footage_of, vis_data
from bench.experiments.figures import realism as realism_figures
from bench.experiments.table import SYNTHESIZERS, Cells, Figure, Row, Table, cells
from bench.experiments.tables import detection, segmentation
from bench.experiments.tables.enhancement import FIDELITY, fidelity_cells, row_enhancer
from bench.media.footage import Footage
from bench.scoring.realism import frame_count
from bench.stages.cache import Stage
from bench.stages.run import Run
from bench.synthesis import darkening, estimators, realism
from bench.synthesis.darkening import Darkening
from darkbench_adapters import registry

_ABLATION = {
    "vdpnet-plain": "neither the cosine loss nor fusion",
    "vdpnet-angular": "the cosine loss alone",
    "vdpnet": "both",
}
_FLOOR = "the floor: the dark scenes that the profiles come from"
_REALISM = ("KLD", "noise_KLD", "FID", "FD_DINOv2", "samples")


def _realism(
    run: Run, real: Stage[list[Footage]], source: Stage[list[Footage]], darkening: Darkening | None
) -> list[Cells]:
    """One stage a network, since its weights may be missing."""
    levels, inception, dinov2 = (
        realism.realism_scores(run, real, source, darkening, names)
        for names in (["KLD", "noise_KLD"], ["FID"], ["FD_DINOv2"])
    )
    return [cells(levels, ["KLD", "noise_KLD", "samples"]), cells(inception, ["FID"]), cells(dinov2, ["FD_DINOv2"])]


def _realism_coverage(run: Run, name: str, real: Stage[list[Footage]], clean: Stage[list[Footage]]) -> Coverage:
    available = frame_count(real.value)
    return Coverage(name, "frames", min(run.settings.realism_frames, available, frame_count(clean.value)), available)


def _trial_coverage(run: Run) -> Coverage:
    """Each trial takes one window of the next test video."""
    whole = vis_data(run).coverage()
    return Coverage(whole.data, whole.unit, min(whole.used, run.settings.estimator_trials), whole.of)


def table4(run: Run) -> list[Table]:
    data, tables = vis_data(run), []
    clean = footage_of(data.train)
    for dark, real in unpaired_dark(run):
        rows = []
        for name, about in _ABLATION.items():
            parts = _realism(run, real, clean, darkening.darkening(run, "ours", dark, clean, None, name))
            rows.append(Row(name, parts, "rescored" if name in run.weights else "retrained", about))
        floor = _realism(run, real, dark.footage, None)
        rows.append(Row("real", floor, "control", _FLOOR))
        about = f"Clean frames of {data.name}, darkened with profiles from some {dark.name} scenes, against its others."
        if dark.footage.kind == "data" and all(scene.length < 5 for scene in dark.footage.value):
            about += " These are loose stills, which cannot show what temporal fusion does."
        coverage = partial(_realism_coverage, run, dark.name, real, clean)
        tables.append(Table("table4", dark.name, about, _REALISM, [clean, dark.footage, real], rows, [coverage]))
    return tables


def estimator_table(run: Run) -> list[Table]:
    data, tables = vis_data(run), []
    for name in ("vdpnet", "den"):
        columns = registry.estimator(name, run.scale.name).model.parameters
        own, constant = (
            cells(estimators.estimator_errors(run, name, constant=flag), columns) for flag in (False, True)
        )
        rows = [
            Row(name, [own], "rescored" if name in run.weights else "retrained"),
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
                [partial(_trial_coverage, run)],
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

    def darkening(self, run: Run, name: str) -> Darkening:
        return darkening.darkening(run, name, self.dark, self.clean, self.side)

    def figures(self, run: Run, names: Sequence[str]) -> list[Figure]:
        own = [self.darkening(run, name) for name in names]
        title = "simulated camera" if self.dark.simulated else "real"
        return [
            Figure(realism_figures.contact_sheet(run, self.dark.footage, self.clean, own, title), names),
            Figure(realism_figures.statistics(run, self.real, self.clean, own, title), names),
        ]


def _paired_likeness(run: Run, data: PairData) -> _Likeness:
    dark = DarkFootage(data.name, side_of(data.train, "dark"), data.simulated)
    about = f"Bright training frames of {data.name}, darkened, against its dark test frames."
    side = run.settings.test_side if data.simulated else None
    return _Likeness(dark, side_of(data.train, "bright"), side_of(data.test, "dark"), side, about)


def _unpaired_likenesses(run: Run) -> list[_Likeness]:
    data = vis_data(run)
    about = "Clean frames of {}, darkened with profiles from some {} scenes, against its others."
    return [
        _Likeness(dark, footage_of(data.train), real, None, about.format(data.name, dark.name))
        for dark, real in unpaired_dark(run)
        if not dark.simulated
    ]


def realism_table(run: Run) -> list[Table]:
    unpaired, names, tables = _unpaired_likenesses(run), run.synthesizers(SYNTHESIZERS), []
    paired = [_paired_likeness(run, data) for data in pair_data(run) if not (data.simulated and unpaired)]
    for own in (*paired, *unpaired):
        rows = [Row(name, _realism(run, own.real, own.clean, own.darkening(run, name))) for name in names]
        rows.append(Row("real", _realism(run, own.real, own.dark.footage, None), "control", _FLOOR))
        figures = own.figures(run, [name for name in names if name in (run.rows or names)])
        sources = [own.clean, own.dark.footage, own.real]
        coverage = partial(_realism_coverage, run, own.dark.name, own.real, own.clean)
        tables.append(Table("realism", own.dark.name, own.about, _REALISM, sources, rows, [coverage], figures))
    return tables


def compare(run: Run, names: Sequence[str]) -> list[Table]:
    """The stages of Tables 3 and 5 and of nod, with realism and speed beside them."""
    test, boxes, tables = real_dark_test(run), box_data(run)[0], []
    for data in pair_data(run):
        # Real footage without pairs says more about realism than the simulated camera does.
        like, rows = [*(_unpaired_likenesses(run) if data.simulated else ()), _paired_likeness(run, data)][0], []
        for name in names:
            darkening = like.darkening(run, name)
            parts = _realism(run, like.real, like.clean, darkening)
            parts.append(cells(segmentation.synthesizer_scores(run, name, test), ["AP", "AP50"]))
            parts += [
                detection.synthesizer_cells(run, name),
                *fidelity_cells(run, data, row_enhancer(run, data, name)),
            ]
            rows.append(Row(name, [*parts, cells(realism.speed(run, darkening, like.clean), ["frames_per_s"])]))
        floor = _realism(run, like.real, like.dark.footage, None) + fidelity_cells(
            run, data, row_enhancer(run, data, "real-pairs")
        )
        rows.append(Row("real-pairs", floor, "control", f"{_FLOOR}, and SDSD-Net trained on real pairs"))
        about = (
            f"Realism: {like.about} AP and AP50: Table 3, on {test.name}. AP_det: nod, on {boxes.name}. "
            f"PSNR, SSIM and LPIPS (VGG-16): Table 5, on {data.name}. Speed: 720p frames on all cores."
        )
        columns = [*_REALISM, "AP", "AP50", "AP_det", *FIDELITY, "frames_per_s"]
        shared = [data.train, data.test, like.real, boxes.test, *segmentation.real_dark_sources(run, test)]
        of_realism = partial(_realism_coverage, run, like.dark.name, like.real, like.clean)
        coverage: list[Callable[[], Coverage]] = [data.coverage, test.coverage, boxes.coverage, of_realism]
        tables.append(Table("compare", data.name, about, columns, shared, rows, coverage, like.figures(run, names)))
    return tables
