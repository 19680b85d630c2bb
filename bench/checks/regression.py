"""`bench check`: today's values against a baseline."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from bench.checks.baselines import FORMAT, Baseline, Expected, baseline_file, read_baseline
from bench.checks.suite import measure_suite
from bench.records.record import read_records
from bench.reports.grids import Cell, Grid
from bench.reports.tables import direction
from bench.runtime.files import pretty_json, read_document, write_bytes
from darkbench_adapters.errors import InputError


class Difference(NamedTuple):
    metric: str
    status: Literal["same", "better", "new", "worse", "changed", "missing"]
    baseline: float | None
    value: float | None
    tolerance: float | None

    @property
    def fails(self) -> bool:
        return self.status in ("worse", "changed", "missing")


def read_results(place: Path) -> dict[str, Expected]:
    """Run records, where several seeds give the spread; or what `bench score --json` printed, which has none."""

    def expected(metric: str, value: float | None, spread: float | None) -> Expected:
        value = math.nan if value is None else value
        return Expected(value, 3 * (spread or 0) + 1e-9 * abs(value), direction(metric))

    if place.is_dir():
        records = read_records(place) or read_records(place / "results")
        if not records:
            raise InputError(f"{place}: it holds no run records.")
        return {
            f"{own.table}/{own.data}/{own.scale}/{own.comparison[:8]}/{own.name} ({own.kind})/{metric}": expected(
                metric, value, own.seed_spread.get(metric)
            )
            for own in records
            for metric, value in own.metrics.items()
            if metric != "frames_per_s"
        }
    report = read_document(place, "a file of scores")
    numbers = {
        key: value for key, value in (report.items() if isinstance(report, dict) else ()) if type(value) in (int, float)
    }
    if not numbers:
        raise InputError(f"{place}: expected names with numbers, as `bench score --json` prints them.")
    return {metric: expected(metric, value, None) for metric, value in numbers.items()}


def differences(baseline: dict[str, Expected], found: dict[str, Expected]) -> list[Difference]:
    def compared(name: str, own: Expected) -> Difference:
        if name not in found or not math.isfinite(value := found[name].value):
            return Difference(name, "missing", own.value, None, own.tolerance)
        change = value - own.value
        status: Any = (
            "same"
            if abs(change) <= own.tolerance
            else {1: "better", -1: "worse", 0: "changed"}[int(np.sign(change)) * own.better]
        )
        return Difference(name, status, own.value, value, own.tolerance)

    new = [
        Difference(name, "new", None, own.value, None)
        for name, own in found.items()
        if name not in baseline and math.isfinite(own.value)
    ]
    return [*(compared(name, own) for name, own in baseline.items()), *new]


def check(
    results: Path | None, baseline: Path | None, parts: Sequence[str], *, update: bool
) -> tuple[Path, list[Difference]]:
    of: Any = "results" if results else "suite"
    file = baseline_file(baseline, of, update=update)
    old = {} if update and not file.exists() else read_baseline(file, of).metrics
    found = read_results(results) if results else measure_suite(parts, spread=update)
    checked = {name: own for name, own in old.items() if results or name.partition("/")[0] in parts}
    if not (checked or update):
        raise InputError(f"{file}: it has no values for {', '.join(parts)}. Add them with --update.")
    if update:
        finite = {name: own for name, own in found.items() if math.isfinite(own.value + own.tolerance)}
        lacking = (
            []
            if results
            else [*(found.keys() - finite.keys()), *({*parts} - {name.partition("/")[0] for name in finite})]
        )
        if lacking or not finite:
            raise RuntimeError(
                f"The baseline is not updated, since there is no finite value for {(lacking or ['any metric'])[0]}."
            )
        if results:  # tolerances that the user widened stay
            finite = {
                name: Expected(own.value, max(own.tolerance, old.get(name, own).tolerance), old.get(name, own).better)
                for name, own in finite.items()
            }
        write_bytes(
            file,
            pretty_json(Baseline(FORMAT, of, {name: own for name, own in old.items() if name not in checked} | finite)),
        )
    return file, differences(checked, found)


def difference_grid(found: Sequence[Difference]) -> Grid:
    def number(value: float | None) -> str:
        return "" if value is None else f"{value:.6g}"

    failed = sum(own.fails for own in found)
    rows: list[list[Cell]] = [
        [own.metric, own.status, *map(number, own[2:])]
        for own in sorted(found, key=lambda own: not own.fails)
        if own.status != "same"
    ]
    title = f"{failed} of {len(found)} values regressed" if failed else f"No regression in {len(found)} values"
    return Grid(title, ["metric", "status", "baseline", "now", "tolerance"], rows)
