"""Run records: one versioned JSON file a row, with all that is needed to trust it and to rank it."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import Struct

from bench.data.coverage import Coverage
from bench.experiments.names import TITLES
from bench.experiments.table import Kind
from bench.runtime.files import naming_file, pretty_json, read_document, versioned, write_bytes
from bench.runtime.provenance import Environment
from bench.scoring.estimates import Estimate, Interval
from bench.stages.cache import StageRecord, digest
from darkbench_adapters.phases import ScaleName

FORMAT = 1


class SeedScore(Struct):
    value: float | None
    left_out: list[float | None]  # the score without each group of test units, for paired comparisons

    def estimate(self) -> Estimate:
        return Estimate(np.nan if self.value is None else self.value, np.array(self.left_out, float))


class Record(Struct, kw_only=True, omit_defaults=True):
    format: int
    table: str
    scale: ScaleName
    data: str
    comparison: str  # rows may be ranked together only where this is the same
    protocol: str
    columns: list[str]
    name: str
    position: int
    kind: Kind
    about: str
    metrics: dict[str, float | None]  # means over the seeds
    intervals: dict[str, Interval | None]
    seed_spread: dict[str, float | None]  # standard deviations between the seeds
    unavailable: dict[str, str]
    coverage: list[Coverage] = []  # of each test set; records from before 0.4 have none
    without_prediction: dict[str, float] = {}  # test units, by the first column that rests on them; means over seeds
    seeds: list[int]
    overrides: dict[str, Any]
    validation: bool
    command: str
    fingerprints: dict[str, str]
    seconds: float  # of every stage behind this row, shared ones included
    environment: Environment
    by_seed: dict[str, list[SeedScore]]
    stages: list[StageRecord]


def _file_name(text: str) -> str:
    safe = re.sub(r"[^\w+.-]", "_", text, flags=re.ASCII)
    return (
        safe
        if safe == text and safe[:1] != "." and len(safe) <= 150
        else f"{safe.lstrip('.')[:150]}-{digest(text)[:6]}"
    )


def record_path(record: Record) -> Path:
    """Below the results folder. Unlike results never share a name, so none replaces another."""
    checkpoints = [step.key for step in record.stages if step.kind == "checkpoint"]
    name = f"{record.name}-{digest(checkpoints)[:8]}" if checkpoints else record.name
    comparison = f"{record.data}-{record.scale}-{record.comparison[:8]}"
    return Path(record.table, _file_name(comparison), f"{_file_name(name)}.json")


def write_record(results: Path, record: Record) -> None:
    write_bytes(results / record_path(record), pretty_json(record))


def read_record(path: Path) -> Record:
    document = read_document(path, "a run record")
    with naming_file(path):
        return versioned(document, Record, FORMAT, "a run record")


def read_records(results: Path) -> list[Record]:
    """Only files where records are put, since a `results` folder may hold the user's other things."""
    paths = sorted(path for table in TITLES for path in results.glob(f"{table}/*-*-*/[!.]*.json"))
    return [read_record(path) for path in paths]
