"""Average precision and recall, as COCO and YouTube-VIS define them.

Boxes and mask tracks differ only in how their IoUs are found. Throughout, a unit is a video or an image, a label is a
class's index, and a truth is one ground-truth object.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bench.runtime.threads import in_parallel
from bench.scoring.estimates import Floats, Scores, groups_of
from bench.scoring.jit import kernel
from bench.scoring.precision import (
    FALSE_POSITIVE,
    IGNORED,
    TRUE_POSITIVE,
    Flags,
    Ints,
    Outcomes,
    Precision,
    accumulate,
    class_mean,
    counts_without_each_group,
    mean_over_classes,
)
from darkbench_adapters.errors import InputError

THRESHOLDS = np.linspace(0.5, 0.95, 10)  # of IoU; made as the official scorers make them, to agree to the last bit
MAX_PAIRS = 50_000_000  # that overlap; each takes 16 bytes
MAX_COMPARISONS = 5_000_000_000  # within images or videos; COCO's validation set makes 4 million
_MAX_AREA = 1e10
_ALL_SIZES = ""  # the size bands are named by what they add to a metric's name, as in APs


class GroundTruth(NamedTuple):
    """The ground-truth objects, sorted by unit. Each array has one entry an object."""

    unit: Ints
    label: Ints
    area: Floats
    crowd: Flags
    slices: Mapping[str, Flags]  # the members of each
    difficult: Flags | None = None  # VOC's mAP ignores these


class Predictions(NamedTuple):
    """The predicted objects, sorted by unit, and within it in the order of the file."""

    unit: Ints
    label: Ints
    area: Floats
    score: Floats


class Pairs(NamedTuple):
    """The pairs of prediction and truth that overlap, sorted by prediction and then by truth."""

    offset: Ints  # prediction i has the pairs from offset[i] up to offset[i + 1]
    truth: Ints
    overlap: Floats  # IoU


class Problem(NamedTuple):
    """All that AP is computed from: the ground truth, the predictions and their IoUs."""

    units: int
    classes: list[str]
    ground_truth: GroundTruth
    predictions: Predictions
    pairs: Pairs
    size_limits: tuple[float, float]  # the areas between small, medium and large
    notes: Sequence[str] = ()  # what reading the files left out or found odd
    scenes: Ints | None = None  # each unit's scene, numbered from 0 without gaps, where the ground truth names scenes
    unit_slices: Mapping[str, Ints] = {}  # the units of each named slice

    def groups(self) -> Ints:
        """Return each unit's jackknife group. The units of one scene are alike, so they are left out together."""
        if self.scenes is None:
            return groups_of(self.units)
        return groups_of(int(self.scenes.max()) + 1)[self.scenes]


def starts_of(unit: Ints, units: int) -> Ints:
    """Return where each unit's entries start in a sorted array of units, and where the last unit's end."""
    return np.searchsorted(unit, np.arange(units + 1))


def truth_ranges(truth_unit: Ints, prediction_unit: Ints, units: int) -> tuple[Ints, Ints]:
    """Return where the truths of each prediction's unit start and stop. Refuse files that would take too long."""
    starts = starts_of(truth_unit, units)
    first = starts[prediction_unit]
    stop = starts[prediction_unit + 1]
    count = int((stop - first).sum())
    if count > MAX_COMPARISONS:
        raise InputError(
            f"The files make {count:,} pairs of prediction and object; the limit is {MAX_COMPARISONS:,}. "
            "Take the lowest-scored predictions out of the results."
        )
    return first, stop


def check_pair_count(count: int) -> None:
    """Refuse more overlapping pairs than memory can be expected to hold."""
    if count > MAX_PAIRS:
        raise InputError(
            f"At least {count:,} pairs of prediction and object overlap, which would take too much memory; "
            f"the limit is {MAX_PAIRS:,}. Take the lowest-scored predictions out of the results."
        )


class Ranking(NamedTuple):
    """The predictions that count, sorted by class and then by falling score."""

    order: Ints  # their indices in the problem's predictions
    label: Ints
    group: Ints  # the jackknife group of their units
    rank_in_unit: Ints  # among the predictions of their unit and class, from 0
    candidates: Ints  # the positions, in this ranking, of those with an IoU high enough to match something
    close_pairs: Pairs  # each candidate's pairs that have such an IoU and one class
    cap: int


def rank(problem: Problem, cap: int = 100, keep: int | None = None) -> Ranking:
    """Return the ranking of the `keep` best predictions of each unit, and of those the `cap` best of each class."""
    predictions = problem.predictions
    order = _best_first(predictions.score)
    if keep is not None:
        order = order[_ranks_in_unit(predictions.unit[order], np.zeros_like(order)) < keep]
    narrow_labels = predictions.label.astype(np.min_scalar_type(len(problem.classes)))  # these sort faster
    order = order[np.argsort(narrow_labels[order], kind="stable")]
    unit = predictions.unit[order]
    label = predictions.label[order]
    rank_in_unit = _ranks_in_unit(unit, label)
    within_cap = rank_in_unit < cap
    order = order[within_cap]

    candidates, close_pairs = _close_pairs(problem, order)
    return Ranking(
        order=order,
        label=label[within_cap],
        group=problem.groups()[unit[within_cap]],
        rank_in_unit=rank_in_unit[within_cap],
        candidates=candidates,
        close_pairs=close_pairs,
        cap=cap,
    )


def _best_first(scores: Floats) -> Ints:
    """Return the indices of the scores from the highest to the lowest. Equal scores keep their order."""
    # NumPy vectorises only its unstable sorts, and two of those take half as long as a stable one.
    order = np.argsort(-scores)
    sorted_scores = scores[order]
    distinct_above = np.cumsum(np.diff(sorted_scores, prepend=sorted_scores[:1]) != 0)
    index_bits = len(scores).bit_length()
    stable: Ints = np.sort(distinct_above << index_bits | order) & ((1 << index_bits) - 1)
    return stable


def _close_pairs(problem: Problem, order: Ints) -> tuple[Ints, Pairs]:
    """Return the positions in `order` of the predictions that could match a truth, and their pairs that could."""
    pairs = problem.pairs
    close = np.flatnonzero(pairs.overlap >= THRESHOLDS[0])
    prediction = np.searchsorted(pairs.offset, close, side="right") - 1
    position_of = np.full(len(problem.predictions.unit), -1)
    position_of[order] = np.arange(len(order))
    position = position_of[prediction]
    could_match = (position >= 0) & (
        problem.predictions.label[prediction] == problem.ground_truth.label[pairs.truth[close]]
    )
    position = position[could_match]
    close = close[could_match][np.argsort(position, kind="stable")]
    candidates, counts = np.unique_counts(position)
    return candidates, Pairs(np.concatenate([[0], np.cumsum(counts)]), pairs.truth[close], pairs.overlap[close])


@kernel
def _ranks_in_unit(unit: Ints, label: Ints) -> Ints:
    """Return how many earlier entries have each entry's unit and label. Entries of one label must be together."""
    units = unit.max() + 1 if unit.size else 0
    counts = np.zeros(units, np.int64)
    counted_label = np.full(units, -1)
    ranks = np.empty_like(unit)
    for i in range(unit.size):
        if counted_label[unit[i]] != label[i]:
            counts[unit[i]] = 0
            counted_label[unit[i]] = label[i]
        ranks[i] = counts[unit[i]]
        counts[unit[i]] += 1
    return ranks


def match(
    problem: Problem, ranking: Ranking, ignored: Flags, outside: Flags, thresholds: Floats
) -> tuple[Outcomes, Flags]:
    """Match predictions to truths greedily. Return the outcomes, and the matched truths as (thresholds, truths).

    A prediction that matches an `ignored` truth is ignored. One that matches nothing is a false positive, or is
    ignored if it is flagged as `outside` the size band.
    """
    if_unmatched = np.where(outside, np.int8(IGNORED), np.int8(FALSE_POSITIVE))[ranking.order]
    outcomes = np.tile(if_unmatched, (len(thresholds), 1))
    matched = _match(
        ranking.candidates, *ranking.close_pairs, problem.ground_truth.crowd, ignored, thresholds, outcomes
    )
    return outcomes, matched


@kernel
def _match(
    candidates: Ints,
    offset: Ints,
    pair_truth: Ints,
    pair_iou: Floats,
    crowd: Flags,
    ignored: Flags,
    thresholds: Floats,
    outcomes: Outcomes,
) -> Flags:
    """Write the outcomes of the candidates that match, and return which truths were matched at each threshold."""
    matched = np.zeros((thresholds.size, crowd.size), np.bool_)
    for candidate, position in enumerate(candidates):
        for level, threshold in enumerate(thresholds):
            best = -1
            best_iou = threshold
            reaches_threshold = False
            for pair in range(offset[candidate], offset[candidate + 1]):
                truth = pair_truth[pair]
                iou = pair_iou[pair]
                if iou < threshold:
                    continue
                reaches_threshold = True
                if matched[level, truth] and not crowd[truth]:
                    continue
                # A counted truth beats any ignored one. Among equals the later wins, as in the official code.
                if best < 0 or ignored[best] > ignored[truth] or (ignored[best] == ignored[truth] and iou >= best_iou):
                    best = truth
                    best_iou = iou
            if not reaches_threshold:
                break
            if best >= 0:
                matched[level, best] = True
                outcomes[level, position] = IGNORED if ignored[best] else TRUE_POSITIVE
    return matched


class Evaluation(NamedTuple):
    """The AP and AR figures of one set of predictions."""

    scores: Scores
    by_class: dict[str, Floats]  # the main metrics before the mean over classes, as (classes, columns)
    curves: dict[str, Floats]  # precision in percent at each of RECALLS


def truth_counts(problem: Problem, counted: Flags) -> Ints:
    """Return the number of `counted` truths of each class, laid out as by `counts_without_each_group`."""
    truths = problem.ground_truth
    classes = len(problem.classes)
    return counts_without_each_group(truths.unit[counted], truths.label[counted], problem.groups(), classes)


def _evaluate_size_band(
    problem: Problem, ranking: Ranking, members: Flags | None, band: str
) -> tuple[Precision, Scores]:
    """Return the precision and the AR scores of the objects in one size band."""
    truths = problem.ground_truth
    predictions = problem.predictions
    small, medium = problem.size_limits
    areas = {_ALL_SIZES: (0.0, _MAX_AREA), "s": (0.0, small), "m": (small, medium), "l": (medium, _MAX_AREA)}
    min_area, max_area = areas[band]
    ignored = truths.crowd | (truths.area < min_area) | (truths.area > max_area)
    if members is not None:
        ignored |= ~members
    outside = (predictions.area < min_area) | (predictions.area > max_area)
    outcomes, _ = match(problem, ranking, ignored, outside, THRESHOLDS)
    counts = truth_counts(problem, ~ignored)

    if band == _ALL_SIZES:
        limits = {f"AR{limit}": limit for limit in (1, 10, 100) if limit < ranking.cap}
        limits[f"AR{ranking.cap}"] = ranking.cap
    else:
        limits = {f"AR{band}": ranking.cap}
    # A prediction's position is here once for each threshold at which it is a true positive.
    true_positives = ranking.candidates[np.nonzero(outcomes[:, ranking.candidates] == TRUE_POSITIVE)[1]]
    recalls = {}
    for name, limit in limits.items():
        positions = true_positives[ranking.rank_in_unit[true_positives] < limit]
        unit = predictions.unit[ranking.order[positions]]
        found = counts_without_each_group(unit, ranking.label[positions], problem.groups(), len(problem.classes))
        with np.errstate(invalid="ignore"):
            recalls[name] = mean_over_classes(found / len(THRESHOLDS) / counts)
    return accumulate(outcomes, ranking.group, ranking.label, counts), recalls


def _by_metric(by_threshold: Floats) -> dict[str, Floats]:
    """Return the mean over the IoU thresholds, which are the first axis, and the entries for 0.5 and 0.75."""
    return {"AP": by_threshold.mean(0), "AP50": by_threshold[0], "AP75": by_threshold[5]}


def evaluate(problem: Problem, ranking: Ranking, members: Flags | None = None) -> Evaluation:
    """Return the official figures. With `members`, all other truths are ignored, like those outside a size band."""
    bands = (_ALL_SIZES, "s", "m", "l")
    results = in_parallel(lambda band: _evaluate_size_band(problem, ranking, members, band), bands)
    precisions = {}
    recalls: Scores = {}
    for band, (precision, band_recalls) in zip(bands, results, strict=True):
        precisions[band] = precision
        recalls |= band_recalls
    overall = precisions.pop(_ALL_SIZES)

    class_aps = _by_metric(overall.average)
    scores = {metric: mean_over_classes(values) for metric, values in class_aps.items()}
    scores |= {f"AP{band}": mean_over_classes(precision.average.mean(0)) for band, precision in precisions.items()}
    curves = {metric: class_mean(curve) for metric, curve in _by_metric(overall.curves).items()}
    return Evaluation(scores | recalls, class_aps, curves)
