"""The one training loop, for every kind of model, on one process or many."""

import math
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from adapters.phases import Phase
from adapters.protocols import Learner
from bench import processes
from bench.pipeline.checkpoint import Checkpoint, curves, held_signals
from bench.pipeline.devices import autocast, conditions, make_accelerator, place, seed_generators
from bench.pipeline.optimiser import make_optimiser, rate_factor
from bench.progress import track
from bench.seeds import derive
from bench.threads import cores


class _Objective(nn.Module):
    """The loss as a forward pass, which is what distributed training hooks into."""

    def __init__(self, learner: Learner[Any], module: nn.Module) -> None:
        super().__init__()
        self.learner, self.module = learner, module

    def forward(self, batch: _Opaque, progress: float) -> dict[str, Tensor]:
        return self.learner.losses(self.module, batch.samples, progress)


class _Opaque:
    """Keeps PyTorch from looking for tensors inside a batch, and from copying it."""

    def __init__(self, samples: Sequence[Any]) -> None:
        self.samples = samples


class _Samples(Dataset[Any]):
    def __init__(self, sample: Callable[[int], Any]) -> None:
        self.sample = sample

    def __getitem__(self, index: int) -> Any:
        return self.sample(index)


def _micro_batches(phase: Phase) -> tuple[int, int]:
    """How many parts a process splits its share of a step into, and their size."""
    share = phase.batch // processes.count()
    size = max(size for size in range(1, min(phase.micro_batch or share, share) + 1) if share % size == 0)
    return share // size, size


def _batches(sample: Callable[[int], Any], phase: Phase, first_step: int, device: torch.device) -> Iterator[_Opaque]:
    """Sample i depends on i alone, so workers, processes and a resumed run all see the same data."""
    size = _micro_batches(phase)[1]
    starts = range(
        first_step * phase.batch + processes.rank() * size, phase.steps * phase.batch, size * processes.count()
    )
    # On a CPU the model needs the cores itself.
    local = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    workers = min(8, max(1, cores() // local - 1)) if device.type != "cpu" and sys.platform == "linux" else 0
    loader = DataLoader(
        _Samples(sample),
        batch_sampler=[list(range(start, start + size)) for start in starts],
        collate_fn=_Opaque,
        num_workers=workers,
        multiprocessing_context="fork" if workers else None,
    )
    return iter(loader)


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
    accelerator, parts = make_accelerator(), _micro_batches(phase)[0]
    if processes.count() > 1 and device.type == "cuda":
        module = nn.SyncBatchNorm.convert_sync_batchnorm(module)
    place(module, device, learner).train()
    optimiser = make_optimiser(module, phase)
    checkpoint = Checkpoint(resume, module, optimiser)
    curve = checkpoint.restore()
    resumed = {"resumed_at_step": len(curve)} if curve else {}  # the stage's seconds then cover only the rest
    objective, batches = accelerator.prepare(_Objective(learner, module)), _batches(sample, phase, len(curve), device)
    waited, start = 0.0, time.monotonic()

    def gradients(step: int) -> dict[str, float]:
        nonlocal waited
        totals: dict[str, float] = {}
        for part in range(parts):
            asked = time.monotonic()
            batch = next(batches)
            waited += time.monotonic() - asked
            seed_generators(derive(seed, phase.name, step, part * processes.count() + processes.rank()))
            with accelerator.no_sync(objective) if part < parts - 1 else nullcontext():
                with autocast(device, precision):
                    terms = objective(batch, step / phase.steps)
                values = torch.stack([term.float() for term in terms.values()]) / parts
                accelerator.backward(values.sum())
            totals = {name: totals.get(name, 0.0) + value for name, value in zip(terms, values.tolist(), strict=True)}
        return totals

    with held_signals() as release, curves(events, len(curve)) as log:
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
