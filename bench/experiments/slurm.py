"""Independent stages as Slurm jobs, through submitit. The jobs and the caller share one cache."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from adapters.errors import InputError
from bench.pipeline.cache import Stage, with_ancestors
from bench.progress import say

_HEAVY = ("train", "predict", "enhance")
_POLL_SECONDS = 2.0
_DEFAULTS = {"time": 3 * 24 * 60, "job_name": "darkbench", "cpus_per_task": 1}


def _job(stages: Callable[[], Sequence[Stage[Any]]], key: str, folder: Path) -> None:
    """Runs on a node: declare the same tables again, and build one of their stages."""
    os.chdir(folder)
    stage = next((stage for stage in with_ancestors(stages()) if stage.key == key), None)
    if stage is None:
        raise RuntimeError("The data or the settings changed after this job was submitted.")
    stage.cache.ensure(stage)


def missing_heavy(stages: Sequence[Stage[Any]], found: dict[str, Stage[Any]] | None = None) -> dict[str, Stage[Any]]:
    """The costly stages that must still be built for these."""
    found = {} if found is None else found
    for stage in stages:
        if stage.key not in found and (stage.build is None or not stage.cache.stored(stage)):
            missing_heavy(stage.inputs, found)
            if stage.kind in _HEAVY:
                found[stage.key] = stage
    return found


def build_as_jobs(stages: Callable[[], Sequence[Stage[Any]]], cluster: str, options: Mapping[str, Any]) -> None:
    """Submit each costly stage as soon as those before it are done, and wait for all. `stages` must pickle."""
    import submitit

    wanted = stages()
    waiting = missing_heavy(wanted)
    if not waiting:
        return
    logs = wanted[0].cache.root / "jobs"
    try:
        executor = submitit.SlurmExecutor(logs) if cluster == "slurm" else submitit.LocalExecutor(logs)
        executor.update_parameters(
            **(_DEFAULTS | dict(options) if cluster == "slurm" else {"timeout_min": _DEFAULTS["time"]})
        )
    except (RuntimeError, ValueError) as error:
        raise InputError(f"--executor {cluster}: {error}") from None
    before = {key: missing_heavy(stage.inputs).keys() for key, stage in waiting.items()}
    running: dict[str, tuple[Stage[Any], Any]] = {}
    while waiting or running:
        for key in [key for key in waiting if not before[key] & (waiting.keys() | running.keys())]:
            stage = waiting.pop(key)
            running[key] = stage, executor.submit(_job, stages, key, Path.cwd())
            say(f"job {running[key][1].job_id}: {stage.label}")
        time.sleep(_POLL_SECONDS)
        for key in [key for key, (_, job) in running.items() if job.done()]:
            stage, job = running.pop(key)
            if job.exception() is not None:
                raise RuntimeError(
                    f"Job {job.job_id} ({stage.label}) failed; see {job.paths.stderr}. The other jobs go on."
                )
