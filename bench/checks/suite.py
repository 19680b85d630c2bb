"""The suite that guards darkbench itself: its values, with tolerances from their spread over seeds."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, NamedTuple

import numpy as np

from bench.checks.baselines import Expected
from bench.records.record import Record
from bench.runtime.progress import say
from bench.runtime.scales import SMOKE
from bench.scoring.estimates import Floats
from bench.scoring.metrics import metric_of
from darkbench_adapters.method import ESTIMATOR
from darkbench_adapters.registry import METHODS


class _Part(NamedTuple):
    seeds: int
    least_share: float  # of a value, as its tolerance for what no seed changes, such as float32 sums in another order


_PARTS = {
    "tables": _Part(4, 1e-2),
    "noise": _Part(16, 1e-3),
    "loss": _Part(16, 2e-3),
    "tracking": _Part(1, 1e-3),
    "scoring": _Part(1, 1e-7),
}
PARTS = tuple(_PARTS)

_DEVIATIONS = 6
_FINAL_LOSS = "final loss"
_TRACKED = ("AP50", "PSNR", "SSIM")
_TABLES = ("table1", "table3", "table5", "nod")


def _final_loss(record: Record) -> float | None:
    """Return the last loss of the row's model, or None for a row with no training.

    The model's training may be followed by that of an estimator.
    """
    estimators = [name for name, method in METHODS.items() if method.role == ESTIMATOR]
    trainings = [step for step in record.stages if step.kind == "train"]
    of_model = [step for step in trainings if step.settings["phase"]["name"] not in estimators]
    return float(sum(of_model[-1].notes["final_losses"].values())) if of_model else None


def _tables(seed: int) -> dict[str, float | None]:
    from bench.experiments.building import carry_out
    from bench.experiments.request import Request

    with TemporaryDirectory() as scratch:
        options = {
            "scale": SMOKE.name,
            "cache": scratch,
            "seed": seed,
            "device": "cpu",
            "overrides": ["precision=float32"],
            "plain": True,
        }
        outcome = carry_out(Request(_TABLES, (), 1, options), Path(scratch))
    values: dict[str, float | None] = {}
    for record in outcome.records:
        row = f"{record.table}/{record.name}"
        values |= {f"{row}/{metric}": record.metrics[metric] for metric in _TRACKED if metric in record.metrics}
        if (loss := _final_loss(record)) is not None:
            values[f"{row}/{_FINAL_LOSS}"] = loss
    return values


def _measure(part: str, seed: int) -> dict[str, float | None]:
    from bench.checks.probes import PROBES

    try:
        return {f"{part}/{name}": value for name, value in PROBES.get(part, _tables)(seed).items()}
    except (ArithmeticError, RuntimeError) as error:  # its values are then missing, which fails
        say(f"Failed: {part}: {error}")
        return {}


def _deviation(values: Floats) -> float:
    return float(values.std(ddof=1)) if len(values) > 1 and np.isfinite(values).all() else 0.0


def _expected(mean: float, tolerance: float, better: Literal[-1, 0, 1]) -> Expected:
    return Expected(float(f"{mean:.9g}"), float(f"{tolerance:.3g}"), better)


def _expected_in_table(name: str, by_seed: Mapping[str, Floats]) -> Expected:
    _, table, *_, metric = name.split("/")
    peers = [name]
    if metric == "AP50":  # a few hits on a few objects: one row's seeds may all miss
        peers = [other for other in by_seed if other.endswith(metric) and f"/{table}/" in other]
    deviation = max(_deviation(by_seed[peer]) for peer in peers)
    mean = by_seed[name].mean()
    tolerance = _DEVIATIONS * deviation + _PARTS["tables"].least_share * abs(mean)
    # A lower loss is no better here, since a term that was dropped lowers it too.
    return _expected(mean, tolerance, 0 if metric == _FINAL_LOSS else metric_of(metric).better)


def _expected_of_probe(part: str, values: Floats) -> Expected:
    tolerance = _DEVIATIONS * _deviation(values) + _PARTS[part].least_share * max(abs(values.mean()), 1)
    return _expected(values.mean(), tolerance, 0)


def measure_suite(parts: Sequence[str], *, spread: bool) -> dict[str, Expected]:
    """Return the suite's values, with `spread` over several seeds. A seed changes them more than another CPU does."""
    expected = {}
    for part in parts:
        runs = [_measure(part, seed) for seed in range(_PARTS[part].seeds if spread else 1)]
        names = dict.fromkeys(name for run in runs for name in run)
        by_seed = {name: np.array([run.get(name) for run in runs], float) for name in names}
        for name, values in by_seed.items():
            expected[name] = _expected_in_table(name, by_seed) if part == "tables" else _expected_of_probe(part, values)
    return expected
