"""Timing a phase's steps on this machine."""

import math
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Any

from torch import nn

from bench.runtime.devices import pick_device
from bench.stages.costs import Cost
from bench.stages.run import Run
from bench.training import loop
from bench.training.models import precision_for
from darkbench_adapters.phases import Phase
from darkbench_adapters.protocols import Learner

_LEAST_TIMED_STEPS = 2
_CPU_SECONDS = 2
_GPU_SECONDS = 8  # longer, since the loaders' workers start with a lead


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


def training_cost(
    run: Run, learner: Learner[Any], module: nn.Module, phase: Phase, sample: Callable[[int], Any]
) -> Cost:
    """Train the module for a few seconds, and return the cost of the whole phase."""
    on_cpu = pick_device(run.device).type == "cpu"

    def first_batch_again(number: int) -> Any:
        return sample(number % phase.batch)

    # A CPU's training decodes in its own thread, and mostly meets frames that it has decoded before.
    timed = timed_steps(
        run, learner, module, phase, first_batch_again if on_cpu else sample, _CPU_SECONDS if on_cpu else _GPU_SECONDS
    )
    loading_steps = min(phase.steps, (phase.distinct_samples or math.inf) / phase.batch)
    loading = loading_steps * fmean(step.data_wait for step in timed)
    computing = phase.steps * fmean(step.seconds - step.data_wait for step in timed)
    return Cost(loading + computing, sum(tensor.nbytes for tensor in module.state_dict().values()))
