"""`bench check`: today's values against a baseline, each with a tolerance that comes from its measured spread."""

import math
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from msgspec import Meta, Struct

from adapters import registry
from adapters.errors import InputError
from bench.experiments.records import read_records
from bench.files import blaming, pretty_json, read_document, versioned, write_bytes
from bench.progress import say
from bench.reports.grids import Cell, Grid
from bench.reports.tables import direction

FORMAT = 1
OWN_FILES = {"results": Path("bench-baseline.json"), "suite": Path("bench-suite.json")}
PARTS = ("tables", "noise", "loss", "tracking", "scoring")

_DEVIATIONS = 6
_SEEDS = {"tables": 4, "noise": 16, "loss": 16, "tracking": 1, "scoring": 1}
# For what no seed changes: float32 sums in another order, and exact arithmetic.
_LEAST_SHARE = {"tables": 1e-2, "noise": 1e-3, "loss": 2e-3, "tracking": 1e-3, "scoring": 1e-7, "results": 1e-9}
_TRACKED = ("AP50", "PSNR", "SSIM", "final loss")
_TABLES = ("table1", "table3", "table5", "nod")


class Expected(Struct, array_like=True):
    value: float
    tolerance: Annotated[float, Meta(ge=0)]
    better: Literal[-1, 0, 1] = 0  # the direction in which a change is welcome; with 0, none is


class Baseline(Struct, forbid_unknown_fields=True):
    format: int
    of: Literal["suite", "results"]
    metrics: Annotated[dict[str, Expected], Meta(min_length=1)]


class Difference(NamedTuple):
    metric: str
    status: Literal["same", "better", "new", "worse", "changed", "missing"]
    baseline: float | None
    value: float | None
    tolerance: float | None

    @property
    def fails(self) -> bool:
        return self.status in ("worse", "changed", "missing")


def _tables(seed: int) -> dict[str, float | None]:
    from bench.experiments.api import Request, carry_out

    with TemporaryDirectory() as scratch:
        options = {
            "scale": "smoke",
            "cache": scratch,
            "seed": seed,
            "device": "cpu",
            "overrides": ["precision=float32"],
        }
        outcome = carry_out(Request(_TABLES, (), 1, options | {"plain": True}), Path(scratch))
    values: dict[str, float | None] = {}
    for own in outcome.records:
        trainings = [step for step in own.stages if step.kind == "train"]
        last = [step for step in trainings if step.settings["phase"]["name"] not in registry.ESTIMATORS][-1]
        found = own.metrics | {"final loss": sum(last.notes["final_losses"].values())}
        values |= {f"{own.table}/{own.name}/{name}": found[name] for name in _TRACKED if name in found}
    return values


def _measure(part: str, seed: int) -> dict[str, float | None]:
    from bench.guard.probes import PROBES

    try:
        return {f"{part}/{name}": value for name, value in (PROBES.get(part) or _tables)(seed).items()}
    except (ArithmeticError, RuntimeError) as error:  # its values are then missing, which fails
        say(f"Failed: {part}: {error}")
        return {}


def _significant(value: float) -> float:
    return float(f"{value:.9g}")


def measure_suite(parts: Sequence[str], *, spread: bool) -> dict[str, Expected]:
    """With `spread`, over several seeds. Another CPU changes a value less than another seed does."""
    found = {}
    for part in parts:
        runs = [_measure(part, seed) for seed in range(_SEEDS[part] if spread else 1)]
        values = {name: np.array([run.get(name) for run in runs], float) for run in runs for name in run}
        deviations = {
            name: float(own.std(ddof=1)) if len(own) > 1 and np.isfinite(own).all() else 0.0
            for name, own in values.items()
        }
        for name, own in values.items():
            table, metric, deviation = name.split("/")[1], name.rpartition("/")[2], deviations[name]
            if part == "tables" and metric[0] == "A":  # a few hits on a few objects: one row's seeds may all miss
                deviation = max(
                    other for key, other in deviations.items() if key.endswith(metric) and f"/{table}/" in key
                )
            tolerance = _DEVIATIONS * deviation + _LEAST_SHARE[part] * max(abs(own.mean()), part != "tables")
            found[name] = Expected(
                _significant(own.mean()), float(f"{tolerance:.3g}"), direction(metric) if part == "tables" else 0
            )
    return found


def read_results(place: Path) -> dict[str, Expected]:
    """Run records, where several seeds give the spread; or what `bench score --json` printed, which has none."""

    def expected(metric: str, value: float | None, spread: float | None) -> Expected:
        value = math.nan if value is None else value
        return Expected(value, 3 * (spread or 0) + _LEAST_SHARE["results"] * abs(value), direction(metric))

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


def baseline_file(given: Path | None, of: str, *, update: bool) -> Path:
    """The suite's shipped one is used where there is no other, and is updated only in its checkout."""
    shipped, own = Path(str(files("bench.guard") / "baseline.json")), OWN_FILES[of]
    if given or own.exists() or of == "results":
        return given or own
    return shipped if not update or shipped.parents[2] == Path.cwd().resolve() else own


def read_baseline(file: Path, of: str) -> Baseline:
    if not file.exists():
        raise InputError(f"{file}: no such baseline. Make it with --update.")
    document = read_document(file, "a baseline")
    with blaming(file):
        if (baseline := versioned(document, Baseline, FORMAT, "a baseline")).of != of:
            raise InputError(f"it is a baseline of the {baseline.of}, not of the {of}. Name another with --baseline.")
        if odd := [name for name, own in baseline.metrics.items() if not math.isfinite(own.value + own.tolerance)]:
            raise InputError(f"the value or tolerance of {odd[0]} is not finite.")
    return baseline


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
