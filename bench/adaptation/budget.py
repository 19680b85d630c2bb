"""Fitting a recipe's steps into a number of minutes."""

import time
from pathlib import Path
from statistics import fmean
from typing import Any

import msgspec
from msgspec.structs import replace

from bench.runtime.threads import cores
from bench.stages.cache import Stage
from bench.stages.run import Run
from bench.synthesis.darkening import Darkening
from bench.tasks.task import Draw, Task
from bench.training.models import describe
from darkbench_adapters.errors import InputError
from darkbench_adapters.protocols import Recipe, Step

_FILE = "steps.json"
_TIMING_SHARE = 0.02  # of the minutes, spent on measuring a step
_MOST_TIMING_SECONDS = 20
_TRAINING_SHARE = 0.92  # of what is left; the rest is for checkpoints, saving and a machine that slows down


def _step_seconds(
    run: Run, task: Task[Any], step: Step[Any], data: Any, darkening: Darkening | None, seconds: float
) -> float:
    """Train a copy of the model for about that many seconds, and return the mean time of a step."""
    from bench.training.timing import timed_steps

    phase = run.phase(step.phase)

    def sample(number: int) -> Any:
        return task.sample(data, Draw(step.model, phase, run.seed, number, darkening if phase.dark else None))

    module = step.model.build(len(task.class_names(data)))
    step.model.initialise(module)
    return fmean(timed.seconds for timed in timed_steps(run, step.model, module, phase, sample, seconds))


def within_minutes(
    run: Run,
    task: Task[Any],
    recipe: Recipe[Any],
    bright: Stage[Any],
    darkening: Darkening | None,
    minutes: float,
    started: float,
) -> Recipe[Any]:
    """Return the recipe with all its phases made longer or shorter alike, to end `minutes` after the time `started`.

    The counts are stored, so that a stopped adaptation goes on with the same schedule.
    """

    def build(folder: Path) -> None:
        timing_seconds = min(_TIMING_SHARE * 60 * minutes, _MOST_TIMING_SECONDS) / len(recipe.steps)
        usual_seconds = sum(
            step.phase.steps * _step_seconds(run, task, step, bright.value, darkening, timing_seconds)
            for step in recipe.steps
        )
        spent = time.monotonic() - started
        if spent >= 60 * minutes:
            raise InputError(
                f"--minutes {minutes:g} is too short: reading the data and timing a step took {spent / 60:.1f}."
            )
        factor = _TRAINING_SHARE * (60 * minutes - spent) / usual_seconds
        counts = [max(1, int(factor * step.phase.steps)) for step in recipe.steps]
        (folder / _FILE).write_bytes(msgspec.json.encode(counts))

    def read(folder: Path) -> list[int]:
        return msgspec.json.decode((folder / _FILE).read_bytes(), type=list[int])

    settings = {
        "minutes": minutes,
        "steps": [(describe(step.model), run.phase(step.phase)) for step in recipe.steps],
        "darkening": darkening and darkening.settings,
        "machine": (run.device, cores(), run.settings.precision),
    }
    inputs = [bright, darkening.bank if darkening else None]
    counts = run.cache.stage("schedule", f"the steps that fit into {minutes:g} minutes", settings, inputs, build, read)
    steps = zip(recipe.steps, counts.value, strict=True)
    return replace(recipe, steps=tuple(Step(step.model, replace(step.phase, steps=count)) for step, count in steps))
