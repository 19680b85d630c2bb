"""Running experiments and publishing them: the one path behind `bench run`, `bench compare` and their functions."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bench.experiments.building import Executor, OnTable, build, checked_parts
from bench.experiments.request import Request, as_run_options
from bench.experiments.runner import Outcome
from bench.experiments.saving import Saving, savings
from bench.experiments.table import PAPERS
from bench.records.record import Record
from bench.records.verdicts import by_comparison
from bench.reports.leaderboards import write_leaderboards
from bench.reports.model_cards import write_model
from bench.reports.tables import measured_grid
from bench.reports.verdict_tables import verdicts_as_json
from bench.runtime import processes
from bench.runtime.files import StrPath
from bench.runtime.progress import say
from darkbench_adapters.errors import InputError

if TYPE_CHECKING:
    import pandas as pd


def _save(saving: Saving, outcome: Outcome) -> None:
    """Write a row's model with its scores, unless the row failed."""
    planned = saving.planned
    records = [
        record
        for record in outcome.records
        if (record.table, record.name) == (planned.experiment.name, planned.name)
        and record.data.removesuffix("-validation") == planned.table.data
    ]
    if not records:
        return
    about = [
        f"It is the model of seed {saving.seed} from: {records[0].command}",
        "The weights that it started from and its training data have their own terms.",
    ]
    title = f"{planned.name} of {planned.experiment.name}, trained by darkbench"
    folder = saving.model.value  # which all processes ask for together
    if processes.is_main():
        write_model(folder, saving.target, title, about, measured_grid(records[:1]))
        say(f"Wrote {saving.target}.")


def run_and_publish(
    request: Request,
    out: Path,
    executor: Executor = "here",
    save: Path | None = None,
    on_table: OnTable = lambda records: None,
) -> Outcome:
    """Carry out a request, and rewrite the leaderboards from all the records in `out`.

    With `save`, each trained model is written into that folder.
    """
    parts = checked_parts(request, out, executor)
    to_save = savings([row for part in parts for row in part.rows], save) if save else []
    if save and not to_save:
        raise InputError("--save: none of these rows has a trained model that a folder can hold.")
    outcome = build(parts, out, executor, on_table)
    if processes.is_main() and outcome.records:
        write_leaderboards(out)
    for saving in to_save:
        _save(saving, outcome)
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


def _frames(request: Request, out: StrPath, executor: Executor, save: StrPath | None) -> list[pd.DataFrame]:
    outcome = run_and_publish(request, Path(out), executor, None if save is None else Path(save))
    if outcome.failures:
        raise RuntimeError("\n".join(outcome.failures))
    return [_frame(records) for records in by_comparison(outcome.records)]


def run(
    *names: str,
    seeds: int = 1,
    out: StrPath = ".",
    executor: Executor = "here",
    save: StrPath | None = None,
    **options: Any,
) -> list[pd.DataFrame]:
    """Train and score experiments, write their records and leaderboards, and return one frame a table and test set.

    Options are those of `bench run`: scale, data, cache, seed, device, rows, validation, and the
    dictionaries overrides and weights. A frame's `attrs` name its table, scale and data, and hold the intervals
    and the verdicts.
    """
    return _frames(Request(names, (), seeds, as_run_options(options)), out, executor, save)


def compare(
    *synthesizers: str,
    seeds: int = 1,
    out: StrPath = ".",
    executor: Executor = "here",
    save: StrPath | None = None,
    **options: Any,
) -> list[pd.DataFrame]:
    """Compare synthesizers as `bench compare` does, and return frames as `run` does."""
    return _frames(Request((), synthesizers or PAPERS, seeds, as_run_options(options)), out, executor, save)
