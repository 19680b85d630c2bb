"""Scoring enhanced frames against their references."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

import cv2
import numpy as np

from adapters.errors import InputError, unknown
from adapters.protocols import Frame
from adapters.weights import WeightsUnavailable
from bench.files import StrPath
from bench.media.footage import Footage
from bench.media.images import read_image
from bench.progress import track
from bench.scoring import fidelity
from bench.scoring.estimates import Estimate, Floats, Scores, groups_of, mean_of, summary
from bench.scoring.pairs import Scene, paired
from bench.threads import in_parallel

Matching = Literal["histogram", "mean"]

METRICS = {"PSNR": (0.0, np.inf), "SSIM": (-1.0, 1.0), "LPIPS": (0.0, np.inf)}
_SMALLEST = {"PSNR": 1, "SSIM": fidelity.WINDOW, "LPIPS": 16}
_BLOCKS = 10


def matched(output: Frame, reference: Frame, matching: Matching | None) -> Frame:
    """The output with the reference's histogram in each channel, or scaled to its mean grey. Both flatter it."""
    if matching is None:
        return output
    if matching == "histogram":
        from skimage.exposure import match_histograms

        adjusted = np.stack([match_histograms(output[..., k], reference[..., k]) for k in range(3)], axis=-1)
    else:
        target, own = (np.dot(cv2.mean(frame)[:3], (0.299, 0.587, 0.114)) for frame in (reference, output))
        adjusted = output * (target / own if own else 1.0)
    return np.asarray(np.clip(np.rint(adjusted), 0, 255), np.uint8)


def _frame_values(
    scenes: Sequence[Scene], metrics: Sequence[str], matching: Matching | None, device: str | None
) -> list[Floats]:
    """For each scene, (frames, metrics)."""
    functions: dict[str, Callable[[Frame, Frame], float]] = {"PSNR": fidelity.psnr, "SSIM": fidelity.ssim}
    if "LPIPS" in metrics:
        from bench.scoring.networks import lpips_vgg

        functions["LPIPS"] = lpips_vgg(device)

    def lazily(footage: Footage) -> Iterator[Frame | Path]:
        """Plain images are left for the threads to decode."""
        return footage.frames() if footage.is_video or footage.size else iter(footage.files)

    def measure(job: tuple[Scene, int, Frame | Path, Frame | Path]) -> list[float]:
        scene, index, *given = job
        reference, output = (read_image(frame) if isinstance(frame, Path) else frame for frame in given)
        names = [f"{side.files[0]}, frame {index}" if side.is_video else str(side.files[index]) for side in scene]
        sizes = [f"{frame.shape[1]}x{frame.shape[0]}" for frame in (reference, output)]
        if sizes[0] != sizes[1]:
            raise InputError(f"{names[1]} is {sizes[1]}, but its reference {names[0]} is {sizes[0]}.")
        if small := [metric for metric in metrics if min(reference.shape[:2]) < _SMALLEST[metric]]:
            raise InputError(f"{names[0]}: it is {sizes[0]}, but {small[0]} needs {_SMALLEST[small[0]]} pixels a side.")
        output = matched(output, reference, matching)
        return [functions[metric](reference, output) for metric in metrics]

    jobs = (
        (scene, index, reference, output)
        for scene in scenes
        for index, (reference, output) in enumerate(zip(lazily(scene[0]), lazily(scene[1]), strict=False))
    )
    lengths = [reference.length for reference, _ in scenes]
    # The network spreads over the cores by itself.
    done = map(measure, jobs) if "LPIPS" in metrics else in_parallel(measure, jobs)
    values = np.array(list(track(done, "scoring", sum(lengths))))
    return np.split(values, np.cumsum(lengths)[:-1])


def scene_scores(
    scenes: Sequence[Scene], metrics: Sequence[str], matching: Matching | None = None, device: str | None = None
) -> Scores:
    """The mean over the frames of each scene, then over scenes."""
    values = _frame_values(scenes, metrics, matching, device)
    if len(scenes) > 1:
        units, groups = np.array([scene.mean(0) for scene in values]), groups_of(len(scenes))
    else:  # within one video, runs of frames are the nearest thing to independent units
        units = values[0]
        groups = np.arange(len(units)) * min(_BLOCKS, len(units)) // len(units)
    return {metric: mean_of(units[:, column], groups, METRICS[metric]) for column, metric in enumerate(metrics)}


def pair_up(reference: Path, output: Path) -> list[Scene]:
    """Return the scenes of two images, videos or folders, with their frames paired by name."""
    return paired(reference, output).scenes


def score_enhance(
    reference: StrPath,
    output: StrPath,
    *,
    metrics: Sequence[str] = tuple(METRICS),
    match: Matching | None = None,
    against: StrPath | None = None,
    device: str | None = None,
) -> dict[str, Any]:
    """PSNR, SSIM and LPIPS of two images, videos or folders, with 95% intervals.

    `match` first fits each output to its reference's "histogram" or "mean". `against` adds the paired
    difference from another output.
    """
    wanted = list(dict.fromkeys(name.upper() for name in ([metrics] if isinstance(metrics, str) else metrics)))
    for name in wanted:
        if name not in METRICS:
            raise unknown("metric", name.lower(), [known.lower() for known in METRICS])
    if match not in (None, "histogram", "mean"):
        raise unknown("matching", str(match), ["histogram", "mean"])
    scenes, examples = paired(Path(reference), Path(output))
    rival = None if against is None else pair_up(Path(reference), Path(against))
    unavailable = {}
    try:
        scores = scene_scores(scenes, wanted, match, device)
    except WeightsUnavailable as error:
        unavailable["LPIPS"] = str(error)
        scores = scene_scores(scenes, [name for name in wanted if name != "LPIPS"], match, device)
    report = summary({name: scores.get(name, Estimate(np.nan, np.empty(0))) for name in wanted})
    if rival is not None:
        if len(rival) != len(scenes):
            raise InputError(f"{against} and {output} must both be videos or both be folders.")
        others = scene_scores(rival, list(scores), match, device)
        report["difference"] = summary({name: score.minus(others[name]) for name, score in scores.items()})
    protocol: dict[str, Any] = {"matching": match, "paired_by_order": "order" in examples}
    protocol |= {"LPIPS": "VGG-16, version 0.1"} if "LPIPS" in wanted else {}
    counts = {"scenes": len(scenes), "frames": sum(scene[0].length for scene in scenes)}
    return report | {"protocol": protocol, "counts": counts, "unavailable": unavailable}
