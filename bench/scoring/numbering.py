"""Telling when box results were made for a file that numbers the same images differently, as NOD's two do."""

from pathlib import Path

import numpy as np

from bench.scoring.ap import Problem, starts_of
from bench.scoring.box_overlaps import box_overlaps
from bench.scoring.estimates import Floats
from darkbench_adapters.errors import InputError

_SAMPLED_IMAGES, _BEST_GUESSES = 40, 10
_CLOSE = 0.6  # IoU
_FEWEST_OBJECTS, _FEWEST_IMAGES = 3, 4


def refuse_other_numbering(problem: Problem, guessed: Floats, true: Floats, names: list[str], results: Path) -> None:
    """Refuse where many images' best boxes miss their own objects, yet each fit most of another image's."""
    truths, guesses = problem.truths, problem.guesses
    guess_starts, true_starts = starts_of(guesses.unit, problem.units), starts_of(truths.unit, problem.units)
    counts, answered = np.diff(true_starts), np.flatnonzero(np.diff(guess_starts) >= _FEWEST_OBJECTS)
    sampled = answered[:: max(1, len(answered) // _SAMPLED_IMAGES)].tolist()

    def found(unit: int, first: int, stop: int) -> np.ndarray:
        """Return the truths from `first` up to `stop` that one of the unit's best guesses fits."""
        start = guess_starts[unit]
        best = start + np.argsort(-guesses.score[start : guess_starts[unit + 1]])[:_BEST_GUESSES]
        no_crowd = np.zeros(stop - first, bool)
        ranges = np.zeros_like(best), np.full_like(best, stop - first)
        pairs = box_overlaps(guessed[best], true[first:stop], no_crowd, *ranges)
        same_class = np.repeat(guesses.label[best], np.diff(pairs.offset)) == truths.label[first + pairs.truth]
        return np.unique(first + pairs.truth[same_class & (pairs.overlap >= _CLOSE)])

    astray = [unit for unit in sampled if len(found(unit, true_starts[unit], true_starts[unit + 1])) <= 1]
    if len(astray) < 0.7 * len(sampled):
        return
    elsewhere = {}
    for unit in astray:
        hits = np.bincount(truths.unit[found(unit, 0, len(true))], minlength=problem.units)
        if (fitting := hits * (hits >= np.maximum(_FEWEST_OBJECTS, 0.6 * counts))).any():
            elsewhere[int(fitting.argmax())] = unit
    if len(elsewhere) >= max(_FEWEST_IMAGES, 0.3 * len(sampled)):
        other, unit = next(iter(elsewhere.items()))
        raise InputError(
            f"{results}: its boxes fit other images than their ids name: those for {names[unit]} fit {names[other]}, "
            f"and so on in {len(elsewhere)} of {len(sampled)} images tried. Was it made for a file that numbers the "
            "images differently, as NOD's two Sony test files do? Score against that file, or give each result its "
            "file_name."
        )
