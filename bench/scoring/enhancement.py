"""Scoring enhanced frames against their references."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

import cv2
import numpy as np

from bench.media.footage import Footage
from bench.media.images import read_deep
from bench.runtime.files import StrPath
from bench.runtime.progress import track
from bench.runtime.threads import in_parallel
from bench.scoring import depths
from bench.scoring.estimates import (
    Floats,
    Scores,
    coverage,
    differences,
    groups_of,
    interval_notes,
    mean_of,
    summary,
    undefined,
)
from bench.scoring.fidelity import Pixels
from bench.scoring.metrics import (
    CompareFrames,
    FrameNetwork,
    Metric,
    all_metrics,
    choose_metrics,
    frame_metrics,
    frame_scorers,
)
from bench.scoring.pairs import Scene, paired
from darkbench_adapters.errors import InputError, unknown
from darkbench_adapters.weights.pretrained import WeightsUnavailable

Matching = Literal["histogram", "mean"]

_RUNS_OF_FRAMES = 10  # into which a single video is cut for its interval
_PAIRING_NOTES = {
    "affix": "Names were paired without their common prefix, suffix and zero padding, such as {}.",
    "order": "The two sides share no frame names, so frames were paired in order, such as {}.",
}


class _LoadedMetric(NamedTuple):
    """A frame metric whose function is ready to be called."""

    declaration: Metric
    compare: CompareFrames
    min_side: int
    is_network: bool


class _FramePair(NamedTuple):
    """A reference frame and its output. A plain image is still a path, which is left for a thread to decode."""

    reference: Pixels | Path
    output: Pixels | Path
    reference_name: str
    output_name: str
    white_level: int | None


class _FrameResult(NamedTuple):
    """The scores of one pair of frames, and the largest value in each frame."""

    values: list[float]  # one for each metric
    reference_peak: depths.Peak
    output_peak: depths.Peak


def match_to_reference(output: Pixels, reference: Pixels, matching: Matching | None, white: int = 255) -> Pixels:
    """Return the output with the reference's histogram in each channel, or scaled to its mean grey. Both flatter it."""
    if matching is None:
        return output
    if matching == "histogram":
        from skimage.exposure import match_histograms

        channels = [match_histograms(output[..., channel], reference[..., channel]) for channel in range(3)]
        adjusted = np.stack(channels, axis=-1)
    else:
        output_grey = _mean_grey(output)
        adjusted = output * (_mean_grey(reference) / output_grey if output_grey else 1.0)
    return np.asarray(np.clip(np.rint(adjusted), 0, white), reference.dtype)


def _mean_grey(frame: Pixels) -> Any:
    return np.dot(cv2.mean(frame)[:3], (0.299, 0.587, 0.114))


def _load_metric(name: str, device: str | None) -> _LoadedMetric:
    """Return a frame metric with its function. Raise WeightsUnavailable if its network cannot be loaded."""
    declarations = all_metrics()
    scorers = frame_scorers(declarations.values())
    if name not in scorers:
        raise unknown("metric", name, scorers)
    scorer = scorers[name]
    if isinstance(scorer, FrameNetwork):
        return _LoadedMetric(declarations[name], scorer.load(device), scorer.min_side, is_network=True)
    return _LoadedMetric(declarations[name], scorer.compare, scorer.min_side, is_network=False)


def _frames_or_paths(footage: Footage) -> Iterator[Pixels | Path]:
    """Stream frames at their stored bit depth, or the paths of plain images."""
    if footage.size:
        return footage.frames()
    return footage.deep_frames() if footage.is_video else iter(footage.files)


def _frame_name(footage: Footage, index: int) -> str:
    return f"{footage.files[0]}, frame {index}" if footage.is_video else str(footage.files[index])


def _frame_pairs(scenes: Sequence[Scene]) -> Iterator[_FramePair]:
    for reference, output in scenes:
        frames = zip(_frames_or_paths(reference), _frames_or_paths(output), strict=False)
        for index, (reference_frame, output_frame) in enumerate(frames):
            reference_name = _frame_name(reference, index)
            output_name = _frame_name(output, index)
            yield _FramePair(reference_frame, output_frame, reference_name, output_name, reference.white_level)


def _decoded(frame: Pixels | Path) -> Pixels:
    return read_deep(frame) if isinstance(frame, Path) else frame


def _score_pair(metrics: Sequence[_LoadedMetric], matching: Matching | None, pair: _FramePair) -> _FrameResult:
    reference = _decoded(pair.reference)
    output = _decoded(pair.output)
    size = f"{reference.shape[1]}x{reference.shape[0]}"
    output_size = f"{output.shape[1]}x{output.shape[0]}"
    if output_size != size:
        raise InputError(f"{pair.output_name} is {output_size}, but its reference {pair.reference_name} is {size}.")
    for metric in metrics:
        if min(reference.shape[:2]) < metric.min_side:
            raise InputError(
                f"{pair.reference_name}: it is {size}, but {metric.declaration.name} needs "
                f"{metric.min_side} pixels a side."
            )
    reference_peak = depths.peak_of(reference, pair.reference_name, pair.white_level)
    output_peak = depths.peak_of(output, pair.output_name, pair.white_level)
    reference, output, white = depths.on_one_scale(reference, output, pair.white_level)
    output = match_to_reference(output, reference, matching, white)
    values = [float(metric.compare(reference, output, white)) for metric in metrics]
    return _FrameResult(values, reference_peak, output_peak)


def _frame_values(
    scenes: Sequence[Scene], metrics: Sequence[_LoadedMetric], matching: Matching | None
) -> tuple[list[Floats], list[str]]:
    """Return each scene's values as (frames, metrics), and notes on the bit depth of the files."""
    score_pair = partial(_score_pair, metrics, matching)
    results: Iterator[_FrameResult]
    if any(metric.is_network for metric in metrics):  # a network spreads over the cores by itself
        results = map(score_pair, _frame_pairs(scenes))
    else:
        results = in_parallel(score_pair, _frame_pairs(scenes))
    lengths = [reference.length for reference, _ in scenes]
    values, reference_peaks, output_peaks = zip(*track(results, "scoring", sum(lengths)), strict=True)
    first_reference, _ = scenes[0]
    notes = depths.checked_notes(reference_peaks, output_peaks, first_reference.white_level)
    return np.split(np.array(values), np.cumsum(lengths)[:-1]), notes


def _scores_and_notes(
    scenes: Sequence[Scene], metrics: Sequence[_LoadedMetric], matching: Matching | None
) -> tuple[Scores, list[str]]:
    values_by_scene, notes = _frame_values(scenes, metrics, matching)
    if len(scenes) > 1:
        values = np.array([scene_values.mean(0) for scene_values in values_by_scene])
        groups = groups_of(len(scenes))
    else:  # within one video, runs of frames are the nearest thing to independent units
        values = values_by_scene[0]
        groups = np.arange(len(values)) * min(_RUNS_OF_FRAMES, len(values)) // len(values)
    scores = {
        metric.declaration.name: mean_of(values[:, column], groups, metric.declaration.bounds)
        for column, metric in enumerate(metrics)
    }
    return scores, notes


def scene_scores(
    scenes: Sequence[Scene], metrics: Sequence[str], matching: Matching | None = None, device: str | None = None
) -> Scores:
    """Return each metric's mean over the frames of each scene, then over scenes. See `metrics.frame_metrics`."""
    scores, _ = _scores_and_notes(scenes, [_load_metric(name, device) for name in metrics], matching)
    return scores


def pair_up(reference: Path, output: Path) -> list[Scene]:
    """Return the scenes of two images, videos or folders, with their frames paired by name."""
    return paired(reference, output).scenes


def _scenes_and_notes(reference: Path, output: Path, white_level: int | None) -> tuple[list[Scene], bool, list[str]]:
    """Return the paired scenes, whether any was paired in order, and notes on how they were paired."""
    scenes, examples = paired(reference, output)
    if white_level is not None:
        scenes = [
            (replace(references, white_level=white_level), replace(outputs, white_level=white_level))
            for references, outputs in scenes
        ]
    notes = [_PAIRING_NOTES[rule].format(example) for rule, example in examples.items() if rule in _PAIRING_NOTES]
    return scenes, "order" in examples, notes


def _load_available(names: Sequence[str], device: str | None) -> tuple[list[_LoadedMetric], dict[str, str]]:
    """Return the metrics that can be loaded, and for each of the others the reason why not."""
    loaded = []
    unavailable = {}
    for name in names:
        try:
            loaded.append(_load_metric(name, device))
        except WeightsUnavailable as error:
            unavailable[name] = str(error)
    return loaded, unavailable


def _variants(names: Sequence[str]) -> dict[str, str]:
    """Return the declared variant of each of these metrics that has one."""
    scorers = frame_scorers(all_metrics()[name] for name in names)
    return {
        name: scorer.variant for name, scorer in scorers.items() if isinstance(scorer, FrameNetwork) and scorer.variant
    }


def score_enhance(
    reference: StrPath,
    output: StrPath,
    *,
    metrics: Sequence[str] | None = None,
    match: Matching | None = None,
    against: StrPath | None = None,
    white_level: int | None = None,
    device: str | None = None,
) -> dict[str, Any]:
    """Return PSNR, SSIM and LPIPS of two images, videos or folders, with 95% intervals.

    `metrics` chooses among these and the frame metrics of extensions; by default all are computed.
    `match` first fits each output to its reference's "histogram" or "mean". `against` adds the paired
    difference from another output. `white_level` is the value of white in 16-bit images, such as 1023 for 10 bits.
    """
    names = choose_metrics(metrics, frame_metrics())
    if match is not None and match not in get_args(Matching):
        raise unknown("matching", str(match), get_args(Matching))
    if white_level is not None and not 1 <= white_level <= depths.FULL_RANGE:
        raise InputError(f"The white level must be from 1 to {depths.FULL_RANGE}, not {white_level}.")

    scenes, paired_by_order, notes = _scenes_and_notes(Path(reference), Path(output), white_level)
    baseline_scenes = None
    if against is not None:
        baseline_scenes, _, baseline_notes = _scenes_and_notes(Path(reference), Path(against), white_level)
        notes += [f"In {against}: {note}" for note in baseline_notes]
        if len(baseline_scenes) != len(scenes):
            raise InputError(f"{against} and {output} must both be videos or both be folders.")

    loaded, unavailable = _load_available(names, device)
    scores, depth_notes = _scores_and_notes(scenes, loaded, match)
    notes += depth_notes
    report = summary({name: scores.get(name, undefined()) for name in names})
    if baseline_scenes is not None:
        baseline_scores, baseline_notes = _scores_and_notes(baseline_scenes, loaded, match)
        notes += [note for note in baseline_notes if note not in notes]
        report["difference"] = summary(differences(scores, baseline_scores))
    if match is not None:
        notes.append(f"With {match} matching to the reference: not comparable with plain scores.")

    frames = sum(references.length for references, _ in scenes)
    coverage_note = f"{frames:,} of {frames:,} reference frames were scored, and each has an output."
    protocol = {"matching": match, "paired_by_order": paired_by_order, "white_level": white_level, **_variants(names)}
    return report | {
        "protocol": protocol,
        "counts": {"scenes": len(scenes), "frames": frames},
        "coverage": coverage(frames, frames),
        "notes": [coverage_note, *notes, *interval_notes(report, report.get("difference", report))],
        "unavailable": unavailable,
    }
