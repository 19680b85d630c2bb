"""Fixed ways of taking part of a data set."""

from collections.abc import Callable, Sequence

import msgspec
import numpy as np

from bench.data.types import Splits
from bench.runtime.scales import TEST_LIMITS, Settings
from bench.runtime.seeds import derive
from bench.stages.run import Run
from darkbench_adapters.errors import InputError

_MOST_HELD_OUT = 300  # about the size of YouTube-VIS's validation set


def settings_for_real_data(run: Run) -> Settings:
    """Return the run's settings without the limits on test units, but for those that --set or the scale insists on."""
    if run.scale.limits_real_test_sets:
        return run.settings
    lifted = {limit: None for limit in TEST_LIMITS if limit not in run.overrides}
    return msgspec.structs.replace(run.settings, **lifted)


def evenly_spaced[Item](items: Sequence[Item], count: int | None) -> list[Item]:
    """Return at most `count` of the items, evenly spaced, or all of them for None."""
    kept = len(items) if count is None else min(count, len(items))
    return [items[index] for index in np.linspace(0, len(items) - 1, kept).round().astype(int)]


def held_out[Item](items: Sequence[Item], name: Callable[[Item], str], share: float = 0.25) -> Splits[list[Item]]:
    """Split training items into the rest and a held-out share of their scenes, chosen by their names alone."""

    def scene_of(item: Item) -> str:
        return name(item).removesuffix("_2")  # SDSD's second takes stay with the first

    shuffled = sorted(set(map(scene_of, items)), key=lambda scene: derive("held out", scene))
    if len(shuffled) < 2:
        raise InputError(f"One scene ({shuffled[0]}) cannot be split into a part to learn from and a part to test on.")
    count = min(max(1, round(share * len(shuffled))), _MOST_HELD_OUT)
    test_scenes = set(shuffled[:count])
    train = [item for item in items if scene_of(item) not in test_scenes]
    test = [item for item in items if scene_of(item) in test_scenes]
    return Splits(train, test)
