"""Scoring enhanced frames against their references."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import cv2
import numpy as np

from bench.media.footage import Footage
from bench.media.images import read_deep
from bench.runtime.files import StrPath
from bench.runtime.progress import track
from bench.runtime.threads import in_parallel
from bench.scoring import depths, fidelity
from bench.scoring.estimates import Estimate, Floats, Scores, coverage, groups_of, interval_notes, mean_of, summary
from bench.scoring.fidelity import Pixels
from bench.scoring.pairs import Scene, paired
from darkbench_adapters.errors import InputError, unknown
from darkbench_adapters.weights.pretrained import WeightsUnavailable

Matching = Literal["histogram", "mean"]

METRICS = {"PSNR": (0.0, np.inf), "SSIM": (-1.0, 1.0), "LPIPS": (0.0, np.inf)}
_SMALLEST = {"PSNR": 1, "SSIM": fidelity.WINDOW, "LPIPS": 16}
_BLOCKS = 10
_PAIRING_NOTES = {
    "affix": "Names were paired without their common prefix, suffix and zero padding, such as {}.",
    "order": "The two sides share no frame names, so frames were paired in order, such as {}.",
}


def matched(output: Pixels, reference: Pixels, matching: Matching | None, white: int = 255) -> Pixels:
    """Return the output with the reference's histogram in each channel, or scaled to its mean grey. Both flatter it."""
    if matching is None:
        return output
    if matching == "histogram":
        from skimage.exposure import match_histograms

        adjusted = np.stack([match_histograms(output[..., k], reference[..., k]) for k in range(3)], axis=-1)
    else:
        target, grey = (np.dot(cv2.mean(frame)[:3], (0.299, 0.587, 0.114)) for frame in (reference, output))
        adjusted = output * (target / grey if grey else 1.0)
    return np.asarray(np.clip(np.rint(adjusted), 0, white), reference.dtype)


def _lpips(device: str | None) -> Callable[[Pixels, Pixels, int], float]:
    from bench.scoring.networks import lpips_vgg

    distance = lpips_vgg(device)

    def on_8_bit_scale(frame: Pixels, white: int) -> Any:
        return frame if frame.dtype == np.uint8 else frame.astype(np.float32) * (255 / white)

    return lambda reference, output, white: distance(on_8_bit_scale(reference, white), on_8_bit_scale(output, white))


def _lazily(footage: Footage) -> Iterator[Pixels | Path]:
    """Stream frames at their own depth, or the paths of plain images, which are left for the threads to decode."""
    if footage.size:
        return footage.frames()
    return footage.deep_frames() if footage.is_video else iter(footage.files)


def _frame_values(
    scenes: Sequence[Scene], metrics: Sequence[str], matching: Matching | None, device: str | None
) -> tuple[list[Floats], list[str]]:
    """Return each scene's values as (frames, metrics), and notes on the depth of the files."""
    functions: dict[str, Callable[[Pixels, Pixels, int], float]] = {"PSNR": fidelity.psnr, "SSIM": fidelity.ssim}
    if "LPIPS" in metrics:
        functions["LPIPS"] = _lpips(device)

    def measure(job: tuple[Scene, int, Pixels | Path, Pixels | Path]) -> tuple[list[float], depths.Peak, depths.Peak]:
        scene, index, *given = job
        reference, output = (read_deep(frame) if isinstance(frame, Path) else frame for frame in given)
        names = [f"{side.files[0]}, frame {index}" if side.is_video else str(side.files[index]) for side in scene]
        sizes = [f"{frame.shape[1]}x{frame.shape[0]}" for frame in (reference, output)]
        if sizes[0] != sizes[1]:
            raise InputError(f"{names[1]} is {sizes[1]}, but its reference {names[0]} is {sizes[0]}.")
        if small := [metric for metric in metrics if min(reference.shape[:2]) < _SMALLEST[metric]]:
            raise InputError(f"{names[0]}: it is {sizes[0]}, but {small[0]} needs {_SMALLEST[small[0]]} pixels a side.")
        white_level = scene[0].white_level
        reference_peak = depths.peak_of(reference, names[0], white_level)
        output_peak = depths.peak_of(output, names[1], white_level)
        reference, output, white = depths.on_one_scale(reference, output, white_level)
        output = matched(output, reference, matching, white)
        return [functions[metric](reference, output, white) for metric in metrics], reference_peak, output_peak

    jobs = (
        (scene, index, reference, output)
        for scene in scenes
        for index, (reference, output) in enumerate(zip(_lazily(scene[0]), _lazily(scene[1]), strict=False))
    )
    lengths = [reference.length for reference, _ in scenes]
    # The network spreads over the cores by itself.
    done = map(measure, jobs) if "LPIPS" in metrics else in_parallel(measure, jobs)
    values, reference_peaks, output_peaks = zip(*track(done, "scoring", sum(lengths)), strict=True)
    notes = depths.checked_notes(reference_peaks, output_peaks, scenes[0][0].white_level)
    return np.split(np.array(values), np.cumsum(lengths)[:-1]), notes


def scene_scores(
    scenes: Sequence[Scene], metrics: Sequence[str], matching: Matching | None = None, device: str | None = None
) -> Scores:
    """Return each metric's mean over the frames of each scene, then over scenes."""
    return _scores_and_notes(scenes, metrics, matching, device)[0]


def _scores_and_notes(
    scenes: Sequence[Scene], metrics: Sequence[str], matching: Matching | None, device: str | None
) -> tuple[Scores, list[str]]:
    values, notes = _frame_values(scenes, metrics, matching, device)
    if len(scenes) > 1:
        units, groups = np.array([scene.mean(0) for scene in values]), groups_of(len(scenes))
    else:  # within one video, runs of frames are the nearest thing to independent units
        units = values[0]
        groups = np.arange(len(units)) * min(_BLOCKS, len(units)) // len(units)
    scores = {metric: mean_of(units[:, column], groups, METRICS[metric]) for column, metric in enumerate(metrics)}
    return scores, notes


def pair_up(reference: Path, output: Path) -> list[Scene]:
    """Return the scenes of two images, videos or folders, with their frames paired by name."""
    return paired(reference, output).scenes


def _scenes_and_notes(reference: Path, output: Path, white_level: int | None) -> tuple[list[Scene], bool, list[str]]:
    """Return the paired scenes, whether any was paired in order, and notes on how they were paired."""
    scenes, examples = paired(reference, output)
    if white_level is not None:
        scenes = [(replace(a, white_level=white_level), replace(b, white_level=white_level)) for a, b in scenes]
    notes = [_PAIRING_NOTES[rule].format(example) for rule, example in examples.items() if rule in _PAIRING_NOTES]
    return scenes, "order" in examples, notes


def score_enhance(
    reference: StrPath,
    output: StrPath,
    *,
    metrics: Sequence[str] = tuple(METRICS),
    match: Matching | None = None,
    against: StrPath | None = None,
    white_level: int | None = None,
    device: str | None = None,
) -> dict[str, Any]:
    """Return PSNR, SSIM and LPIPS of two images, videos or folders, with 95% intervals.

    `match` first fits each output to its reference's "histogram" or "mean". `against` adds the paired
    difference from another output. `white_level` is the value of white in 16-bit images, such as 1023 for 10 bits.
    """
    wanted = list(dict.fromkeys(name.upper() for name in ([metrics] if isinstance(metrics, str) else metrics)))
    for name in wanted:
        if name not in METRICS:
            raise unknown("metric", name.lower(), [known.lower() for known in METRICS])
    if match not in (None, "histogram", "mean"):
        raise unknown("matching", str(match), ["histogram", "mean"])
    if white_level is not None and not 1 <= white_level <= depths.FULL_RANGE:
        raise InputError(f"The white level must be from 1 to {depths.FULL_RANGE}, not {white_level}.")
    scenes, in_order, notes = _scenes_and_notes(Path(reference), Path(output), white_level)
    rival = None
    if against is not None:
        rival, _, rival_notes = _scenes_and_notes(Path(reference), Path(against), white_level)
        notes += [f"In {against}: {note}" for note in rival_notes]
        if len(rival) != len(scenes):
            raise InputError(f"{against} and {output} must both be videos or both be folders.")
    unavailable = {}
    try:
        scores, depth_notes = _scores_and_notes(scenes, wanted, match, device)
    except WeightsUnavailable as error:
        unavailable["LPIPS"] = str(error)
        scores, depth_notes = _scores_and_notes(scenes, [name for name in wanted if name != "LPIPS"], match, device)
    notes += depth_notes
    report = summary({name: scores.get(name, Estimate(np.nan, np.empty(0))) for name in wanted})
    if rival is not None:
        others, rival_notes = _scores_and_notes(rival, list(scores), match, device)
        notes += [note for note in rival_notes if note not in notes]
        report["difference"] = summary({name: score.minus(others[name]) for name, score in scores.items()})
    if match is not None:
        notes.append(f"With {match} matching to the reference: not comparable with plain scores.")
    protocol: dict[str, Any] = {"matching": match, "paired_by_order": in_order, "white_level": white_level}
    if "LPIPS" in wanted:
        protocol["LPIPS"] = "VGG-16, version 0.1"
    frames = sum(scene[0].length for scene in scenes)
    used = f"{frames:,} of {frames:,} reference frames were scored, and each has an output."
    return report | {
        "protocol": protocol,
        "counts": {"scenes": len(scenes), "frames": frames},
        "coverage": coverage(frames, frames),
        "notes": [used, *notes, *interval_notes(report, report.get("difference", report))],
        "unavailable": unavailable,
    }
