"""Which samples a process gets in each step, and the workers that load them."""

import math
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import batched
from typing import Any

import torch
from torch.utils.data import DataLoader, Dataset

from bench.runtime import processes
from bench.runtime.threads import cores
from bench.training.signals import STOP_SIGNALS
from darkbench_adapters.phases import Phase

_MOST_WORKERS = 8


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
    if phase.distinct_samples:
        sample = _in_turn(cache(sample), phase.distinct_samples)
    samples_per_process = phase.batch // processes.count()
    micro_batch_size = _largest_divisor(samples_per_process, at_most=phase.micro_batch or samples_per_process)
    micro_batches_per_step = samples_per_process // micro_batch_size
    batch_indices = []  # the samples of each micro-batch
    for step in range(first_step, phase.steps):
        first = step * phase.batch + processes.rank() * samples_per_process
        for start in range(first, first + samples_per_process, micro_batch_size):
            batch_indices.append(list(range(start, start + micro_batch_size)))
    if not workers:
        loaded = ([sample(index) for index in indices] for indices in batch_indices)
        return batched(loaded, micro_batches_per_step, strict=True)
    loader = DataLoader(
        _Samples(sample),
        batch_sampler=batch_indices,
        collate_fn=list,
        num_workers=workers,
        multiprocessing_context="fork",
        prefetch_factor=max(2, math.ceil(micro_batches_per_step / workers)),  # a whole step is taken at once
        worker_init_fn=partial(_follow_parent, os.getpid()),
    )
    # Slurm and Ctrl-C signal the workers too, but they must outlive the step that is about to be saved.
    # They inherit this mask, so no signal can reach one before it is ready.
    original_mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        return batched(loader, micro_batches_per_step, strict=True)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, original_mask)


def _in_turn(sample: Callable[[int], Any], count: int) -> Callable[[int], Any]:
    return lambda index: sample(index % count)


def _largest_divisor(number: int, at_most: int) -> int:
    return max(divisor for divisor in range(1, min(at_most, number) + 1) if number % divisor == 0)


def _follow_parent(parent: int, worker_id: int) -> None:
    """End this worker when its parent signals it or is gone, and on no other's signal."""

    def watch() -> None:
        while os.getppid() == parent:
            received = signal.sigtimedwait(STOP_SIGNALS, 0.5)
            if received is not None and received.si_pid == parent:
                break
        os._exit(0)

    threading.Thread(target=watch, daemon=True).start()
