"""Baseline files: each value with its tolerance."""

import math
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct

from bench.runtime.files import convert_versioned, naming_file, read_document
from darkbench_adapters.errors import InputError

FORMAT = 1

Subject = Literal["suite", "results"]  # what a baseline is of: darkbench's suite, or a user's results

_DEFAULT_FILES = {"results": Path("bench-baseline.json"), "suite": Path("bench-suite.json")}


class Expected(Struct, array_like=True):
    """A value, and how far a later one may lie from it."""

    value: float
    tolerance: Annotated[float, Meta(ge=0)]
    better: Literal[-1, 0, 1] = 0  # the direction in which a change is welcome; with 0, none is

    def is_finite(self) -> bool:
        """Return whether both the value and its tolerance are finite."""
        return math.isfinite(self.value + self.tolerance)


class Baseline(Struct, forbid_unknown_fields=True):
    """The content of a baseline file."""

    format: int
    of: Subject
    metrics: Annotated[dict[str, Expected], Meta(min_length=1)]


def baseline_file(chosen: Path | None, subject: Subject, *, update: bool) -> Path:
    """Return the baseline to use: the chosen one, or that in the current folder, or the suite's shipped one."""
    if chosen is not None:
        return chosen
    local = _DEFAULT_FILES[subject]
    if local.exists() or subject == "results":
        return local
    shipped = Path(str(files("bench.checks") / "baseline.json"))
    # The shipped baseline is updated only from the root of its checkout.
    in_checkout = shipped.parents[2] == Path.cwd().resolve()
    return local if update and not in_checkout else shipped


def read_baseline(file: Path, subject: Subject) -> Baseline:
    """Return the baseline in a file, or raise InputError if it is missing, faulty or of the other subject."""
    if not file.exists():
        raise InputError(f"{file}: no such baseline. Make it with --update.")
    document = read_document(file, "a baseline")
    with naming_file(file):
        baseline = convert_versioned(document, Baseline, FORMAT, "a baseline")
        if baseline.of != subject:
            raise InputError(
                f"it is a baseline of the {baseline.of}, not of the {subject}. Name another with --baseline."
            )
        for name, expected in baseline.metrics.items():
            if not expected.is_finite():
                raise InputError(f"the value or tolerance of {name} is not finite.")
    return baseline
