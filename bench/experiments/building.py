"""Carrying out a request: checking it, building its stages on the chosen executor, and writing its records."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, Literal, NamedTuple

from bench.experiments import clusters, forecast, jobs, planning, runner, workers
from bench.experiments.request import Request
from bench.experiments.time_left import TimeLeft
from bench.records.record import Record, read_records
from bench.runtime import processes
from bench.runtime.config import FILE
from bench.runtime.device_notice import announce_device
from bench.runtime.files import naming_file
from bench.runtime.progress import say
from bench.stages.cache import Stage, with_ancestors
from bench.stages.run import Run
from darkbench_adapters.errors import InputError
from darkbench_adapters.gpus import find_gpus
from darkbench_adapters.plugins.external import Command, ResultsFile
from darkbench_adapters.weights.downloads import WeightsUnavailable

Executor = Literal["here", "serial", "slurm", "local"]
type OnTable = Callable[[Sequence[Record]], None]


class Part(NamedTuple):
    """A request with one set of settings, and what it was planned as."""

    request: Request
    run: Run
    rows: list[planning.Planned]


def _check_before_training(stages: Sequence[Stage[Any]], out: Path) -> None:
    if gaps := dict.fromkeys(advice for stage in stages if stage.kind == "missing" for advice in stage.needs):
        raise InputError("\n".join(gaps))
    if out.exists() and not out.is_dir():
        raise InputError(f"{out}: the output must be a folder.")
    read_records(out / "results")  # a bad one would stop the leaderboards
    for stage in stages:
        if stage.kind == "import":
            stage.cache.ensure(stage)


def _may_use_workers(run: Run) -> bool:
    return run.scale.builds_side_by_side and processes.count() == 1


def _suits_workers(run: Run, stages: Sequence[Stage[Any]]) -> bool:
    if not _may_use_workers(run) or all(stage.cache.stored(stage) for stage in stages):
        return False
    return run.device == "cpu" or (run.device is None and not workers.find_gpus_elsewhere().names)


def _runs_a_model(stage: Stage[Any]) -> bool:
    """A command, or a file of results, stands in for a model but uses no device of ours."""
    adapter = stage.settings.get("model", {}).get("adapter")
    return stage.kind in jobs.COSTS and adapter not in (Command.kind, ResultsFile.kind)


def _announce_device(run: Run, stages: Sequence[Stage[Any]], executor: Executor) -> None:
    """Name the device only if something is left to do on it, so that a cached run does not import PyTorch."""
    missing = jobs.missing_stages(stages).values()
    runs_models = any(map(_runs_a_model, missing))
    runs_networks = runs_models or any(stage.build and stage.needs for stage in missing)
    if executor == "slurm" or not runs_networks:
        return
    announce_device(
        run.device,
        expects_gpu=runs_models and run.scale.expects_gpu,
        every_gpu=executor == "local",
        find=workers.find_gpus_elsewhere if executor == "here" and _may_use_workers(run) else find_gpus,
    )


def _as_seen_from_here(request: Request, executor: Executor) -> Request:
    """Check that the device, the launcher and the executor go together, and return what this process is to plan."""
    device = request.options.get("device")
    if executor in ("slurm", "local") and processes.count() > 1:
        raise InputError(f"--executor {executor} starts its own processes. Run it without torchrun or accelerate.")
    processes.obey_device(device)
    if executor != "slurm" or device in (None, "cpu"):
        return request
    if device != "cuda":
        raise InputError(f"--device {device}: Slurm chooses each job's GPU, so give cpu or cuda.")
    return request.on_device(None)  # the jobs get GPUs, but the machine that submits them may have none


def _checked_plan(part: Request, out: Path) -> Part:
    configured = part.options.get("experiment")
    with naming_file(configured and f"{FILE}: [experiments.{configured}]"):
        run, rows = part.plan()
    _check_before_training(list(with_ancestors(planning.stages_of(rows))), out)
    return Part(part, run, rows)


def lanes(run: Run, executor: Executor, stages: Sequence[Stage[Any]]) -> int:
    """Return how many stages are built at once. Slurm is taken to have room for all."""
    if executor == "slurm":
        return max(1, len(jobs.missing_stages(stages)))
    if executor == "local":
        return len(clusters.local_slots(run))
    return workers.layout()[0] if executor == "here" and _suits_workers(run, stages) else 1


class _Tables:
    """The tables of one part of a request, each of which is recorded as soon as its stages are built."""

    def __init__(self, run: Run, rows: Sequence[planning.Planned], out: Path, on_table: OnTable) -> None:
        self.run = run
        self.out = out
        self.on_table = on_table
        self.rows = {name: list(of_table) for name, of_table in groupby(rows, lambda row: row.experiment.name)}
        self.outcomes: dict[str, runner.Outcome] = {}
        self.lacking = {name: jobs.missing_stages(planning.stages_of(self.rows[name])) for name in self.rows}

    def quickest_first(self) -> list[set[str]]:
        """Return the keys of the stages that each table lacks."""
        by_cost = sorted(self.lacking.values(), key=lambda stages: sum(map(jobs.rough_cost, stages.values())))
        return [set(stages) for stages in by_cost]

    def note_end(self, stage: Stage[Any]) -> None:
        """Record the tables that lacked nothing but this stage."""
        for name, lacking in self.lacking.items():
            lacking.pop(stage.key, None)
            if not any(other.build for other in lacking.values()):
                self._record(name)

    def finish(self) -> list[runner.Outcome]:
        """Build and record the remaining tables, and return the outcomes in the order of the request."""
        return [self._record(name) for name in self.rows]

    def _record(self, name: str) -> runner.Outcome:
        if name not in self.outcomes:
            self.outcomes[name] = runner.execute(self.run, self.rows[name], self.out)
            self.on_table(self.outcomes[name].records)
        return self.outcomes[name]


def checked_parts(request: Request, out: Path, executor: Executor) -> list[Part]:
    """Return the parts of a request with their rows, or raise InputError if anything is missing or wrong."""
    parts = [_checked_plan(part, out) for part in _as_seen_from_here(request, executor).parts()]
    _announce_device(parts[0].run, [stage for part in parts for stage in planning.stages_of(part.rows)], executor)
    return parts


def measure_costs(request: Request, out: Path, executor: Executor) -> None:
    """Try a little of each sort of stage that the request lacks, in processes like those that would build it."""
    if executor == "slurm" or processes.count() > 1:
        raise InputError("--measure times one process on this machine. Run it on a node, with no launcher or Slurm.")
    for part, run, rows in checked_parts(request, out, executor):
        trials = list(forecast.trials(run, planning.stages_of(rows)).values())
        if executor != "serial" and _suits_workers(run, trials):
            workers.build_in_workers(partial(_trials_of, part), trials)
        for trial in trials:
            with suppress(WeightsUnavailable):  # the plan lists the download, and leaves the stage untimed
                run.cache.ensure(trial)


def _trials_of(request: Request) -> list[Stage[Any]]:
    run, rows = request.plan()
    return [forecast.trial_stage(run, stage) for stage in with_ancestors(planning.stages_of(rows)) if stage.work]


def build(parts: Sequence[Part], out: Path, executor: Executor, on_table: OnTable) -> runner.Outcome:
    """Build what is missing, and write the records. `on_table` gets those of each experiment once it is whole."""
    outcome = runner.Outcome([], [])
    for part, run, rows in parts:
        stages = planning.stages_of(rows)
        tables = _Tables(run, rows, out, on_table)
        if executor == "slurm":
            clusters.build_on_slurm(part, run, stages)
        elif executor == "local":
            clusters.build_locally(part, run, stages)
        else:
            time_left = TimeLeft(run, stages, lanes(run, executor, stages))
            run.cache.on_built = time_left.note
            if sentence := time_left.sentence():
                say(sentence)
            if executor == "here" and _suits_workers(run, stages):
                workers.build_in_workers(part.stages, stages, tables.quickest_first(), tables.note_end)
        for records, failures in tables.finish():
            outcome.records.extend(records)
            outcome.failures.extend(failures)
    return outcome


def carry_out(request: Request, out: Path, executor: Executor = "here") -> runner.Outcome:
    """Check everything, build what is missing, and write the records."""
    return build(checked_parts(request, out, executor), out, executor, lambda records: None)
