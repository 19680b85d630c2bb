"""Running each workload on a device, and what comes of it."""

import gc
import math
import time
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

import psutil
import torch
from msgspec import Struct
from torch import nn

from bench.checks.device import agreement
from bench.checks.device.footage import REAL_SIZES, SMALL_SIZES, write_footages
from bench.checks.device.workloads import Workload, choose, usual_models, workloads
from bench.data.embedded.scenes import CLASSES
from bench.runtime import devices
from bench.runtime.progress import say
from bench.stages.run import Run
from bench.training.models import precision_for
from bench.training.timing import timed_steps
from darkbench_adapters.errors import as_out_of_memory
from darkbench_adapters.weights.pretrained import WeightsUnavailable

# Relative errors in float32. A gradient gets more room, since a ReLU or a sampled point may fall the other way.
FORWARD_TOLERANCE = 1e-3
GRADIENT_TOLERANCE = 2e-2
_GIBIBYTE = 2**30


class Measured(Struct):
    """The outcome of one workload. A figure is None where it does not apply, or a failure came first."""

    model: str
    phase: str | None
    result: Literal["ok", "failed", "skipped"] = "ok"
    cause: str = ""
    batch: int | None = None
    steps_per_second: float | None = None
    data_wait_share: float | None = None
    hours: float | None = None  # for the whole phase, at that speed
    peak_gib: float | None = None
    frames_per_second: float | None = None
    inference_error: float | None = None
    loss_error: float | None = None
    gradient_error: float | None = None
    mixed_loss_error: float | None = None


def _compare(run: Run, workload: Workload, module: nn.Module, device: torch.device, measured: Measured) -> None:
    reference = agreement.trace(workload, module, torch.device("cpu"), "float32")
    if device.type != "cpu":
        with devices.exact_float32():
            traced = agreement.trace(workload, module, device, "float32")
        measured.inference_error = agreement.layer_error(traced, reference)
        measured.loss_error = agreement.relative_error(traced.losses, reference.losses)
        measured.gradient_error = agreement.relative_error(traced.gradient, reference.gradient)
    precision = precision_for(run, workload.adapter)
    if devices.uses_bfloat16(device, precision):
        mixed = agreement.trace(workload, module, device, precision)
        measured.mixed_loss_error = agreement.relative_error(mixed.losses, reference.losses)
    limits = {
        "inference": (measured.inference_error, FORWARD_TOLERANCE),
        "loss": (measured.loss_error, FORWARD_TOLERANCE),
        "gradient": (measured.gradient_error, GRADIENT_TOLERANCE),
    }
    if beyond := [name for name, (error, limit) in limits.items() if error is not None and error > limit]:
        measured.result = "failed"
        measured.cause = f"In float32, it differs from the CPU in: {', '.join(beyond)}."


def _time_inference(run: Run, workload: Workload, module: nn.Module, device: torch.device) -> float:
    with torch.no_grad(), devices.autocast(device, precision_for(run, workload.adapter)):
        workload.infer(module.eval())  # the first call loads kernels
        start = time.monotonic()
        frames = workload.infer(module)
    return frames / (time.monotonic() - start)


def _time_training(run: Run, workload: Workload, module: nn.Module, seconds: float, measured: Measured) -> None:
    phase = workload.phase
    assert phase is not None
    timed = timed_steps(run, workload.adapter, module, phase, workload.sample, seconds)
    total = sum(step.seconds for step in timed)
    measured.batch = phase.batch
    measured.steps_per_second = len(timed) / total
    measured.data_wait_share = sum(step.data_wait for step in timed) / total
    if not phase.distinct_samples:  # whose later steps, which load nothing, are far faster
        measured.hours = phase.steps / measured.steps_per_second / 3600


def _measure(run: Run, workload: Workload, device: torch.device, seconds: float) -> Measured:
    measured = Measured(workload.name, workload.phase.name if workload.phase else None)
    try:
        devices.seed_generators(run.seed)
        module = workload.adapter.build(len(CLASSES))
        _compare(run, workload, module, device, measured)
        if device.type == "cuda":
            torch.cuda.reset_peak_memory_stats(device)
        measured.frames_per_second = _time_inference(run, workload, module, device)
        if workload.phase is not None:
            _time_training(run, workload, module, seconds, measured)
        on_gpu = device.type == "cuda"
        peak_bytes = torch.cuda.max_memory_allocated(device) if on_gpu else psutil.Process().memory_info().rss
        measured.peak_gib = peak_bytes / _GIBIBYTE
    except WeightsUnavailable as error:
        measured.result = "skipped"
        measured.cause = str(error)
    except Exception as error:  # any fault of one model is a finding, and the others must still be tried
        measured.result = "failed"
        measured.cause = str(as_out_of_memory(error) or f"{type(error).__name__}: {error}")
    for name in measured.__struct_fields__:
        if getattr(measured, name) == math.inf:  # JSON has no infinity; the cause says what differs
            setattr(measured, name, None)
    return measured


def check_device(run: Run, names: Sequence[str], seconds: float) -> tuple[dict[str, str], list[Measured]]:
    """Return the conditions of the run, and the outcome of each phase of the named models, or of the usual ones.

    Each training is timed for about `seconds`.
    """
    choices = [choose(run, name) for name in dict.fromkeys(names or usual_models(run))]
    device = devices.pick_device(run.device)
    outcomes = []
    with TemporaryDirectory(prefix="darkbench-") as scratch:
        footages = write_footages(Path(scratch), REAL_SIZES if run.scale.expects_gpu else SMALL_SIZES)
        chosen = workloads(run, choices, footages)
        for number, workload in enumerate(chosen, start=1):
            say(f"[{number}/{len(chosen)}] {workload.name}{f', {workload.phase.name}' if workload.phase else ''}")
            outcomes.append(_measure(run, workload, device, seconds))
            gc.collect()
    return devices.conditions(device, run.settings.precision) | {"torch": torch.__version__}, outcomes
