"""Saying which device a run uses, before it starts."""

import os
from collections.abc import Callable

from bench.runtime import processes
from bench.runtime.progress import say
from darkbench_adapters.errors import InputError
from darkbench_adapters.gpus import Gpus, find_gpus


def announce_device(
    device: str | None, *, expects_gpu: bool = False, every_gpu: bool = False, find: Callable[[], Gpus] = find_gpus
) -> None:
    """Print the device, and why a GPU that is there goes unused.

    With `expects_gpu` the CPU is refused, unless `device` names it. `every_gpu` is for jobs that take one GPU each.
    """
    if device is not None and not device.startswith("cuda"):
        say(f"Device: {device}")
        return
    names, problem = find()
    if not names:
        if expects_gpu:
            raise InputError(
                f"This scale is meant for a GPU. {problem or 'PyTorch finds none here.'} "
                "To run on the CPU all the same, add --device cpu."
            )
        say(f"Device: cpu. {problem}" if problem else "Device: cpu")
        return
    number = (device or "").partition(":")[2]
    if problem and not number:  # a GPU that was named has passed a test already
        raise InputError(f"{problem} To run on the CPU, add --device cpu.")
    local_processes = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    if local_processes > len(names):
        raise InputError(
            f"{local_processes} processes need a GPU each, and this machine has {len(names)}. "
            "Start fewer, or add --device cpu."
        )
    used = [int(number)] if number else range(len(names) if every_gpu else local_processes)
    total = f", in {processes.count()} processes" if processes.count() > 1 else ""
    say(f"Device: {', '.join(f'cuda:{index} ({names[index]})' for index in used)}{total}")
