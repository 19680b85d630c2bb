"""Telling when box results were made for a file that numbers the same images differently, as NOD's two do."""

from pathlib import Path

import numpy as np

from bench.scoring.ap import Problem, starts_of
from bench.scoring.box_overlaps import box_overlaps
from bench.scoring.estimates import Floats
from darkbench_adapters.errors import InputError

_SAMPLED_IMAGES = 40
_BOXES_TRIED = 10  # the best-scored of each sampled image
_FITTING_IOU = 0.6
_MIN_OBJECTS = 3
_MIN_IMAGES = 4


def refuse_other_numbering(
    problem: Problem, predicted_boxes: Floats, true_boxes: Floats, names: list[str], results: Path
) -> None:
    """Refuse where many images' best boxes miss that image's objects, yet each fit most of another image's."""
    truths = problem.ground_truth
    predictions = problem.predictions
    prediction_starts = starts_of(predictions.unit, problem.units)
    truth_starts = starts_of(truths.unit, problem.units)
    with_enough_boxes = np.flatnonzero(np.diff(prediction_starts) >= _MIN_OBJECTS)
    sampled = with_enough_boxes[:: max(1, len(with_enough_boxes) // _SAMPLED_IMAGES)].tolist()

    def fitted_truths(image: int, first: int, stop: int) -> np.ndarray:
        """Return the truths from `first` up to `stop` that one of the image's best boxes fits."""
        start = prediction_starts[image]
        best = start + np.argsort(-predictions.score[start : prediction_starts[image + 1]])[:_BOXES_TRIED]
        pairs = box_overlaps(
            predicted_boxes[best],
            true_boxes[first:stop],
            crowd=np.zeros(stop - first, bool),
            first=np.zeros_like(best),
            stop=np.full_like(best, stop - first),
        )
        same_class = np.repeat(predictions.label[best], np.diff(pairs.offset)) == truths.label[first + pairs.truth]
        return np.unique(first + pairs.truth[same_class & (pairs.overlap >= _FITTING_IOU)])

    misfits = [image for image in sampled if len(fitted_truths(image, *truth_starts[image : image + 2])) <= 1]
    if len(misfits) < 0.7 * len(sampled):
        return
    fits_needed = np.maximum(_MIN_OBJECTS, 0.6 * np.diff(truth_starts))
    source_of = {}  # for an image, the other image whose boxes fit it
    for image in misfits:
        fits = np.bincount(truths.unit[fitted_truths(image, 0, len(true_boxes))], minlength=problem.units)
        fits[fits < fits_needed] = 0
        if fits.any():
            source_of[int(fits.argmax())] = image
    if len(source_of) >= max(_MIN_IMAGES, 0.3 * len(sampled)):
        other, image = next(iter(source_of.items()))
        raise InputError(
            f"{results}: its boxes fit other images than their ids name: those for {names[image]} fit {names[other]}, "
            f"and so on in {len(source_of)} of {len(sampled)} images tried. Was it made for a file that numbers the "
            "images differently, as NOD's two Sony test files do? Score against that file, or give each result its "
            "file_name."
        )
