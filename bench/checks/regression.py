"""`bench check`: today's values against a baseline."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from bench.checks.baselines import FORMAT, Baseline, Expected, Subject, baseline_file, read_baseline
from bench.checks.suite import measure_suite
from bench.records.record import read_records
from bench.reports.grids import Cell, Grid
from bench.runtime.files import naming_file, pretty_json, read_document, write_bytes
from bench.scoring.metrics import NEITHER, Direction, find_metric, metric_of
from darkbench_adapters.errors import InputError

Status = Literal["same", "better", "new", "worse", "changed", "missing"]

_DEVIATIONS = 3  # the tolerance of a user's results, in standard deviations between seeds
_ROUNDING = 1e-9  # and a share of the value itself on top
_UNCHECKED = ("frames_per_s",)  # a speed depends on the machine and its load


class Difference(NamedTuple):
    """How one of today's values stands to its baseline."""

    metric: str
    status: Status
    baseline: float | None
    value: float | None
    tolerance: float | None

    @property
    def fails(self) -> bool:
        """Whether this difference counts as a regression."""
        return self.status in ("worse", "changed", "missing")


def _expected(value: float | None, seed_spread: float | None, better: Direction) -> Expected:
    number = math.nan if value is None else value
    return Expected(number, _DEVIATIONS * (seed_spread or 0) + _ROUNDING * abs(number), better)


def _values_of_records(folder: Path) -> dict[str, Expected]:
    """Return the scores of the run records in a folder. Their spread between seeds gives the tolerances."""
    records = read_records(folder) or read_records(folder / "results")
    if not records:
        raise InputError(f"{folder}: it holds no run records.")
    values = {}
    for record in records:
        row = f"{record.table}/{record.data}/{record.scale}/{record.comparison[:8]}/{record.name} ({record.kind})"
        with naming_file(folder):
            for column, value in record.metrics.items():
                if column not in _UNCHECKED:
                    better = metric_of(column).better
                    values[f"{row}/{column}"] = _expected(value, record.seed_spread.get(column), better)
    return values


def _values_of_file(file: Path) -> dict[str, Expected]:
    """Return the numbers in a file such as `bench score --json` prints. An undeclared one has no better direction."""
    document = read_document(file, "a file of scores")
    values = {}
    if isinstance(document, dict):
        for name, value in document.items():
            if type(value) in (int, float):  # and not bool
                metric = find_metric(name)
                values[name] = _expected(value, None, NEITHER if metric is None else metric.better)
    if not values:
        raise InputError(f"{file}: expected names with numbers, as `bench score --json` prints them.")
    return values


def read_results(path: Path) -> dict[str, Expected]:
    """Return a user's scores by name, from a folder of run records or from a file of scores."""
    return _values_of_records(path) if path.is_dir() else _values_of_file(path)


def _status(value: float, expected: Expected) -> Status:
    change = value - expected.value
    if abs(change) <= expected.tolerance:
        return "same"
    if expected.better == NEITHER:
        return "changed"
    return "better" if change * expected.better > 0 else "worse"


def differences(baseline: Mapping[str, Expected], measured: Mapping[str, Expected]) -> list[Difference]:
    """Return a Difference for each value of the baseline, and then for each measured value that is new."""
    values = {name: entry.value for name, entry in measured.items() if math.isfinite(entry.value)}
    found = []
    for name, expected in baseline.items():
        value = values.get(name)
        status = "missing" if value is None else _status(value, expected)
        found.append(Difference(name, status, expected.value, value, expected.tolerance))
    found += [Difference(name, "new", None, value, None) for name, value in values.items() if name not in baseline]
    return found


def _part_of(name: str) -> str:
    """Return the part of the suite that measures the value of this name."""
    return name.partition("/")[0]


def _not_updated(lacking: str) -> RuntimeError:
    return RuntimeError(f"The baseline is not updated, since there is no finite value for {lacking}.")


def _updated_suite(
    stored: Mapping[str, Expected], measured: Mapping[str, Expected], parts: Sequence[str]
) -> dict[str, Expected]:
    """Return the suite's baseline with these parts replaced. Each must have values, and all must be finite."""
    for name, entry in measured.items():
        if not entry.is_finite():
            raise _not_updated(name)
    measured_parts = {_part_of(name) for name in measured}
    for part in parts:
        if part not in measured_parts:
            raise _not_updated(part)
    other_parts = {name: entry for name, entry in stored.items() if _part_of(name) not in parts}
    return other_parts | dict(measured)


def _updated_results(stored: Mapping[str, Expected], measured: Mapping[str, Expected]) -> dict[str, Expected]:
    """Return a baseline of the finite measured values. A tolerance that the user widened stays, as does a direction."""
    updated = {}
    for name, entry in measured.items():
        if entry.is_finite():
            before = stored.get(name, entry)
            updated[name] = Expected(entry.value, max(entry.tolerance, before.tolerance), before.better)
    if not updated:
        raise _not_updated("any metric")
    return updated


def check(
    results: Path | None, baseline: Path | None, parts: Sequence[str], *, update: bool
) -> tuple[Path, list[Difference]]:
    """Compare a user's results, or else these parts of the suite, with a baseline. Return its file and the differences.

    With `update`, today's values are then written to the baseline.
    """
    subject: Subject = "results" if results else "suite"
    file = baseline_file(baseline, subject, update=update)
    stored = {} if update and not file.exists() else read_baseline(file, subject).metrics
    if results:
        measured = read_results(results)
        expected = stored
    else:
        measured = measure_suite(parts, spread=update)
        expected = {name: entry for name, entry in stored.items() if _part_of(name) in parts}
    if update:
        updated = _updated_results(stored, measured) if results else _updated_suite(stored, measured, parts)
        write_bytes(file, pretty_json(Baseline(FORMAT, subject, updated)))
    elif not expected:
        raise InputError(f"{file}: it has no values for {', '.join(parts)}. Add them with --update.")
    return file, differences(expected, measured)


def difference_grid(found: Sequence[Difference]) -> Grid:
    """Return a table of the values that differ from the baseline, with the regressions first."""
    rows: list[list[Cell]] = []
    for difference in sorted(found, key=lambda difference: not difference.fails):
        if difference.status != "same":
            numbers = (difference.baseline, difference.value, difference.tolerance)
            texts = ["" if number is None else f"{number:.6g}" for number in numbers]
            rows.append([difference.metric, difference.status, *texts])
    failures = sum(difference.fails for difference in found)
    title = f"{failures} of {len(found)} values regressed" if failures else f"No regression in {len(found)} values"
    return Grid(title, ["metric", "status", "baseline", "now", "tolerance"], rows)
