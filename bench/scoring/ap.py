"""The one AP engine. Boxes and mask tracks differ only in the overlaps that they bring to it."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bench.scoring.estimates import Estimate, Floats, Scores, groups_of
from bench.scoring.jit import kernel

Ints, Flags, Outcomes = NDArray[np.int64], NDArray[np.bool_], NDArray[np.int8]

# Made as the official scorers make them, so that they agree to the last bit.
THRESHOLDS = np.linspace(0.5, 0.95, 10)
RECALLS = np.linspace(0.0, 1.0, 101)
FALSE, TRUE, IGNORED = 0, 1, 2
PERCENT = (0.0, 100.0)


class Truths(NamedTuple):
    """Sorted by unit. A unit is a video or an image."""

    unit: Ints
    label: Ints
    area: Floats
    crowd: Flags
    slices: Mapping[str, Flags]  # the members of each


class Guesses(NamedTuple):
    """Sorted by unit, and within it in the order of the file."""

    unit: Ints
    label: Ints
    area: Floats
    score: Floats


class Problem(NamedTuple):
    units: int
    classes: list[str]
    truths: Truths
    guesses: Guesses
    overlaps: Floats  # for each guess in turn, its IoU with every truth of its unit
    size_limits: tuple[float, float]  # between small, medium and large


class Pairs(NamedTuple):
    """Where to find a guess's overlaps, and whose they are."""

    offset: Ints  # into the overlaps; one more than there are guesses
    first_truth: Ints


def starts_of(unit: Ints, units: int) -> Ints:
    return np.searchsorted(unit, np.arange(units + 1))


def pairs_of(truth_unit: Ints, guess_unit: Ints, units: int) -> Pairs:
    starts = starts_of(truth_unit, units)
    return Pairs(np.concatenate([[0], np.cumsum(np.diff(starts)[guess_unit])]), starts[guess_unit])


class Ranking(NamedTuple):
    order: Ints  # the guesses that count: by class, then best first
    place: Ints  # each one's place among those of its unit and class


def rank(guesses: Guesses, cap: int, keep: int | None) -> Ranking:
    """Keep the `keep` best guesses of each unit, and of those the `cap` best of each class."""
    order = np.argsort(-guesses.score, kind="stable")
    if keep is not None:
        order = order[_places(guesses.unit[order], np.zeros_like(order)) < keep]
    labels = guesses.label[order]
    order = order[np.argsort(labels.astype(np.min_scalar_type(labels.max(initial=0))), kind="stable")]
    place = _places(guesses.unit[order], guesses.label[order])
    return Ranking(order[place < cap], place[place < cap])


@kernel
def _places(unit: Ints, label: Ints) -> Ints:
    """How many earlier entries have the same unit and label. Entries of one label must be together."""
    size = unit.max() + 1 if unit.size else 0
    counts, counted_label, places = np.zeros(size, np.int64), np.full(size, -1), np.empty_like(unit)
    for i in range(unit.size):
        if counted_label[unit[i]] != label[i]:
            counts[unit[i]], counted_label[unit[i]] = 0, label[i]
        places[i] = counts[unit[i]]
        counts[unit[i]] += 1
    return places


def match(problem: Problem, order: Ints, ignored: Flags, outside: Flags, thresholds: Floats) -> tuple[Outcomes, Flags]:
    """The outcome of each ranked guess, and which truths were found, at each threshold.

    An ignored truth may absorb a guess. A guess that matches nothing is false, or ignored if `outside`.
    """
    truths, guesses = problem.truths, problem.guesses
    outcomes = np.tile(np.where(outside[order], IGNORED, FALSE).astype(np.int8), (len(thresholds), 1))
    pairs = pairs_of(truths.unit, guesses.unit, problem.units)
    taken = _match(
        order,
        guesses.label,
        *pairs,
        problem.overlaps,
        truths.label,
        truths.crowd,
        ignored,
        thresholds,
        outcomes,
    )
    return outcomes, taken


@kernel
def _match(
    order: Ints,
    guess_label: Ints,
    offset: Ints,
    first_truth: Ints,
    overlaps: Floats,
    truth_label: Ints,
    crowd: Flags,
    ignored: Flags,
    thresholds: Floats,
    outcomes: Outcomes,
) -> Flags:
    taken = np.zeros((thresholds.size, truth_label.size), np.bool_)
    for position, guess in enumerate(order):
        first, start, count = first_truth[guess], offset[guess], offset[guess + 1] - offset[guess]
        for level, threshold in enumerate(thresholds):
            best, best_overlap, reached = -1, threshold, False
            for k in range(count):
                truth, overlap = first + k, overlaps[start + k]
                if overlap < threshold or truth_label[truth] != guess_label[guess]:
                    continue
                reached = True
                if taken[level, truth] and not crowd[truth]:
                    continue
                # A counted truth beats any ignored one. Among equals the later wins, as in the official code.
                if (
                    best < 0
                    or ignored[best] > ignored[truth]
                    or (ignored[best] == ignored[truth] and overlap >= best_overlap)
                ):
                    best, best_overlap = truth, overlap
            if not reached:
                break
            if best >= 0:
                taken[level, best] = True
                outcomes[level, position] = IGNORED if ignored[best] else TRUE
    return taken


class Tally(NamedTuple):
    """Arrays end with one column for each group left out, then one for all. NaN where a class has no truth."""

    precision: Floats  # (thresholds, classes, groups + 1), averaged over the recall points
    curves: Floats  # (thresholds, classes, recall points)
    truths: Ints  # (classes, groups + 1)


def _without_each_group(unit: Ints, label: Ints, problem: Problem) -> Ints:
    groups = groups_of(problem.units)
    columns = int(groups.max()) + 2
    counts = np.bincount(label * columns + groups[unit], minlength=len(problem.classes) * columns)
    by_group = counts.reshape(-1, columns)
    result: Ints = by_group.sum(1, keepdims=True) - by_group
    return result


def tally(problem: Problem, unit: Ints, label: Ints, outcomes: Outcomes, counted: Flags) -> Tally:
    """Precision from guesses that are sorted by class and score, against the `counted` truths."""
    truths = _without_each_group(problem.truths.unit[counted], problem.truths.label[counted], problem)
    starts = starts_of(label, len(problem.classes))
    return Tally(*_precisions(outcomes, groups_of(problem.units)[unit], starts, truths, RECALLS), truths)


@kernel
def _precisions(outcomes: Outcomes, group: Ints, starts: Ints, truths: Ints, recalls: Floats) -> tuple[Floats, Floats]:
    """One backward walk down each ranking serves the whole test set and every left-out one together."""
    classes, columns = truths.shape
    precision = np.full((len(outcomes), classes, columns), np.nan)
    curves = np.full((len(outcomes), classes, recalls.size), np.nan)
    for label in range(classes):
        total = truths[label, -1]
        if total == 0:
            continue
        # How many recall points are first reached by the n-th true guess.
        reached = np.zeros((total + 2, columns), np.uint8)
        for column in range(columns):
            count, hit = truths[label, column], 1
            for recall in recalls:
                hit = max(hit, int(recall * count))
                while hit < count and hit / count < recall:
                    hit += 1
                reached[hit, column] += 1
        for level in range(len(outcomes)):
            own_true, own_seen, true, seen = np.zeros(columns, np.int64), np.zeros(columns, np.int64), 0, 0
            for i in range(starts[label], starts[label + 1]):
                is_true, is_seen = outcomes[level, i] == TRUE, outcomes[level, i] != IGNORED
                true, seen = true + is_true, seen + is_seen
                own_true[group[i]] += is_true
                own_seen[group[i]] += is_seen
            envelope, area, at_hit = np.zeros(columns), np.zeros(columns), np.zeros(total + 2)
            for i in range(starts[label + 1] - 1, starts[label] - 1, -1):
                if outcomes[level, i] == TRUE:
                    for column in range(columns):
                        if column != group[i]:
                            hits = true - own_true[column]
                            envelope[column] = max(envelope[column], hits / (seen - own_seen[column]))
                            area[column] += envelope[column] * reached[hits, column]
                    at_hit[true] = envelope[-1]
                    true -= 1
                    own_true[group[i]] -= 1
                if outcomes[level, i] != IGNORED:
                    seen -= 1
                    own_seen[group[i]] -= 1
            for column in range(columns):
                if truths[label, column]:
                    precision[level, label, column] = area[column] / recalls.size
            point = 0
            for hit in range(1, total + 1):
                for _ in range(reached[hit, -1]):
                    curves[level, label, point] = at_hit[hit]
                    point += 1
    return precision, curves


def class_mean(values: Floats) -> Floats:
    """The mean in percent over the classes that have truth, for each column of (classes, columns)."""
    with np.errstate(invalid="ignore"):
        result: Floats = 100 * np.nansum(values, axis=0) / np.isfinite(values).sum(0)
    return result


def estimate(values: Floats) -> Estimate:
    columns = class_mean(values)
    return Estimate(float(columns[-1]), columns[:-1], PERCENT)


class Evaluation(NamedTuple):
    scores: Scores
    per_class: dict[str, Scores]
    curves: dict[str, Floats]  # precision in percent at each of RECALLS


def evaluate(problem: Problem, ranking: Ranking, cap: int, members: Flags | None = None) -> Evaluation:
    """The official figures. With `members`, all other truths are ignored, like those outside a size band."""
    truths, guesses = problem.truths, problem.guesses
    unit, label = guesses.unit[ranking.order], guesses.label[ranking.order]
    small, medium = problem.size_limits
    bands = {"": (0.0, 1e10), "s": (0.0, small), "m": (small, medium), "l": (medium, 1e10)}
    precisions: Scores = {}
    recalls: Scores = {}
    for band, (least, most) in bands.items():
        ignored = truths.crowd | (truths.area < least) | (truths.area > most)
        if members is not None:
            ignored |= ~members
        outcomes, _ = match(problem, ranking.order, ignored, (guesses.area < least) | (guesses.area > most), THRESHOLDS)
        counts = tally(problem, unit, label, outcomes, ~ignored)
        precisions[f"AP{band}"] = estimate(counts.precision.mean(0))
        if not band:
            whole = counts
            precisions |= {"AP50": estimate(counts.precision[0]), "AP75": estimate(counts.precision[5])}
        hits = np.flatnonzero(outcomes == TRUE) % max(len(unit), 1)
        for limit in [cap] if band else sorted({cap, *(k for k in (1, 10, 100) if k < cap)}):
            within = hits[ranking.place[hits] < limit]
            found = _without_each_group(unit[within], label[within], problem) / len(THRESHOLDS)
            with np.errstate(invalid="ignore"):
                recalls[f"AR{band or limit}"] = estimate(found / counts.truths)
    by_name = {"AP": whole.precision.mean(0), "AP50": whole.precision[0], "AP75": whole.precision[5]}
    per_class = {
        name: {metric: estimate(values[index : index + 1]) for metric, values in by_name.items()}
        for index, name in enumerate(problem.classes)
    }
    curves = {"AP": whole.curves.mean(0), "AP50": whole.curves[0], "AP75": whole.curves[5]}
    return Evaluation(precisions | recalls, per_class, {name: class_mean(curve) for name, curve in curves.items()})
