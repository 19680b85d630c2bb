"""Why a model fails: the AP50 that fixing each kind of error alone would gain (after TIDE, Bolya et al., 2020)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bench.scoring import ap, identity
from bench.scoring.ap import Problem, Ranking
from bench.scoring.estimates import Estimate, Floats, Scores
from bench.scoring.identity import MATCH_IOU, FrameOverlaps
from bench.scoring.metrics import PERCENT
from bench.scoring.precision import (
    FALSE_POSITIVE,
    IGNORED,
    TRUE_POSITIVE,
    Flags,
    Ints,
    Outcomes,
    accumulate,
    mean_over_classes,
)

_BACKGROUND_IOU = 0.1  # a prediction with less overlap than this lies on background
_NO_TARGET = -1


class Failures(NamedTuple):
    """The cost and the number of each kind of error."""

    lost: Scores  # AP50
    counts: dict[str, int]
    identity_switches: int | None  # None for stills


class _Errors(NamedTuple):
    """The false positives of one kind. Each array has one entry for each ranked prediction."""

    members: Flags
    target: Ints  # the truth that the prediction would find if it were fixed, or _NO_TARGET


def _nearest_truths(problem: Problem, order: Ints, *, same_class: bool) -> tuple[Floats, Ints]:
    """Return each ranked prediction's greatest IoU with a truth of its class, or of another, and that truth."""
    truths = problem.ground_truth
    predictions = problem.predictions
    pairs = problem.pairs
    count = len(predictions.unit)
    pair_prediction = np.repeat(np.arange(count), np.diff(pairs.offset))
    classes_agree = predictions.label[pair_prediction] == truths.label[pairs.truth]
    eligible = (classes_agree == same_class) & ~truths.crowd[pairs.truth]
    ious = pairs.overlap[eligible]
    prediction = pair_prediction[eligible]
    truth = pairs.truth[eligible]

    best_iou = np.zeros(count)
    np.maximum.at(best_iou, prediction, ious)
    is_best = ious == best_iou[prediction]
    best_truth = np.full(count, _NO_TARGET)
    best_truth[prediction[is_best]] = truth[is_best]
    return best_iou[order], best_truth[order]


def _framewise_ious_and_switches(
    problem: Problem, ranking: Ranking, videos: Sequence[FrameOverlaps]
) -> tuple[Floats, int]:
    """Return each prediction's IoU if identity did not matter, and the number of identity switches."""
    truths = problem.ground_truth
    predictions = problem.predictions
    is_ranked = np.isin(np.arange(len(predictions.unit)), ranking.order)
    truth_starts = ap.starts_of(truths.unit, problem.units)
    prediction_starts = ap.starts_of(predictions.unit, problem.units)
    ious = []
    switches = 0
    for unit, overlaps in enumerate(videos):
        true = slice(truth_starts[unit], truth_starts[unit + 1])
        predicted = slice(prediction_starts[unit], prediction_starts[unit + 1])
        same_class = predictions.label[predicted, None] == truths.label[true]
        allowed = same_class & ~truths.crowd[true] & is_ranked[predicted, None]
        ious.append(identity.framewise_overlaps(overlaps, allowed))
        switches += identity.switches(overlaps, allowed, predictions.score[predicted])
    return np.concatenate(ious), switches


def _identity_targets(problem: Problem, order: Ints, members: Flags, matched: Flags) -> Ints:
    """Return a different unmatched truth for each identity error that overlaps one."""
    # Tracks that swap overlap several truths alike, so each, best first, claims the nearest that is still free.
    truths = problem.ground_truth
    pairs = problem.pairs
    target = np.full(len(order), _NO_TARGET)
    is_free = ~matched & ~truths.crowd
    for position in np.flatnonzero(members):
        prediction = order[position]
        rows = slice(pairs.offset[prediction], pairs.offset[prediction + 1])
        overlapped = pairs.truth[rows]
        claimable = is_free[overlapped] & (truths.label[overlapped] == problem.predictions.label[prediction])
        ious = np.where(claimable, pairs.overlap[rows], 0)
        if ious.any():
            target[position] = overlapped[ious.argmax()]
            is_free[target[position]] = False
    return target


def _classify(
    problem: Problem, order: Ints, false_positives: Flags, matched: Flags, framewise_ious: Floats | None, shape: str
) -> dict[str, _Errors]:
    """Return the false positives by kind. Each is of the first kind that fits it."""
    same_class_iou, same_class_truth = _nearest_truths(problem, order, same_class=True)
    other_class_iou, other_class_truth = _nearest_truths(problem, order, same_class=False)
    no_target = np.full(len(order), _NO_TARGET)
    unexplained = false_positives.copy()

    def take(fits: Flags) -> Flags:
        members = unexplained & fits
        unexplained[members] = False
        return members

    kinds = {}
    kinds["duplicate"] = _Errors(take(same_class_iou >= MATCH_IOU), no_target)
    kinds["class"] = _Errors(take(other_class_iou >= MATCH_IOU), other_class_truth)
    if framewise_ious is not None:
        members = take(framewise_ious[order] >= MATCH_IOU)
        kinds["identity"] = _Errors(members, _identity_targets(problem, order, members, matched))
    kinds[shape] = _Errors(
        take(np.maximum(same_class_iou, other_class_iou) >= _BACKGROUND_IOU),
        np.where(same_class_iou >= _BACKGROUND_IOU, same_class_truth, _NO_TARGET),
    )
    kinds["background"] = _Errors(unexplained, no_target)
    return kinds


def _best_for_each_target(errors: _Errors, scores: Floats, matched: Flags) -> Ints:
    """Return the positions of the errors that a fix makes true positives: the best-scored for each unmatched truth."""
    fixable = np.flatnonzero(errors.members & (errors.target != _NO_TARGET) & ~matched[errors.target])
    fixable = fixable[np.argsort(-scores[fixable], kind="stable")]
    _, first_of_each_target = np.unique(errors.target[fixable], return_index=True)
    return fixable[first_of_each_target]


def explain(problem: Problem, ranking: Ranking, videos: Sequence[FrameOverlaps], shape: str) -> Failures:
    """Return what each kind of error costs at IoU 0.5.

    `videos` is empty for stills, which have no identity. `shape` is "box" or "mask", and names the errors of position.
    """
    truths = problem.ground_truth
    order = ranking.order
    scores = problem.predictions.score[order]
    none_outside = np.zeros(len(problem.predictions.unit), bool)
    (outcomes,), (matched,) = ap.match(problem, ranking, truths.crowd, none_outside, ap.THRESHOLDS[:1])
    has_truth = ap.truth_counts(problem, ~truths.crowd) > 0

    def ap50(labels: Ints, outcomes: Outcomes, counted: Flags) -> Estimate:
        ranked = np.lexsort((order, -scores, labels))
        counts = ap.truth_counts(problem, counted)
        by_class = accumulate(outcomes[None, ranked], ranking.group[ranked], labels[ranked], counts).average[0]
        # A class whose every truth was missed scores 0 before and after, instead of leaving the mean.
        return mean_over_classes(np.where(np.isnan(by_class) & has_truth, 0, by_class))

    framewise_ious = None
    switches = None
    if videos:
        framewise_ious, switches = _framewise_ious_and_switches(problem, ranking, videos)

    before = ap50(ranking.label, outcomes, ~truths.crowd)
    missed = ~matched & ~truths.crowd
    gains = {}
    counts = {}
    for kind, errors in _classify(problem, order, outcomes == FALSE_POSITIVE, matched, framewise_ious, shape).items():
        fixed = _best_for_each_target(errors, scores, matched)
        fixed_outcomes = np.where(errors.members, IGNORED, outcomes).astype(np.int8)
        fixed_outcomes[fixed] = TRUE_POSITIVE
        fixed_labels = ranking.label.copy()
        fixed_labels[fixed] = truths.label[errors.target[fixed]]
        missed[errors.target[fixed]] = False
        gains[kind] = ap50(fixed_labels, fixed_outcomes, ~truths.crowd).minus(before)
        counts[kind] = int(errors.members.sum())
    gains["missed"] = ap50(ranking.label, outcomes, ~truths.crowd & ~missed).minus(before)
    counts["missed"] = int(missed.sum())
    return Failures({kind: gain._replace(bounds=PERCENT) for kind, gain in gains.items()}, counts, switches)
