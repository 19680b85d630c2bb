"""Verdicts between records: which rows differ, which cannot be told apart, and how fine a table is."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from bench.records.record import Record
from bench.scoring.contrasts import Contrast, mean_contrast, paired_contrasts
from bench.scoring.estimates import Estimate
from bench.scoring.metrics import NEITHER, metric_of
from bench.scoring.ranking import Difference, Differences, all_differences, difference_of, tied_groups
from darkbench_adapters.registry import HEAD_SUFFIX

SEEDS_FOR_A_WINNER = 3
_HALVING_FACTOR = 4  # this many times the seeds, or the test units, halve their part of a standard error


class Finer(NamedTuple):
    """What it would take to halve a table's resolution."""

    seeds: int  # in all
    test_factor: int  # how many times as many test units


class Verdicts(NamedTuple):
    """All that one column of a table decides. Rows are known by their place in `rows`."""

    rows: list[Record]  # the best first
    differences: Differences
    resolution: float | None  # the least true difference that is found 80% of the time
    finer: Finer | None

    @property
    def best(self) -> int:
        """The place of the best retrained row, or of the best row if none is retrained."""
        return next((place for place, row in enumerate(self.rows) if is_ranked(row)), 0)

    def winner(self) -> str | None:
        """Return the name of the row that is better than every other retrained row, if there are enough seeds."""
        rivals = [place for place, row in enumerate(self.rows) if is_ranked(row) and place != self.best]
        has_won = all(self.differences[self.best, rival].verdict == "better" for rival in rivals)
        winner = self.rows[self.best]
        return winner.name if rivals and has_won and len(winner.seeds) >= SEEDS_FOR_A_WINNER else None

    def groups(self) -> list[list[int]]:
        """Return each largest set of rows within which no two were told apart, the best first."""
        return tied_groups(len(self.rows), self.differences)


class HeadEffect(NamedTuple):
    """What the ELVIS head adds to a score, on average over the models that were trained with and without it."""

    models: list[str]
    difference: Difference
    resolution: float | None


def is_ranked(record: Record) -> bool:
    """Return whether a row competes with the others of its comparison, as only retrained rows do."""
    return record.kind == "retrained"


def by_comparison(records: Sequence[Record]) -> list[list[Record]]:
    """Return the groups of records that may be ranked together, each with its retrained rows first."""

    def table_order(record: Record) -> tuple[bool, str, int, str]:
        return not is_ranked(record), record.kind, record.position, record.name

    groups: dict[str, list[Record]] = {}
    for record in records:
        groups.setdefault(record.comparison, []).append(record)
    return [sorted(group, key=table_order) for group in groups.values()]


def merit(record: Record, column: str) -> float:
    """Return a row's score in a column, signed so that higher is better. A missing score is the worst."""
    value = record.metrics.get(column)
    return -float("inf") if value is None else metric_of(column).better * value


def lacks_seeds(records: Sequence[Record]) -> bool:
    """Return whether the chance in training is unknown: some row rests on it, and there is one seed."""
    return len(records[0].seeds) == 1 and any(record.kind not in ("ready", "rescored") for record in records)


def _by_seed(record: Record, column: str) -> list[Estimate]:
    return [score.estimate() for score in record.by_seed[column]]


def _comparable(records: Sequence[Record], column: str) -> list[Record]:
    """Return the methods that have a score in the column, if the column can decide anything."""
    if lacks_seeds(records) or metric_of(column).better == NEITHER:
        return []
    return [record for record in records if record.kind != "data" and record.metrics.get(column) is not None]


def _finer(contrast: Contrast, comparisons: int) -> Finer:
    """Return the fewest seeds that halve the resolution, with a larger test set only if seeds alone are not enough."""
    wanted = contrast.resolution(comparisons) / 2
    most_seeds = _HALVING_FACTOR * contrast.seeds
    for test_factor in (1, _HALVING_FACTOR):
        for seeds in range(contrast.seeds, most_seeds + 1):
            if contrast.enlarged(seeds, test_factor).resolution(comparisons) <= wanted * (1 + 1e-9):
                return Finer(seeds, test_factor)
    return Finer(most_seeds, _HALVING_FACTOR)


def verdicts(records: Sequence[Record], column: str) -> Verdicts | None:
    """Return the verdicts between all rows of a comparison in one column, or None if there can be none."""
    rows = sorted(_comparable(records, column), key=lambda record: -merit(record, column))
    if len(rows) < 2:
        return None
    contrasts = paired_contrasts([_by_seed(row, column) for row in rows])
    differences = all_differences(contrasts, column)
    measurable = {pair: contrast for pair, contrast in contrasts.items() if contrast.has_spread}
    between_rivals = [contrast for pair, contrast in measurable.items() if all(is_ranked(rows[row]) for row in pair)]
    resolutions = {pair: pair.resolution(len(contrasts)) for pair in between_rivals or measurable.values()}
    if not resolutions:
        return Verdicts(rows, differences, None, None)
    resolution = fmean(resolutions.values())
    typical = min(resolutions, key=lambda pair: abs(resolutions[pair] - resolution))
    return Verdicts(rows, differences, resolution, _finer(typical, len(contrasts)))


def head_effect(records: Sequence[Record], column: str) -> HeadEffect | None:
    """Return the pooled effect of the ELVIS head, or None without seeds or without rows that differ only in it."""
    ranked = {record.name: record for record in _comparable(records, column) if is_ranked(record)}
    models = [name for name in ranked if name + HEAD_SUFFIX in ranked]
    if not models:
        return None
    pairs = [(_by_seed(ranked[name + HEAD_SUFFIX], column), _by_seed(ranked[name], column)) for name in models]
    contrast = mean_contrast(pairs)
    resolution = contrast.resolution(1) if contrast.has_spread else None
    return HeadEffect(models, difference_of(contrast, column, 1), resolution)
