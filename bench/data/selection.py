"""Fixed ways of taking part of a data set."""

from collections.abc import Callable, Sequence

import numpy as np

from bench.data.types import Splits
from bench.runtime.seeds import derive
from darkbench_adapters.errors import InputError

_MOST_HELD_OUT = 300  # about the size of YouTube-VIS's validation set


def evenly_spaced[Item](items: Sequence[Item], count: int | None) -> list[Item]:
    """At most `count` of the items, evenly spaced."""
    kept = len(items) if count is None else min(count, len(items))
    return [items[index] for index in np.linspace(0, len(items) - 1, kept).round().astype(int)]


def held_out[Item](items: Sequence[Item], name: Callable[[Item], str], share: float = 0.25) -> Splits[list[Item]]:
    """A fixed part of the training scenes, chosen by their names alone."""

    def scene(item: Item) -> str:
        return name(item).removesuffix("_2")  # SDSD's second takes stay with the first

    ranked = sorted(set(map(scene, items)), key=lambda own: derive("held out", own))
    if len(ranked) < 2:
        raise InputError(f"One scene ({ranked[0]}) cannot be split into a part to learn from and a part to test on.")
    held = set(ranked[: min(max(1, round(share * len(ranked))), _MOST_HELD_OUT)])
    return Splits([item for item in items if scene(item) not in held], [item for item in items if scene(item) in held])
