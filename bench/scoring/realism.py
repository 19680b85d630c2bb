"""How like real dark footage synthetic footage is. The two sets need not show the same scenes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bench.media.finding import scenes_under
from bench.media.footage import Footage
from bench.runtime.files import StrPath
from bench.runtime.progress import track
from bench.runtime.threads import in_parallel
from bench.scoring import distances, kld
from bench.scoring.estimates import Estimate, Floats, Scores, coverage, interval_notes, summary
from bench.scoring.precision import Ints
from darkbench_adapters.errors import InputError, unknown
from darkbench_adapters.protocols import Frame
from darkbench_adapters.weights.pretrained import WeightsUnavailable

Picks = list[tuple[Footage, list[int]]]

# Each metric, with what it is computed from.
METRICS = {
    "KLD": "levels",
    "noise_KLD": "residuals",
    "FID": "inception",
    "KID": "inception",
    "FD_DINOv2": "dinov2",
    "KD_DINOv2": "dinov2",
}
MAX_SAMPLES = 2048
_GROUPS = 10  # few, since each needs a Fréchet distance of its own
_SMALLEST = 3


class Sampled(NamedTuple):
    """Descriptions of some frames, and the scene of each."""

    described: dict[str, Floats]
    scene: Ints

    def part(self, chosen: NDArray[Any]) -> Sampled:
        return Sampled({name: values[chosen] for name, values in self.described.items()}, self.scene[chosen])


def frame_count(scenes: Sequence[Footage]) -> int:
    return sum(scene.length for scene in scenes)


def _evenly(available: int, count: int) -> Ints:
    return (2 * np.arange(count) + 1) * available // (2 * count)


def pick(scenes: Sequence[Footage], count: int) -> Picks:
    """`count` frames, shared among the scenes as evenly as their lengths allow."""
    lengths, quotas = np.array([scene.length for scene in scenes]), np.zeros(len(scenes), int)
    while left := count - int(quotas.sum()):
        unspent = np.flatnonzero(quotas < lengths)
        quotas[unspent[_evenly(len(unspent), min(left, len(unspent)))]] += 1
    return [
        (scene, _evenly(scene.length, quota).tolist()) for scene, quota in zip(scenes, quotas, strict=True) if quota
    ]


def picked_frames(picks: Picks) -> Iterator[Frame]:
    for scene, indices in picks:
        for frame in scene.chosen(indices):
            if min(frame.shape[:2]) < _SMALLEST:
                raise InputError(
                    f"{scene.files[0]}: a frame of {frame.shape[1]}x{frame.shape[0]} is too small to judge."
                )
            yield frame


def describers(
    sources: Iterable[str], fid_weights: Path | None, device: str | None
) -> tuple[dict[str, Callable[[Iterable[Frame]], Floats]], dict[str, str]]:
    """The feature networks that can be had, and why the others cannot."""
    found, reasons = {}, {}
    for source in sorted({"inception", "dinov2"} & set(sources)):
        from bench.scoring import networks

        try:
            found[source] = (
                networks.inception(fid_weights, device) if source == "inception" else networks.dinov2(device)
            )
        except WeightsUnavailable as error:
            reasons[source] = str(error)
    return found, reasons


def describe(
    picks: Picks, frames: Callable[[Picks], Iterable[Frame]], networks: dict[str, Callable[[Iterable[Frame]], Floats]]
) -> Sampled:
    scene = np.concatenate([np.full(len(indices), number) for number, (_, indices) in enumerate(picks)])
    counts = list(track(in_parallel(kld.histograms, frames(picks)), "histograms", len(scene)))
    described = {
        "levels": np.stack([own.levels for own in counts]),
        "residuals": np.stack([own.residuals for own in counts]),
    }
    return Sampled(
        described | {name: network(track(frames(picks), name, len(scene))) for name, network in networks.items()}, scene
    )


def _distance(metric: str, real: Floats, synthetic: Floats) -> float:
    if metric.endswith("KLD"):
        return kld.divergence(real.sum(0), synthetic.sum(0))
    return (distances.kernel_distance if metric.startswith("K") else distances.frechet)(real, synthetic)


def _groups(scene: Ints, count: int) -> Ints:
    """Whole scenes where there are enough of them, else runs of frames."""
    scenes, number = np.unique(scene, return_inverse=True)
    return number % count if len(scenes) >= count else np.arange(len(scene)) * count // len(scene)


def compare(real: Sampled, synthetic: Sampled, metrics: Sequence[str], *, intervals: bool = True) -> Scores:
    # One scene alone is cut into runs; otherwise the side with fewer scenes sets the number of groups.
    units = [scenes if (scenes := len(np.unique(side.scene))) > 1 else len(side.scene) for side in (real, synthetic)]
    count = min(_GROUPS, *units)
    groups = _groups(real.scene, count), _groups(synthetic.scene, count)
    scores = {}
    for metric in metrics:
        if METRICS[metric] not in real.described:
            scores[metric] = Estimate(np.nan, np.empty(0))
            continue
        a, b = real.described[METRICS[metric]], synthetic.described[METRICS[metric]]
        left_out = [
            _distance(metric, a[groups[0] != k], b[groups[1] != k])
            for k in range(count if intervals and count > 1 else 0)
        ]
        scores[metric] = Estimate(_distance(metric, a, b), np.array(left_out), (0.0, np.inf))
    return scores


def _floor(real: Sampled, synthetic: Sampled, metrics: Sequence[str]) -> dict[str, Any] | None:
    """One half of the real scenes against the other; and, since the count matters, against as many synthetic frames."""
    if len(real.scene) < 2:
        return None
    side = _groups(real.scene, 2)
    halves = [np.flatnonzero(side == k) for k in (0, 1)]
    count = min(map(len, halves))
    first, second = (real.part(half[_evenly(len(half), count)]) for half in halves)
    floor, beside = (
        summary(compare(first, other, metrics, intervals=False))
        for other in (second, synthetic.part(_evenly(len(synthetic.scene), count)))
    )
    return {name: floor[name] for name in metrics} | {
        "samples": count,
        "synthetic": {name: beside[name] for name in metrics},
    }


def score_realism(
    real: StrPath,
    synthetic: StrPath,
    *,
    metrics: Sequence[str] = tuple(METRICS),
    samples: int = MAX_SAMPLES,
    against: StrPath | None = None,
    fid_weights: StrPath | None = None,
    device: str | None = None,
) -> dict[str, Any]:
    """Distances from real dark footage to synthetic, on equally many frames of each, at most `samples`.

    `floor` shows what two halves of the real footage score. `against` adds the difference from another
    synthetic set. `fid_weights` is a local copy of pytorch-fid's Inception weights.
    """
    spellings = {name.lower(): name for name in METRICS}
    asked = [name.lower().replace("-", "_") for name in ([metrics] if isinstance(metrics, str) else metrics)]
    if strangers := [name for name in asked if name not in spellings]:
        raise unknown("metric", strangers[0], spellings)
    if samples < 1:
        raise InputError("samples must be at least 1.")
    wanted = list(dict.fromkeys(spellings[name] for name in asked))
    sets = [scenes_under(Path(place)) for place in (real, synthetic, against) if place is not None]
    count = min(samples, *map(frame_count, sets))
    networks, reasons = describers(map(METRICS.__getitem__, wanted), Path(fid_weights) if fid_weights else None, device)
    true, made, *rival = (describe(pick(scenes, count), picked_frames, networks) for scenes in sets)
    scores = compare(true, made, wanted)
    report = summary(scores)
    for other in (compare(true, sampled, wanted) for sampled in rival):
        report["difference"] = summary({name: score.minus(other[name]) for name, score in scores.items()})
    unavailable = {
        name: reasons.get(METRICS[name], "it needs two frames a side") for name in wanted if report[name] is None
    }
    counts = {"real_frames": frame_count(sets[0]), "synthetic_frames": frame_count(sets[1]), "samples": count}
    used = (
        f"{count:,} of {counts['real_frames']:,} real frames and {count:,} of {counts['synthetic_frames']:,} "
        "synthetic frames were scored."
    )
    return report | {
        "coverage": coverage(count, counts["real_frames"]),
        "notes": [used, *interval_notes(report, report.get("difference", report))],
        "samples": count,
        "floor": _floor(true, made, wanted),
        "counts": counts,
        "unavailable": unavailable,
    }
