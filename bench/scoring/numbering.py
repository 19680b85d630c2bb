"""Telling when box results were made for a file that numbers the same images differently, as NOD's two do."""

from pathlib import Path

import numpy as np

from adapters.errors import InputError
from bench.scoring.ap import Problem, starts_of
from bench.scoring.estimates import Floats

_SAMPLED_IMAGES, _BEST_GUESSES = 40, 10
_CLOSE = 0.6  # IoU
_FEWEST_OBJECTS, _FEWEST_IMAGES = 3, 4


def _overlaps(a: Floats, b: Floats) -> Floats:
    sides = np.minimum(a[:, None, :2] + a[:, None, 2:], b[:, :2] + b[:, 2:]) - np.maximum(a[:, None, :2], b[:, :2])
    shared = np.maximum(sides, 0).prod(-1)
    result: Floats = shared / np.maximum(a[:, None, 2:].prod(-1) + b[:, 2:].prod(-1) - shared, 1e-9)
    return result


def refuse_other_numbering(problem: Problem, guessed: Floats, true: Floats, names: list[str], results: Path) -> None:
    """Refuse where many images' best boxes miss their own objects, yet each fit most of another image's."""
    truths, guesses = problem.truths, problem.guesses
    guess_starts, true_starts = starts_of(guesses.unit, problem.units), starts_of(truths.unit, problem.units)
    counts, answered = np.diff(true_starts), np.flatnonzero(np.diff(guess_starts) >= _FEWEST_OBJECTS)
    sampled = answered[:: max(1, len(answered) // _SAMPLED_IMAGES)].tolist()

    def found(unit: int, among: slice) -> np.ndarray:
        start = guess_starts[unit]
        best = start + np.argsort(-guesses.score[start : guess_starts[unit + 1]])[:_BEST_GUESSES]
        hits = (_overlaps(guessed[best], true[among]) >= _CLOSE) & (guesses.label[best, None] == truths.label[among])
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
