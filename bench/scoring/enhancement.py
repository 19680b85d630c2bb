"""Scoring enhanced frames against their references."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

import cv2
import numpy as np

from bench.media.finding import is_one_scene
from bench.runtime.files import StrPath
from bench.runtime.progress import track
from bench.runtime.threads import in_parallel
from bench.scoring import depths, frames
from bench.scoring.estimates import Floats, Scores, coverage, differences, interval_notes, summary
from bench.scoring.fidelity import Pixels
from bench.scoring.metrics import (
    CompareFrames,
    FrameChange,
    FrameNetwork,
    Metric,
    all_metrics,
    choose_metrics,
    flicker_scorers,
    frame_metrics,
    frame_scorers,
)
from bench.scoring.pairs import Paired, Scene, paired, paired_outputs
from darkbench_adapters.errors import InputError, unknown
from darkbench_adapters.weights.pretrained import WeightsUnavailable

Matching = Literal["histogram", "mean"]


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


class _ReadPair(NamedTuple):
    """A reference frame and its output at one depth, and the largest value that each had in its file."""

    reference: Pixels
    output: Pixels
    white: int
    reference_peak: depths.Peak
    output_peak: depths.Peak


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


def _load_metric(name: str, device: str | None, weights: Path | None = None) -> _LoadedMetric:
    """Return a frame metric with its function. Raise WeightsUnavailable if its network cannot be loaded."""
    declarations = all_metrics()
    scorers = frame_scorers(declarations.values())
    if name not in scorers:
        raise unknown("metric", name, scorers)
    scorer = scorers[name]
    if isinstance(scorer, FrameNetwork):
        compare = scorer.load(weights, device) if scorer.accepts_weights_file else scorer.load(device)
        return _LoadedMetric(declarations[name], compare, scorer.min_side, is_network=True)
    return _LoadedMetric(declarations[name], scorer.compare, scorer.min_side, is_network=False)


def _frame_pairs(scenes: Sequence[Scene]) -> Iterator[_FramePair]:
    for reference, output in scenes:
        both = zip(frames.frames_or_paths(reference), frames.frames_or_paths(output), strict=False)
        for index, (reference_frame, output_frame) in enumerate(both):
            reference_name = frames.frame_name(reference, index)
            output_name = frames.frame_name(output, index)
            yield _FramePair(reference_frame, output_frame, reference_name, output_name, reference.white_level)


def _read_pair(pair: _FramePair, matching: Matching | None) -> _ReadPair:
    reference = frames.decoded(pair.reference)
    output = frames.decoded(pair.output)
    size = f"{reference.shape[1]}x{reference.shape[0]}"
    output_size = f"{output.shape[1]}x{output.shape[0]}"
    if output_size != size:
        raise InputError(f"{pair.output_name} is {output_size}, but its reference {pair.reference_name} is {size}.")
    reference_peak = depths.peak_of(reference, pair.reference_name, pair.white_level)
    output_peak = depths.peak_of(output, pair.output_name, pair.white_level)
    reference, output, white = depths.on_one_scale(reference, output, pair.white_level)
    output = match_to_reference(output, reference, matching, white)
    return _ReadPair(reference, output, white, reference_peak, output_peak)


def _score_pair(metrics: Sequence[_LoadedMetric], matching: Matching | None, pair: _FramePair) -> _FrameResult:
    reference, output, white, reference_peak, output_peak = _read_pair(pair, matching)
    for metric in metrics:
        frames.check_size(reference, pair.reference_name, metric.declaration.name, metric.min_side)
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
    return frames.scene_means(values_by_scene, [metric.declaration for metric in metrics]), notes


def scene_scores(
    scenes: Sequence[Scene], metrics: Sequence[str], matching: Matching | None = None, device: str | None = None
) -> Scores:
    """Return each metric's mean over the frames of each scene, then over scenes. See `metrics.frame_metrics`."""
    scores, _ = _scores_and_notes(scenes, [_load_metric(name, device) for name in metrics], matching)
    return scores


def pair_up(reference: Path, output: Path) -> list[Scene]:
    """Return the scenes of two images, videos or folders, with their frames paired by name."""
    return paired(reference, output).scenes


def _from_0_to_1(frame: Pixels, white: int) -> np.ndarray:
    return frame.astype(np.float32) / white


def _score_step(
    scorers: Sequence[FrameChange], step: tuple[Sequence[_ReadPair], Sequence[_ReadPair]]
) -> list[list[float]]:
    """Return the flicker between two frames, as (outputs, metrics). Each frame has a pair for each output."""
    references = [_from_0_to_1(pairs[0].reference, pairs[0].white) for pairs in step]
    compares = [scorer.given_reference(*references) for scorer in scorers]
    values = []
    for before_and_after in zip(*step, strict=True):
        before, after = (_from_0_to_1(pair.output, pair.white) for pair in before_and_after)
        values.append([float(compare(before, after)) for compare in compares])
    return values


def _video_flicker(video: Sequence[Scene], scorers: Sequence[FrameChange], matching: Matching | None) -> Floats:
    """Return the flicker of one video, which has a scene for each output, as (outputs, steps, metrics)."""
    unread = zip(*(_frame_pairs([scene]) for scene in video), strict=False)
    read = in_parallel(lambda pairs: [_read_pair(pair, matching) for pair in pairs], unread)
    # A change of size is a cut.
    steps = (step for step in pairwise(read) if step[0][0].reference.shape == step[1][0].reference.shape)
    reference, _ = video[0]
    values = list(track(in_parallel(partial(_score_step, scorers), steps), "flicker", reference.length - 1))
    return np.array(values).reshape(-1, len(video), len(scorers)).swapaxes(0, 1)


def _flicker_scores(videos: Sequence[Sequence[Scene]], names: Sequence[str], matching: Matching | None) -> list[Scores]:
    """Return each output's flicker. Each video has a scene for each output."""
    metrics = [all_metrics()[name] for name in names]
    scorers = list(flicker_scorers(metrics).values())
    by_video = [_video_flicker(video, scorers, matching) for video in videos]
    return [frames.scene_means(of_output, metrics) for of_output in zip(*by_video, strict=True)]


def _shows_one_scene(scene: Scene) -> bool:
    reference, output = scene
    return reference.is_video or output.is_video or is_one_scene(reference.files)


def _videos(pairings: Sequence[Paired], *, only_evident: bool) -> list[tuple[Scene, ...]]:
    """Return each sequence of frames, with a scene for each output. `only_evident` leaves out folders of stills."""
    sequences = zip(*(pairing.sequences() for pairing in pairings), strict=True)
    return [scenes for scenes in sequences if not only_evident or _shows_one_scene(scenes[0])]


def _load_available(
    names: Sequence[str], device: str | None, weights: Mapping[str, Path]
) -> tuple[list[_LoadedMetric], dict[str, str]]:
    """Return the metrics that can be loaded, and for each of the others the reason why not."""
    loaded = []
    unavailable = {}
    for name in names:
        try:
            loaded.append(_load_metric(name, device, weights.get(name)))
        except WeightsUnavailable as error:
            unavailable[name] = str(error)
    return loaded, unavailable


def _variants(names: Sequence[str]) -> dict[str, str]:
    """Return the declared variant of each of these metrics that has one."""
    scorers = {name: all_metrics()[name].computed_by for name in names}
    kinds = (FrameNetwork, FrameChange)
    return {name: scorer.variant for name, scorer in scorers.items() if isinstance(scorer, kinds) and scorer.variant}


def _check_options(outputs: Sequence[StrPath], match: Matching | None, against: StrPath | None) -> None:
    frames.check_output_count(outputs)
    if match is not None and match not in get_args(Matching):
        raise unknown("matching", str(match), get_args(Matching))
    if against is not None and len(outputs) > 1:
        raise InputError(
            f"Several outputs are all compared with each other. List {against} with them, without --against."
        )


def score_enhance(
    reference: StrPath,
    output: StrPath,
    *other_outputs: StrPath,
    metrics: Sequence[str] | None = None,
    match: Matching | None = None,
    against: StrPath | None = None,
    white_level: int | None = None,
    alexnet_weights: StrPath | None = None,
    device: str | None = None,
) -> dict[str, Any]:
    """Return PSNR, SSIM and LPIPS of an image, a video or a folder against its reference, with 95% intervals.

    Video also gets MABD and warp_error, which measure flicker. Several outputs are ranked, with verdicts.
    `metrics` chooses among these, LPIPS_Alex and the frame metrics of extensions.
    `match` first fits each output to its reference's "histogram" or "mean". `against` adds the paired
    difference from another output. `white_level` is the value of white in 16-bit images, such as 1023 for 10 bits.
    `alexnet_weights` is a local copy of torchvision's AlexNet, for LPIPS_Alex.
    """
    outputs = list(map(Path, [output, *other_outputs]))
    _check_options(outputs, match, against)
    depths.check_white_level(white_level)
    of_frames = list(frame_scorers(all_metrics().values()))
    of_flicker = list(flicker_scorers(all_metrics().values()))
    weights = {} if alexnet_weights is None else {"LPIPS_Alex": Path(alexnet_weights)}
    names = choose_metrics([*frame_metrics(), *weights] if metrics is None else metrics, of_frames + of_flicker)

    baselines = [] if against is None else [Path(against)]
    pairings, notes = paired_outputs(Path(reference), outputs + baselines, white_level)
    videos = _videos(pairings, only_evident=metrics is None)
    if videos and metrics is None:
        names += of_flicker
    loaded, unavailable = _load_available([name for name in names if name in of_frames], device, weights)
    scores = []
    for pairing in pairings:
        frame_scores, depth_notes = _scores_and_notes(pairing.scenes, loaded, match)
        scores.append(frame_scores)
        notes += [note for note in depth_notes if note not in notes]
    scenes = pairings[0].scenes
    frame_count = sum(references.length for references, _ in scenes)
    counts = {"scenes": len(scenes), "frames": frame_count}
    flicker_names = [name for name in names if name in of_flicker]
    if flicker_names and videos:
        flicker = _flicker_scores(videos, flicker_names, match)
        scores = [frame_scores | of_output for frame_scores, of_output in zip(scores, flicker, strict=True)]
        counts["videos"] = len(videos)
    else:
        unavailable |= dict.fromkeys(flicker_names, "flicker needs a video, or a folder of its frames")

    report = frames.outputs_report(outputs, scores[: len(outputs)], names)
    if against is not None:
        report["difference"] = summary(differences(*scores))
        report["notes"] = interval_notes(report, report["difference"])
    if match is not None:
        notes.append(f"With {match} matching to the reference: not comparable with plain scores.")
    coverage_note = f"{frame_count:,} of {frame_count:,} reference frames were scored, and each has an output."
    paired_by_order = any("order" in pairing.examples for pairing in pairings[: len(outputs)])
    protocol = {"matching": match, "paired_by_order": paired_by_order, "white_level": white_level, **_variants(names)}
    return report | {
        "protocol": protocol,
        "counts": counts,
        "coverage": coverage(frame_count, frame_count),
        "notes": [coverage_note, *notes, *report["notes"]],
        "unavailable": unavailable,
    }
