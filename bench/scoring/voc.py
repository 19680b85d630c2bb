"""Pascal VOC's mean average precision, on the AP engine's ranking and precision.

It differs from COCO's AP50 in three ways. A prediction may match only the object that it overlaps most, so it is false
if that object is taken. Difficult objects are ignored. And the precision is averaged over other recalls.
"""

import numpy as np

from bench.scoring.ap import Problem, Ranking, rank, truth_counts
from bench.scoring.estimates import Floats
from bench.scoring.jit import kernel
from bench.scoring.precision import (
    FALSE_POSITIVE,
    IGNORED,
    TRUE_POSITIVE,
    Flags,
    Ints,
    Outcomes,
    accumulate,
    area_under_envelope,
)

_ELEVEN_RECALLS = np.linspace(0.0, 1.0, 11)  # the same numbers as mmdetection's, to the last bit


def rank_all(problem: Problem, keep: int | None = None) -> Ranking:
    """Return the ranking without a cap for each class, since VOC has none."""
    return rank(problem, cap=len(problem.predictions.unit), keep=keep)


def class_precisions(problem: Problem, ranking: Ranking, members: Flags | None = None) -> dict[str, Floats]:
    """Return `mAP` and `mAP11` before the mean over classes, as (classes, columns).

    With `members`, all other truths are ignored, like difficult ones.
    """
    truths = problem.ground_truth
    ignored = truths.crowd.copy()
    if truths.difficult is not None:
        ignored |= truths.difficult
    if members is not None:
        ignored |= ~members
    outcomes = np.full((1, len(ranking.order)), FALSE_POSITIVE, np.int8)
    _match(ranking.candidates, *ranking.close_pairs, truths.crowd, ignored, outcomes)
    counts = truth_counts(problem, ~ignored)
    return {
        "mAP": area_under_envelope(outcomes, ranking.group, ranking.label, counts)[0],
        "mAP11": accumulate(outcomes, ranking.group, ranking.label, counts, _ELEVEN_RECALLS).average[0],
    }


def note(problem: Problem) -> str:
    """Return the sentences that tell VOC's figures from COCO's beside them."""
    text = (
        "mAP is the area under the precision envelope and mAP11 its mean at 11 recalls, by VOC's rules and with no cap."
    )
    difficult = problem.ground_truth.difficult
    if difficult is not None and difficult.any():
        text += f" They ignore {difficult.sum():,} difficult objects, which COCO's figures count."
    return text


@kernel
def _match(
    candidates: Ints, offset: Ints, pair_truth: Ints, pair_iou: Floats, crowd: Flags, ignored: Flags, outcomes: Outcomes
) -> None:
    """Write the outcomes of the candidates that are not false. Their pairs all have an IoU of 0.5 or more."""
    matched = np.zeros(crowd.size, np.bool_)
    for candidate, position in enumerate(candidates):
        best = -1
        best_iou = 0.0
        for pair in range(offset[candidate], offset[candidate + 1]):
            # Among equals the earlier wins, as in the official code.
            if pair_iou[pair] > best_iou and not crowd[pair_truth[pair]]:
                best = pair_truth[pair]
                best_iou = pair_iou[pair]
        if best < 0 or ignored[best]:  # without a best object, it lies in a crowd
            outcomes[0, position] = IGNORED
        elif not matched[best]:
            outcomes[0, position] = TRUE_POSITIVE
            matched[best] = True
