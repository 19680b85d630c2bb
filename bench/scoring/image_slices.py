"""Named slices of a test set's images, such as ExDark's kinds of light. Each is scored as a set of its own."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from bench.runtime.files import first_few
from bench.scoring.ap import GroundTruth, Pairs, Predictions, Problem
from bench.scoring.coco_json import Id, Image
from bench.scoring.precision import Ints
from darkbench_adapters.errors import InputError

MAX_SLICES = 200


def slices_of(path: Path, images: Sequence[Image]) -> dict[str, Ints]:
    """Return the places of each slice's images. An image with `"slices": {"light": "low"}` is in `light_low`."""
    places: dict[str, list[int]] = defaultdict(list)
    for place, image in enumerate(images):
        if isinstance(image.slices, dict):
            for key, value in image.slices.items():
                if isinstance(value, Id):
                    places[f"{key}_{value}"].append(place)
    if len(places) > MAX_SLICES:
        raise InputError(
            f"{path}: its images name {len(places):,} slices, such as {first_few(places)}; the limit is {MAX_SLICES}."
        )
    return {name: np.unique(places[name]) for name in sorted(places)}


def only_units(problem: Problem, units: Ints) -> Problem:
    """Return the problem that files with only these units would give. They must be in rising order."""
    new_unit = np.full(problem.units, -1)
    new_unit[units] = np.arange(len(units))
    truths = problem.ground_truth
    predictions = problem.predictions
    is_kept_truth = new_unit[truths.unit] >= 0
    is_kept_prediction = new_unit[predictions.unit] >= 0
    pair_counts = np.diff(problem.pairs.offset)
    is_kept_pair = np.repeat(is_kept_prediction, pair_counts)
    new_truth = np.cumsum(is_kept_truth) - 1
    return Problem(
        units=len(units),
        classes=problem.classes,
        ground_truth=GroundTruth(
            unit=new_unit[truths.unit[is_kept_truth]],
            label=truths.label[is_kept_truth],
            area=truths.area[is_kept_truth],
            crowd=truths.crowd[is_kept_truth],
            slices={},
            difficult=None if truths.difficult is None else truths.difficult[is_kept_truth],
        ),
        predictions=Predictions(
            unit=new_unit[predictions.unit[is_kept_prediction]],
            label=predictions.label[is_kept_prediction],
            area=predictions.area[is_kept_prediction],
            score=predictions.score[is_kept_prediction],
        ),
        pairs=Pairs(
            offset=np.concatenate([[0], np.cumsum(pair_counts[is_kept_prediction])]),
            truth=new_truth[problem.pairs.truth[is_kept_pair]],
            overlap=problem.pairs.overlap[is_kept_pair],
        ),
        size_limits=problem.size_limits,
        scenes=None if problem.scenes is None else np.unique_inverse(problem.scenes[units]).inverse_indices,
    )
