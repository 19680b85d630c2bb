"""The one training loop, for every kind of model, on one process or many."""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from bench.runtime import processes
from bench.runtime.devices import autocast, conditions, make_accelerator, move_to_device, seed_generators
from bench.runtime.progress import track
from bench.runtime.seeds import derive
from bench.training import loader
from bench.training.averaging import WeightAverage
from bench.training.batch_norm import sound_batch_norm_gradients
from bench.training.checkpoint import Checkpoint, Curve
from bench.training.curves import curve_logger
from bench.training.optimiser import make_optimiser, rate_factor
from bench.training.signals import deferred_stop_signals
from darkbench_adapters.phases import Phase
from darkbench_adapters.protocols import Learner, Remembering, SplitLearner


class StepTime(NamedTuple):
    """How long one step took, and how much of that it waited for its samples, in seconds."""

    seconds: float
    data_wait: float


class _MicroBatch:
    """Some samples of a step. As a plain class, it keeps PyTorch from looking for tensors inside, and from copying."""

    def __init__(self, samples: Sequence[Any], outlines: Sequence[Any]) -> None:
        self.samples = samples
        self.outlines = outlines  # for each sample of the step, what a `SplitLearner` must know of it


class _Objective(nn.Module):
    """A micro-batch's part of the step's loss, as a forward pass, which is what distributed training hooks into."""

    def __init__(self, learner: Learner[Any], module: nn.Module) -> None:
        super().__init__()
        self.learner = learner
        self.module = module

    def forward(self, batch: _MicroBatch, progress: float) -> dict[str, Tensor]:
        try:
            if isinstance(self.learner, SplitLearner):
                return self.learner.losses(self.module, batch.samples, progress, batch.outlines)
            means = self.learner.losses(self.module, batch.samples, progress)
        except FloatingPointError as error:
            # The other processes wait for this one's backward pass, so it goes on, and all stop after the step.
            weight = next(parameter for parameter in self.module.parameters() if parameter.requires_grad)
            return {str(error): math.nan * weight.sum()}
        share_of_step = len(batch.samples) / len(batch.outlines)
        return {name: mean.float() * share_of_step for name, mean in means.items()}


def _outlines(learner: Learner[Any], micro_batches: Sequence[Sequence[Any]], batch_size: int) -> list[Any]:
    """Return the outline of every sample of the step, from all processes."""
    if not isinstance(learner, SplitLearner):
        return [None] * batch_size
    outlines = [learner.outline(sample) for samples in micro_batches for sample in samples]
    return [outline for of_process in processes.gather(outlines) for outline in of_process]


def _summed(parts: Iterable[dict[str, float]]) -> dict[str, float]:
    """Return the sum of each loss term over the parts."""
    totals: dict[str, float] = {}
    for part in parts:
        for name, value in part.items():
            totals[name] = totals.get(name, 0.0) + value
    return totals


def _final_losses(curve: Curve) -> dict[str, float]:
    """Return the mean of each loss term over the last tenth of the steps."""
    last_steps = curve[-max(1, len(curve) // 10) :]
    return {
        name: round(sum(losses.get(name, 0) for losses in last_steps) / len(last_steps), 4) for name in last_steps[-1]
    }


def train(
    learner: Learner[Any],
    module: nn.Module,
    phase: Phase,
    sample: Callable[[int], Any],
    *,
    seed: int,
    device: torch.device,
    precision: str,
    resume: Path | None,
    events: Path | None = None,
    until: Callable[[Sequence[StepTime]], bool] = lambda times: False,
) -> dict[str, Any]:
    """Train the module in place through one phase, and return notes for the record.

    `sample(index)` makes the phase's sample of that number. `resume` is the checkpoint file, from which a stopped
    training goes on, and `events` is the folder for TensorBoard's curves. `until` can end the phase early.
    """
    accelerator = make_accelerator()
    if processes.count() > 1 and device.type == "cuda":
        module = nn.SyncBatchNorm.convert_sync_batchnorm(module)
    move_to_device(module, device, learner).train()
    optimiser = make_optimiser(module, phase)
    average = WeightAverage(module, phase)
    checkpoint = Checkpoint(resume, module, optimiser, average.mean)
    curve = checkpoint.restore()
    first_step = len(curve)
    objective = accelerator.prepare(_Objective(learner, module))
    batches_by_step = loader.micro_batches(sample, phase, first_step, loader.worker_count(device))
    times: list[StepTime] = []
    start = time.monotonic()

    def accumulate_gradients(step: int, micro_batches: Sequence[Sequence[Any]]) -> dict[str, float]:
        """Compute the gradient of the step's loss over all processes, and return the terms of that loss."""
        outlines = _outlines(learner, micro_batches, phase.batch)
        micro_batch_losses = []
        for number, samples in enumerate(micro_batches):
            number_in_step = processes.rank() * len(micro_batches) + number
            seed_generators(derive(seed, phase.name, step, number_in_step))
            is_last = number == len(micro_batches) - 1
            with nullcontext() if is_last else accelerator.no_sync(objective):
                with autocast(device, precision):
                    terms = objective(_MicroBatch(samples, outlines), step / phase.steps)
                values = torch.stack([term.float() for term in terms.values()])
                accelerator.backward(values.sum() * processes.count())  # the processes' gradients are averaged
            micro_batch_losses.append(dict(zip(terms, values.tolist(), strict=True)))
        if isinstance(learner, Remembering):
            seed_generators(derive(seed, phase.name, step, "memory"))
            learner.end_step(module, processes.gather)
        return _summed(processes.gather(_summed(micro_batch_losses)))

    with (
        deferred_stop_signals() as stop_if_signalled,
        curve_logger(events, first_step) as log,
        sound_batch_norm_gradients(module),
    ):
        for step in track(range(first_step, phase.steps), phase.name, phase.steps, done=first_step):
            factor = rate_factor(phase, step)
            for group in optimiser.param_groups:
                group["lr"] = group["full_rate"] * factor

            step_start = time.monotonic()
            micro_batches = next(batches_by_step)
            data_wait = time.monotonic() - step_start

            losses = accumulate_gradients(step, micro_batches)
            del micro_batches  # or two steps' samples would be in memory while the next are loaded
            total_loss = sum(losses.values())
            if not math.isfinite(total_loss):
                raise FloatingPointError(f"The loss is not finite at step {step} of {phase.name}: {losses}.")
            if phase.clip_norm is not None:
                nn.utils.clip_grad_norm_(module.parameters(), phase.clip_norm, foreach=True)
            optimiser.step()
            optimiser.zero_grad()
            average.update(step)

            curve.append(losses)
            logged_losses = {f"loss/{name}": value for name, value in losses.items()}
            log(step, logged_losses | {"loss/total": total_loss, "rate": phase.rate * factor})
            checkpoint.save(curve)
            stop_if_signalled(lambda: checkpoint.save(curve, now=True))
            times.append(StepTime(time.monotonic() - step_start, data_wait))
            if until(times):
                break
    average.apply()
    if not all(parameter.isfinite().all() for parameter in module.parameters()):
        raise FloatingPointError(f"The weights are not finite after the last step of {phase.name}.")

    accelerator.free_memory()
    notes: dict[str, Any] = dict(conditions(device, precision))
    if first_step:
        notes["resumed_at_step"] = first_step  # the stage's seconds then cover only the rest
    notes["final_losses"] = _final_losses(curve)
    notes["data_wait_share"] = round(sum(step.data_wait for step in times) / (time.monotonic() - start), 3)
    return notes
