"""Building the costly stages as jobs, through submitit: on Slurm, or on this machine's GPUs or cores."""

import os
import re
import signal
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bench.experiments import workers
from bench.experiments.jobs import COSTS, Job, Stages, build_one, missing_stages, schedule
from bench.experiments.request import Request
from bench.experiments.slurm import asks_for_gpu, slurm_requests
from bench.runtime.progress import say
from bench.stages.cache import Stage
from bench.stages.run import Run
from darkbench_adapters.errors import InputError
from darkbench_adapters.gpus import find_gpus
from darkbench_adapters.plugins.launchers import launcher_variables

_POLL_SECONDS = 2.0
_MOST_REQUEUES = 30  # after a time limit
_NO_LIMIT_MINUTES = 365 * 24 * 60


class _TimeIsUp(BaseException):
    """Unwinds a job that is to be requeued. No `except Exception` on the way takes it for a failure."""


@dataclass(frozen=True)
class StageJob:
    """What one job runs. At its time limit it saves and is requeued, and then goes on from the cache."""

    stages: Stages
    key: str
    folder: Path
    variables: Mapping[str, str] = field(default_factory=dict)  # set before PyTorch is imported

    def __call__(self) -> None:
        """Build the stage, or have the job requeued if its time runs out first."""
        import submitit

        os.environ.update(self.variables)
        warning = signal.Signals[f"SIG{submitit.JobEnvironment.USR_SIG}"]
        requeue = signal.getsignal(warning)  # submitit's handler
        process_id = os.getpid()
        warned = False

        def on_warning(*_: object) -> None:
            nonlocal warned
            if os.getpid() == process_id:  # and not a loader's worker, which inherits this handler
                warned = True
                signal.raise_signal(signal.SIGTERM)  # a training holds this back until it has saved

        def on_sigterm(*_: object) -> None:
            # Slurm also sends one when it preempts a job. To end on that would look like a failure.
            if warned:
                raise _TimeIsUp

        signal.signal(signal.SIGTERM, on_sigterm)
        signal.signal(warning, on_warning)
        try:
            build_one(self.stages, self.key, self.folder)
        except _TimeIsUp:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)  # requeuing sends another
            assert callable(requeue)
            requeue(warning, None)

    def checkpoint(self) -> Any:
        """Return what submitit is to run after a requeue: the same again."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)


def local_slots(run: Run) -> list[dict[str, str]]:
    """Return the environment of each job that may run at once: one a GPU, or one a share of the cores."""
    gpu_count = 0 if run.device == "cpu" else len(find_gpus().names)
    if gpu_count == 0:
        if run.scale.expects_gpu:  # then one stage uses all the cores well, and much of the memory
            return [{}]
        job_count, threads = workers.layout()
        return [{"OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS", str(threads))} for _ in range(job_count)]
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")  # numbers or UUIDs
    gpus = visible.split(",")[:gpu_count] if visible else [str(number) for number in range(gpu_count)]
    chosen_number = (run.device or "").partition(":")[2]
    if chosen_number:
        gpus = [gpus[int(chosen_number)]]
    return [{"CUDA_VISIBLE_DEVICES": gpu.strip()} for gpu in gpus]


def _has_costly_work(wanted: Sequence[Stage[Any]]) -> bool:
    return any(stage.kind in COSTS for stage in missing_stages(wanted).values())


def build_on_slurm(request: Request, run: Run, wanted: Sequence[Stage[Any]]) -> None:
    """Build the costly stages as Slurm jobs. The jobs and the caller share one cache."""
    import submitit

    requests = slurm_requests(run.slurm, gpu=run.device != "cpu")
    try:
        executor = submitit.SlurmExecutor(run.cache.root / "jobs", max_num_timeout=_MOST_REQUEUES)
        executor.update_parameters(**requests)
    except (RuntimeError, ValueError) as error:
        raise InputError(f"--executor slurm: {error}") from None
    # A job that was given a GPU fails if it cannot use it, and does not fall back on the CPU.
    device = "cuda" if run.device != "cpu" and asks_for_gpu(requests) else "cpu"
    stages = request.on_device(device).stages
    if _has_costly_work(wanted):
        say(f"Device: {device}, in Slurm jobs")
    _build(wanted, lambda stage: _submit(executor, StageJob(stages, stage.key, Path.cwd())))


def build_locally(request: Request, run: Run, wanted: Sequence[Stage[Any]]) -> None:
    """Build the costly stages as jobs on this machine, with one GPU each if there are any."""
    import submitit

    if not _has_costly_work(wanted):
        return  # without importing PyTorch
    executor = submitit.LocalExecutor(run.cache.root / "jobs")
    executor.update_parameters(timeout_min=_NO_LIMIT_MINUTES)
    slots = local_slots(run)
    stages = request.on_device("cuda" if "CUDA_VISIBLE_DEVICES" in slots[0] else "cpu").stages
    latest_jobs: dict[int, Job] = {}  # by slot

    def submit(stage: Stage[Any]) -> Job | None:
        for slot, variables in enumerate(slots):
            if slot not in latest_jobs or latest_jobs[slot].done():
                latest_jobs[slot] = _submit(executor, StageJob(stages, stage.key, Path.cwd(), variables))
                return latest_jobs[slot]
        return None

    _build(wanted, submit)


def _submit(executor: Any, job: StageJob) -> Job:
    """Submit a job and return it, leaving out the variables of any launcher or allocation that started this run."""
    from submitit.helpers import clean_env, environment_variables

    users_settings = {
        name: value
        for name, value in os.environ.items()
        if name.startswith("SBATCH_") or name in ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS")
    }
    with clean_env(launcher_variables()), environment_variables(**users_settings):
        submitted: Job = executor.submit(job)
    return submitted


def _failure(job: Any) -> RuntimeError:
    """Return an error that names a failed job, its log, and the last cause that the log gives."""
    log = job.paths.stderr
    lines = log.read_text(encoding="utf-8", errors="replace").splitlines() if log.exists() else []
    causes = [line for line in lines if re.match(r"[\w.]+(Error|Unavailable|OutOfMemory): ", line)]
    cause = f" ({causes[-1].partition(': ')[2]})" if causes else ""
    return RuntimeError(f"job {job.job_id} failed{cause}; see {log}")


def _build(wanted: Sequence[Stage[Any]], submit: Callable[[Stage[Any]], Any]) -> None:
    """Submit each costly stage that is missing, and wait for all. A stage's failure is noted in its cache."""
    missing = missing_stages(wanted)
    jobs = {}

    def start(stage: Stage[Any]) -> Any:
        job = submit(stage)
        if job is not None:
            jobs[stage.key] = job
            say(f"job {job.job_id}: {stage.label}")
        return job

    costly = {key for key, stage in missing.items() if stage.kind in COSTS}
    for stage, error in schedule(missing, costly, start, _POLL_SECONDS):
        if error is not None:
            stage.cache.failures[stage.key] = _failure(jobs[stage.key])
