"""The IoU of mask tracks. A mask on a still image is a track of one frame."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from bench.scoring.ap import Pairs, check_pair_count
from bench.scoring.estimates import Floats
from bench.scoring.precision import Flags, Ints
from bench.scoring.run_lengths import Runs, intersections

_CELLS_AT_ONCE = 16_000_000  # a cell is one prediction against one object in one frame


class MaskOverlaps(NamedTuple):
    """The overlapping pairs of tracks in one or more videos or images, and the tracks' mean areas."""

    pair_counts: Ints  # of each prediction
    pair_truth: Ints
    pair_iou: Floats
    true_areas: Floats
    predicted_areas: Floats

    def pairs(self) -> Pairs:
        """Return the pairs as the AP engine takes them."""
        return Pairs(np.concatenate([[0], np.cumsum(self.pair_counts)]), self.pair_truth, self.pair_iou)


def joined(by_unit: Iterable[MaskOverlaps]) -> MaskOverlaps:
    """Return the overlaps of several videos or images as one, or refuse them as soon as they are too many."""
    parts = []
    pair_count = 0
    for overlaps in by_unit:
        pair_count += len(overlaps.pair_truth)
        check_pair_count(pair_count)
        parts.append(overlaps)
    return MaskOverlaps(*map(np.concatenate, zip(*parts, strict=True)))


def mask_ious(
    predictions: Runs,
    truths: Runs,
    predicted_label: Ints,
    true_label: Ints,
    any_class: Flags,
    height: int,
    crowd: Flags | None = None,
) -> tuple[Ints, Ints, Floats]:
    """Return how many truths each prediction overlaps, which they are, and the IoUs.

    A prediction is compared with the truths of its class, or with all if it is flagged in `any_class`. Against a truth
    that is flagged in `crowd`, the overlap is the share of the prediction that lies inside it.
    """
    frames = truths.areas.shape[1]
    batch_size = max(1, _CELLS_AT_ONCE // max(1, truths.areas.size))
    true_pixels = truths.areas.sum(1)
    parts = [(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))]
    pair_count = 0
    for start in range(0, len(predicted_label), batch_size):
        stop = start + batch_size
        batch = Runs(
            predictions.edges, predictions.bounds[start * frames : stop * frames + 1], predictions.areas[start:stop]
        )
        wanted = (predicted_label[start:stop, None] == true_label) | any_class[start:stop, None]
        shared = intersections(batch, truths, wanted, height).sum(-1, dtype=np.int64)
        prediction, truth = np.nonzero(shared)
        pair_count += len(prediction)
        check_pair_count(pair_count)
        shared_pixels = shared[prediction, truth]
        only_true_pixels = true_pixels[truth] - shared_pixels
        if crowd is not None:
            only_true_pixels[crowd[truth]] = 0
        union = batch.areas.sum(1)[prediction] + only_true_pixels
        parts.append((np.bincount(prediction, minlength=len(shared)), truth, shared_pixels / union))
    counts, pair_truths, ious = map(np.concatenate, zip(*parts, strict=True))
    return counts, pair_truths, ious
