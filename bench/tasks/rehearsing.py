"""Timing a little of a prediction or a scoring, with untrained weights, to tell the cost of the whole."""

import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from bench.data.types import scenes_in
from bench.stages.cache import Stage, with_ancestors
from bench.stages.costs import Cost
from bench.stages.run import Run
from bench.tasks.task import Inference, Scoring, Task
from bench.training.models import TrainedModel

_TRIAL_SECONDS = 2


def undarkened[Data](test: Stage[Data]) -> Stage[Data]:
    """Return the test set as it was before any darkening, which might need a trained estimator."""
    while test.kind == "footage" or any(stage.kind == "train" for stage in with_ancestors([test])):
        test = test.inputs[0]
    return test


def _frame_counts(data: Any) -> list[int]:
    return [scene.sides[0].length for scene in scenes_in(data)]


def prediction_cost[Data](
    run: Run, task: Task[Data], model: TrainedModel[Any], data: Data, inference: Inference
) -> Cost:
    """Predict the shortest units for a few seconds, and return the cost of all frames."""
    units = task.units(data)
    lengths = _frame_counts(data)
    shortest_first = sorted(range(len(units)), key=lengths.__getitem__)
    untrained = replace(model, weights=None, parts={})
    with untrained.running(run) as (module, _), TemporaryDirectory(prefix="darkbench-") as scratch:

        def predict(place: int) -> int:
            """Predict and save one unit, and return the size of its result."""
            with TemporaryDirectory(dir=scratch) as folder:
                (unit,) = task.load(data, [units[place]], inference)
                task.save([(0, task.predict(model.adapter, module, data, unit, inference))], Path(folder))
                return sum(file.stat().st_size for file in Path(folder).rglob("*") if file.is_file())

        predict(shortest_first[0])  # the first call loads kernels
        start = time.monotonic()
        frames = 0
        stored_bytes = 0
        for place in shortest_first:
            stored_bytes += predict(place)
            frames += lengths[place]
            if time.monotonic() - start >= _TRIAL_SECONDS:
                break
        factor = sum(lengths) / frames
        return Cost(factor * (time.monotonic() - start), round(factor * stored_bytes))


def scoring_cost[Data](task: Task[Data], data: Data, scoring: Scoring) -> Cost:
    """Score one frame, and return the cost of all frames."""
    assert task.score_one_frame is not None
    task.score_one_frame(data, scoring)  # the first call loads the network
    start = time.monotonic()
    task.score_one_frame(data, scoring)
    return Cost((time.monotonic() - start) * sum(_frame_counts(data)))
