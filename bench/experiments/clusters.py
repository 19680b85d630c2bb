"""Building the costly stages as jobs, through submitit: on Slurm, or on this machine's GPUs or cores."""

import os
import re
import signal
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bench.experiments import workers
from bench.experiments.jobs import COSTS, Job, Stages, build_one, missing_for, schedule
from bench.experiments.request import Request
from bench.runtime.config import FILE
from bench.runtime.progress import say
from bench.stages.cache import Stage
from bench.stages.run import Run
from darkbench_adapters.errors import InputError
from darkbench_adapters.gpus import find_gpus
from darkbench_adapters.plugins.launchers import launcher_variables

_POLL_SECONDS = 2.0
_MOST_REQUEUES = 30  # after a time limit
_NO_LIMIT_MINUTES = 365 * 24 * 60

# The ways of asking Slurm for one resource. It refuses a job that uses two of them.
_GPU_KEYS = ("gpus_per_node", "gpus_per_task", "gpus_per_socket", "gpus", "num_gpus")
_CPU_KEYS = ("cpus_per_task", "cpus_per_gpu")
_MEMORY_KEYS = ("mem", "mem_per_cpu", "mem_per_gpu")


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
        import submitit

        os.environ.update(self.variables)
        warning = signal.Signals[f"SIG{submitit.JobEnvironment.USR_SIG}"]
        requeue, process, warned = signal.getsignal(warning), os.getpid(), False

        def on_warning(*_: object) -> None:
            nonlocal warned
            if os.getpid() == process:  # and not a loader's worker, which inherits this handler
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


def _minutes(time: object) -> int:
    """Slurm's forms of a time limit, as the number that submitit needs in order to requeue."""
    match = re.fullmatch(r"(?:(\d+)-)?(\d+(?::\d+){0,2})", str(time))
    if match is None:
        raise InputError(f'{FILE}: [slurm]: time must be a number of minutes, or like "2-00:00:00", not {time!r}.')
    parts = [int(part) for part in match[2].split(":")]
    if match[1] is None and len(parts) < 3:  # it starts at the minutes
        parts = [0, *parts]
    hours, minutes, seconds = [*parts, 0, 0][:3]
    return (int(match[1] or 0) * 24 + hours) * 60 + minutes + -(-seconds // 60)


def _all_keys(options: Mapping[str, Any]) -> dict[str, Any]:
    additional = options.get("additional_parameters", {})
    return {key.replace("-", "_"): value for key, value in {**options, **additional}.items()}


def _asks_for_gpu(options: Mapping[str, Any]) -> bool:
    given = _all_keys(options)
    return any(given.get(key) for key in _GPU_KEYS) or "gpu" in str(given.get("gres", ""))


def slurm_requests(options: Mapping[str, Any], *, gpu: bool) -> dict[str, Any]:
    """Return submitit's parameters: the user's [slurm] keys, and a default for each resource that they leave open."""
    if not isinstance(options.get("additional_parameters", {}), dict):
        raise InputError(f"{FILE}: [slurm]: additional_parameters must be a table of sbatch's options.")
    given = _all_keys(options)
    requests = {"job_name": "darkbench", **options, "time": _minutes(given.get("time", 24 * 60))}
    if gpu and given.keys().isdisjoint(_GPU_KEYS) and not _asks_for_gpu(options):
        requests["gpus_per_node"] = 1
    if given.keys().isdisjoint(_CPU_KEYS):
        requests["cpus_per_task"] = 8
    if given.keys().isdisjoint(_MEMORY_KEYS):
        requests["mem"] = "32G"
    if "no_requeue" not in given:  # some clusters requeue only the jobs that ask for it
        requests["additional_parameters"] = {"requeue": True, **options.get("additional_parameters", {})}
    return {key: value for key, value in requests.items() if not (key in _GPU_KEYS and value == 0)}


def local_slots(run: Run) -> list[dict[str, str]]:
    """Return the environment of each job that may run at once: one a GPU, or one a share of the cores."""
    count = 0 if run.device == "cpu" else len(find_gpus().names)
    if count == 0:
        jobs, threads = workers.layout()
        if run.scale.name == "paper":  # one stage uses all the cores well, and much of the memory
            return [{}]
        return [{"OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS", str(threads))} for _ in range(jobs)]
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")  # numbers or UUIDs
    gpus = visible.split(",")[:count] if visible else [str(number) for number in range(count)]
    if number := (run.device or "").partition(":")[2]:
        gpus = [gpus[int(number)]]
    return [{"CUDA_VISIBLE_DEVICES": gpu.strip()} for gpu in gpus]


def _has_costly_work(wanted: Sequence[Stage[Any]]) -> bool:
    return any(stage.kind in COSTS for stage in missing_for(wanted, {}, set()).values())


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
    on_gpu = run.device != "cpu" and _asks_for_gpu(requests)
    stages = request.on_device("cuda" if on_gpu else "cpu").stages
    if _has_costly_work(wanted):
        say(f"Device: {'cuda' if on_gpu else 'cpu'}, in Slurm jobs")
    _build(wanted, lambda stage: _submit(executor, StageJob(stages, stage.key, Path.cwd())))


def build_locally(request: Request, run: Run, wanted: Sequence[Stage[Any]]) -> None:
    """Build the costly stages as jobs on this machine, each on a GPU of its own if there are any."""
    import submitit

    if not _has_costly_work(wanted):
        return  # without importing PyTorch
    executor = submitit.LocalExecutor(run.cache.root / "jobs")
    executor.update_parameters(timeout_min=_NO_LIMIT_MINUTES)
    slots = local_slots(run)
    stages = request.on_device("cuda" if "CUDA_VISIBLE_DEVICES" in slots[0] else "cpu").stages
    latest: dict[int, Job] = {}  # the last job of each slot

    def submit(stage: Stage[Any]) -> Job | None:
        for slot, variables in enumerate(slots):
            if slot not in latest or latest[slot].done():
                latest[slot] = _submit(executor, StageJob(stages, stage.key, Path.cwd(), variables))
                return latest[slot]
        return None

    _build(wanted, submit)


def _submit(executor: Any, job: StageJob) -> Job:
    """Submit without the variables of a launcher or an allocation that this run was started in."""
    from submitit.helpers import clean_env, environment_variables

    users_settings = {
        name: value
        for name, value in os.environ.items()
        if name.startswith("SBATCH_") or name in ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS")
    }
    with clean_env(launcher_variables()), environment_variables(**users_settings):
        submitted: Job = executor.submit(job)
    return submitted


def _build(wanted: Sequence[Stage[Any]], submit: Callable[[Stage[Any]], Any]) -> None:
    missing = missing_for(wanted, {}, set())
    jobs = {}

    def start(stage: Stage[Any]) -> Any:
        if (job := submit(stage)) is not None:
            jobs[stage.key] = job
            say(f"job {job.job_id}: {stage.label}")
        return job

    costly = {key for key, stage in missing.items() if stage.kind in COSTS}
    for stage, failure in schedule(missing, costly, start, _POLL_SECONDS):
        if failure is not None:
            job = jobs[stage.key]
            log = job.paths.stderr
            lines = log.read_text(encoding="utf-8", errors="replace").splitlines() if log.exists() else []
            causes = [line for line in lines if re.match(r"[\w.]+(Error|Unavailable|OutOfMemory): ", line)]
            cause = f" ({causes[-1].partition(': ')[2]})" if causes else ""
            stage.cache.failures[stage.key] = RuntimeError(f"job {job.job_id} failed{cause}; see {log}")
