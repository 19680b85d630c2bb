"""The one AP engine. Boxes and mask tracks differ only in the overlaps that they bring to it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bench.runtime.threads import in_parallel
from bench.scoring.estimates import Floats, Scores, groups_of
from bench.scoring.jit import kernel
from bench.scoring.precision import (
    FALSE,
    IGNORED,
    TRUE,
    Flags,
    Ints,
    Outcomes,
    Tally,
    class_mean,
    counts_without_each_group,
    estimate,
    tally,
)
from darkbench_adapters.errors import InputError

THRESHOLDS = np.linspace(0.5, 0.95, 10)  # made as the official scorers make them, to agree to the last bit
MAX_PAIRS = 50_000_000  # that overlap; each takes 16 bytes
MAX_COMPARISONS = 5_000_000_000  # within images or videos; COCO's validation set makes 4 million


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


class Pairs(NamedTuple):
    """The pairs of guess and truth that overlap: guess by guess, and for each in the order of the truths."""

    offset: Ints  # of each guess's pairs; one more than there are guesses
    truth: Ints
    overlap: Floats  # IoU


class Problem(NamedTuple):
    units: int
    classes: list[str]
    truths: Truths
    guesses: Guesses
    pairs: Pairs
    size_limits: tuple[float, float]  # between small, medium and large
    notes: Sequence[str] = ()  # what reading the files left out or found odd


def starts_of(unit: Ints, units: int) -> Ints:
    return np.searchsorted(unit, np.arange(units + 1))


def truth_ranges(truth_unit: Ints, guess_unit: Ints, units: int) -> tuple[Ints, Ints]:
    """Return where the truths of each guess's unit start and stop. Refuse files that would take too long."""
    starts = starts_of(truth_unit, units)
    first = starts[guess_unit]
    stop = starts[guess_unit + 1]
    if (count := int((stop - first).sum())) > MAX_COMPARISONS:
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
    """The guesses that count: by class, then best first."""

    order: Ints  # their places in the problem
    label: Ints
    group: Ints  # of their units, for the intervals
    place: Ints  # among those of their unit and class
    hopeful: Ints  # the positions here of those that could match something
    cap: int


def rank(problem: Problem, cap: int = 100, keep: int | None = None) -> Ranking:
    """Keep the `keep` best guesses of each unit, and of those the `cap` best of each class."""
    guesses = problem.guesses
    order = np.argsort(-guesses.score, kind="stable")
    if keep is not None:
        order = order[_places(guesses.unit[order], np.zeros_like(order)) < keep]
    order = order[np.argsort(guesses.label.astype(np.min_scalar_type(len(problem.classes)))[order], kind="stable")]
    unit, label = guesses.unit[order], guesses.label[order]
    place = _places(unit, label)
    order, unit, label, place = (values[place < cap] for values in (order, unit, label, place))
    offset, hopeful = problem.pairs.offset, np.zeros(len(guesses.unit), bool)
    hopeful[np.searchsorted(offset, np.flatnonzero(problem.pairs.overlap >= THRESHOLDS[0]), side="right") - 1] = True
    return Ranking(order, label, groups_of(problem.units)[unit], place, np.flatnonzero(hopeful[order]), cap)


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


def match(
    problem: Problem, ranking: Ranking, ignored: Flags, outside: Flags, thresholds: Floats
) -> tuple[Outcomes, Flags]:
    """The outcome of each ranked guess, and which truths were found, at each threshold.

    An ignored truth may absorb a guess. A guess that matches nothing is false, or ignored if `outside`.
    """
    truths, hopeful = problem.truths, ranking.hopeful
    outcomes = np.tile(np.where(outside[ranking.order], np.int8(IGNORED), np.int8(FALSE)), (len(thresholds), 1))
    offset, pair_truth, overlaps = problem.pairs
    guess = ranking.order[hopeful]
    rows = np.column_stack([hopeful, ranking.label[hopeful], offset[guess], offset[guess + 1]])
    return outcomes, _match(rows, pair_truth, overlaps, truths.label, truths.crowd, ignored, thresholds, outcomes)


@kernel
def _match(
    guesses: Ints,
    pair_truth: Ints,
    overlaps: Floats,
    truth_label: Ints,
    crowd: Flags,
    ignored: Flags,
    thresholds: Floats,
    outcomes: Outcomes,
) -> Flags:
    taken = np.zeros((thresholds.size, truth_label.size), np.bool_)
    for position, label, start, end in guesses:
        for level, threshold in enumerate(thresholds):
            best, best_overlap, reached = -1, threshold, False
            for pair in range(start, end):
                truth, overlap = pair_truth[pair], overlaps[pair]
                if overlap < threshold or truth_label[truth] != label:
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


class Evaluation(NamedTuple):
    scores: Scores
    per_class: dict[str, Scores]
    curves: dict[str, Floats]  # precision in percent at each of RECALLS


def truth_counts(problem: Problem, counted: Flags) -> Ints:
    truths = problem.truths
    return counts_without_each_group(truths.unit[counted], truths.label[counted], problem.units, len(problem.classes))


def evaluate(problem: Problem, ranking: Ranking, members: Flags | None = None) -> Evaluation:
    """The official figures. With `members`, all other truths are ignored, like those outside a size band."""
    truths, guesses, (small, medium) = problem.truths, problem.guesses, problem.size_limits
    bands = {"": (0.0, 1e10), "s": (0.0, small), "m": (small, medium), "l": (medium, 1e10)}
    hopeful, cap = ranking.hopeful, ranking.cap
    unit, label, place = guesses.unit[ranking.order[hopeful]], ranking.label[hopeful], ranking.place[hopeful]

    def within(band: str) -> tuple[Tally, Scores]:
        least, most = bands[band]
        ignored = truths.crowd | (truths.area < least) | (truths.area > most)
        if members is not None:
            ignored |= ~members
        outcomes, _ = match(problem, ranking, ignored, (guesses.area < least) | (guesses.area > most), THRESHOLDS)
        counts, hits, recalls = truth_counts(problem, ~ignored), np.nonzero(outcomes[:, hopeful] == TRUE)[1], {}
        for limit in [cap] if band else sorted({cap, *(k for k in (1, 10, 100) if k < cap)}):
            early = hits[place[hits] < limit]
            found = counts_without_each_group(unit[early], label[early], problem.units, len(problem.classes))
            with np.errstate(invalid="ignore"):
                recalls[f"AR{band or limit}"] = estimate(found / len(THRESHOLDS) / counts)
        return tally(outcomes, ranking.group, ranking.label, counts), recalls

    done = dict(zip(bands, in_parallel(within, bands), strict=True))
    whole = done[""][0]
    by_name = {"AP": whole.precision.mean(0), "AP50": whole.precision[0], "AP75": whole.precision[5]}
    per_class = {
        name: {metric: estimate(values[index : index + 1]) for metric, values in by_name.items()}
        for index, name in enumerate(problem.classes)
    }
    curves = {"AP": whole.curves.mean(0), "AP50": whole.curves[0], "AP75": whole.curves[5]}
    scores = {name: estimate(values) for name, values in by_name.items()}
    scores |= {f"AP{band}": estimate(own.precision.mean(0)) for band, (own, _) in done.items() if band}
    scores |= {name: recall for _, recalls in done.values() for name, recall in recalls.items()}
    return Evaluation(scores, per_class, {name: class_mean(curve) for name, curve in curves.items()})
