"""Records as tables: the measured rows, who if anyone has won, and the paper's figures beside them."""

from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import Any, Literal

import msgspec

from bench.data.coverage import Coverage
from bench.experiments.names import TITLES
from bench.records.record import Record, record_path
from bench.records.verdicts import SEEDS_FOR_A_WINNER, winner
from bench.reports.grids import Cell, Grid, Value, decimals


class Reported(msgspec.Struct):
    data: str
    columns: list[str]
    rows: dict[str, list[float]]


@cache
def reported(table: str) -> list[Reported]:
    """The figures that the ELVIS paper gives for a table."""
    shipped = files("bench.reports").joinpath("reported.json").read_bytes()
    return msgspec.json.decode(shipped, type=dict[str, list[Reported]]).get(table, [])


def direction(metric: str) -> Literal[-1, 0, 1]:
    """1 where higher is better, -1 where lower is, and 0 where neither: a model that finds nothing has no gap."""
    if metric.endswith("_gap") or metric.startswith("kept") or metric in ("samples", "Min", "Max", "Mean"):
        return 0
    if metric.startswith(("AP", "AR", "PSNR", "SSIM", "frames_per_s")):
        return 1
    return -1 if metric.startswith(("LPIPS", "KLD", "noise_KLD", "FID", "KID", "FD_", "KD_")) else 0


def _coverage(records: Sequence[Record]) -> list[Coverage]:
    return next((record.coverage for record in records if record.coverage), [])


def _coverage_notes(records: Sequence[Record]) -> list[str]:
    if not (coverage := _coverage(records)):
        return []
    notes = [f"Scored on {'; '.join(map(str, coverage))}."]
    if not all(part.is_whole for part in coverage):
        notes[0] += " The rest is beyond the limits of the scale, which --set can lift."
    gaps = [
        f"{record.name} {count:g}" + (f" ({column})" if len(record.without_prediction) > 1 else "")
        for record in records
        for column, count in record.without_prediction.items()
        if count
    ]
    units = coverage[0].unit if len(coverage) == 1 else "units"
    if gaps:
        notes.append(f"Test {units} with no prediction: {', '.join(gaps)}.")
    elif any(record.without_prediction for record in records):
        notes.append(f"Every row has predictions for all of those {units}.")
    return notes


def _notes(records: Sequence[Record], winners: dict[str, str | None]) -> list[str]:
    first, seeds = records[0], len(records[0].seeds)
    notes = [first.protocol, *_coverage_notes(records)]
    if first.scale == "smoke":
        notes.append("Smoke scale: these scores show wiring, not merit.")
    if first.overrides:
        notes.append("Settings changed: " + ", ".join(f"{key}={value}" for key, value in first.overrides.items()) + ".")
    notes += [f"{record.name}: {record.about}." for record in records if record.about]
    reasons = {
        reason: [name for name, why in record.unavailable.items() if why == reason]
        for record in records
        for reason in record.unavailable.values()
    }
    notes += [f"{', '.join(names)} unavailable: {reason}." for reason, names in reasons.items()]
    if seeds < SEEDS_FOR_A_WINNER:
        verdict = f"{'One seed' if seeds == 1 else 'Two seeds'}, so no winner is named."
    else:
        verdict = (
            "Bold marks a row that beats every other retrained row."
            if any(winners.values())
            else "No row beats every other beyond doubt."
        )
    spread = f" Means of {seeds} seeds, ± their standard deviation." if seeds > 1 else ""
    return [*notes, f"Brackets are 95% intervals over test videos or images.{spread} {verdict}"]


def measured_grid(records: Sequence[Record]) -> Grid:
    """The rows of one comparison."""
    first = records[0]
    winners = {metric: winner(records, metric) for metric in first.columns}

    def row(record: Record) -> list[Cell]:
        values = [
            Value(
                record.metrics.get(metric),
                decimals(metric),
                record.intervals.get(metric),
                record.seed_spread.get(metric),
                (winners[metric], record.kind) == (record.name, "retrained"),
            )
            for metric in first.columns
        ]
        return [record.name, record.kind, *values]

    seeds = f"seed {first.seeds[0]}" if len(first.seeds) == 1 else f"seeds {first.seeds[0]} to {first.seeds[-1]}"
    title = f"{first.table} measured on {first.data}, {first.scale} scale, {seeds}"
    if coverage := _coverage(records):  # in the title too, since CSV has no notes
        title += f", {coverage[0].used:,} of {coverage[0].of:,} {coverage[0].unit}"
    return Grid(title, ["row", "kind", *first.columns], [row(record) for record in records], _notes(records, winners))


def reported_grids(table: str) -> list[Grid]:
    def value(number: float, metric: str) -> Value:
        return Value(number, 3 if metric in ("PSNR", "FID") else decimals(metric))

    return [
        Grid(
            f"{table} as reported by the ELVIS paper, on {own.data}",
            ["row", *own.columns],
            [[name, *map(value, values, own.columns, strict=True)] for name, values in own.rows.items()],
            ["Reported, not measured here, and not comparable with the measured rows."],
        )
        for own in reported(table)
    ]


def as_json(records: Sequence[Record]) -> dict[str, Any]:
    first = records[0]
    keys = ("name", "metrics", "intervals", "seed_spread", "kind", "unavailable", "without_prediction", "seconds")
    coverage = msgspec.to_builtins(_coverage(records))
    return {
        "table": first.table,
        "title": TITLES[first.table],
        "scale": first.scale,
        "data": first.data,
        "protocol": first.protocol,
        "seeds": first.seeds,
        "overrides": first.overrides,
        "coverage": coverage[0] | {"test_sets": coverage} if coverage else None,
        "rows": [
            {key: getattr(record, key) for key in keys} | {"record": f"results/{record_path(record).as_posix()}"}
            for record in records
        ],
        "winners": {metric: winner(records, metric) for metric in first.columns},
        "reported": [
            {
                "data": own.data,
                "rows": [
                    {"name": name, "metrics": dict(zip(own.columns, values, strict=True))}
                    for name, values in own.rows.items()
                ],
            }
            for own in reported(first.table)
        ],
    }
