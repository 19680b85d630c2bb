"""Telling when box results were made for a file that numbers the same images differently, as NOD's two do."""

from pathlib import Path

import numpy as np

from adapters.errors import InputError
from bench.scoring.ap import Problem, pairs_of, starts_of
from bench.scoring.box_overlaps import box_overlaps
from bench.scoring.estimates import Floats

_SAMPLED_IMAGES, _BEST_GUESSES = 40, 10
_CLOSE = 0.6  # IoU
_FEWEST_OBJECTS, _FEWEST_IMAGES = 3, 4


def _all_overlaps(guessed: Floats, true: Floats) -> Floats:
    pairs = pairs_of(np.zeros(len(true), np.int64), np.zeros(len(guessed), np.int64), units=1)
    return box_overlaps(guessed, true, np.zeros(len(true), bool), *pairs).reshape(len(guessed), len(true))


def refuse_other_numbering(problem: Problem, guessed: Floats, true: Floats, names: list[str], results: Path) -> None:
    """Refuse where many images' best boxes miss their own objects, yet each fit most of another image's."""
    truths, guesses = problem.truths, problem.guesses
    guess_starts, true_starts = starts_of(guesses.unit, problem.units), starts_of(truths.unit, problem.units)
    counts, answered = np.diff(true_starts), np.flatnonzero(np.diff(guess_starts) >= _FEWEST_OBJECTS)
    sampled = answered[:: max(1, len(answered) // _SAMPLED_IMAGES)].tolist()

    def found(unit: int, among: slice) -> np.ndarray:
        start = guess_starts[unit]
        best = start + np.argsort(-guesses.score[start : guess_starts[unit + 1]])[:_BEST_GUESSES]
        hits = (_all_overlaps(guessed[best], true[among]) >= _CLOSE) & (
            guesses.label[best, None] == truths.label[among]
        )
        return np.asarray(hits.any(0))

    astray = [unit for unit in sampled if found(unit, slice(*true_starts[unit : unit + 2])).sum() <= 1]
    if len(astray) < 0.7 * len(sampled):
        return
    elsewhere = {}
    for unit in astray:
        hits = np.bincount(truths.unit, found(unit, slice(None)), problem.units)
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
