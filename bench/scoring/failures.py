"""Why a model fails: the AP50 that mending each kind of error alone would gain (after TIDE, Bolya et al., 2020)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bench.scoring import ap, identity
from bench.scoring.ap import Problem, Ranking
from bench.scoring.estimates import Estimate, Floats, Scores
from bench.scoring.identity import MATCH, Frames
from bench.scoring.precision import FALSE, IGNORED, PERCENT, TRUE, Flags, Ints, Outcomes, estimate, tally

_NEAR = 0.1  # less overlap than this is background


class Failures(NamedTuple):
    lost: Scores
    counts: dict[str, int]
    identity_switches: int | None


def _nearest(problem: Problem, order: Ints, *, same_class: bool) -> tuple[Floats, Ints]:
    """Each ranked guess's greatest overlap with a truth of its own class, or of another, and that truth."""
    truths, guesses = problem.truths, problem.guesses
    offset, truth, overlaps = problem.pairs
    guess = np.repeat(np.arange(len(guesses.unit)), np.diff(offset))
    chosen = ((guesses.label[guess] == truths.label[truth]) == same_class) & ~truths.crowd[truth]
    overlaps, guess, truth = overlaps[chosen], guess[chosen], truth[chosen]
    overlap, target = np.zeros(len(guesses.unit)), np.full(len(guesses.unit), -1)
    np.maximum.at(overlap, guess, overlaps)
    best = overlaps == overlap[guess]
    target[guess[best]] = truth[best]
    return overlap[order], target[order]


def _from_frames(problem: Problem, ranking: Ranking, videos: Sequence[Frames]) -> tuple[Floats, int]:
    truths, guesses = problem.truths, problem.guesses
    counted = np.isin(np.arange(len(guesses.unit)), ranking.order)
    true_starts, guess_starts = (ap.starts_of(unit, problem.units) for unit in (truths.unit, guesses.unit))
    overlaps, switches = [], 0
    for unit, frames in enumerate(videos):
        true, own = (slice(*starts[unit : unit + 2]) for starts in (true_starts, guess_starts))
        allowed = (guesses.label[own, None] == truths.label[true]) & ~truths.crowd[true] & counted[own, None]
        overlaps.append(identity.framewise_overlaps(frames, allowed))
        switches += identity.switches(frames, allowed, guesses.score[own])
    return np.concatenate(overlaps), switches


def _one_each(problem: Problem, order: Ints, members: Flags, found: Flags) -> Ints:
    """Tracks that swap overlap several truths alike, so each, best first, claims the nearest that is still free."""
    truths, guesses = problem.truths, problem.guesses
    offset, pair_truth, overlaps = problem.pairs
    target, free = np.full(len(order), -1), ~found & ~truths.crowd
    for position in np.flatnonzero(members):
        guess = order[position]
        pairs = slice(offset[guess], offset[guess + 1])
        near = pair_truth[pairs]
        if (claimable := overlaps[pairs] * (free[near] & (truths.label[near] == guesses.label[guess]))).any():
            target[position] = near[claimable.argmax()]
            free[target[position]] = False
    return target


def explain(problem: Problem, ranking: Ranking, videos: Sequence[Frames]) -> Failures:
    """`videos` is empty for boxes, which have no identity to break."""
    truths, guesses, order = problem.truths, problem.guesses, ranking.order
    (outcome,), (found,) = ap.match(
        problem, ranking, truths.crowd, np.zeros(len(guesses.unit), bool), ap.THRESHOLDS[:1]
    )
    own, own_target = _nearest(problem, order, same_class=True)
    other, other_target = _nearest(problem, order, same_class=False)
    framewise, switches = _from_frames(problem, ranking, videos) if videos else (np.zeros(len(guesses.unit)), None)

    # A false guess is of the first kind that fits. Its target is the truth that mending it would find.
    kinds: dict[str, tuple[Flags, Ints | int]] = {
        "duplicate": (own >= MATCH, -1),
        "class": (other >= MATCH, other_target),
        "identity": (framewise[order] >= MATCH, -1),
        "mask" if videos else "box": (np.maximum(own, other) >= _NEAR, np.where(own >= _NEAR, own_target, -1)),
        "background": (np.ones(len(order), bool), -1),
    }
    if not videos:
        del kinds["identity"]

    def ap50(label: Ints, outcomes: Outcomes, counted: Flags) -> Estimate:
        ranked = np.lexsort((order, -guesses.score[order], label))
        (precision,), _ = tally(
            outcomes[None, ranked], ranking.group[ranked], label[ranked], ap.truth_counts(problem, counted)
        )
        # A class whose every truth was missed scores 0 before and after, instead of leaving the mean.
        return estimate(np.where(np.isnan(precision) & has_truth, 0, precision))

    labels, has_truth = ranking.label, ap.truth_counts(problem, ~truths.crowd) > 0
    before = ap50(labels, outcome, ~truths.crowd)
    unexplained, missed = outcome == FALSE, ~found & ~truths.crowd
    lost, counts = {}, {}
    for kind, (fits, targets) in kinds.items():
        members, target = unexplained & fits, np.broadcast_to(targets, len(order))
        unexplained &= ~members
        if kind == "identity":
            target = _one_each(problem, order, members, found)
        hopeful = np.flatnonzero(members & (target >= 0) & ~found[target])
        hopeful = hopeful[np.argsort(-guesses.score[order[hopeful]], kind="stable")]
        winners = hopeful[np.unique(target[hopeful], return_index=True)[1]]
        mended, relabelled = np.where(members, IGNORED, outcome).astype(np.int8), labels.copy()
        mended[winners], relabelled[winners], missed[target[winners]] = (TRUE, truths.label[target[winners]], False)
        lost[kind], counts[kind] = ap50(relabelled, mended, ~truths.crowd).minus(before), int(members.sum())
    lost["missed"], counts["missed"] = (ap50(labels, outcome, ~truths.crowd & ~missed).minus(before), int(missed.sum()))
    return Failures({kind: gain._replace(bounds=PERCENT) for kind, gain in lost.items()}, counts, switches)
