"""Building independent stages in other processes, and in what order."""

import os
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from bench.media.footage import forget_large_frames
from bench.stages.cache import Stage, with_ancestors

Stages = Callable[[], Sequence[Stage[Any]]]  # declares the tables again in another process, so it must pickle

COSTS = {"train": 8, "predict": 1}  # rough relative costs of the kinds of stage that run a model
_declared: dict[str, Stage[Any]] = {}  # by key; filled only in a job's process, by its first stage


class Job(Protocol):
    """One stage that another process is building: a Future, or a submitit job."""

    def done(self) -> bool:
        """Return whether the job has ended, well or badly."""

    def exception(self) -> BaseException | None:
        """Return the error that ended the job, or None if it succeeded."""


def build_one(stages: Stages, key: str, folder: Path) -> None:
    """Build the stage with this key in a job's process. `folder` is the working folder of the run."""
    if not _declared:
        os.chdir(folder)
        _declared.update((stage.key, stage) for stage in with_ancestors(stages()))
    if key not in _declared:
        raise RuntimeError("The data or the settings changed after the run began.")
    stage = _declared[key]
    stage.cache.ensure(stage)
    forget_large_frames()


def missing_stages(stages: Sequence[Stage[Any]]) -> dict[str, Stage[Any]]:
    """Return what must still be built for these stages, by key. Each comes after all of its inputs."""
    return _add_missing(stages, {}, set())


def _add_missing(stages: Sequence[Stage[Any]], found: dict[str, Stage[Any]], seen: set[str]) -> dict[str, Stage[Any]]:
    """Add to `found` the missing stages behind these, depth first, and return it. Keys in `seen` are skipped."""
    for stage in stages:
        if stage.key in seen:
            continue
        seen.add(stage.key)
        if stage.build is None or not stage.cache.stored(stage):
            _add_missing(stage.inputs, found, seen)
            found[stage.key] = stage
    return found


def _ancestors(missing: Mapping[str, Stage[Any]]) -> dict[str, set[str]]:
    """Return, for each missing stage, the keys of all the missing stages that must be built before it."""
    ancestors: dict[str, set[str]] = {}
    for key, stage in missing.items():
        ancestors[key] = set()
        for source in stage.inputs:
            if source.key in missing:
                ancestors[key] |= {source.key, *ancestors[source.key]}
    return ancestors


def rough_cost(stage: Stage[Any]) -> float:
    """Return a stage's cost as its kind suggests, relative to a prediction."""
    return COSTS.get(stage.kind, 0)


def chain_costs(missing: Mapping[str, Stage[Any]], cost: Callable[[Stage[Any]], float]) -> dict[str, float]:
    """Return, for each missing stage, the cost of the costliest chain of stages that starts with it."""
    costs = dict.fromkeys(missing, 0.0)
    for key, stage in reversed(list(missing.items())):
        costs[key] += cost(stage)
        for source in stage.inputs:
            if source.key in missing:
                costs[source.key] = max(costs[source.key], costs[key])
    return costs


def schedule(
    missing: dict[str, Stage[Any]],
    chosen: set[str],
    submit: Callable[[Stage[Any]], Job | None],
    poll_seconds: float,
    groups: Sequence[Collection[str]] = (),
) -> Iterator[tuple[Stage[Any], BaseException | None]]:
    """Run the chosen stages as jobs, and yield each stage with its error, or None, as it ends.

    A stage starts once those that it needs are done: those of earlier `groups` of keys first, and then the costliest
    chains. One that needs a failed stage never starts. `submit` returns None while it has no room for another job.
    """
    ancestors = _ancestors(missing)
    costs = chain_costs(missing, rough_cost)

    def priority(key: str) -> tuple[list[bool], float]:
        return [key not in group for group in groups], -costs[key]

    waiting = sorted((key for key in missing if key in chosen), key=priority)
    running: dict[str, Job] = {}
    while waiting or running:
        unfinished = {*waiting, *running}
        ready = [key for key in waiting if ancestors[key].isdisjoint(unfinished)]
        for key in ready:
            job = submit(missing[key])
            if job is None:
                break
            waiting.remove(key)
            running[key] = job
        time.sleep(poll_seconds)
        ended = [key for key, job in running.items() if job.done()]
        for key in ended:
            error = running.pop(key).exception()
            if error is not None:
                waiting = [later for later in waiting if key not in ancestors[later]]
            yield missing[key], error
