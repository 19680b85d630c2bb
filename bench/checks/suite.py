"""The suite that guards darkbench itself: its values, with tolerances from their spread over seeds."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from bench.checks.baselines import Expected
from bench.reports.tables import direction
from bench.runtime.progress import say
from darkbench_adapters import registry

PARTS = ("tables", "noise", "loss", "tracking", "scoring")

_DEVIATIONS = 6
_SEEDS = {"tables": 4, "noise": 16, "loss": 16, "tracking": 1, "scoring": 1}
# For what no seed changes: float32 sums in another order, and exact arithmetic.
_LEAST_SHARE = {"tables": 1e-2, "noise": 1e-3, "loss": 2e-3, "tracking": 1e-3, "scoring": 1e-7}
_TRACKED = ("AP50", "PSNR", "SSIM", "final loss")
_TABLES = ("table1", "table3", "table5", "nod")


def _tables(seed: int) -> dict[str, float | None]:
    from bench.experiments.api import carry_out
    from bench.experiments.request import Request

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
    from bench.checks.probes import PROBES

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
