"""What a score of tracks or boxes covers, what it left out, and what in its files looks like a mistake."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from bench.runtime.files import first_few
from bench.scoring.ap import THRESHOLDS, Problem, Ranking, starts_of
from bench.scoring.estimates import Floats
from bench.scoring.precision import Flags, Ints

_SAMPLED_UNITS = 40
_SAMPLES_PER_UNIT = 5
_EDGE_SLACK = 0.05  # of the image's side: detectors that do not clip their boxes overshoot a little
_ENOUGH_BOXES = 20  # for a pattern in all of them not to be chance


def units_without_prediction(problem: Problem) -> int:
    """Count the videos or images on which no prediction lies."""
    return int((np.diff(starts_of(problem.predictions.unit, problem.units)) == 0).sum())


def notes_on(problem: Problem, ranking: Ranking, keep: int | None, unit_name: str) -> list[str]:
    """Return the sentences that belong beside the scores. `unit_name` is "videos" or "images"."""
    return [
        f"{problem.units:,} of {problem.units:,} {unit_name} were scored.",
        f"{units_without_prediction(problem):,} of {problem.units:,} {unit_name} have no prediction.",
        *problem.notes,
        *_limit_notes(problem, ranking, keep, unit_name),
        *_class_notes(problem),
        *_shift_notes(problem),
    ]


def _limit_notes(problem: Problem, ranking: Ranking, keep: int | None, unit_name: str) -> list[str]:
    """Return notes on the objects that `--cap` and `--keep` put out of reach, and the predictions that they drop."""
    truths = problem.ground_truth
    notes = []
    counted = ~truths.crowd
    classes = len(problem.classes)
    unit_and_class, objects = np.unique(truths.unit[counted] * classes + truths.label[counted], return_counts=True)
    crowded = len(np.unique(unit_and_class[objects > ranking.cap] // classes))
    if crowded:
        notes.append(
            f"{crowded:,} of {problem.units:,} {unit_name} have more objects of one class than the cap of "
            f"{ranking.cap:,}, so not all can be found. The most is {objects.max():,}: raise --cap to that."
        )
    predictions = len(problem.predictions.unit)
    kept = predictions
    if keep is not None:
        objects = np.bincount(truths.unit[counted])
        crowded = int((objects > keep).sum())
        if crowded:
            notes.append(
                f"{crowded:,} of {problem.units:,} {unit_name} have more objects than --keep {keep} leaves predictions."
            )
        kept = int(np.minimum(np.bincount(problem.predictions.unit), keep).sum())
    if kept < predictions:
        notes.append(f"--keep {keep} dropped {predictions - kept:,} of {predictions:,} predictions.")
    if len(ranking.order) < kept:
        notes.append(
            f"The cap of {ranking.cap:,} for each class dropped {kept - len(ranking.order):,} "
            f"of {predictions:,} predictions."
        )
    return notes


def _class_notes(problem: Problem) -> list[str]:
    """Return a note on predictions of classes that have no ground truth."""
    truths = problem.ground_truth
    predictions = np.bincount(problem.predictions.label, minlength=len(problem.classes))
    predictions[truths.label[~truths.crowd]] = 0
    if not predictions.any():
        return []
    names = first_few(problem.classes[label] for label in np.flatnonzero(predictions))
    return [
        f"{predictions.sum():,} of {len(problem.predictions.unit):,} predictions count neither for nor against the "
        f"score, since the ground truth has no object of their class: {names}."
    ]


def sample_best_predictions(unit: Ints, score: Floats, units: int) -> Flags:
    """Flag the best few predictions of some units. Their overlaps with every class show whether classes are shifted."""
    starts = starts_of(unit, units)
    with_predictions = np.flatnonzero(np.diff(starts))
    flags = np.zeros(len(unit), bool)
    for index in with_predictions[:: len(with_predictions) // _SAMPLED_UNITS + 1]:
        best = np.argsort(-score[starts[index] : starts[index + 1]], kind="stable")[:_SAMPLES_PER_UNIT]
        flags[starts[index] + best] = True
    return flags


def _shift_notes(problem: Problem) -> list[str]:
    """Return a note if most objects under a confident prediction are given the class before, or after, the true one."""
    predictions = problem.predictions
    offset, pair_truth, overlaps = problem.pairs
    sampled = np.flatnonzero(sample_best_predictions(predictions.unit, predictions.score, problem.units))
    predicted_label: dict[int, int] = {}  # for each object that is covered, the class of its best prediction
    for prediction in sampled[np.argsort(-predictions.score[sampled], kind="stable")]:
        ious = overlaps[offset[prediction] : offset[prediction + 1]]
        if ious.max(initial=0) >= THRESHOLDS[0]:
            predicted_label.setdefault(
                int(pair_truth[offset[prediction] + ious.argmax()]), int(predictions.label[prediction])
            )
    objects_tried = len(predicted_label)
    confusions = Counter((int(problem.ground_truth.label[truth]), label) for truth, label in predicted_label.items())
    for shift in (1, -1):
        shifted = Counter({pair: count for pair, count in confusions.items() if pair[1] - pair[0] == shift})
        if shifted.total() > 0.6 * objects_tried:
            true_label, label = shifted.most_common(1)[0][0]
            return [
                f"The classes look shifted by one: of {objects_tried:,} objects tried, {shifted.total():,} are found "
                f"under the class {'after' if shift > 0 else 'before'} their own, such as "
                f"{problem.classes[true_label]} under {problem.classes[label]}. Does one file count classes from 0 and "
                "the other from 1? Mend the ids, or give each result its category_name."
            ]
    return []


def _outside(boxes: Floats, sizes: Floats) -> Flags:
    """Flag the boxes that reach well beyond their image. `sizes` is (2, boxes): widths and heights, NaN if unknown."""
    flags = np.zeros(len(boxes), bool)
    for axis, side in enumerate(sizes):
        start = boxes[:, axis]
        flags |= (start < -_EDGE_SLACK * side) | (start > side)
        flags |= start + boxes[:, axis + 2] > (1 + _EDGE_SLACK) * side
    return flags


def _could_be_corners(boxes: Floats) -> Flags:
    """Flag the boxes that would also be valid as x1, y1, x2, y2."""
    flags: Flags = (boxes[:, 2] >= boxes[:, 0]) & (boxes[:, 3] >= boxes[:, 1])
    return flags


def box_notes(boxes: Floats, sizes: Floats, others: Floats, kind: str) -> Sequence[str]:
    """Return notes on the boxes of a `kind` that lie outside their image, or seem to be in another format.

    `sizes` is (2, boxes): each box's image's width and height, NaN if unknown. `others` are the other file's boxes.
    """
    if not len(boxes):
        return []
    notes = []
    outside = int(_outside(boxes, sizes).sum())
    if outside:
        notes.append(f"{outside:,} of {len(boxes):,} {kind} boxes reach outside their image.")
    right_format = "A box must be x, y, width, height, in pixels."
    if boxes.max() <= 1 + _EDGE_SLACK and others.max(initial=0) > 2:
        notes.append(f"The {kind} boxes look normalised, since all lie between 0 and 1. {right_format}")
    elif _could_be_corners(boxes).all():
        unlike_the_others = len(boxes) >= _ENOUGH_BOXES and 2 * _could_be_corners(others).sum() < len(others)
        as_corners = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]])
        if (outside or unlike_the_others) and not _outside(as_corners, sizes).any():
            notes.append(f"The {kind} boxes look like corners (xyxy: x1, y1, x2, y2). {right_format}")
    return notes
