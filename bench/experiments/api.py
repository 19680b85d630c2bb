"""Running experiments: the one path behind `bench run`, `bench compare` and their Python functions."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from bench.experiments import clusters, jobs, planning, runner, workers
from bench.experiments.request import Request, as_assignments
from bench.experiments.table import PAPERS
from bench.records.record import Record, read_records
from bench.records.verdicts import by_comparison
from bench.reports.leaderboards import write_leaderboards
from bench.runtime import processes
from bench.runtime.config import FILE
from bench.runtime.device_notice import announce_device
from bench.runtime.files import StrPath, naming_file
from bench.stages.cache import Stage, with_ancestors
from bench.stages.run import Run
from darkbench_adapters.errors import InputError
from darkbench_adapters.gpus import find_gpus

if TYPE_CHECKING:
    import pandas as pd

Executor = Literal["here", "serial", "slurm", "local"]


def _check_before_training(stages: Sequence[Stage[Any]], out: Path) -> None:
    if gaps := dict.fromkeys(advice for stage in stages if stage.kind == "missing" for advice in stage.needs):
        raise InputError("\n".join(gaps))
    if out.exists() and not out.is_dir():
        raise InputError(f"{out}: the output must be a folder.")
    read_records(out / "results")  # a bad one would stop the leaderboards
    for stage in (stage for stage in stages if stage.kind == "import"):
        stage.cache.ensure(stage)


def _may_use_lanes(run: Run) -> bool:
    """A smoke stage is over before a process has started, and one at paper scale uses all the cores well."""
    return run.scale.name == "small" and processes.count() == 1


def _suits_lanes(run: Run, stages: Sequence[Stage[Any]]) -> bool:
    if not _may_use_lanes(run) or all(stage.cache.stored(stage) for stage in stages):
        return False
    return run.device == "cpu" or (run.device is None and not workers.find_gpus_elsewhere().names)


def _runs_a_model(stage: Stage[Any]) -> bool:
    """A command, or a file of results, stands in for a model but uses no device of ours."""
    return stage.kind in jobs.COSTS and stage.settings.get("model", {}).get("adapter") not in ("Command", "Given")


def _announce_device(run: Run, stages: Sequence[Stage[Any]], executor: Executor) -> None:
    """Only if something is left to do on it, so that a cached run does not import PyTorch."""
    missing = jobs.missing_for(stages, {}, set()).values()
    runs_models = any(map(_runs_a_model, missing))
    if executor == "slurm" or not (runs_models or any(stage.build and stage.needs for stage in missing)):
        return
    announce_device(
        run.device,
        expects_gpu=runs_models and run.scale.name == "paper",
        every_gpu=executor == "local",
        find=workers.find_gpus_elsewhere if executor == "here" and _may_use_lanes(run) else find_gpus,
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


def carry_out(request: Request, out: Path, executor: Executor = "here") -> runner.Outcome:
    """Check everything, build what is missing, and write the records and the leaderboards."""
    request = _as_seen_from_here(request, executor)
    plans, outcome = [], runner.Outcome([], [])
    for part in request.parts():
        with naming_file((name := part.options.get("experiment")) and f"{FILE}: [experiments.{name}]"):
            plans.append((part, *part.plan()))
        _check_before_training(list(with_ancestors(planning.stages_of(plans[-1][2]))), out)
    _announce_device(plans[0][1], [stage for _, _, rows in plans for stage in planning.stages_of(rows)], executor)
    for part, run, rows in plans:
        stages = planning.stages_of(rows)
        if executor == "slurm":
            clusters.build_on_slurm(part, run, stages)
        elif executor == "local":
            clusters.build_locally(part, run, stages)
        elif executor == "here" and _suits_lanes(run, stages):
            workers.build_in_workers(part.stages, stages)
        done = runner.execute(run, rows, out)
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
    overrides = as_assignments(options.pop("overrides", {}))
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
