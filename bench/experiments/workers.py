"""Building independent stages side by side in worker processes on this machine's cores, as suits narrow models."""

import os
import signal
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import Future
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import psutil

from bench.experiments.jobs import Job, Stages, build_one, missing_stages, schedule
from bench.runtime import memory, progress
from bench.runtime.threads import cores
from bench.stages.cache import Stage, stops_the_run
from darkbench_adapters.gpus import Gpus, find_gpus
from darkbench_adapters.weights.pretrained import WeightsUnavailable

_WORKER_BYTES = 2_900_000_000  # the memory that one worker is taken to need
_KEPT_BYTES = 1 << 30  # the freed memory that a worker's allocator may keep
_POLL_SECONDS = 0.02
_SAVING_SECONDS = 30  # how long stopped workers get to save their trainings


def _end_with_parent(parent_id: int) -> None:
    """Wait until the parent process is gone, and then end this one."""
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(parent_id)
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    os.kill(os.getpid(), signal.SIGTERM)  # a training saves itself first


def _initialise_worker(parent_id: int) -> None:
    progress.bars = False
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent passes it on
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, args=(parent_id,), daemon=True).start()


def _worker_environment(threads: int) -> dict[str, str]:
    return {
        "OMP_NUM_THREADS": str(threads),
        "MKL_NUM_THREADS": str(threads),
        "OPENBLAS_NUM_THREADS": str(threads),
        "OPENCV_FOR_THREADS_NUM": str(threads),
        "LOKY_MAX_MEMORY_LEAK_SIZE": "1e15",  # or PyTorch and the decoded frames are taken for a leak
        # glibc otherwise hands a step's activations back to the system, and pays for each page again in the next step.
        "MALLOC_MMAP_THRESHOLD_": str(_KEPT_BYTES),
        "MALLOC_TRIM_THRESHOLD_": str(_KEPT_BYTES),
    }


class _Worker:
    """One process in a pool of one, so that a worker that is killed takes no other stage with it."""

    def __init__(self, threads: int) -> None:
        from loky import ProcessPoolExecutor

        self.pool = ProcessPoolExecutor(
            1, initializer=_initialise_worker, initargs=(os.getpid(),), env=_worker_environment(threads)
        )
        self.latest_job: Future[Any] = self.pool.submit(os.getpid)
        self.process_id: int = self.latest_job.result()

    def submit(self, *call: Any) -> Job:
        """Start a function, given with its arguments, and return its job."""
        self.latest_job = self.pool.submit(*call)
        return self.latest_job

    def is_idle(self) -> bool:
        """Return whether the latest job has ended."""
        return self.latest_job.done()

    def was_killed(self) -> bool:
        """Return whether the process died during the latest job, which must have ended."""
        return isinstance(self.latest_job.exception(), BrokenProcessPool)


def _stop(workers: Sequence[_Worker]) -> None:
    """End the workers, after giving the busy ones time to save their trainings."""
    for worker in workers:
        if not worker.is_idle():
            with suppress(psutil.NoSuchProcess):
                psutil.Process(worker.process_id).terminate()
    deadline = time.monotonic() + _SAVING_SECONDS
    while time.monotonic() < deadline and not all(worker.is_idle() for worker in workers):
        time.sleep(0.05)
    for worker in workers:
        worker.pool.shutdown(kill_workers=True)


@contextmanager
def _workers(count: int, threads: int) -> Iterator[Callable[..., Job | None]]:
    """Yield a function that starts a call in an idle worker and returns its job, or None if all are busy."""
    workers: list[_Worker] = []

    def submit(*call: Any) -> Job | None:
        for index, worker in enumerate(workers):
            if worker.is_idle():
                if worker.was_killed():
                    worker.pool.shutdown(kill_workers=True)
                    workers[index] = _Worker(threads)
                return workers[index].submit(*call)
        if len(workers) == count:
            return None
        workers.append(_Worker(threads))
        return workers[-1].submit(*call)

    try:
        yield submit
    finally:
        _stop(workers)


@cache
def find_gpus_elsewhere() -> Gpus:
    """Return the GPUs as found by another process, so that one which only waits for workers need not hold PyTorch."""
    from loky import ProcessPoolExecutor

    with ProcessPoolExecutor(1) as pool:
        gpus: Gpus = pool.submit(find_gpus).result()
    return gpus


def layout() -> tuple[int, int]:
    """Return how many workers to run, and how many threads each gets."""
    # Floating-point sums depend on the number of threads, so the machine decides it, and not its load.
    threads = min(4, max(1, cores() // 2))
    count = max(1, min(cores() // threads, memory.machine_bytes() // _WORKER_BYTES))
    return count, max(threads, cores() // count)


def build_in_workers(
    stages: Stages,
    wanted: Sequence[Stage[Any]],
    groups: Sequence[Collection[str]] = (),
    on_end: Callable[[Stage[Any]], None] = lambda stage: None,
) -> None:
    """Build what the wanted stages lack in worker processes. A stage's failure is noted in its cache.

    The keys in earlier `groups` go first. `on_end` hears of each stage that ends, well or badly.
    """
    missing = missing_stages(wanted)
    # A measurement of speed waits until the machine is idle.
    chosen = {key for key, stage in missing.items() if stage.build is not None and stage.kind != "speed"}
    if not chosen:
        return
    # By the weights that were needed, so that a download which failed is not tried again for each row.
    failed_downloads: dict[tuple[str, ...], Future[None]] = {}
    start_times: dict[str, float] = {}
    with _workers(*layout()) as submit:

        def start(stage: Stage[Any]) -> Job | None:
            start_times[stage.key] = time.monotonic()
            return failed_downloads.get(tuple(stage.needs)) or submit(build_one, stages, stage.key, Path.cwd())

        ended = schedule(missing, chosen, start, _POLL_SECONDS, groups)
        for stage, error in progress.track(ended, "stages", len(chosen)):
            if error is None:
                stage.cache.on_built(stage, time.monotonic() - start_times[stage.key])
            if isinstance(error, BrokenProcessPool):
                error = RuntimeError("its process was killed, perhaps for want of memory")
            if isinstance(error, Exception):
                if stops_the_run(error):
                    raise error
                stage.cache.failures[stage.key] = error
            if isinstance(error, WeightsUnavailable) and stage.needs:
                failed_job = Future[None]()
                failed_job.set_exception(error)
                failed_downloads[tuple(stage.needs)] = failed_job
            on_end(stage)
