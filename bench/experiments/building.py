"""Carrying out a request: checking it, building its stages on the chosen executor, and writing its records."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from bench.experiments import clusters, jobs, planning, runner, workers
from bench.experiments.request import Request
from bench.records.record import read_records
from bench.runtime import processes
from bench.runtime.config import FILE
from bench.runtime.device_notice import announce_device
from bench.runtime.files import naming_file
from bench.stages.cache import Stage, with_ancestors
from bench.stages.run import Run
from darkbench_adapters.errors import InputError
from darkbench_adapters.gpus import find_gpus
from darkbench_adapters.plugins.external import Command, ResultsFile

Executor = Literal["here", "serial", "slurm", "local"]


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


def _checked_plan(part: Request, out: Path) -> tuple[Run, list[planning.Planned]]:
    configured = part.options.get("experiment")
    with naming_file(configured and f"{FILE}: [experiments.{configured}]"):
        run, rows = part.plan()
    _check_before_training(list(with_ancestors(planning.stages_of(rows))), out)
    return run, rows


def carry_out(request: Request, out: Path, executor: Executor = "here") -> runner.Outcome:
    """Check everything, build what is missing, and write the records."""
    parts = _as_seen_from_here(request, executor).parts()
    plans = [_checked_plan(part, out) for part in parts]
    first_run, _ = plans[0]
    _announce_device(first_run, [stage for _, rows in plans for stage in planning.stages_of(rows)], executor)
    outcome = runner.Outcome([], [])
    for part, (run, rows) in zip(parts, plans, strict=True):
        stages = planning.stages_of(rows)
        if executor == "slurm":
            clusters.build_on_slurm(part, run, stages)
        elif executor == "local":
            clusters.build_locally(part, run, stages)
        elif executor == "here" and _suits_workers(run, stages):
            workers.build_in_workers(part.stages, stages)
        records, failures = runner.execute(run, rows, out)
        outcome.records.extend(records)
        outcome.failures.extend(failures)
    return outcome
