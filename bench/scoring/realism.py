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
from bench.scoring import kld
from bench.scoring.estimates import Estimate, Floats, Scores, coverage, differences, interval_notes, summary, undefined
from bench.scoring.metrics import all_metrics, choose_metrics, feature_distances, realism_metrics
from bench.scoring.precision import Ints
from darkbench_adapters.errors import InputError
from darkbench_adapters.protocols import Frame
from darkbench_adapters.weights.pretrained import WeightsUnavailable

Picks = list[tuple[Footage, list[int]]]  # scenes, each with the indices of the frames that are sampled from it
type Extractors = dict[str, Callable[[Iterable[Frame]], Floats]]  # feature networks, by the features' name

# The name of each built-in metric's features.
MAX_SAMPLES = 2048
_MAX_GROUPS = 10  # for the jackknife; few, since each needs a Fréchet distance of its own
_MIN_SIDE = 3  # pixels


class FrameFeatures(NamedTuple):
    """The features of some frames, and the scene of each frame."""

    features: dict[str, Floats]  # by name; the first axis is the frames
    scene: Ints

    def subset(self, indices: NDArray[Any]) -> FrameFeatures:
        """Return the features of the frames with these indices."""
        return FrameFeatures({name: values[indices] for name, values in self.features.items()}, self.scene[indices])


def frame_count(scenes: Sequence[Footage]) -> int:
    """Return the number of frames in all the scenes."""
    return sum(scene.length for scene in scenes)


def _evenly_spaced(available: int, count: int) -> Ints:
    """Return `count` evenly spaced indices below `available`."""
    return (2 * np.arange(count) + 1) * available // (2 * count)


def sample_frames(scenes: Sequence[Footage], count: int) -> Picks:
    """Choose `count` frames, shared among the scenes as evenly as their lengths allow."""
    lengths = np.array([scene.length for scene in scenes])
    quotas = np.zeros(len(scenes), int)
    while remaining := count - int(quotas.sum()):
        with_frames_left = np.flatnonzero(quotas < lengths)
        chosen = _evenly_spaced(len(with_frames_left), min(remaining, len(with_frames_left)))
        quotas[with_frames_left[chosen]] += 1
    return [
        (scene, _evenly_spaced(scene.length, quota).tolist())
        for scene, quota in zip(scenes, quotas, strict=True)
        if quota
    ]


def picked_frames(picks: Picks) -> Iterator[Frame]:
    """Yield the chosen frames, scene by scene."""
    for scene, indices in picks:
        for frame in scene.chosen(indices):
            height, width = frame.shape[:2]
            if min(height, width) < _MIN_SIDE:
                raise InputError(f"{scene.files[0]}: a frame of {width}x{height} is too small to judge.")
            yield frame


def load_extractors(
    sources: Iterable[str], fid_weights: Path | None, device: str | None
) -> tuple[Extractors, dict[str, str]]:
    """Return the networks of the features named in `sources`, and the reason for each that cannot be loaded."""
    distances = feature_distances(all_metrics().values())
    features_by_name = {declared.features.name: declared.features for declared in distances.values()}
    extractors = {}
    reasons = {}
    for name in sorted(set(sources)):
        features = features_by_name[name]
        if features.load is None:
            continue
        try:
            if features.accepts_weights_file:
                extractors[name] = features.load(fid_weights, device)
            else:
                extractors[name] = features.load(device)
        except WeightsUnavailable as error:
            reasons[name] = str(error)
    return extractors, reasons


def extract_features(picks: Picks, frames: Callable[[Picks], Iterable[Frame]], networks: Extractors) -> FrameFeatures:
    """Return the histograms and each network's features of the frames that `frames(picks)` yields."""
    scene = np.concatenate([np.full(len(indices), number) for number, (_, indices) in enumerate(picks)])
    histograms = list(track(in_parallel(kld.histograms, frames(picks)), "histograms", len(scene)))
    features = {
        "levels": np.stack([histogram.levels for histogram in histograms]),
        "residuals": np.stack([histogram.residuals for histogram in histograms]),
    }
    for name, network in networks.items():
        features[name] = network(track(frames(picks), name, len(scene)))
    return FrameFeatures(features, scene)


def _independent_units(scene: Ints) -> int:
    """Return the number of scenes, or of frames if there is one scene alone, which is then cut into runs."""
    scenes = len(np.unique(scene))
    return scenes if scenes > 1 else len(scene)


def _groups(scene: Ints, count: int) -> Ints:
    """Return each frame's group, of `count`: whole scenes where there are enough of them, else runs of frames."""
    scenes, scene_number = np.unique(scene, return_inverse=True)
    if len(scenes) >= count:
        return scene_number % count
    return np.arange(len(scene)) * count // len(scene)


def compare(real: FrameFeatures, synthetic: FrameFeatures, metrics: Sequence[str], *, intervals: bool = True) -> Scores:
    """Return each metric's distance from the real frames to the synthetic. It is NaN if its features are missing."""
    declarations = all_metrics()
    distances = feature_distances(declarations.values())
    group_count = min(_MAX_GROUPS, _independent_units(real.scene), _independent_units(synthetic.scene))
    real_groups = _groups(real.scene, group_count)
    synthetic_groups = _groups(synthetic.scene, group_count)
    groups_to_leave_out = range(group_count if intervals and group_count > 1 else 0)
    scores = {}
    for name in metrics:
        features, distance = distances[name]
        if features.name not in real.features:
            scores[name] = undefined()
            continue
        real_features = real.features[features.name]
        synthetic_features = synthetic.features[features.name]
        left_out = [
            distance(real_features[real_groups != group], synthetic_features[synthetic_groups != group])
            for group in groups_to_leave_out
        ]
        value = distance(real_features, synthetic_features)
        scores[name] = Estimate(value, np.array(left_out), declarations[name].bounds)
    return scores


def _floor(real: FrameFeatures, synthetic: FrameFeatures, metrics: Sequence[str]) -> dict[str, Any] | None:
    """Return what one half of the real scenes scores against the other, and against as many synthetic frames."""
    if len(real.scene) < 2:
        return None
    half_of_frame = _groups(real.scene, 2)
    halves = [np.flatnonzero(half_of_frame == half) for half in (0, 1)]
    # The distances depend on the number of frames, so all three sets get the same.
    count = min(map(len, halves))
    first_half, second_half = (real.subset(half[_evenly_spaced(len(half), count)]) for half in halves)
    synthetic_subset = synthetic.subset(_evenly_spaced(len(synthetic.scene), count))
    real_scores = summary(compare(first_half, second_half, metrics, intervals=False))
    synthetic_scores = summary(compare(first_half, synthetic_subset, metrics, intervals=False))
    return {name: real_scores[name] for name in metrics} | {
        "samples": count,
        "synthetic": {name: synthetic_scores[name] for name in metrics},
    }


def score_realism(
    real: StrPath,
    synthetic: StrPath,
    *,
    metrics: Sequence[str] | None = None,
    samples: int = MAX_SAMPLES,
    against: StrPath | None = None,
    fid_weights: StrPath | None = None,
    device: str | None = None,
) -> dict[str, Any]:
    """Return distances from real dark footage to synthetic, on equally many frames of each, at most `samples`.

    By default all realism metrics are computed. The result's `floor` shows what two halves of the real footage score.
    `against` adds the difference from another synthetic set. `fid_weights` is a local copy of pytorch-fid's
    Inception weights.
    """
    names = choose_metrics(metrics, realism_metrics())
    if samples < 1:
        raise InputError("samples must be at least 1.")
    real_scenes = scenes_under(Path(real))
    synthetic_scenes = scenes_under(Path(synthetic))
    baseline_scenes = None if against is None else scenes_under(Path(against))
    real_count = frame_count(real_scenes)
    synthetic_count = frame_count(synthetic_scenes)
    count = min(samples, real_count, synthetic_count)
    if baseline_scenes is not None:
        count = min(count, frame_count(baseline_scenes))

    distances = feature_distances(all_metrics().values())
    source_of = {name: distances[name].features.name for name in names}
    extractors, reasons = load_extractors(source_of.values(), Path(fid_weights) if fid_weights else None, device)
    real_features = extract_features(sample_frames(real_scenes, count), picked_frames, extractors)
    synthetic_features = extract_features(sample_frames(synthetic_scenes, count), picked_frames, extractors)
    scores = compare(real_features, synthetic_features, names)
    report = summary(scores)
    if baseline_scenes is not None:
        baseline_features = extract_features(sample_frames(baseline_scenes, count), picked_frames, extractors)
        report["difference"] = summary(differences(scores, compare(real_features, baseline_features, names)))

    unavailable = {
        name: reasons.get(source_of[name], "it needs two frames a side") for name in names if report[name] is None
    }
    coverage_note = (
        f"{count:,} of {real_count:,} real frames and {count:,} of {synthetic_count:,} synthetic frames were scored."
    )
    return report | {
        "coverage": coverage(count, real_count),
        "notes": [coverage_note, *interval_notes(report, report.get("difference", report))],
        "samples": count,
        "floor": _floor(real_features, synthetic_features, names),
        "counts": {"real_frames": real_count, "synthetic_frames": synthetic_count, "samples": count},
        "unavailable": unavailable,
    }
