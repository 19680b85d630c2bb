"""Independent stages side by side on this machine's cores, as suits narrow models."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import psutil

from bench.experiments.jobs import Job, Stages, build_one, missing_for, schedule
from bench.runtime.progress import track
from bench.runtime.threads import cores
from bench.stages.cache import Stage, stops_the_run
from darkbench_adapters.gpus import Gpus, find_gpus
from darkbench_adapters.weights.pretrained import WeightsUnavailable

_LANE_BYTES = 2_900_000_000
_KEPT_BYTES = 1 << 30


def _start_lane(parent: int) -> None:
    from bench.runtime import progress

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
    # glibc otherwise hands a step's activations back to the system, and pays for each page again in the next step.
    limits |= dict.fromkeys(("MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_"), str(_KEPT_BYTES))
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


@cache
def find_gpus_elsewhere() -> Gpus:
    """Find the GPUs in another process, so that one which only waits for its lanes need not hold PyTorch."""
    from loky import ProcessPoolExecutor

    with ProcessPoolExecutor(1) as pool:
        gpus: Gpus = pool.submit(find_gpus).result()
    return gpus


def layout() -> tuple[int, int]:
    """How many lanes, of how many threads. Sums depend on that, so the machine decides and not its load."""
    memory, limit = psutil.virtual_memory().total, Path("/sys/fs/cgroup/memory.max")  # a container's
    if limit.exists() and (text := limit.read_text(encoding="utf-8").strip()).isdigit():
        memory = min(memory, int(text))
    threads = min(4, max(1, cores() // 2))
    count = max(1, min(cores() // threads, memory // _LANE_BYTES))
    return count, max(threads, cores() // count)


def build_in_workers(stages: Stages, wanted: Sequence[Stage[Any]]) -> None:
    missing, (count, threads) = missing_for(wanted, {}, set()), layout()
    # A timing waits until the machine is idle.
    chosen = {key for key, stage in missing.items() if stage.build is not None and stage.kind != "speed"}
    if not chosen:
        return
    unavailable: dict[tuple[str, ...], Future[None]] = {}  # so that a download which failed is not tried for each row
    with _lanes(count, threads) as submit:

        def start(stage: Stage[Any]) -> Job | None:
            return unavailable.get(tuple(stage.needs)) or submit(build_one, stages, stage.key, Path.cwd())

        for stage, error in track(schedule(missing, chosen, start, 0.02), "stages", len(chosen)):
            if isinstance(error, BrokenProcessPool):
                error = RuntimeError("its process was killed, perhaps for want of memory")
            if isinstance(error, Exception):
                if stops_the_run(error):
                    raise error
                stage.cache.failures[stage.key] = error
            if isinstance(error, WeightsUnavailable) and stage.needs:
                unavailable[tuple(stage.needs)] = failed = Future[None]()
                failed.set_exception(error)
