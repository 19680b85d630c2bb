"""From ranked outcomes to precision, for the whole test set and with each group of it left out.

An axis called "columns" has one entry for each jackknife group left out, then one for the whole test set.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bench.scoring.estimates import Estimate, Floats
from bench.scoring.jit import kernel
from bench.scoring.metrics import PERCENT

Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
Outcomes = NDArray[np.int8]  # (thresholds, predictions): each is FALSE_POSITIVE, TRUE_POSITIVE or IGNORED

FALSE_POSITIVE = 0
TRUE_POSITIVE = 1
IGNORED = 2
RECALLS = np.linspace(0.0, 1.0, 101)  # made as the official scorers make them, to agree to the last bit


class Precision(NamedTuple):
    """The interpolated precision of each class. It is NaN for a class without ground truth."""

    average: Floats  # (thresholds, classes, columns): the mean over the recall points
    curves: Floats  # (thresholds, classes, recall points), on the whole test set


def counts_without_each_group(unit: Ints, label: Ints, groups: Ints, classes: int) -> Ints:
    """Return the number of entries of each class, as (classes, columns). `groups` has each unit's jackknife group."""
    columns = int(groups.max()) + 2
    by_group = np.bincount(label * columns + groups[unit], minlength=classes * columns).reshape(-1, columns)
    counts: Ints = by_group.sum(1, keepdims=True) - by_group
    return counts


def accumulate(
    outcomes: Outcomes, group: Ints, label: Ints, truth_counts: Ints, recalls: Floats = RECALLS
) -> Precision:
    """Return the precision at the `recalls` of predictions that are sorted by class and then by falling score.

    `truth_counts` is from `counts_without_each_group`.
    """
    thresholds = len(outcomes)
    classes = len(truth_counts)
    average = np.full((thresholds, *truth_counts.shape), np.nan)
    curves = np.full((thresholds, classes, len(recalls)), np.nan)
    starts = np.searchsorted(label, np.arange(classes + 1))
    has_match = _has_match(outcomes)
    for index in np.flatnonzero(truth_counts[:, -1]):
        reached = _recall_points_reached(truth_counts[index], recalls)
        sums, at_true_positive = _interpolate(outcomes, has_match, group, starts[index], starts[index + 1], reached)
        average[:, index] = np.where(truth_counts[index] > 0, sums / len(recalls), np.nan)
        curves[:, index] = np.repeat(at_true_positive, reached[:, -1], axis=1)
    return Precision(average, curves)


def area_under_envelope(outcomes: Outcomes, group: Ints, label: Ints, truth_counts: Ints) -> Floats:
    """Return what `accumulate` gives as `average`, but over every recall that a true positive can reach."""
    area = np.full((len(outcomes), *truth_counts.shape), np.nan)
    starts = np.searchsorted(label, np.arange(len(truth_counts) + 1))
    has_match = _has_match(outcomes)
    for index in np.flatnonzero(truth_counts[:, -1]):
        counts = truth_counts[index]
        one_point_each = np.ones((counts[-1] + 2, len(counts)), np.uint8)
        sums, _ = _interpolate(outcomes, has_match, group, starts[index], starts[index + 1], one_point_each)
        area[:, index] = sums / np.where(counts > 0, counts, np.nan)
    return area


def _has_match(outcomes: Outcomes) -> Flags:
    """Flag all predictions but those that match nothing, and so have one outcome at every threshold. Most are such."""
    flags: Flags = (outcomes != outcomes[0]).any(0) | (outcomes[0] == TRUE_POSITIVE)
    return flags


@kernel
def _recall_points_reached(truth_counts: Ints, recalls: Floats) -> NDArray[np.uint8]:
    """Return how many recall points are first reached by the n-th true positive, as (n, columns)."""
    reached = np.zeros((truth_counts[-1] + 2, truth_counts.size), np.uint8)
    needed = np.empty(recalls.size, np.uint64)  # the true positives that reach each recall point
    count = -1
    for column in np.argsort(truth_counts):
        if truth_counts[column] != count:  # the columns have few different counts
            count = truth_counts[column]
            for point, recall in enumerate(recalls):
                least = max(1, int(recall * count))
                while least < count and least / count < recall:
                    least += 1
                needed[point] = least
        for true_positives in needed:
            reached[true_positives, column] += 1
    return reached


@kernel
def _interpolate(
    outcomes: Outcomes, has_match: Flags, group: Ints, start: int, end: int, reached: NDArray[np.uint8]
) -> tuple[Floats, Floats]:
    """Return one class's summed precision at the recall points, and its best precision from each true positive on.

    The class has the predictions from `start` up to `end`. A first pass counts them all. A second goes back from the
    worst to the best, taking each away again and keeping the greatest precision so far. These two passes serve every
    threshold and every left-out group, since a column's counts are the totals less its group's.
    """
    levels = len(outcomes)  # IoU thresholds
    columns = reached.shape[1]
    # The predictions up to the current one, by group and in all. First those that are false at every threshold:
    unmatched = np.zeros(columns, np.int32)
    unmatched_total = 0
    # Then, of the others, the true positives and all that are not ignored, by threshold:
    true = np.zeros((levels, columns), np.int32)
    true_total = np.zeros(levels, np.int64)
    counted = np.zeros((levels, columns), np.int32)
    counted_total = np.zeros(levels, np.int64)

    envelope = np.zeros((levels, columns))
    precision_sums = np.zeros((levels, columns))
    at_true_positive = np.zeros((levels, len(reached)))
    for step, first, stop in ((1, start, end), (-1, end - 1, start - 1)):
        for i in range(first, stop, step):
            current_group = group[i]
            if not has_match[i]:
                change = step * (outcomes[0, i] == FALSE_POSITIVE)
                unmatched[current_group] += change
                unmatched_total += change
                continue
            for level in range(levels):
                if outcomes[level, i] == TRUE_POSITIVE:
                    if step < 0:
                        all_true = true_total[level]
                        all_counted = counted_total[level] + unmatched_total
                        best = envelope[level]
                        sums = precision_sums[level]
                        # With its group left out this prediction does not exist, so that column is put back below.
                        saved_best = best[current_group]
                        saved_sum = sums[current_group]
                        for column in range(columns):  # in 32 bits, which become floats faster
                            true_count = np.int32(all_true - true[level, column])
                            count = np.int32(all_counted - counted[level, column] - unmatched[column])
                            best[column] = max(best[column], true_count / max(count, np.int32(1)))
                        for column in range(columns):
                            sums[column] += best[column] * reached[np.uint64(all_true - true[level, column]), column]
                        best[current_group] = saved_best
                        sums[current_group] = saved_sum
                        at_true_positive[level, all_true] = best[-1]
                    true[level, current_group] += step
                    true_total[level] += step
                if outcomes[level, i] != IGNORED:
                    counted[level, current_group] += step
                    counted_total[level] += step
    return precision_sums, at_true_positive


def class_mean(values: Floats) -> Floats:
    """Return the mean in percent over the classes that have ground truth, which are the first axis."""
    with np.errstate(invalid="ignore"):
        mean: Floats = 100 * np.nansum(values, axis=0) / np.isfinite(values).sum(0)
    return mean


def mean_over_classes(values: Floats) -> Estimate:
    """Return the score in percent, with its left-out values, from values of shape (classes, columns)."""
    return as_score(class_mean(values))


def as_score(columns: Floats) -> Estimate:
    """Return a percentage with its left-out values, from its value in each column."""
    return Estimate(float(columns[-1]), columns[:-1], PERCENT)
