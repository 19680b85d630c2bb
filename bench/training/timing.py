"""Timing a phase's steps on this machine."""

from collections.abc import Callable, Sequence
from typing import Any

from torch import nn

from bench.runtime.devices import pick_device
from bench.stages.run import Run
from bench.training import loop
from bench.training.models import precision_for
from darkbench_adapters.phases import Phase
from darkbench_adapters.protocols import Learner

_LEAST_TIMED_STEPS = 2


def timed_steps(
    run: Run, learner: Learner[Any], module: nn.Module, phase: Phase, sample: Callable[[int], Any], seconds: float
) -> list[loop.StepTime]:
    """Train the module for about that many seconds, and return the time of each step that counts."""
    timed: list[loop.StepTime] = []

    def has_enough(times: Sequence[loop.StepTime]) -> bool:
        timed[:] = times[1:] or times  # the first step starts the workers and loads kernels
        return len(times) > _LEAST_TIMED_STEPS and sum(step.seconds for step in timed) >= seconds

    loop.train(
        learner,
        module,
        phase,
        sample,
        seed=run.seed,
        device=pick_device(run.device),
        precision=precision_for(run, learner),
        resume=None,
        until=has_enough,
    )
    return timed
