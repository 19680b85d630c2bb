"""Verdicts between records: which may be ranked together, and which row, if any, has won."""

from collections.abc import Sequence

from bench.records.record import Record
from bench.scoring.estimates import Estimate, paired_interval
from bench.scoring.metrics import NEITHER, metric_of

SEEDS_FOR_A_WINNER = 3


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


def _by_seed(record: Record, column: str) -> list[Estimate]:
    return [score.estimate() for score in record.by_seed[column]]


def winner(records: Sequence[Record], column: str) -> str | None:
    """Return the name of the row that beats every other retrained row in a column, or None if none does.

    It takes three seeds or more, and a paired interval against each rival that excludes zero.
    """
    rivals = [record for record in records if is_ranked(record) and record.metrics.get(column) is not None]
    if len(rivals) < 2 or len(rivals[0].seeds) < SEEDS_FOR_A_WINNER or metric_of(column).better == NEITHER:
        return None
    best, *others = sorted(rivals, key=lambda record: -merit(record, column))
    for other in others:
        interval = paired_interval(_by_seed(best, column), _by_seed(other, column))
        if interval is None or interval[0] <= 0 <= interval[1]:
            return None
    return best.name
