"""The IoU of boxes. Only pairs that overlap are kept, so a crowded image needs little memory."""

import numpy as np

from bench.scoring.ap import Pairs, check_pair_count
from bench.scoring.estimates import Floats
from bench.scoring.jit import kernel
from bench.scoring.precision import Flags, Ints


def box_overlaps(predictions: Floats, truths: Floats, crowd: Flags, first: Ints, stop: Ints) -> Pairs:
    """Return each prediction's IoU with those of the truths from its `first` up to its `stop` that it overlaps.

    Boxes are x, y, width, height. Against a crowd, the overlap is the share of the prediction that lies inside it.
    """
    corners = np.vstack([truths[:, :2].T, (truths[:, :2] + truths[:, 2:]).T]).copy()  # (4, truths): x1, y1, x2, y2
    offset = np.concatenate([[0], np.cumsum(_overlap_counts(predictions, corners, first, stop))])
    check_pair_count(int(offset[-1]))
    areas = truths[:, 2] * truths[:, 3]
    pair_truths, ious = _ious(predictions, corners, areas, crowd, first, offset)
    return Pairs(offset, pair_truths, ious)


@kernel
def _box(boxes: Floats, index: int) -> tuple[float, float, float, float]:
    """Return a box as four numbers, which is faster than taking a row of the array."""
    return boxes[index, 0], boxes[index, 1], boxes[index, 2], boxes[index, 3]


@kernel
def _intersection(x: float, y: float, width: float, height: float, corners: Floats, truth: np.uint64) -> float:
    shared_width = min(x + width, corners[2, truth]) - max(x, corners[0, truth])
    shared_height = min(y + height, corners[3, truth]) - max(y, corners[1, truth])
    area: float = max(shared_width, 0.0) * max(shared_height, 0.0)
    return area


@kernel
def _overlap_counts(predictions: Floats, corners: Floats, first: Ints, stop: Ints) -> Ints:
    """Return how many truths each prediction overlaps."""
    counts = np.empty(len(predictions), np.int64)
    for prediction in range(len(predictions)):
        x, y, width, height = _box(predictions, prediction)
        count = 0
        for truth in range(first[prediction], stop[prediction]):
            count += _intersection(x, y, width, height, corners, np.uint64(truth)) > 0
        counts[prediction] = count
    return counts


@kernel
def _ious(
    predictions: Floats, corners: Floats, areas: Floats, crowd: Flags, first: Ints, offset: Ints
) -> tuple[Ints, Floats]:
    """Return the truth and the IoU of each overlapping pair."""
    truths = np.empty(offset[-1], np.int64)
    overlaps = np.empty(offset[-1])
    for prediction in range(len(predictions)):
        x, y, width, height = _box(predictions, prediction)
        pair = offset[prediction]
        truth = first[prediction]
        while pair < offset[prediction + 1]:
            shared = _intersection(x, y, width, height, corners, np.uint64(truth))
            union = width * height if crowd[truth] else width * height + areas[truth] - shared
            # Written without a branch: a pair that does not overlap is overwritten by the next.
            truths[pair] = truth
            overlaps[pair] = shared / union
            pair += shared > 0
            truth += 1
    return truths, overlaps
