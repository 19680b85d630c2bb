"""Which samples a process gets in each step, and the workers that load them."""

import math
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import batched
from typing import Any

import torch
from torch.utils.data import DataLoader, Dataset

from bench.runtime import processes
from bench.runtime.threads import cores
from darkbench_adapters.phases import Phase

_MOST_WORKERS = 8
_STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM}


class _Samples(Dataset[Any]):
    def __init__(self, sample: Callable[[int], Any]) -> None:
        self.sample = sample

    def __getitem__(self, index: int) -> Any:
        return self.sample(index)


def worker_count(device: torch.device) -> int:
    """Return how many workers load for one process. On a CPU there are none, since the model needs the cores."""
    if device.type == "cpu" or sys.platform != "linux":
        return 0
    processes_here = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    return min(_MOST_WORKERS, max(1, cores() // processes_here - 1))


def micro_batches(
    sample: Callable[[int], Any], phase: Phase, first_step: int, workers: int
) -> Iterator[Sequence[Sequence[Any]]]:
    """Return this process's micro-batches, step by step. The processes take consecutive shares of a step.

    Sample i depends on i alone, so workers, processes and a resumed run all see the same data.
    """
    share = phase.batch // processes.count()
    size = max(size for size in range(1, min(phase.micro_batch or share, share) + 1) if share % size == 0)
    parts = share // size
    share_starts = range(first_step * phase.batch + processes.rank() * share, phase.steps * phase.batch, phase.batch)
    indices = [
        list(range(start, start + size)) for first in share_starts for start in range(first, first + share, size)
    ]
    if not workers:
        return batched(([sample(index) for index in part] for part in indices), parts, strict=True)
    loader = DataLoader(
        _Samples(sample),
        batch_sampler=indices,
        collate_fn=list,
        num_workers=workers,
        multiprocessing_context="fork",
        prefetch_factor=max(2, math.ceil(parts / workers)),  # a whole step is taken at once
        worker_init_fn=partial(_follow_parent, os.getpid()),
    )
    # Slurm and Ctrl-C signal the workers too, but they must outlive the step that is about to be saved.
    # They inherit this mask, so no signal can reach one before it is ready.
    usual_mask = signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
    try:
        return batched(loader, parts, strict=True)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, usual_mask)


def _follow_parent(parent: int, worker_id: int) -> None:
    """End this worker when its parent signals it or is gone, and on no other's signal."""

    def watch() -> None:
        while os.getppid() == parent:
            received = signal.sigtimedwait(_STOP_SIGNALS, 0.5)
            if received is not None and received.si_pid == parent:
                break
        os._exit(0)

    threading.Thread(target=watch, daemon=True).start()
