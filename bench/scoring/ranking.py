"""Verdicts between scores: which differ, and which cannot be told apart. Rows are known by their place, best first."""

import math
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import combinations
from pathlib import Path
from statistics import fmean
from typing import Any, Literal, NamedTuple

from bench.scoring.contrasts import Contrast, paired_contrasts
from bench.scoring.estimates import Interval, Scores, summary
from bench.scoring.metrics import NEITHER, metric_of

type Verdict = Literal["better", "worse", "tied"]
type Differences = dict[tuple[int, int], Difference]  # for every two rows, in either order


class Difference(NamedTuple):
    """One score less another, with the verdict for the first."""

    value: float
    interval: Interval | None  # None where there is no spread to measure, which is a tie
    verdict: Verdict

    def reversed(self) -> Difference:
        """Return the second score less the first, with the verdict for the second."""
        opposite: dict[Verdict, Verdict] = {"better": "worse", "worse": "better", "tied": "tied"}
        interval = self.interval and (-self.interval[1], -self.interval[0])
        return Difference(-self.value, interval, opposite[self.verdict])

    def as_json(self, column: str) -> dict[str, Any]:
        """Return the keys that a difference has in the output of `--json`."""
        low, high = self.interval or (None, None)
        return {"metric": column, "value": self.value, "low": low, "high": high, "verdict": self.verdict}


def verdict_of(difference: float, interval: Interval | None, column: str) -> Verdict:
    """Return the verdict for the first of two scores. A difference without an interval is a tie."""
    if interval is None or interval[0] <= 0 <= interval[1]:
        return "tied"
    return "better" if metric_of(column).better * difference > 0 else "worse"


def difference_of(contrast: Contrast, column: str, comparisons: int) -> Difference:
    """Return a contrast with its verdict, as one of so many comparisons."""
    interval = contrast.interval(comparisons)
    return Difference(contrast.value, interval, verdict_of(contrast.value, interval, column))


def all_differences(contrasts: Mapping[tuple[int, int], Contrast], column: str) -> Differences:
    """Return the verdict of each contrast in both directions, corrected for their number."""
    differences = {}
    for (first, second), contrast in contrasts.items():
        differences[first, second] = difference_of(contrast, column, len(contrasts))
        differences[second, first] = differences[first, second].reversed()
    return differences


def tied_groups(rows: int, differences: Differences) -> list[list[int]]:
    """Return each largest set of rows within which no two were told apart, the best first."""
    groups = {frozenset(range(rows))}
    for pair, difference in differences.items():
        if difference.verdict != "better":
            continue
        torn = {group for group in groups if group.issuperset(pair)}
        groups = groups - torn | {group - {place} for group in torn for place in pair}
        groups = {group for group in groups if not any(group < other for other in groups)}
    return sorted(map(sorted, groups))


def differences_as_json(names: Sequence[str], differences: Differences, column: str) -> list[dict[str, Any]]:
    """Return each row less each later one, as `--json` lists them."""
    return [
        {"a": names[first], "b": names[second], **differences[first, second].as_json(column)}
        for first, second in combinations(range(len(names)), 2)
    ]


def output_names(outputs: Sequence[Path]) -> list[str]:
    """Return a short name for each output: the last part of its path, or as much as tells it from the others."""
    paths = [Path(os.path.normpath(output.absolute())) for output in outputs]  # not resolved: a link keeps its name
    names = [path.name for path in paths]
    if len(set(names)) < len(set(paths)):
        shared = os.path.commonpath([path.parent for path in paths])
        names = [path.relative_to(shared).as_posix() for path in paths]
    uses: Counter[str] = Counter()
    numbered = []
    for name in names:
        uses[name] += 1
        numbered.append(name if uses[name] == 1 else f"{name} ({uses[name]})")
    return numbered


def _best_first(rows: Mapping[str, Scores], column: str) -> list[str]:
    return sorted(rows, key=lambda name: -metric_of(column).better * rows[name][column].value)


def ranked(rows: Mapping[str, Scores]) -> dict[str, Any]:
    """Return several outputs' scores on one test set as JSON values, with the verdicts in each metric.

    The rows are sorted by the first metric that has a direction and a value for all.
    """
    columns = [
        column
        for column in next(iter(rows.values()))
        if metric_of(column).better != NEITHER and all(math.isfinite(scores[column].value) for scores in rows.values())
    ]
    listed_differences = []
    resolution = {}
    groups = {}
    for column in columns:
        names = _best_first(rows, column)
        contrasts = paired_contrasts([[rows[name][column]] for name in names])
        differences = all_differences(contrasts, column)
        listed_differences += differences_as_json(names, differences, column)
        groups[column] = [[names[place] for place in group] for group in tied_groups(len(names), differences)]
        resolutions = [contrast.resolution(len(contrasts)) for contrast in contrasts.values() if contrast.has_spread]
        resolution[column] = fmean(resolutions) if resolutions else None
    entries = []
    for name in _best_first(rows, columns[0]) if columns else rows:
        metrics = summary(rows[name])
        intervals = metrics.pop("intervals")
        entries.append({"name": name, "metrics": metrics, "intervals": intervals})
    return {
        "rows": entries,
        "ranked_by": columns[0] if columns else None,
        "differences": listed_differences or None,
        "resolution": resolution or None,
        "groups": groups or None,
    }
