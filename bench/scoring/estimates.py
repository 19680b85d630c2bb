"""Scores with their uncertainty, by the jackknife over whole videos or images.

Every score is also computed with each group of test units left out in turn. That needs no random
numbers, and two methods' values on one test set pair up exactly.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Interval = tuple[float, float]

MAX_GROUPS = 100
CONFIDENCE = 0.95
_ROUNDING = 1e-9  # a smaller standard error, relative to the score, is only rounding


class Estimate(NamedTuple):
    """A score, with the values that its jackknife interval is computed from."""

    value: float  # NaN where the score is undefined
    left_out: Floats  # the score with each group of test units left out in turn
    bounds: Interval = (-math.inf, math.inf)

    def minus(self, other: Estimate) -> Estimate:
        """Return the paired difference from another score. It has no interval if their groups differ in number."""
        paired = len(self.left_out) == len(other.left_out)
        return Estimate(self.value - other.value, self.left_out - other.left_out if paired else np.empty(0))

    def percent_of(self, other: Estimate) -> Estimate:
        """Return this score as a percentage of another on the same test set."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return Estimate(
                float(100 * np.divide(self.value, other.value)), 100 * self.left_out / other.left_out, (0, math.inf)
            )

    def variance(self) -> float:
        """Return the jackknife variance, or NaN where there is none."""
        count = len(self.left_out)
        # A score that vanishes without one group rests on that group alone, and has no interval.
        return (count - 1) * float(self.left_out.var()) if count > 1 and np.isfinite(self.left_out).all() else math.nan

    def interval(self) -> Interval | None:
        """Return the 95% interval, or None where the test units are too few or too alike to show a spread."""
        if not math.isfinite(self.value):
            return None
        return _student_interval(self.value, self.variance(), len(self.left_out) - 1, self.bounds)


Scores = dict[str, Estimate]


def exact(value: float) -> Estimate:
    """Return a score that has no interval."""
    return Estimate(value, np.empty(0))


def undefined() -> Estimate:
    """Return a score that has no value and no interval."""
    return Estimate(math.nan, np.empty(0))


def differences(scores: Scores, baseline: Scores) -> Scores:
    """Return each score less the baseline's score of the same name."""
    return {name: score.minus(baseline[name]) for name, score in scores.items()}


def _student_interval(value: float, variance: float, freedom: float, bounds: Interval) -> Interval | None:
    """Return the 95% interval around a value, within its bounds. `freedom` is the degrees of freedom."""
    from scipy.special import stdtrit

    if not math.isfinite(value + variance) or math.sqrt(variance) <= _ROUNDING * max(1, abs(value)):
        return None
    lower_bound, upper_bound = bounds
    centre = value
    half_width = float(stdtrit(freedom, (1 + CONFIDENCE) / 2)) * math.sqrt(variance)
    if math.isfinite(upper_bound - lower_bound) and lower_bound < value < upper_bound:
        # Wilson's interval, at the sample size that this variance implies: a score varies less near its limits.
        shrinkage = half_width**2 / ((value - lower_bound) * (upper_bound - value))  # Wilson's z²/n
        centre = (value + shrinkage * (lower_bound + upper_bound) / 2) / (1 + shrinkage)
        half_width = math.hypot(half_width, shrinkage * (upper_bound - lower_bound) / 2) / (1 + shrinkage)
    low = max(centre - half_width, lower_bound)
    high = min(centre + half_width, upper_bound)
    return (low, high) if low < high else None


def groups_of(units: int, most: int = MAX_GROUPS) -> NDArray[np.int64]:
    """Return each unit's jackknife group. Up to `most` units have a group each; more are dealt into `most` groups."""
    return np.arange(units) % most


def mean_of(
    values: ArrayLike, groups: NDArray[np.int64] | None = None, bounds: Interval = (-math.inf, math.inf)
) -> Estimate:
    """Return the mean of the values, with the mean that is left without each group."""
    numbers = np.asarray(values, np.float64)
    groups = groups_of(len(numbers)) if groups is None else groups
    remaining = len(numbers) - np.bincount(groups)
    with np.errstate(invalid="ignore"):
        return Estimate(float(numbers.mean()), (numbers.sum() - np.bincount(groups, numbers)) / remaining, bounds)


def over_seeds(runs: Sequence[Estimate]) -> Estimate:
    """Return the mean of several trainings, with the uncertainty that comes from the test set."""
    return Estimate(
        float(np.mean([run.value for run in runs])), np.mean([run.left_out for run in runs], axis=0), runs[0].bounds
    )


def interval_notes(*summaries: dict[str, Any]) -> list[str]:
    """Return a note on the scores of these summaries that have a value but no interval."""
    names = dict.fromkeys(
        name
        for scores in summaries
        for name, interval in scores["intervals"].items()
        if interval is None and scores[name] is not None
    )
    if not names:
        return []
    return [
        f"Where {', '.join(names)} {'has' if len(names) == 1 else 'have'} no interval, there is no spread to measure: "
        "the score rests on one video or image, or is the same on all."
    ]


def coverage(used: int, of: int, without_prediction: int = 0) -> dict[str, int]:
    """Return how much of the test set a score used, as its JSON gives it."""
    return {"used": used, "of": of, "without_prediction": without_prediction}


def number(value: float) -> float | None:
    """Return a value as JSON holds it: None if it is not finite."""
    return float(value) if math.isfinite(value) else None


def summary(scores: Scores) -> dict[str, Any]:
    """Return scores as flat JSON values, with their intervals beside them."""
    values = {name: number(score.value) for name, score in scores.items()}
    return {**values, "intervals": {name: score.interval() for name, score in scores.items()}}
