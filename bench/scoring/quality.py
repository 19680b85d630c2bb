"""Scoring frames that have no reference."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bench.media.footage import Footage
from bench.runtime.files import StrPath, first_few
from bench.runtime.progress import track
from bench.runtime.threads import in_parallel
from bench.scoring import depths, frames
from bench.scoring.estimates import Floats, coverage
from bench.scoring.fidelity import Pixels
from bench.scoring.metrics import FrameQuality, MeasureFrame, all_metrics, choose_metrics, quality_scorers
from bench.scoring.pairs import paired_outputs
from darkbench_adapters.weights.downloads import WeightsUnavailable


class _LoadedMetric(NamedTuple):
    """A quality metric whose function is ready to be called."""

    name: str
    measure: MeasureFrame
    min_side: int


def _load_available(
    scorers: Mapping[str, FrameQuality], files: Mapping[str, Path]
) -> tuple[list[_LoadedMetric], dict[str, str]]:
    """Return the metrics that can be loaded, and for each of the others the reason why not."""
    loaded = []
    unavailable = {}
    for name, scorer in scorers.items():
        try:
            loaded.append(_LoadedMetric(name, scorer.load(files.get(name)), scorer.min_side))
        except WeightsUnavailable as error:
            unavailable[name] = str(error)
    return loaded, unavailable


def _named_frames(scenes: Sequence[Footage]) -> Iterator[tuple[str, Pixels | Path]]:
    for scene in scenes:
        for index, frame in enumerate(frames.frames_or_paths(scene)):
            yield frames.frame_name(scene, index), frame


def _score_frame(
    metrics: Sequence[_LoadedMetric], white_level: int | None, named: tuple[str, Pixels | Path]
) -> tuple[list[float], depths.Peak]:
    name, source = named
    frame = frames.decoded(source)
    for metric in metrics:
        frames.check_size(frame, name, metric.name, metric.min_side)
    peak = depths.peak_of(frame, name, white_level)
    white = depths.white_of(frame, white_level)
    return [float(metric.measure(frame, white)) for metric in metrics], peak


def _frame_values(
    scenes: Sequence[Footage], metrics: Sequence[_LoadedMetric], white_level: int | None
) -> tuple[Floats, list[str]]:
    """Return the values of all scenes as (frames, metrics), and notes on frames without one and on the bit depth."""
    results = in_parallel(partial(_score_frame, metrics, white_level), _named_frames(scenes))
    rows, peaks = zip(*track(results, "scoring", sum(scene.length for scene in scenes)), strict=True)
    values = np.array(rows)
    notes = depths.checked_notes([], peaks, white_level)
    if unscored := [peak.name for peak, row in zip(peaks, values, strict=True) if not np.isfinite(row).all()]:
        notes.append(
            f"These frames have no score, as happens when they are blank or tiny, and were left out of every output: "
            f"{first_few(unscored, 3)}."
        )
    return values, notes


def score_quality(
    *outputs: StrPath,
    metrics: Sequence[str] | None = None,
    white_level: int | None = None,
    niqe_parameters: StrPath | None = None,
) -> dict[str, Any]:
    """Return NIQE of an image, a video or a folder, with its 95% interval. Several outputs are ranked, with verdicts.

    Several outputs must show the same scenes, under the same names. `metrics` chooses among NIQE and the quality
    metrics of extensions. `white_level` is the value of white in 16-bit images. `niqe_parameters` is a local copy of
    BasicSR's niqe_pris_params.npz, which is otherwise downloaded.
    """
    frames.check_output_count(outputs)
    depths.check_white_level(white_level)
    declarations = all_metrics()
    scorers = quality_scorers(declarations.values())
    names = choose_metrics(metrics, list(scorers))
    paths = list(map(Path, outputs))
    pairings, notes = paired_outputs(paths[0], paths, white_level)
    files = {} if niqe_parameters is None else {"NIQE": Path(niqe_parameters)}
    loaded, unavailable = _load_available({name: scorers[name] for name in names}, files)

    by_output = []
    for pairing in pairings:
        values, frame_notes = _frame_values([output for _, output in pairing.scenes], loaded, white_level)
        by_output.append(values)
        notes += [note for note in frame_notes if note not in notes]
    # Every output is scored on the same frames, so that none gains by making its worst ones blank.
    is_scored = np.isfinite(by_output).all(axis=(0, 2))
    lengths = [scene.length for scene, _ in pairings[0].scenes]
    scene_starts = np.cumsum(is_scored)[np.cumsum(lengths)[:-1] - 1]
    loaded_metrics = [declarations[metric.name] for metric in loaded]
    scores = [frames.scene_means(np.split(values[is_scored], scene_starts), loaded_metrics) for values in by_output]

    report = frames.outputs_report(paths, scores, names)
    used = int(is_scored.sum()) if loaded else 0
    return report | {
        "protocol": {
            "white_level": white_level,
            **{name: scorers[name].variant for name in names if scorers[name].variant},
        },
        "counts": {"scenes": len(lengths), "frames": sum(lengths)},
        "coverage": coverage(used, sum(lengths)),
        "notes": [f"{used:,} of {sum(lengths):,} frames were scored.", *notes, *report["notes"]],
        "unavailable": unavailable,
    }
