"""Building independent stages in other processes: in what order, and as Slurm jobs."""

import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from adapters.errors import InputError
from bench.media.footage import forget_large_frames
from bench.pipeline.cache import Stage, with_ancestors
from bench.progress import say

Stages = Callable[[], Sequence[Stage[Any]]]  # declares the tables again in another process, so it must pickle

_HEAVY = {"train": 8, "predict": 1, "enhance": 1}  # rough costs
_SLURM_DEFAULTS = {"time": 3 * 24 * 60, "job_name": "darkbench", "cpus_per_task": 1}
_declared: dict[str, Stage[Any]] = {}  # in a job's own process


class Job(Protocol):
    def done(self) -> bool: ...

    def exception(self) -> BaseException | None: ...


def build_one(stages: Stages, key: str, folder: Path) -> None:
    if not _declared:
        os.chdir(folder)
        _declared.update((stage.key, stage) for stage in with_ancestors(stages()))
    if key not in _declared:
        raise RuntimeError("The data or the settings changed after the run began.")
    _declared[key].cache.ensure(_declared[key])
    forget_large_frames()


def missing_for(stages: Sequence[Stage[Any]], found: dict[str, Stage[Any]], seen: set[str]) -> dict[str, Stage[Any]]:
    """What must still be built for these, each after all that it needs."""
    for stage in stages:
        if stage.key not in seen:
            seen.add(stage.key)
            if stage.build is None or not stage.cache.stored(stage):
                missing_for(stage.inputs, found, seen)
                found[stage.key] = stage
    return found


def schedule(
    missing: dict[str, Stage[Any]], chosen: set[str], submit: Callable[[Stage[Any]], Job | None], poll: float
) -> Iterator[tuple[Stage[Any], BaseException | None]]:
    """Start each chosen stage once those before it are done, the longest chains first. `submit` gives None if full."""
    before = {key: set(missing) & {own.key for own in stage.inputs} for key, stage in missing.items()}
    after = dict.fromkeys(missing, 0)
    for key, stage in reversed(missing.items()):
        after[key] += _HEAVY.get(stage.kind, 0)
        after.update({own: max(after[own], after[key]) for own in before[key]})
    for key in missing:
        before[key] |= {earlier for own in before[key] for earlier in before[own]}
    waiting, running = sorted((key for key in missing if key in chosen), key=lambda key: -after[key]), dict[str, Job]()
    while waiting or running:
        for key in [key for key in waiting if before[key].isdisjoint([*waiting, *running])]:
            if (job := submit(missing[key])) is None:
                break
            waiting.remove(key)
            running[key] = job
        time.sleep(poll)
        for key in [key for key, job in running.items() if job.done()]:
            if (error := running.pop(key).exception()) is not None:
                waiting = [own for own in waiting if key not in before[own]]
            yield missing[key], error


def build_as_jobs(stages: Stages, wanted: Sequence[Stage[Any]], cluster: str, options: Mapping[str, Any]) -> None:
    """The costly stages, through submitit. The jobs and the caller share one cache."""
    import submitit

    missing, logs = missing_for(wanted, {}, set()), wanted[0].cache.root / "jobs"
    try:
        executor = submitit.SlurmExecutor(logs) if cluster == "slurm" else submitit.LocalExecutor(logs)
        executor.update_parameters(
            **(_SLURM_DEFAULTS | dict(options) if cluster == "slurm" else {"timeout_min": _SLURM_DEFAULTS["time"]})
        )
    except (RuntimeError, ValueError) as error:
        raise InputError(f"--executor {cluster}: {error}") from None
    jobs = {}

    def submit(stage: Stage[Any]) -> Job:
        job = jobs[stage.key] = executor.submit(build_one, stages, stage.key, Path.cwd())
        say(f"job {job.job_id}: {stage.label}")
        return job

    for stage, failure in schedule(missing, {key for key, own in missing.items() if own.kind in _HEAVY}, submit, 2.0):
        if failure is not None:
            job = jobs[stage.key]
            stage.cache.failures[stage.key] = RuntimeError(f"job {job.job_id} failed; see {job.paths.stderr}")
