"""From ranked outcomes to precision, for the whole test set and with each group of it left out."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bench.scoring.estimates import Estimate, Floats, groups_of
from bench.scoring.jit import kernel

Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
Outcomes = NDArray[np.int8]  # (thresholds, guesses)

RECALLS = np.linspace(0.0, 1.0, 101)  # made as the official scorers make them, to agree to the last bit
FALSE, TRUE, IGNORED = 0, 1, 2
PERCENT = (0.0, 100.0)


class Tally(NamedTuple):
    precision: Floats  # (thresholds, classes, columns), averaged over the recall points; NaN without truth
    curves: Floats  # (thresholds, classes, recall points)


def counts_without_each_group(unit: Ints, label: Ints, units: int, classes: int) -> Ints:
    """(classes, columns): a column for each group left out, then one for the whole test set."""
    groups = groups_of(units)
    columns = int(groups.max()) + 2
    by_group = np.bincount(label * columns + groups[unit], minlength=classes * columns).reshape(-1, columns)
    result: Ints = by_group.sum(1, keepdims=True) - by_group
    return result


def tally(outcomes: Outcomes, group: Ints, label: Ints, truths: Ints) -> Tally:
    """The guesses are sorted by class, then best first. `truths` is from `counts_without_each_group`."""
    levels, classes = len(outcomes), len(truths)
    result = Tally(np.full((levels, *truths.shape), np.nan), np.full((levels, classes, len(RECALLS)), np.nan))
    starts = np.searchsorted(label, np.arange(classes + 1))
    # Most guesses match nothing, and so have one outcome at every threshold.
    varied = (outcomes != outcomes[0]).any(0) | (outcomes[0] == TRUE)
    for own in np.flatnonzero(truths[:, -1]):
        reached = _recall_points(truths[own], RECALLS)
        area, at_hit = _walk(outcomes, varied, group, starts[own], starts[own + 1], reached)
        result.precision[:, own] = np.where(truths[own] > 0, area / len(RECALLS), np.nan)
        result.curves[:, own] = np.repeat(at_hit, reached[:, -1], axis=1)
    return result


@kernel
def _recall_points(truths: Ints, recalls: Floats) -> NDArray[np.uint8]:
    """How many recall points are first reached by the n-th true guess, in each column."""
    reached = np.zeros((truths[-1] + 2, truths.size), np.uint8)
    for column, count in enumerate(truths):
        hit = 1
        for recall in recalls:
            hit = max(hit, int(recall * count))
            while hit < count and hit / count < recall:
                hit += 1
            reached[hit, column] += 1
    return reached


@kernel
def _walk(
    outcomes: Outcomes, varied: Flags, group: Ints, start: int, end: int, reached: NDArray[np.uint8]
) -> tuple[Floats, Floats]:
    """One walk up a class's ranking serves every threshold and every left-out group.

    Returns the summed precision at the recall points, and the best precision from each true guess on.
    """
    levels, columns = len(outcomes), reached.shape[1]
    # The guesses up to here, by group and in all: those false at every threshold, then the others by threshold.
    plain, plain_total = np.zeros(columns, np.int32), 0
    true, seen = np.zeros((levels, columns), np.int32), np.zeros((levels, columns), np.int32)
    true_total, seen_total = np.zeros(levels, np.int64), np.zeros(levels, np.int64)
    envelope, area, at_hit = np.zeros((levels, columns)), np.zeros((levels, columns)), np.zeros((levels, len(reached)))
    for step, first, stop in ((1, start, end), (-1, end - 1, start - 1)):  # count them all, then take them away
        for i in range(first, stop, step):
            own = group[i]
            if not varied[i]:
                change = step * (outcomes[0, i] == FALSE)
                plain[own] += change
                plain_total += change
                continue
            for level in range(levels):
                if outcomes[level, i] == TRUE:
                    if step < 0:
                        all_true, all_seen = true_total[level], seen_total[level] + plain_total
                        best, total = envelope[level], area[level]
                        kept = best[own], total[own]  # without its own group, this guess does not exist
                        for column in range(columns):
                            hits = all_true - true[level, column]
                            best[column] = max(
                                best[column], hits / max(all_seen - seen[level, column] - plain[column], 1)
                            )
                        for column in range(columns):
                            total[column] += best[column] * reached[np.uint64(all_true - true[level, column]), column]
                        best[own], total[own] = kept
                        at_hit[level, all_true] = best[-1]
                    true[level, own] += step
                    true_total[level] += step
                if outcomes[level, i] != IGNORED:
                    seen[level, own] += step
                    seen_total[level] += step
    return area, at_hit


def class_mean(values: Floats) -> Floats:
    """The mean in percent over the classes that have truth, for each column of (classes, columns)."""
    with np.errstate(invalid="ignore"):
        result: Floats = 100 * np.nansum(values, axis=0) / np.isfinite(values).sum(0)
    return result


def estimate(values: Floats) -> Estimate:
    columns = class_mean(values)
    return Estimate(float(columns[-1]), columns[:-1], PERCENT)
