"""The differences between rows that answers and claims rest on. They are those of the table's own verdicts."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from bench.records.record import Record
from bench.records.verdicts import head_effect, is_ranked, verdicts
from bench.reports.evidence import standing
from bench.reports.names import shown_name
from bench.scoring.estimates import Interval
from bench.scoring.metrics import metric_of
from bench.scoring.ranking import Difference, Verdict
from darkbench_adapters.registry import HEAD_SUFFIX


class Gap(NamedTuple):
    """One score less another."""

    name: str  # of the first, for people
    other: str
    column: str
    value: float
    interval: Interval | None = None
    verdict: Verdict | None = None  # for the first; None where the comparison allows none
    resolution: float | None = None  # the least true difference that would be found 80% of the time

    def number(self, value: float, sign: str = "") -> str:
        """Return a value of this gap's metric as text."""
        return f"{value:{sign}z.{metric_of(self.column).decimals}f}"

    @property
    def unit(self) -> str:
        """What the size is counted in, such as "AP" or "dB PSNR"."""
        metric = metric_of(self.column)
        return f"dB {metric.name}" if metric.unit == "dB" else metric.name

    @property
    def brackets(self) -> str:
        """The interval as text after a space, or nothing."""
        return f" [{', '.join(self.number(end, '+') for end in self.interval)}]" if self.interval else ""

    @property
    def size(self) -> str:
        """The difference with its unit and any interval, such as "+1.2 AP [+0.3, +2.1]"."""
        return f"{self.number(self.value, '+')} {self.unit}{self.brackets}"

    def judged(self, difference: Difference, resolution: float | None) -> Gap:
        """Return this gap with the interval and the verdict of a difference."""
        return self._replace(interval=difference.interval, verdict=difference.verdict, resolution=resolution)


def scored_rows(records: Sequence[Record], column: str) -> dict[str, Record]:
    """Return the rows that have a score in the column, by name. Of namesakes, it is the one that was trained here."""
    ranked_last = sorted(records, key=is_ranked)
    return {record.name: record for record in ranked_last if record.metrics.get(column) is not None}


def _difference(first: Record, second: Record, column: str) -> float:
    return (first.metrics[column] or 0.0) - (second.metrics[column] or 0.0)


def why_no_verdict(records: Sequence[Record]) -> str:
    """Return the reason why a comparison's gaps have no verdict, as a clause."""
    return "smoke scale shows only wiring" if standing(records).is_smoke else "one seed allows no verdict"


def gaps_between(records: Sequence[Record], column: str, pairs: Sequence[tuple[Record, Record]]) -> list[Gap]:
    """Return the first row of each pair less the second."""
    gaps = [Gap(shown_name(a.name), shown_name(b.name), column, _difference(a, b, column)) for a, b in pairs]
    if not pairs or standing(records).is_smoke:
        return gaps
    # With one seed a table has no verdicts if any row was trained, but rows that came ready still have theirs.
    paired = [record for record in records if any(record in pair for pair in pairs)]
    found = verdicts(records, column) or verdicts(paired, column)
    if found is None:
        return gaps
    return [
        gap.judged(found.differences[found.rows.index(a), found.rows.index(b)], found.resolution)
        for gap, (a, b) in zip(gaps, pairs, strict=True)
    ]


def head_gaps(records: Sequence[Record], column: str) -> list[Gap]:
    """Return the ELVIS head's mean effect and then its effect in each model, or nothing without such rows."""
    rows = scored_rows(list(filter(is_ranked, records)), column)
    pairs = [(rows[name + HEAD_SUFFIX], row) for name, row in rows.items() if name + HEAD_SUFFIX in rows]
    if not pairs:
        return []
    by_model = gaps_between(records, column, pairs)
    mean = Gap("with the head", "the models without it", column, fmean(gap.value for gap in by_model))
    if not standing(records).is_smoke and (effect := head_effect(records, column)):
        mean = mean.judged(effect.difference, effect.resolution)
    return [mean, *by_model]
