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
LEVEL = 0.95
_ROUNDING = 1e-9  # a smaller standard error, relative to the score, is only rounding


class Estimate(NamedTuple):
    value: float  # NaN where the score is undefined
    left_out: Floats
    bounds: Interval = (-math.inf, math.inf)

    def minus(self, other: Estimate) -> Estimate:
        paired = len(self.left_out) == len(other.left_out)
        return Estimate(self.value - other.value, self.left_out - other.left_out if paired else np.empty(0))

    def percent_of(self, other: Estimate) -> Estimate:
        with np.errstate(divide="ignore", invalid="ignore"):
            return Estimate(
                float(100 * np.divide(self.value, other.value)), 100 * self.left_out / other.left_out, (0, math.inf)
            )

    def variance(self) -> float:
        count = len(self.left_out)
        # A score that vanishes without one group rests on that group alone, and has no interval.
        return (count - 1) * float(self.left_out.var()) if count > 1 and np.isfinite(self.left_out).all() else math.nan

    def interval(self) -> Interval | None:
        """Return the 95% interval, or None where the test units are too few or too alike to show a spread."""
        return _around(self.value, self.variance(), len(self.left_out) - 1, self.bounds)


Scores = dict[str, Estimate]


def undefined() -> Estimate:
    """Return a score that has no value and no interval."""
    return Estimate(math.nan, np.empty(0))


def differences(scores: Scores, baseline: Scores) -> Scores:
    """Return each score less the baseline's score of the same name."""
    return {name: score.minus(baseline[name]) for name, score in scores.items()}


def _around(value: float, variance: float, freedom: float, bounds: Interval) -> Interval | None:
    from scipy.special import stdtrit

    if not math.isfinite(value + variance) or math.sqrt(variance) <= _ROUNDING * max(1, abs(value)):
        return None
    reach, (least, most) = float(stdtrit(freedom, (1 + LEVEL) / 2)) * math.sqrt(variance), bounds
    if math.isfinite(most - least) and least < value < most:
        # Wilson's interval, at the sample size that this variance implies: a score varies less near its limits.
        pull = reach**2 / ((value - least) * (most - value))
        centre = (value + pull * (least + most) / 2) / (1 + pull)
        value, reach = centre, math.hypot(reach, pull * (most - least) / 2) / (1 + pull)
    low = max(value - reach, least)
    high = min(value + reach, most)
    return (low, high) if low < high else None


def groups_of(units: int, most: int = MAX_GROUPS) -> NDArray[np.int64]:
    """The group of each unit: its own, or among many units every `most`-th one's."""
    return np.arange(units) % most


def mean_of(
    values: ArrayLike, groups: NDArray[np.int64] | None = None, bounds: Interval = (-math.inf, math.inf)
) -> Estimate:
    numbers = np.asarray(values, np.float64)
    groups = groups_of(len(numbers)) if groups is None else groups
    others = len(numbers) - np.bincount(groups)
    with np.errstate(invalid="ignore"):
        return Estimate(float(numbers.mean()), (numbers.sum() - np.bincount(groups, numbers)) / others, bounds)


def over_seeds(runs: Sequence[Estimate]) -> Estimate:
    """The mean of several trainings, with the uncertainty that comes from the test set."""
    return Estimate(
        float(np.mean([run.value for run in runs])), np.mean([run.left_out for run in runs], axis=0), runs[0].bounds
    )


def paired_interval(first: Sequence[Estimate], second: Sequence[Estimate]) -> Interval | None:
    """The interval of a difference over several seeds, counting both the test set and the seeds."""
    differences = [a.minus(b) for a, b in zip(first, second, strict=True)]
    mean, seeds = over_seeds(differences), len(differences)
    of_test, of_seeds = mean.variance(), float(np.var([run.value for run in differences], ddof=1)) / seeds
    if not math.isfinite(of_test + of_seeds):
        return None
    # Welch and Satterthwaite's degrees of freedom.
    spread = of_test**2 / (len(mean.left_out) - 1) + of_seeds**2 / (seeds - 1)
    return _around(mean.value, of_test + of_seeds, (of_test + of_seeds) ** 2 / spread if spread else 1, mean.bounds)


def interval_notes(*summaries: dict[str, Any]) -> list[str]:
    """Say which scores of these summaries have a value but no interval, and why."""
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
    return float(value) if math.isfinite(value) else None


def summary(scores: Scores) -> dict[str, Any]:
    """Scores as flat JSON values, with their intervals beside them."""
    values = {name: number(score.value) for name, score in scores.items()}
    return {**values, "intervals": {name: score.interval() for name, score in scores.items()}}
