"""Baseline files: each value with its tolerance."""

import math
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct

from bench.runtime.files import naming_file, read_document, versioned
from darkbench_adapters.errors import InputError

FORMAT = 1
OWN_FILES = {"results": Path("bench-baseline.json"), "suite": Path("bench-suite.json")}


class Expected(Struct, array_like=True):
    value: float
    tolerance: Annotated[float, Meta(ge=0)]
    better: Literal[-1, 0, 1] = 0  # the direction in which a change is welcome; with 0, none is


class Baseline(Struct, forbid_unknown_fields=True):
    format: int
    of: Literal["suite", "results"]
    metrics: Annotated[dict[str, Expected], Meta(min_length=1)]


def baseline_file(given: Path | None, of: str, *, update: bool) -> Path:
    """The suite's shipped one is used where there is no other, and is updated only in its checkout."""
    shipped, own = Path(str(files("bench.checks") / "baseline.json")), OWN_FILES[of]
    if given or own.exists() or of == "results":
        return given or own
    return shipped if not update or shipped.parents[2] == Path.cwd().resolve() else own


def read_baseline(file: Path, of: str) -> Baseline:
    if not file.exists():
        raise InputError(f"{file}: no such baseline. Make it with --update.")
    document = read_document(file, "a baseline")
    with naming_file(file):
        if (baseline := versioned(document, Baseline, FORMAT, "a baseline")).of != of:
            raise InputError(f"it is a baseline of the {baseline.of}, not of the {of}. Name another with --baseline.")
        if odd := [name for name, own in baseline.metrics.items() if not math.isfinite(own.value + own.tolerance)]:
            raise InputError(f"the value or tolerance of {odd[0]} is not finite.")
    return baseline
