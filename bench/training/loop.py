"""The one training loop, for every kind of model, on one process or many."""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from bench.runtime import processes
from bench.runtime.devices import autocast, conditions, make_accelerator, place, seed_generators
from bench.runtime.progress import track
from bench.runtime.seeds import derive
from bench.training import loader
from bench.training.batch_norm import sound_batch_norm_gradients
from bench.training.checkpoint import Checkpoint, curves, held_signals
from bench.training.optimiser import make_optimiser, rate_factor
from darkbench_adapters.phases import Phase
from darkbench_adapters.protocols import Learner, Remembering, SplitLearner


class _MicroBatch:
    """Some samples of a step. As a plain class, it keeps PyTorch from looking for tensors inside, and from copying."""

    def __init__(self, samples: Sequence[Any], outlines: Sequence[Any]) -> None:
        self.samples = samples
        self.outlines = outlines  # one for each sample of the whole step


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
        return {name: mean.float() * (len(batch.samples) / len(batch.outlines)) for name, mean in means.items()}


def _outlines(learner: Learner[Any], share: Sequence[Sequence[Any]], batch_size: int) -> list[Any]:
    """Return the outline of every sample of the step, from all processes."""
    if not isinstance(learner, SplitLearner):
        return [None] * batch_size
    outlines = [learner.outline(sample) for samples in share for sample in samples]
    return [outline for of_process in processes.gather(outlines) for outline in of_process]


def _summed(parts: Iterable[dict[str, float]]) -> dict[str, float]:
    totals: dict[str, float] = {}
    for part in parts:
        for name, value in part.items():
            totals[name] = totals.get(name, 0.0) + value
    return totals


def train(
    learner: Learner[Any],
    module: nn.Module,
    phase: Phase,
    sample: Callable[[int], Any],
    *,
    seed: int,
    device: torch.device,
    precision: str,
    resume: Path,
    events: Path | None = None,
) -> dict[str, Any]:
    """Train the module in place, saving to and continuing from `resume`. Returns notes for the record."""
    accelerator = make_accelerator()
    if processes.count() > 1 and device.type == "cuda":
        module = nn.SyncBatchNorm.convert_sync_batchnorm(module)
    place(module, device, learner).train()
    optimiser = make_optimiser(module, phase)
    checkpoint = Checkpoint(resume, module, optimiser)
    curve = checkpoint.restore()
    resumed = {"resumed_at_step": len(curve)} if curve else {}  # the stage's seconds then cover only the rest
    objective = accelerator.prepare(_Objective(learner, module))
    shares = loader.micro_batches(sample, phase, len(curve), loader.worker_count(device))
    waited = 0.0
    start = time.monotonic()

    def gradients(step: int) -> dict[str, float]:
        """Compute the gradient of the whole step's loss, and return the terms of that loss."""
        nonlocal waited
        asked = time.monotonic()
        share = next(shares)
        waited += time.monotonic() - asked
        outlines = _outlines(learner, share, phase.batch)
        parts = []
        for part, samples in enumerate(share):
            seed_generators(derive(seed, phase.name, step, processes.rank() * len(share) + part))
            with accelerator.no_sync(objective) if part < len(share) - 1 else nullcontext():
                with autocast(device, precision):
                    terms = objective(_MicroBatch(samples, outlines), step / phase.steps)
                values = torch.stack([term.float() for term in terms.values()])
                accelerator.backward(values.sum() * processes.count())  # the processes' gradients are averaged
            parts.append(dict(zip(terms, values.tolist(), strict=True)))
        if isinstance(learner, Remembering):
            seed_generators(derive(seed, phase.name, step, "memory"))
            learner.end_step(module, processes.gather)
        return _summed(processes.gather(_summed(parts)))

    with held_signals() as release, curves(events, len(curve)) as log, sound_batch_norm_gradients(module):
        for step in track(range(len(curve), phase.steps), phase.name, phase.steps, done=len(curve)):
            for group in optimiser.param_groups:
                group["lr"] = group["full_rate"] * rate_factor(phase, step)
            if not math.isfinite(sum((totals := gradients(step)).values())):
                raise FloatingPointError(f"The loss is not finite at step {step} of {phase.name}: {totals}.")
            if phase.clip_norm is not None:
                nn.utils.clip_grad_norm_(module.parameters(), phase.clip_norm, foreach=True)
            optimiser.step()
            optimiser.zero_grad()
            curve.append(totals)
            terms = {f"loss/{name}": value for name, value in totals.items()}
            log(step, terms | {"loss/total": sum(totals.values()), "rate": phase.rate * rate_factor(phase, step)})
            checkpoint.save(curve)
            release(lambda: checkpoint.save(curve, now=True))
    if not all(parameter.isfinite().all() for parameter in module.parameters()):
        raise FloatingPointError(f"The weights are not finite after the last step of {phase.name}.")

    accelerator.free_memory()
    last = curve[-max(1, len(curve) // 10) :]
    return {
        **conditions(device, precision),
        **resumed,
        "final_losses": {name: round(sum(step.get(name, 0) for step in last) / len(last), 4) for name in last[-1]},
        "data_wait_share": round(waited / (time.monotonic() - start), 3),
    }
