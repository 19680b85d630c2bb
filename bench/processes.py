"""Agreement between the processes of `torchrun` or `accelerate launch`. With one, all of this is free."""

import os
from datetime import timedelta
from functools import cache
from typing import Any


def count() -> int:
    return int(os.environ.get("WORLD_SIZE", 1))


def rank() -> int:
    return int(os.environ.get("RANK", 0)) if count() > 1 else 0


def is_main() -> bool:
    return rank() == 0


@cache
def _group() -> Any:
    import torch
    from accelerate import PartialState

    PartialState(cpu=not torch.cuda.is_available())
    # The others wait here while the main process works alone, which can take hours.
    return torch.distributed.new_group(backend="gloo", timeout=timedelta(days=7))


def gather[Value](value: Value) -> list[Value]:
    """Every process's value, in the order of their ranks. It is also a barrier."""
    if count() == 1:
        return [value]
    import torch

    values = [value] * count()
    torch.distributed.all_gather_object(values, value, group=_group())
    return values


def share[Value](items: list[Value]) -> list[Value]:
    """This process's part of the items. Nothing is padded, so each item is done exactly once."""
    return items[rank() :: count()]
