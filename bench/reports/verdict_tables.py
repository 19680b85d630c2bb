"""Verdicts as a table and as JSON: each row against the best, the groups of ties, and the resolution."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from string import ascii_lowercase
from typing import Any

from bench.records.record import Record
from bench.records.verdicts import HeadEffect, Verdicts, head_effect, verdicts
from bench.reports.grids import Cell, Grid, Name, Value
from bench.reports.names import shown_name
from bench.scoring.metrics import metric_of
from bench.scoring.ranking import Difference, differences_as_json

_LETTERS_NOTE = "Rows that share a letter in a column were not told apart, which does not show them equal."
_NO_SPREAD_NOTE = "A difference without brackets has no spread to measure it against, so it counts as a tie."


def by_column(records: Sequence[Record]) -> dict[str, Verdicts]:
    """Return the verdicts of each column that has any."""
    return {column: found for column in records[0].columns if (found := verdicts(records, column))}


def _text(value: float, column: str) -> str:
    return f"{value:.{metric_of(column).decimals}f}"


def _group_letters(groups: Sequence[Sequence[str]]) -> dict[str, str]:
    """Return, by a row's name, a letter for each group that it is in."""
    letters: dict[str, str] = defaultdict(str)
    for number, group in enumerate(groups):
        round_number, letter = divmod(number, len(ascii_lowercase))
        for name in group:
            letters[name] += f"{ascii_lowercase[letter]}{round_number or ''}"
    return dict(letters)


def _named_groups(found: Verdicts) -> list[list[str]]:
    return [[found.rows[place].name for place in group] for group in found.groups()]


def _resolution_notes(resolutions: Mapping[str, float | None]) -> list[str]:
    """Return a note with the resolution of each column that has one."""
    listed = [f"{column} {_text(resolution, column)}" for column, resolution in resolutions.items() if resolution]
    return [f"Resolution, the least difference that is found 80% of the time: {', '.join(listed)}."] if listed else []


def _minutes_per_seed(records: Sequence[Record]) -> float:
    """Return the time that a further seed of these rows would take. What all seeds share is not made again."""
    seed_count = len(records[0].seeds)
    seconds: dict[str, float] = {}
    for record in records:
        repeats = Counter((stage.kind, stage.label) for stage in record.stages)
        seconds |= {
            stage.key: stage.seconds for stage in record.stages if repeats[stage.kind, stage.label] >= seed_count
        }
    return sum(seconds.values()) / 60 / seed_count


def _finer_note(records: Sequence[Record], column: str, found: Verdicts) -> str:
    assert found.finer is not None and found.resolution is not None
    further_seeds = found.finer.seeds - len(records[0].seeds)
    needs = []
    if further_seeds:
        minutes = math.ceil(further_seeds * _minutes_per_seed(records))
        needs.append(f"{found.finer.seeds} seeds in all (about {minutes:,} more minutes of work)")
    if found.finer.test_factor > 1:
        needs.append(f"a test set {found.finer.test_factor} times as large")
    return f"To resolve {_text(found.resolution / 2, column)} in {column} would take {' and '.join(needs)}."


def _head_note(effect: HeadEffect, column: str) -> str:
    value, interval, verdict = effect.difference
    change = " ".join(Value(value, metric_of(column).decimals, interval).parts())
    models = f"on average over {len(effect.models)} models" if len(effect.models) > 1 else f"in {effect.models[0]}"
    note = f"The ELVIS head changes {column} by {change}, {models}: {verdict}."
    if effect.resolution is not None:
        note += f" An effect of {_text(effect.resolution, column)} would be found 80% of the time."
    return note


def _notes(records: Sequence[Record], columns: dict[str, Verdicts]) -> list[str]:
    column, first = next(iter(columns.items()))
    notes = [
        f"{_LETTERS_NOTE} Differences are paired, count the seeds and the test set, and are corrected for every pair "
        "of rows in their column."
    ]
    if any(difference.interval is None for (_, other), difference in first.differences.items() if other == first.best):
        notes.append(_NO_SPREAD_NOTE)
    notes += _resolution_notes({name: found.resolution for name, found in columns.items()})
    if first.finer:
        notes.append(_finer_note(records, column, first))
    if effect := head_effect(records, column):
        notes.append(_head_note(effect, column))
    return notes


def verdict_grids(records: Sequence[Record]) -> list[Grid]:
    """Return the table of a comparison's verdicts, or nothing if it has none."""
    columns = by_column(records)
    if not columns:
        return []
    column, first = next(iter(columns.items()))
    letters = [_group_letters(_named_groups(found)) for found in columns.values()]
    rows: list[list[Cell]] = []
    for place, record in enumerate(first.rows):
        against_best: list[Cell] = ["", ""]
        if place != first.best:
            value, interval, verdict = first.differences[place, first.best]
            against_best = [Value(value, metric_of(column).decimals, interval), verdict]
        name = Name(shown_name(record.name), record.name)
        rows.append([name, *against_best, *(of_column.get(record.name, "") for of_column in letters)])
    best = first.rows[first.best].name
    title = f"{records[0].table} on {records[0].data}: verdicts against {best}, and groups"
    return [Grid(title, ["row", f"{column} less {best}", "verdict", *columns], rows, _notes(records, columns))]


def output_verdict_grids(report: Mapping[str, Any]) -> list[Grid]:
    """Return the table of verdicts between the outputs that `bench score` ranked, or nothing if it has none."""
    metric = report["ranked_by"]
    if metric is None:
        return []
    best = report["rows"][0]["name"]
    leads = {entry["b"]: entry for entry in report["differences"] if (entry["a"], entry["metric"]) == (best, metric)}
    letters = [_group_letters(groups) for groups in report["groups"].values()]
    rows: list[list[Cell]] = []
    for name in (row["name"] for row in report["rows"]):
        against_best: list[Cell] = ["", ""]
        if lead := leads.get(name):
            interval = None if lead["low"] is None else (lead["low"], lead["high"])
            value, interval, verdict = Difference(lead["value"], interval, lead["verdict"]).reversed()
            against_best = [Value(value, metric_of(metric).decimals, interval), verdict]
        rows.append([name, *against_best, *(of_metric[name] for of_metric in letters)])
    notes = [
        f"{_LETTERS_NOTE} Differences are paired, and are corrected for every pair of rows in their column. They count "
        "the chance in the test set, but not that in training."
    ]
    if any(lead["low"] is None for lead in leads.values()):
        notes.append(_NO_SPREAD_NOTE)
    notes += _resolution_notes(report["resolution"])
    columns = ["output", f"{metric} less {best}", "verdict", *report["groups"]]
    return [Grid(f"Verdicts against {best}, and groups", columns, rows, notes)]


def verdicts_as_json(records: Sequence[Record]) -> dict[str, Any]:
    """Return the keys that a comparison's verdicts have in `bench run --json`. Each is None without verdicts."""
    columns = by_column(records)
    differences = []
    groups = {}
    effects = {}
    for column, found in columns.items():
        names = [record.name for record in found.rows]
        differences += differences_as_json(names, found.differences, column)
        groups[column] = _named_groups(found)
        if effect := head_effect(records, column):
            about = {"models": effect.models, "resolution": effect.resolution}
            effects[column] = effect.difference.as_json(column) | about
    return {
        "differences": differences or None,
        "resolution": {column: found.resolution for column, found in columns.items()} or None,
        "groups": groups or None,
        "finer": {column: found.finer._asdict() for column, found in columns.items() if found.finer} or None,
        "head_effect": effects or None,
    }
