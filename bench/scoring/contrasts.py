"""Differences between rows, counting the chance in training and that in the test set together.

docs/verdicts.md gives the method and its measured error rates.
"""

import math
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from bench.scoring.estimates import CONFIDENCE, Estimate, Floats, Interval, over_seeds

POWER = 0.8
_ROUNDING = 1e-9  # a smaller standard error is only rounding


class SeedSpread(NamedTuple):
    """The variance between seeds of one seed's difference, pooled over several differences."""

    variance: float
    freedom_per_seed: float  # the degrees of freedom that each seed after the first adds


_NO_SPREAD = SeedSpread(0.0, 1)


class Contrast(NamedTuple):
    """A mean difference over seeds, with all that its uncertainty depends on."""

    value: float
    seeds: int
    spread: SeedSpread
    test_variance: float
    test_freedom: int

    def _parts(self) -> list[tuple[float, float]]:
        """Return the seeds' variance and the test set's, each with its degrees of freedom."""
        seed_freedom = max(self.spread.freedom_per_seed * (self.seeds - 1), 1)
        return [(self.spread.variance / self.seeds, seed_freedom), (self.test_variance, self.test_freedom)]

    def _standard_error(self) -> float:
        return math.sqrt(sum(variance for variance, _ in self._parts()))

    def _half_width(self, comparisons: int) -> float:
        """Each part gets its own Student's t (Banerjee, 1961). Welch's single t errs too often with so few seeds."""
        from scipy.special import stdtrit

        level = 1 - (1 - CONFIDENCE) / (2 * comparisons)  # Bonferroni's, which holds however the comparisons overlap
        return math.sqrt(sum(variance * stdtrit(freedom, level) ** 2 for variance, freedom in self._parts()))

    @property
    def has_spread(self) -> bool:
        """Whether there is any spread to measure the difference against."""
        return self._standard_error() > _ROUNDING  # false for NaN too

    def interval(self, comparisons: int) -> Interval | None:
        """Return an interval such that those of all the `comparisons` hold together in 95% of tables."""
        if not self.has_spread:
            return None
        half_width = self._half_width(comparisons)
        return self.value - half_width, self.value + half_width

    def resolution(self, comparisons: int) -> float:
        """Return the least true difference for which that interval excludes zero 80% of the time."""
        from scipy.special import nctdtrinc

        error = self._standard_error()
        satterthwaite_freedom = error**4 / sum(variance**2 / freedom for variance, freedom in self._parts())
        return float(nctdtrinc(satterthwaite_freedom, 1 - POWER, self._half_width(comparisons) / error)) * error

    def enlarged(self, seeds: int, test_factor: int) -> Contrast:
        """Return the same chance, as it would be with other seeds and a test set this many times as large."""
        return self._replace(seeds=seeds, test_variance=self.test_variance / test_factor)


def _values(rows: Sequence[Sequence[Estimate]]) -> Floats:
    return np.array([[score.value for score in row] for row in rows])


def _row_variances(values: Floats) -> Floats:
    """Return each row's variance between seeds, without what all rows share in a seed."""
    variances: Floats = (values - values.mean(0)).var(axis=1, ddof=1)
    return variances


def _pooled_spread(values: Floats) -> SeedSpread:
    """Return twice the residual variance of rows by seeds, which is the mean over all pairs of the rows."""
    row_count, seeds = values.shape
    variances = _row_variances(values)
    if not variances.any():
        return _NO_SPREAD
    # Where a few rows hold most of the variance, the others add little to what is known of it. This is
    # Satterthwaite's count of the rows that do, corrected for the chance in each row's variance.
    telling_rows = (variances.sum() ** 2 / (variances**2).sum() * (seeds + 1) - 2) / (seeds - 1)
    freedom = min(float(telling_rows), row_count) * (row_count - 1) / row_count
    return SeedSpread(2 * float(variances.sum()) / (row_count - 1), max(freedom, 1))


def _stands_out(values: Floats, others: Floats) -> bool:
    """Return whether the one row that `others` lacks varies more than they do, by an F test at 1% over all rows."""
    from scipy.special import fdtri

    row_count, seeds = values.shape
    among_others = _row_variances(others).sum()
    added = _row_variances(values).sum() - among_others
    critical = fdtri(seeds - 1, (row_count - 2) * (seeds - 1), 1 - 0.01 / row_count)
    return bool(added > critical * among_others / (row_count - 2))


def seed_spreads(rows: Sequence[Sequence[Estimate]]) -> list[SeedSpread]:
    """Return, for each row, the spread that is pooled over the rows which vary no more than it does.

    All rows share one pool, but for any that stand out: an erratic row must not blur the differences of the others.
    """
    values = _values(rows)
    pool = [row for row, scores in enumerate(values) if np.ptp(scores) > 0]  # the rest say nothing about chance
    spreads = dict.fromkeys(pool, _pooled_spread(values[pool])) if len(pool) > 1 else {}
    # Two erratic rows hide each other, so up to half of the rows are taken out in turn.
    for _ in range((len(pool) - 1) // 2):
        most_erratic = pool[int(_row_variances(values[pool]).argmax())]
        others = [row for row in pool if row != most_erratic]
        if _stands_out(values[pool], values[others]):
            # What the steadier rows show says nothing about those that were taken out.
            spreads = {row: spread._replace(freedom_per_seed=1) for row, spread in spreads.items()}
            spreads |= dict.fromkeys(others, _pooled_spread(values[others]))
        pool = others
    return [spreads.get(row, _NO_SPREAD) for row in range(len(rows))]


def _contrast(by_seed: Sequence[Estimate], pooled: SeedSpread) -> Contrast:
    mean = over_seeds(by_seed)
    observed = float(np.var([difference.value for difference in by_seed], ddof=1)) if len(by_seed) > 1 else 0.0
    # A few seeds can agree by luck, so the pooled variance is a floor. Rows that vary more than that keep their own.
    spread = pooled._replace(variance=max(observed, pooled.variance))
    return Contrast(mean.value, len(by_seed), spread, mean.variance(), len(mean.left_out) - 1)


def _differences(first: Sequence[Estimate], second: Sequence[Estimate]) -> list[Estimate]:
    return [score.minus(other) for score, other in zip(first, second, strict=True)]


def paired_contrasts(rows: Sequence[Sequence[Estimate]]) -> dict[tuple[int, int], Contrast]:
    """Return each row less each later one, paired by seed and by test unit. A row has a score for each seed."""
    spreads = seed_spreads(rows)
    return {
        (first, second): _contrast(_differences(rows[first], rows[second]), max(spreads[first], spreads[second]))
        for first, second in combinations(range(len(rows)), 2)
    }


def mean_contrast(pairs: Sequence[tuple[Sequence[Estimate], Sequence[Estimate]]]) -> Contrast:
    """Return the mean over pairs of rows of the first less the second, as for one change made to several models."""
    differences = [_differences(first, second) for first, second in pairs]
    values = _values(differences)
    variance = float(values.var(axis=1, ddof=1).mean()) if values.shape[1] > 1 else 0.0
    by_seed = [over_seeds(of_one_seed) for of_one_seed in zip(*differences, strict=True)]
    return _contrast(by_seed, SeedSpread(variance / len(pairs), len(pairs)))
