"""What the single frames of a video say about identity, which a whole track's IoU hides."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bench.scoring.estimates import Floats
from bench.scoring.precision import Flags, Ints

MATCH_IOU = 0.5


class FrameOverlaps(NamedTuple):
    """The areas and intersections of one video's masks in each frame, in pixels."""

    intersections: NDArray[np.int32]  # (predictions, truths, frames)
    predicted_areas: Ints  # (predictions, frames)
    true_areas: Ints  # (truths, frames)

    def unions(self) -> Ints:
        """Return the area of each pair's union, as (predictions, truths, frames)."""
        return self.predicted_areas[:, None] + self.true_areas - self.intersections


def framewise_overlaps(video: FrameOverlaps, allowed: Flags) -> Floats:
    """Return each prediction's IoU if it could follow any allowed truth in each frame, and stop where it has no mask.

    `allowed` is (predictions, truths).
    """
    if not allowed.size:
        return np.zeros(len(allowed))
    intersections = video.intersections * allowed[..., None]
    unions = np.where(intersections > 0, video.unions(), video.predicted_areas[:, None])
    best_truth = (intersections / np.maximum(unions, 1)).argmax(1, keepdims=True)
    intersection = np.take_along_axis(intersections, best_truth, axis=1).sum((1, 2))
    union = np.take_along_axis(unions, best_truth, axis=1).sum((1, 2))
    ious: Floats = intersection / np.maximum(union, 1)
    return ious


def switches(video: FrameOverlaps, allowed: Flags, scores: Floats) -> int:
    """Return how often a truth's match changes from one prediction to another, as in CLEAR MOT.

    A match holds while its IoU in the frame is at least one half. A free truth takes the best-scored prediction.
    """
    can_match = (video.intersections >= MATCH_IOU * video.unions()) & (video.intersections > 0) & allowed[..., None]
    by_score = np.argsort(-scores, kind="stable")
    last_match = np.full(can_match.shape[1], -1)  # of each truth
    count = 0
    for in_frame in can_match[by_score].transpose(2, 1, 0):  # (truths, predictions)
        truth_of_prediction: dict[int, int] = {}
        covered_truths = np.flatnonzero(in_frame.any(1)).tolist()
        for truth in covered_truths:
            if last_match[truth] >= 0 and in_frame[truth, last_match[truth]]:
                truth_of_prediction.setdefault(int(last_match[truth]), truth)
        for truth in sorted(set(covered_truths) - set(truth_of_prediction.values())):
            candidates = np.flatnonzero(in_frame[truth]).tolist()
            free = [prediction for prediction in candidates if prediction not in truth_of_prediction]
            if not free:
                continue
            if last_match[truth] >= 0:
                count += 1
            truth_of_prediction[free[0]] = truth
            last_match[truth] = free[0]
    return count
