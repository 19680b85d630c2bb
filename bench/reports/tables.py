"""Records as tables: the measured rows, who if anyone has won, and the paper's figures beside them."""

from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import Any

import msgspec

from bench.data.coverage import Coverage
from bench.experiments.catalogue import all_experiments
from bench.records.record import Record, record_path
from bench.records.verdicts import SEEDS_FOR_A_WINNER, is_ranked, lacks_seeds
from bench.reports.grids import Cell, Grid, Name, Value, shown_interval
from bench.reports.names import shown_name
from bench.reports.paper import paper_table, usual_label
from bench.reports.verdict_tables import by_column, verdicts_as_json
from bench.runtime.scales import scale_named
from bench.scoring.metrics import metric_of

_REPORTED_DECIMALS = {"PSNR": 3, "FID": 3}  # where the paper prints more than we do


class Reported(msgspec.Struct):
    """The figures that the ELVIS paper gives for one table on one data set."""

    data: str
    columns: list[str]
    rows: dict[str, list[float]]


@cache
def reported(table: str) -> list[Reported]:
    """Return the figures that the ELVIS paper gives for a table, with one entry for each data set."""
    shipped = files("bench.reports").joinpath("reported.json").read_bytes()
    return msgspec.json.decode(shipped, type=dict[str, list[Reported]]).get(table, [])


def _winners(records: Sequence[Record]) -> dict[str, str | None]:
    winners = {column: found.winner() for column, found in by_column(records).items()}
    return {column: winners.get(column) for column in records[0].columns}


def _coverage(records: Sequence[Record]) -> list[Coverage]:
    """Return how much of each test set a comparison used. Records from before 0.4 do not say."""
    return next((record.coverage for record in records if record.coverage), [])


def _missing_predictions(records: Sequence[Record]) -> list[str]:
    """Return, as text, each row that predicted nothing on some test units, with their count."""
    counts = []
    for record in records:
        for column, count in record.without_prediction.items():
            if count:
                where = f" ({column})" if len(record.without_prediction) > 1 else ""
                counts.append(f"{shown_name(record.name)} {count:g}{where}")
    return counts


def _coverage_notes(records: Sequence[Record]) -> list[str]:
    coverage = _coverage(records)
    if not coverage:
        return []
    scored_on = f"Scored on {'; '.join(map(str, coverage))}."
    if not all(test_set.is_whole for test_set in coverage):
        scored_on += " The rest is beyond the limits of the scale, which --set can lift."
    notes = [scored_on]
    units = coverage[0].unit if len(coverage) == 1 else "units"
    missing = _missing_predictions(records)
    if missing:
        notes.append(f"Test {units} with no prediction: {', '.join(missing)}.")
    elif any(record.without_prediction for record in records):
        notes.append(f"Every row has predictions for all of those {units}.")
    return notes


def _unavailable_notes(records: Sequence[Record]) -> list[str]:
    """Return one note for each reason why some columns have no value."""
    columns_by_reason = {}
    for record in records:
        for reason in record.unavailable.values():
            columns_by_reason[reason] = [column for column, why in record.unavailable.items() if why == reason]
    return [f"{', '.join(columns)} unavailable: {reason}." for reason, columns in columns_by_reason.items()]


def _uncertainty_note(records: Sequence[Record], *, has_winner: bool) -> str:
    seed_count = len(records[0].seeds)
    sentences = ["Brackets are 95% intervals over test videos, scenes or images."]
    if seed_count > 1:
        sentences.append(f"Means of {seed_count} seeds, ± their standard deviation.")
    if lacks_seeds(records):
        sentences.append("One seed, so there is no verdict and no winner is named.")
    elif seed_count < SEEDS_FOR_A_WINNER:
        sentences.append(f"With fewer than {SEEDS_FOR_A_WINNER} seeds, no winner is named.")
    elif has_winner:
        sentences.append("Bold marks a row that beats every other retrained row.")
    else:
        sentences.append("No row beats every other beyond doubt.")
    return " ".join(sentences)


def _conditions(records: Sequence[Record]) -> list[str]:
    """Return the notes on how a comparison was measured."""
    first = records[0]
    protocol = first.protocol.replace("darkened by ours", f"darkened by {shown_name('ours')}")
    notes = [protocol, *_coverage_notes(records)]
    if caveat := scale_named(first.scale).caveat:
        notes.append(caveat)
    if first.overrides:
        changes = ", ".join(f"{key}={value}" for key, value in first.overrides.items())
        notes.append(f"Settings changed: {changes}.")
    return notes + _unavailable_notes(records)


def _notes(records: Sequence[Record], *, has_winner: bool) -> list[str]:
    about_rows = [f"{shown_name(record.name)}: {record.about}." for record in records if record.about]
    return [*_conditions(records), *about_rows, _uncertainty_note(records, has_winner=has_winner)]


def _title(records: Sequence[Record]) -> str:
    first = records[0]
    seeds = f"seed {first.seeds[0]}" if len(first.seeds) == 1 else f"seeds {first.seeds[0]} to {first.seeds[-1]}"
    title = f"{first.table} measured on {first.data}, {first.scale} scale, {seeds}"
    if coverage := _coverage(records):  # in the title too, since CSV has no notes
        title += f", {coverage[0].used:,} of {coverage[0].of:,} {coverage[0].unit}"
    return title


def _name(row: str) -> Name:
    return Name(shown_name(row), row)


def measured_grid(records: Sequence[Record], label: str | None = None) -> Grid:
    """Return the rows of one comparison as a table: each row's name, its kind and its scores, with notes.

    `label` takes the place of its usual one in LaTeX.
    """
    columns = records[0].columns
    winners = _winners(records)

    def score(record: Record, column: str) -> Value:
        return Value(
            number=record.metrics.get(column),
            decimals=metric_of(column).decimals,
            interval=record.intervals.get(column),
            spread=record.seed_spread.get(column),
            bold=is_ranked(record) and record.name == winners[column],
        )

    rows: list[list[Cell]] = []
    for record in records:
        rows.append([_name(record.name), record.kind, *(score(record, column) for column in columns)])
    notes = _notes(records, has_winner=any(winners.values()))
    grid = Grid(_title(records), ["row", "kind", *columns], rows, notes)
    return grid._replace(latex=paper_table(records, grid, _conditions(records), label or usual_label(records[0])))


def _reported_value(number: float, column: str) -> Value:
    return Value(number, _REPORTED_DECIMALS.get(column, metric_of(column).decimals))


def reported_grids(table: str) -> list[Grid]:
    """Return the ELVIS paper's figures for a table, as one grid for each data set."""
    grids = []
    for figures in reported(table):
        rows: list[list[Cell]] = [
            [_name(name), *map(_reported_value, values, figures.columns, strict=True)]
            for name, values in figures.rows.items()
        ]
        title = f"{table} as reported by the ELVIS paper, on {figures.data}"
        note = "Reported, not measured here, and not comparable with the measured rows."
        grids.append(Grid(title, ["row", *figures.columns], rows, [note]))
    return grids


def _row_as_json(record: Record) -> dict[str, Any]:
    return {
        "name": record.name,
        "metrics": record.metrics,
        "intervals": {column: shown_interval(interval) for column, interval in record.intervals.items()},
        "seed_spread": record.seed_spread,
        "kind": record.kind,
        "about": record.about,
        "unavailable": record.unavailable,
        "without_prediction": record.without_prediction,
        "seconds": record.seconds,
        "record": f"results/{record_path(record).as_posix()}",
    }


def _reported_as_json(figures: Reported) -> dict[str, Any]:
    rows = [
        {"name": name, "metrics": dict(zip(figures.columns, values, strict=True))}
        for name, values in figures.rows.items()
    ]
    return {"data": figures.data, "rows": rows}


def as_json(records: Sequence[Record]) -> dict[str, Any]:
    """Return one comparison as `bench run --json` prints it."""
    first = records[0]
    coverage = msgspec.to_builtins(_coverage(records))
    return {
        "table": first.table,
        "title": all_experiments()[first.table].title,
        "scale": first.scale,
        "data": first.data,
        "protocol": first.protocol,
        "seeds": first.seeds,
        "overrides": first.overrides,
        "coverage": coverage[0] | {"test_sets": coverage} if coverage else None,
        "rows": [_row_as_json(record) for record in records],
        "winners": _winners(records),
        **verdicts_as_json(records),
        "reported": [_reported_as_json(figures) for figures in reported(first.table)],
    }
