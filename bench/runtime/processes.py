"""Agreement between the processes of `torchrun` or `accelerate launch`. With one, all of this is free."""

import os
from datetime import timedelta
from functools import cache
from typing import Any

from darkbench_adapters.errors import InputError


def count() -> int:
    """Return the number of processes in the launcher's group, which is 1 without a launcher."""
    return int(os.environ.get("WORLD_SIZE", 1))


def rank() -> int:
    """Return this process's number in the group, from 0."""
    return int(os.environ.get("RANK", 0)) if count() > 1 else 0


def is_main() -> bool:
    """Return whether this is the process that prints and writes."""
    return rank() == 0


def launched() -> bool:
    """Return whether a launcher started this process as one of a group, even a group of one."""
    return count() > 1 or "LOCAL_RANK" in os.environ


def obey_device(device: str | None) -> None:
    """Make a launcher's group use the user's --device, or refuse it. Call this before the processes first meet."""
    if not launched() or device in (None, "cuda"):
        return
    if device != "cpu":
        raise InputError(
            f"--device {device}: under a launcher each process takes a GPU of its own, so give cpu or cuda. "
            "Choose the GPUs with CUDA_VISIBLE_DEVICES."
        )
    from accelerate import PartialState

    if PartialState(cpu=True).device.type != "cpu":
        raise InputError("--device cpu: the processes are on GPUs already. Hide those with CUDA_VISIBLE_DEVICES=''.")


@cache
def _group() -> Any:
    """Return the process group through which Python objects are exchanged, joining it on first use."""
    import torch
    from accelerate import PartialState
    from accelerate.utils import parse_flag_from_env

    PartialState(cpu=parse_flag_from_env("ACCELERATE_USE_CPU") or not torch.cuda.is_available())
    # The others wait here while the main process works alone, which can take hours.
    return torch.distributed.new_group(backend="gloo", timeout=timedelta(days=7))


def gather[Value](value: Value) -> list[Value]:
    """Return every process's value, in the order of their ranks. Each waits until all have called this."""
    if count() == 1:
        return [value]
    import torch

    values = [value] * count()
    torch.distributed.all_gather_object(values, value, group=_group())
    return values


def share[Value](items: list[Value]) -> list[Value]:
    """Return this process's part of the items. Nothing is padded, so each item is done exactly once."""
    return items[rank() :: count()]
