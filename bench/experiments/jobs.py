"""Building independent stages side by side: in lanes on this machine's cores, or as Slurm jobs."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Protocol

import psutil

from adapters.errors import InputError
from adapters.tensors import has_gpu
from adapters.weights import WeightsUnavailable
from bench.media.footage import forget_large_frames
from bench.pipeline.cache import Stage, stops_the_run, with_ancestors
from bench.progress import say, track
from bench.threads import cores

Stages = Callable[[], Sequence[Stage[Any]]]  # declares the tables again in another process, so it must pickle

_HEAVY = {"train": 8, "predict": 1, "enhance": 1}  # rough costs
_LANE_BYTES = 3 << 30
_SLURM_DEFAULTS = {"time": 3 * 24 * 60, "job_name": "darkbench", "cpus_per_task": 1}
_declared: dict[str, Stage[Any]] = {}  # in a job's own process


class Job(Protocol):
    def done(self) -> bool: ...

    def exception(self) -> BaseException | None: ...


def _build(stages: Stages, key: str, folder: Path) -> None:
    if not _declared:
        os.chdir(folder)
        _declared.update((stage.key, stage) for stage in with_ancestors(stages()))
    if key not in _declared:
        raise RuntimeError("The data or the settings changed after the run began.")
    _declared[key].cache.ensure(_declared[key])
    forget_large_frames()


def _missing(stages: Sequence[Stage[Any]], found: dict[str, Stage[Any]], seen: set[str]) -> dict[str, Stage[Any]]:
    """What must still be built for these, each after all that it needs."""
    for stage in stages:
        if stage.key not in seen:
            seen.add(stage.key)
            if stage.build is None or not stage.cache.stored(stage):
                _missing(stage.inputs, found, seen)
                found[stage.key] = stage
    return found


def _schedule(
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

    missing, logs = _missing(wanted, {}, set()), wanted[0].cache.root / "jobs"
    try:
        executor = submitit.SlurmExecutor(logs) if cluster == "slurm" else submitit.LocalExecutor(logs)
        executor.update_parameters(
            **(_SLURM_DEFAULTS | dict(options) if cluster == "slurm" else {"timeout_min": _SLURM_DEFAULTS["time"]})
        )
    except (RuntimeError, ValueError) as error:
        raise InputError(f"--executor {cluster}: {error}") from None
    jobs = {}

    def submit(stage: Stage[Any]) -> Job:
        job = jobs[stage.key] = executor.submit(_build, stages, stage.key, Path.cwd())
        say(f"job {job.job_id}: {stage.label}")
        return job

    for stage, failure in _schedule(missing, {key for key, own in missing.items() if own.kind in _HEAVY}, submit, 2.0):
        if failure is not None:
            job = jobs[stage.key]
            stage.cache.failures[stage.key] = RuntimeError(f"job {job.job_id} failed; see {job.paths.stderr}")


def _start_lane(parent: int) -> None:
    from bench import progress

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            watched = psutil.Process(parent)
            while watched.is_running() and watched.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        os.kill(os.getpid(), signal.SIGTERM)  # a training saves itself first

    progress.bars = False
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent passes it on
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def _lanes(count: int, threads: int) -> Iterator[Callable[..., Job | None]]:
    """One process a lane, so that a killed one takes only its own stage with it."""
    from loky import ProcessPoolExecutor

    limits = dict.fromkeys(
        ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), str(threads)
    )
    limits["LOKY_MAX_MEMORY_LEAK_SIZE"] = "1e15"  # or PyTorch and the decoded frames are taken for a leak
    lanes: dict[int, tuple[Any, int, Job]] = {}  # its pool, its process and its latest job

    def submit(*call: Any) -> Job | None:
        free = next((place for place in range(count) if place not in lanes or lanes[place][2].done()), None)
        if free is None:
            return None
        if free not in lanes or isinstance(lanes[free][2].exception(), BrokenProcessPool):
            if free in lanes:
                lanes[free][0].shutdown(kill_workers=True)
            pool = ProcessPoolExecutor(1, initializer=_start_lane, initargs=(os.getpid(),), env=limits)
            lanes[free] = pool, (started := pool.submit(os.getpid)).result(), started
        pool, process, _ = lanes[free]
        lanes[free] = pool, process, pool.submit(*call)
        return lanes[free][2]

    try:
        yield submit
    finally:
        busy = [
            psutil.Process(process)
            for _, process, job in lanes.values()
            if not job.done() and psutil.pid_exists(process)
        ]
        for process in busy:
            with suppress(psutil.NoSuchProcess):
                process.terminate()
        deadline = time.monotonic() + 30
        while time.monotonic() < deadline and not all(job.done() for _, _, job in lanes.values()):
            time.sleep(0.05)
        for pool, _, _ in lanes.values():
            pool.shutdown(kill_workers=True)


def finds_gpu() -> bool:
    """Asked in another process, so that one which only waits for its lanes need not hold PyTorch."""
    from loky import ProcessPoolExecutor

    with ProcessPoolExecutor(1) as pool:
        return bool(pool.submit(has_gpu).result())


def build_in_lanes(stages: Stages, wanted: Sequence[Stage[Any]]) -> None:
    """Narrow models use a CPU better side by side than on all its cores in turn.

    Sums depend on the thread count, so that follows from the machine alone, never from how much there is to do.
    """
    missing, threads = _missing(wanted, {}, set()), min(4, max(1, cores() // 2))
    # A timing waits until the machine is idle.
    chosen = {key for key, stage in missing.items() if stage.build is not None and stage.kind != "speed"}
    count = max(
        1, min(cores() // threads, psutil.virtual_memory().available // _LANE_BYTES, _memory_limit() // _LANE_BYTES)
    )
    if not chosen:
        return
    unavailable: dict[tuple[str, ...], Future[None]] = {}  # so that a download which failed is not tried for each row
    with _lanes(count, threads) as submit:

        def start(stage: Stage[Any]) -> Job | None:
            return unavailable.get(tuple(stage.needs)) or submit(_build, stages, stage.key, Path.cwd())

        for stage, error in track(_schedule(missing, chosen, start, 0.02), "stages", len(chosen)):
            if isinstance(error, BrokenProcessPool):
                error = RuntimeError("its process was killed, perhaps for want of memory")
            if isinstance(error, Exception):
                if stops_the_run(error):
                    raise error
                stage.cache.failures[stage.key] = error
            if isinstance(error, WeightsUnavailable) and stage.needs:
                unavailable[tuple(stage.needs)] = failed = Future[None]()
                failed.set_exception(error)


def _memory_limit() -> int:
    """A container's or a Slurm job's, which the machine's free memory does not show."""
    limit = Path("/sys/fs/cgroup/memory.max")
    return int(text) if limit.exists() and (text := limit.read_text().strip()).isdigit() else 1 << 60
