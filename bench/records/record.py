"""Run records: one versioned JSON file a row, with all that is needed to trust it and to rank it."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

import numpy as np
from msgspec import Struct

from bench.data.coverage import Coverage
from bench.runtime.files import convert_versioned, naming_file, pretty_json, read_document, write_bytes
from bench.runtime.provenance import Environment
from bench.runtime.scales import SCALES
from bench.scoring.estimates import Estimate, Interval
from bench.stages.cache import StageRecord, digest

FORMAT = 1
_LONGEST_NAME = 150

# The kind of a row. Only "retrained" rows compete with each other.
Kind = Literal["retrained", "control", "rescored", "ready", "data"]


class SeedScore(Struct):
    """One seed's value of one metric."""

    value: float | None
    left_out: list[float | None]  # the score without each group of test units, for paired comparisons

    def estimate(self) -> Estimate:
        """Return this score as an Estimate, with NaN wherever it is undefined."""
        return Estimate(np.nan if self.value is None else self.value, np.array(self.left_out, float))


class Record(Struct, kw_only=True, omit_defaults=True):
    """The scores of one row of one table, and how they were measured. docs/formats.md describes each key."""

    format: int
    table: str
    scale: str
    data: str
    comparison: str  # rows may be ranked together only where this is the same
    protocol: str
    columns: list[str]
    name: str
    position: int  # among the rows of its table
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


def file_name(text: str) -> str:
    """Return the text if it is a safe file name, or else a safe form of it that ends in its hash."""
    safe = re.sub(r"[^\w+.-]", "_", text, flags=re.ASCII)
    if safe == text and not safe.startswith(".") and len(safe) <= _LONGEST_NAME:
        return safe
    return f"{safe.lstrip('.')[:_LONGEST_NAME]}-{digest(text)[:6]}"


def record_path(record: Record) -> Path:
    """Return where a record belongs below the results folder: TABLE/DATA-SCALE-COMPARISON/ROW.json."""
    # Unlike results never share a path, so none replaces another.
    checkpoints = [stage.key for stage in record.stages if stage.kind == "checkpoint"]
    name = f"{record.name}-{digest(checkpoints)[:8]}" if checkpoints else record.name
    folder = f"{record.data}-{record.scale}-{record.comparison[:8]}"
    return Path(record.table, file_name(folder), f"{file_name(name)}.json")


def _is_comparison_folder(name: str) -> bool:
    """Return whether `record_path` could have given a folder this name."""
    # A date such as 20270105 is eight hexadecimal digits too, so the scale must be one of ours.
    scales = "|".join(SCALES)
    in_full = rf".+-({scales})-[0-9a-f]{{8}}(-[0-9a-f]{{6}})?"
    shortened = rf".{{{_LONGEST_NAME}}}-[0-9a-f]{{6}}"
    return re.fullmatch(f"{in_full}|{shortened}", name) is not None


def write_record(results: Path, record: Record) -> None:
    """Write a record to its place in the results folder."""
    write_bytes(results / record_path(record), pretty_json(record))


def read_record(path: Path) -> Record:
    """Return the record in a file, or raise an InputError that names the file."""
    document = read_document(path, "a run record")
    with naming_file(path):
        return convert_versioned(document, Record, FORMAT, "a run record")


def read_records(results: Path, tables: Iterable[str] | None = None) -> list[Record]:
    """Return the records of these tables, or of every table, in the order of their paths.

    Only files at the paths of records are read, since a results folder may hold the user's other things.
    """
    if tables is None:
        paths = [path for path in results.glob("[!.]*/*/[!.]*.json") if _is_comparison_folder(path.parent.name)]
    else:
        # In a table's folder a looser shape will do, so that a record of an unknown scale is not skipped in silence.
        paths = [path for table in tables for path in (results / table).glob("*-*-*/[!.]*.json")]
    return [read_record(path) for path in sorted(paths)]
