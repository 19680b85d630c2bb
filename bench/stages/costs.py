"""What a long stage costs, and how that is found out before it is built."""

from collections.abc import Callable
from typing import NamedTuple

from msgspec import Struct


class Cost(Struct, frozen=True):
    """What a whole stage takes on one machine, as estimated from a small part of it."""

    seconds: float
    stored_bytes: int = 0  # of its result in the cache
    frame_bytes: int = 0  # of the decoded frames that it keeps there, which stages of its sort share
    memory_bytes: int = 0
    gpu_memory_bytes: int = 0


class Work(NamedTuple):
    """A stage's way to tell its cost."""

    sort: str  # stages with the same one cost the same, such as one recipe under several synthesizers
    trial: Callable[[], Cost]  # does a little of the work, and needs no trained weights
