"""The experiments about realism and the estimators, and the comparison of synthesizers."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from bench import data, scoring, synthesis
from bench.experiments import figures
from bench.experiments.experiment import Experiment, FigureKind
from bench.experiments.table import SYNTHESIZERS, Cells, Figure, Row, Table, cells
from bench.experiments.tables import detection, enhancement, segmentation
from bench.scoring.metrics import frame_metrics

if TYPE_CHECKING:
    from bench.data.dark_sets import DarkFootage
    from bench.media.footage import Footage
    from bench.stages.cache import Stage
    from bench.stages.run import Run
    from bench.synthesis.darkening import Darkening

_TOPIC = "Synthesis"
_ABLATION = {
    "vdpnet-plain": "neither the cosine loss nor fusion",
    "vdpnet-angular": "the cosine loss alone",
    "vdpnet": "both",
}
_FLOOR = "the floor: the dark scenes that the profiles come from"
_REALISM = ("KLD", "noise_KLD", "FID", "FD_DINOv2", "samples")
_FUSED_FRAMES = 5  # VDP-Net's window
_REALISM_FIGURES = (
    FigureKind("contact-sheet", "Each synthesizer beside the dark footage that it imitates", shows_footage=True),
    FigureKind("realism", "Levels, noise against signal and the noise spectrum, beside those of the dark footage"),
)


class _Likeness(NamedTuple):
    """Clean frames to darken, dark scenes to take profiles from, and other dark scenes to compare with."""

    dark: DarkFootage
    clean: Stage[list[Footage]]
    real: Stage[list[Footage]]
    side: int | None
    about: str

    def darkening(self, run: Run, synthesizer: str, estimator: str | None = None) -> Darkening:
        return synthesis.darkening.darkening(run, synthesizer, self.dark, self.clean, self.side, estimator)

    def cells(self, run: Run, darkening: Darkening | None) -> list[Cells]:
        """Return the realism of the darkened frames, or without a darkening that of the profiles' own scenes."""
        source = self.clean if darkening else self.dark.footage
        scores = partial(synthesis.realism.realism_scores, run, self.real, source, darkening)
        # One stage a network, since its weights may be missing.
        return [
            cells(scores(["KLD", "noise_KLD"]), ["KLD", "noise_KLD", "samples"]),
            cells(scores(["FID"]), ["FID"]),
            cells(scores(["FD_DINOv2"]), ["FD_DINOv2"]),
        ]

    def coverage(self, run: Run) -> data.Coverage:
        available = scoring.frame_count(self.real.value)
        used = min(run.settings.realism_frames, available, scoring.frame_count(self.clean.value))
        return data.Coverage(self.dark.name, "frames", used, available)

    def figures(self, run: Run, synthesizers: Sequence[str]) -> list[Figure]:
        darkenings = [self.darkening(run, name) for name in synthesizers]
        title = "simulated camera" if self.dark.simulated else "real"
        return [
            Figure(figures.realism.contact_sheet(run, self.dark.footage, self.clean, darkenings, title), synthesizers),
            Figure(figures.realism.statistics(run, self.real, self.clean, darkenings, title), synthesizers),
        ]

    def table(self, run: Run, rows: Sequence[Row], drawn: Sequence[Figure] = ()) -> Table:
        floor = Row("real", self.cells(run, None), "control", _FLOOR)
        sources = [self.clean, self.dark.footage, self.real]
        return Table(
            self.dark.name, self.about, _REALISM, [*rows, floor], sources, [partial(self.coverage, run)], drawn
        )


def _paired_likeness(run: Run, pairs: data.PairData) -> _Likeness:
    return _Likeness(
        dark=data.DarkFootage(pairs.name, data.side_of(pairs.train, "dark"), pairs.simulated),
        clean=data.side_of(pairs.train, "bright"),
        real=data.side_of(pairs.test, "dark"),
        side=run.settings.test_side if pairs.simulated else None,
        about=f"Bright training frames of {pairs.name}, darkened, against its dark test frames.",
    )


def _unpaired_likenesses(run: Run) -> list[_Likeness]:
    videos = data.vis_data(run)
    likenesses = []
    for dark, real in data.unpaired_dark(run):
        about = (
            f"Clean frames of {videos.name}, darkened with profiles from some {dark.name} scenes, against its others."
        )
        likenesses.append(_Likeness(dark, data.footage_of(videos.train), real, None, about))
    return likenesses


def _real_unpaired_likenesses(run: Run) -> list[_Likeness]:
    return [likeness for likeness in _unpaired_likenesses(run) if not likeness.dark.simulated]


def _table4(run: Run) -> list[Table]:
    tables = []
    for likeness in _unpaired_likenesses(run):
        rows = []
        for estimator, about in _ABLATION.items():
            parts = likeness.cells(run, likeness.darkening(run, "ours", estimator))
            rows.append(Row(estimator, parts, "rescored" if estimator in run.weights else "retrained", about))
        table = likeness.table(run, rows)
        footage = likeness.dark.footage
        if footage.kind == "data" and all(scene.length < _FUSED_FRAMES for scene in footage.value):
            caveat = "These are loose stills, which cannot show what temporal fusion does."
            table = table._replace(about=f"{table.about} {caveat}")
        tables.append(table)
    return tables


def _trial_coverage(run: Run) -> data.Coverage:
    """Each trial takes one window of the next test video."""
    whole = data.vis_data(run).coverage()
    return data.Coverage(whole.data, whole.unit, min(whole.used, run.settings.estimator_trials), whole.of)


def _estimator_table(run: Run, name: str) -> Table:
    videos = data.vis_data(run)
    columns = synthesis.estimators.estimator_recipe(run, name).model.parameters
    errors = synthesis.estimators.estimator_errors(run, name)
    constant_errors = synthesis.estimators.estimator_errors(run, name, constant=True)
    rows = [
        Row(name, [cells(errors, columns)], "rescored" if name in run.weights else "retrained"),
        Row("constant", [cells(constant_errors, columns)], "control", "the best constant guess"),
    ]
    about = (
        f"Mean absolute error of {name}, as a share of each parameter's range, "
        f"on darkened clips of unseen {videos.name} videos."
    )
    sources = [videos.train, videos.test]
    return Table(f"{videos.name}-{name}", about, columns, rows, sources, [partial(_trial_coverage, run)])


def _estimators(run: Run) -> list[Table]:
    return [_estimator_table(run, name) for name in ("vdpnet", "den")]


def _realism(run: Run) -> list[Table]:
    unpaired = _real_unpaired_likenesses(run)
    paired = [_paired_likeness(run, pairs) for pairs in data.pair_data(run) if not (pairs.simulated and unpaired)]
    synthesizers = run.synthesizers(SYNTHESIZERS)
    shown = [name for name in synthesizers if run.wants_row(name)]
    tables = []
    for likeness in (*paired, *unpaired):
        rows = [Row(name, likeness.cells(run, likeness.darkening(run, name))) for name in synthesizers]
        tables.append(likeness.table(run, rows, likeness.figures(run, shown)))
    return tables


def _comparison_row(run: Run, pairs: data.PairData, likeness: _Likeness, synthesizer: str) -> Row:
    darkening = likeness.darkening(run, synthesizer)
    parts = [
        *likeness.cells(run, darkening),
        *segmentation.synthesizer_cells(run, synthesizer, ["AP", "AP50"]),
        *detection.synthesizer_cells(run, synthesizer, {"AP_det": "AP"}),
        *enhancement.fidelity_cells(run, pairs, synthesizer),
        cells(synthesis.realism.speed(run, darkening, likeness.clean), ["frames_per_s"]),
    ]
    return Row(synthesizer, parts)


def _comparison(run: Run, pairs: data.PairData) -> Table:
    """Return the stages of Tables 3 and 5 and of nod, with realism and speed beside them."""
    videos = data.real_dark_test(run)
    boxes = data.box_data(run)[0]
    # Real footage without pairs says more about realism than the simulated camera does.
    unpaired = _real_unpaired_likenesses(run) if pairs.simulated else []
    likeness = unpaired[0] if unpaired else _paired_likeness(run, pairs)
    rows = [_comparison_row(run, pairs, likeness, name) for name in run.compared]
    rows.append(enhancement.control_row(run, pairs, "brightened"))
    floor = [*likeness.cells(run, None), *enhancement.fidelity_cells(run, pairs, "real-pairs")]
    rows.append(Row("real-pairs", floor, "control", f"{_FLOOR}, and SDSD-Net trained on real pairs"))
    about = (
        f"Realism: {likeness.about} AP and AP50: Table 3, on {videos.name}. AP_det: nod, on {boxes.name}. "
        f"PSNR, SSIM and LPIPS (VGG-16): Table 5, on {pairs.name}. Speed: 720p frames on all cores."
    )
    coverage: list[Callable[[], data.Coverage]] = [pairs.coverage, videos.coverage, boxes.coverage]
    return Table(
        data=pairs.name,
        about=about,
        columns=[*_REALISM, "AP", "AP50", "AP_det", *frame_metrics(), "frames_per_s"],
        rows=rows,
        sources=[pairs.train, pairs.test, likeness.real, boxes.test, *segmentation.real_dark_sources(run, videos)],
        coverage=[*coverage, partial(likeness.coverage, run)],
        figures=likeness.figures(run, run.compared),
    )


def _compare(run: Run) -> list[Table]:
    return [_comparison(run, pairs) for pairs in data.pair_data(run)]


COMPARE = Experiment(
    name="compare",
    topic=_TOPIC,
    title="Synthesizers side by side: realism, what they teach, and speed",
    question="Which synthesizer should I train with?",
    tables=_compare,
    figures=_REALISM_FIGURES,
    compares=True,
)
EXPERIMENTS = (
    COMPARE,
    Experiment(
        name="realism",
        topic=_TOPIC,
        title="Synthesizers against each set of real dark footage",
        question="Which synthesizer's frames are most like real dark ones?",
        tables=_realism,
        figures=_REALISM_FIGURES,
    ),
    Experiment(
        name="table4",
        topic=_TOPIC,
        title="VDP-Net's cosine loss and temporal fusion, judged by realism",
        question="Do VDP-Net's cosine loss and temporal fusion make its darkening more realistic?",
        tables=_table4,
        judges_estimators=True,
    ),
    Experiment(
        name="estimators",
        topic=_TOPIC,
        title="The error of VDP-Net and Lin's estimator in each parameter",
        question="Does each estimator recover its parameters better than a constant guess?",
        tables=_estimators,
        judges_estimators=True,
    ),
)
