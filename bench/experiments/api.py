"""Running experiments: the one path behind `bench run`, `bench compare` and their Python functions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import msgspec

from adapters.errors import InputError, unknown
from bench import methods, processes
from bench.config import FILE, read_config
from bench.experiments import detection_tables, jobs, lanes, robustness_tables, runner, synthesis_tables, vis_tables
from bench.experiments.records import Record, read_records
from bench.experiments.types import PAPERS
from bench.files import StrPath, blaming
from bench.pipeline.cache import Stage, with_ancestors
from bench.pipeline.setup import Setup, make_setup
from bench.reports.boards import by_comparison
from bench.reports.leaderboards import write_leaderboards

if TYPE_CHECKING:
    import pandas as pd

Executor = Literal["here", "serial", "slurm", "local"]

_TABLES: dict[str, runner.Declare] = {
    "table1": vis_tables.table1,
    "table2": vis_tables.table2,
    "table3": vis_tables.table3,
    "table4": synthesis_tables.table4,
    "table5": synthesis_tables.table5,
    "tableS1": vis_tables.table_s1,
    "tableS2": vis_tables.table_s2,
    "tableS3": synthesis_tables.table_s3,
    "estimators": synthesis_tables.estimators,
    "ready": vis_tables.ready,
    "nod": detection_tables.nod,
    "shelf": detection_tables.shelf,
    "darkness": robustness_tables.darkness,
    "transfer": robustness_tables.transfer,
    "realism": synthesis_tables.realism_table,
}


def _assignments(overrides: Mapping[str, Any]) -> list[str]:
    """As --set takes them. TOML reads finetune.steps as a table within a table."""
    flat: dict[str, Any] = {}
    for key, value in overrides.items():
        nested = isinstance(value, dict) and not key.endswith("augmentation")
        flat |= {f"{key}.{name}": own for name, own in value.items()} if nested else {key: value}
    return [f"{key}={msgspec.json.encode(value).decode()}" for key, value in flat.items()]


@dataclass(frozen=True)
class Request:
    """What was asked for, as plain values that can travel to another machine."""

    experiments: Sequence[str]
    synthesizers: Sequence[str]  # to compare
    seeds: int
    options: Mapping[str, Any]  # for make_setup

    def parts(self) -> list[Request]:
        """Each of the user's own experiments has settings of its own, which the command line's add to."""
        own = read_config().experiments
        if taken := [name for name in own if name.lower() in map(str.lower, _TABLES)]:
            raise InputError(f"{FILE}: [experiments.{taken[0]}]: that name is taken. Choose another.")
        rest = [name for name in self.experiments if name not in own]
        parts = [replace(self, experiments=rest)] if rest or not self.experiments else []
        for name in dict.fromkeys(name for name in self.experiments if name in own):
            overrides = [*_assignments(own[name].set), *self.options.get("overrides", ())]
            options = {"experiment": name, "overrides": overrides, "rows": self.options.get("rows") or own[name].rows}
            parts.append(Request(own[name].tables, (), max(self.seeds, own[name].seeds), {**self.options, **options}))
        return parts

    def plan(self) -> tuple[Setup, list[runner.Planned]]:
        spellings = {name.lower(): name for name in _TABLES}
        if strangers := [name for name in self.experiments if name.lower() not in spellings]:
            raise unknown("experiment", strangers[0], [*_TABLES, *read_config().experiments])
        if not (self.experiments or self.synthesizers):
            raise InputError(f"Name an experiment to run: {', '.join(_TABLES)}.")
        for name in self.synthesizers:
            methods.synthesizer(name)
        declarations = [_TABLES[name] for name in dict.fromkeys(spellings[name.lower()] for name in self.experiments)]
        if self.synthesizers:
            declarations.append(partial(synthesis_tables.compare, names=list(dict.fromkeys(self.synthesizers))))
        setup = make_setup(**self.options)
        return setup, runner.plan(setup, declarations, self.seeds)

    def stages(self) -> list[Stage[Any]]:
        return runner.stages_of(self.plan()[1])


def dry_run(request: Request) -> list[dict[str, Any]]:
    """Every stage in order, with whether it is cached, and the data and outside weights that it needs."""

    def data_of(stage: Stage[Any]) -> list[str]:
        return [own.label for own in with_ancestors(stage.inputs) if own.kind in ("data", "missing")]

    return [
        {
            "stage": stage.kind,
            "label": stage.label,
            "cached": None if stage.build is None else stage.cache.holds(stage),
            "data": data_of(stage),
            "needs": list(stage.needs),
            "key": stage.key,
        }
        for stage in with_ancestors([stage for part in request.parts() for stage in part.stages()])
        if stage.build is not None or stage.kind in ("data", "checkpoint", "missing")
    ]


def _check_before_training(stages: Sequence[Stage[Any]], out: Path) -> None:
    if gaps := dict.fromkeys(advice for stage in stages if stage.kind == "missing" for advice in stage.needs):
        raise InputError("\n".join(gaps))
    if out.exists() and not out.is_dir():
        raise InputError(f"{out}: the output must be a folder.")
    read_records(out / "results")  # a bad one would stop the leaderboards
    for stage in (stage for stage in stages if stage.kind == "import"):
        stage.cache.ensure(stage)


def _suits_lanes(setup: Setup, stages: Sequence[Stage[Any]]) -> bool:
    """A smoke stage is over before a process has started, and one at paper scale uses all the cores well."""
    if setup.scale_name != "small" or processes.count() > 1 or all(own.cache.stored(own) for own in stages):
        return False
    return setup.device == "cpu" or (setup.device is None and not lanes.finds_gpu())


def carry_out(request: Request, out: Path, executor: Executor = "here") -> runner.Outcome:
    plans, outcome = [], runner.Outcome([], [])
    for part in request.parts():
        with blaming((name := part.options.get("experiment")) and f"{FILE}: [experiments.{name}]"):
            plans.append((part, *part.plan()))
        _check_before_training(list(with_ancestors(runner.stages_of(plans[-1][2]))), out)
    for part, setup, rows in plans:
        stages = runner.stages_of(rows)
        if executor in ("slurm", "local"):
            jobs.build_as_jobs(part.stages, stages, executor, setup.slurm)
        elif executor == "here" and _suits_lanes(setup, stages):
            lanes.build_in_lanes(part.stages, stages)
        done = runner.execute(setup, rows, out)
        outcome = runner.Outcome(outcome.records + done.records, outcome.failures + done.failures)
    if processes.is_main() and outcome.records:
        write_leaderboards(out)
    return outcome


def _frames(request: Request, out: StrPath, executor: Executor) -> list[pd.DataFrame]:
    outcome = carry_out(request, Path(out), executor)
    if outcome.failures:
        raise RuntimeError("\n".join(outcome.failures))
    return [_frame(records) for records in by_comparison(outcome.records)]


def _frame(records: Sequence[Record]) -> pd.DataFrame:
    import pandas as pd

    first, names = records[0], pd.Index([record.name for record in records], name="name")
    frame = pd.DataFrame([record.metrics for record in records], index=names, dtype=float)
    intervals = {record.name: record.intervals for record in records}
    frame.attrs = {
        "table": first.table,
        "scale": first.scale,
        "data": first.data,
        "protocol": first.protocol,
        "intervals": intervals,
    }
    return frame


def _request(experiments: Sequence[str], synthesizers: Sequence[str], seeds: int, options: dict[str, Any]) -> Request:
    overrides = _assignments(options.pop("overrides", {}))
    weights = [f"{name}={file}" for name, file in options.pop("weights", {}).items()]
    return Request(experiments, synthesizers, seeds, options | {"overrides": overrides, "weights": weights})


def run(
    *names: str, seeds: int = 1, out: StrPath = ".", executor: Executor = "here", **options: Any
) -> list[pd.DataFrame]:
    """Train and score experiments, write their records and leaderboards, and return one frame a table and test set.

    Options are those of `bench run`: scale, data, cache, seed, device, rows, validation, and the
    dictionaries overrides and weights. A frame's `attrs` name its table, scale and data, and hold the intervals.
    """
    return _frames(_request(names, (), seeds, options), out, executor)


def compare(
    *synthesizers: str, seeds: int = 1, out: StrPath = ".", executor: Executor = "here", **options: Any
) -> list[pd.DataFrame]:
    """Like `run`, for `bench compare`."""
    return _frames(_request((), synthesizers or PAPERS, seeds, options), out, executor)
