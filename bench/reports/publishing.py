"""Running experiments and publishing them: the one path behind `bench run`, `bench compare` and their functions."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bench.experiments.building import Executor, carry_out
from bench.experiments.request import Request, as_run_options
from bench.experiments.runner import Outcome
from bench.experiments.table import PAPERS
from bench.records.record import Record
from bench.records.verdicts import by_comparison
from bench.reports.leaderboards import write_leaderboards
from bench.reports.verdict_tables import verdicts_as_json
from bench.runtime import processes
from bench.runtime.files import StrPath

if TYPE_CHECKING:
    import pandas as pd


def run_and_publish(request: Request, out: Path, executor: Executor = "here") -> Outcome:
    """Carry out a request, and rewrite the leaderboards from all the records in `out`."""
    outcome = carry_out(request, out, executor)
    if processes.is_main() and outcome.records:
        write_leaderboards(out)
    return outcome


def _frame(records: Sequence[Record]) -> pd.DataFrame:
    import pandas as pd

    first = records[0]
    names = pd.Index([record.name for record in records], name="name")
    frame = pd.DataFrame([record.metrics for record in records], index=names, dtype=float)
    frame.attrs = {
        "table": first.table,
        "scale": first.scale,
        "data": first.data,
        "protocol": first.protocol,
        "intervals": {record.name: record.intervals for record in records},
    }
    frame.attrs.update(verdicts_as_json(records).items())
    return frame


def _frames(request: Request, out: StrPath, executor: Executor) -> list[pd.DataFrame]:
    outcome = run_and_publish(request, Path(out), executor)
    if outcome.failures:
        raise RuntimeError("\n".join(outcome.failures))
    return [_frame(records) for records in by_comparison(outcome.records)]


def run(
    *names: str, seeds: int = 1, out: StrPath = ".", executor: Executor = "here", **options: Any
) -> list[pd.DataFrame]:
    """Train and score experiments, write their records and leaderboards, and return one frame a table and test set.

    Options are those of `bench run`: scale, data, cache, seed, device, rows, validation, and the
    dictionaries overrides and weights. A frame's `attrs` name its table, scale and data, and hold the intervals
    and the verdicts.
    """
    return _frames(Request(names, (), seeds, as_run_options(options)), out, executor)


def compare(
    *synthesizers: str, seeds: int = 1, out: StrPath = ".", executor: Executor = "here", **options: Any
) -> list[pd.DataFrame]:
    """Compare synthesizers as `bench compare` does, and return frames as `run` does."""
    return _frames(Request((), synthesizers or PAPERS, seeds, as_run_options(options)), out, executor)
