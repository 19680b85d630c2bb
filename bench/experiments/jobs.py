"""Building independent stages in other processes, and in what order."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol

from bench.media.footage import forget_large_frames
from bench.stages.cache import Stage, with_ancestors

Stages = Callable[[], Sequence[Stage[Any]]]  # declares the tables again in another process, so it must pickle

COSTS = {"train": 8, "predict": 1, "enhance": 1}  # roughly, of the kinds of stage that run a model
_declared: dict[str, Stage[Any]] = {}  # in a job's own process


class Job(Protocol):
    def done(self) -> bool: ...

    def exception(self) -> BaseException | None: ...


def build_one(stages: Stages, key: str, folder: Path) -> None:
    if not _declared:
        os.chdir(folder)
        _declared.update((stage.key, stage) for stage in with_ancestors(stages()))
    if key not in _declared:
        raise RuntimeError("The data or the settings changed after the run began.")
    _declared[key].cache.ensure(_declared[key])
    forget_large_frames()


def missing_for(stages: Sequence[Stage[Any]], found: dict[str, Stage[Any]], seen: set[str]) -> dict[str, Stage[Any]]:
    """What must still be built for these, each after all that it needs."""
    for stage in stages:
        if stage.key not in seen:
            seen.add(stage.key)
            if stage.build is None or not stage.cache.stored(stage):
                missing_for(stage.inputs, found, seen)
                found[stage.key] = stage
    return found


def schedule(
    missing: dict[str, Stage[Any]], chosen: set[str], submit: Callable[[Stage[Any]], Job | None], poll: float
) -> Iterator[tuple[Stage[Any], BaseException | None]]:
    """Start each chosen stage once those before it are done, the longest chains first. `submit` gives None if full."""
    before = {key: set(missing) & {needed.key for needed in stage.inputs} for key, stage in missing.items()}
    after = dict.fromkeys(missing, 0)
    for key, stage in reversed(missing.items()):
        after[key] += COSTS.get(stage.kind, 0)
        after.update({needed: max(after[needed], after[key]) for needed in before[key]})
    for key in missing:
        before[key] |= {earlier for needed in before[key] for earlier in before[needed]}
    waiting, running = sorted((key for key in missing if key in chosen), key=lambda key: -after[key]), dict[str, Job]()
    while waiting or running:
        for key in [key for key in waiting if before[key].isdisjoint([*waiting, *running])]:
            if (job := submit(missing[key])) is None:
                break
            waiting.remove(key)
            running[key] = job
        time.sleep(poll)
        for key in [key for key, job in running.items() if job.done()]:
            if (error := running.pop(key).exception()) is not None:
                waiting = [later for later in waiting if key not in before[later]]
            yield missing[key], error
