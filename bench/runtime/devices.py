"""Where a model runs, in what precision, and from which seed."""

import random
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from accelerate.utils import GradientAccumulationPlugin, parse_flag_from_env
from torch import nn

from bench.runtime import processes
from darkbench_adapters.errors import InputError

_SHARDING = {
    "ACCELERATE_USE_DEEPSPEED": "DeepSpeed",
    "ACCELERATE_USE_FSDP": "FSDP",
    "ACCELERATE_USE_MEGATRON_LM": "Megatron-LM",
    "ACCELERATE_USE_PARALLELISM_CONFIG": "model parallelism",
}


def make_accelerator() -> Accelerator:
    """Return an Accelerator that only joins the processes: it neither casts, scales, accumulates nor compiles.

    Whatever is not given here, Accelerate would take from the settings of `accelerate launch`.
    """
    for variable, name in _SHARDING.items():
        if parse_flag_from_env(variable):
            raise InputError(f"accelerate launch is set to use {name}, but only plain multi-GPU training is supported.")
    # Which parameters a step reaches depends on the clips, such as one without any object.
    ddp = DistributedDataParallelKwargs(find_unused_parameters=True)
    return Accelerator(
        cpu=not torch.cuda.is_available(),
        device_placement=False,
        mixed_precision="no",
        dynamo_backend="no",
        gradient_accumulation_plugin=GradientAccumulationPlugin(num_steps=1),
        kwargs_handlers=[ddp],
    )


def pick_device(wanted: str | None) -> torch.device:
    """Return this process's device: the one named, or its GPU under a launcher, or by default a GPU if any."""
    processes.obey_device(wanted)
    device: torch.device = torch.device(wanted) if wanted and not processes.launched() else make_accelerator().device
    if wanted and torch.device(wanted).type != device.type:
        raise InputError(f"--device {wanted}: the launcher is set to use the {device.type}.")
    if device.type == "cuda" and device.index is not None:
        torch.cuda.set_device(device)  # or PyTorch's queries and scratch memory go to the first GPU
    return torch.device("cpu") if device.type == "cpu" else device


def uses_bfloat16(device: torch.device, precision: str) -> bool:
    """Return whether models run in bfloat16: under mixed precision, on a device that has it natively."""
    # Emulated bfloat16 is slower than float32.
    if precision != "mixed":
        return False
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and bool(torch.cpu._is_avx512_bf16_supported())


def autocast(device: torch.device, precision: str) -> AbstractContextManager[Any]:
    """Return a context in which models run at this precision."""
    return torch.autocast(device.type, torch.bfloat16) if uses_bfloat16(device, precision) else nullcontext()


@contextmanager
def exact_float32() -> Iterator[None]:
    """Keep a GPU from rounding the operands of float32 convolutions to TF32's 10 bits, as it does by default."""
    convolutions: Any = torch.backends.cudnn.conv  # type: ignore[attr-defined]
    previous = convolutions.fp32_precision
    convolutions.fp32_precision = "ieee"
    try:
        yield
    finally:
        convolutions.fp32_precision = previous


def conditions(device: torch.device, precision: str) -> dict[str, str]:
    """Return the device, precision and number of threads that a model runs with, for its record."""
    return {
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
        "precision": "bfloat16 mixed" if uses_bfloat16(device, precision) else "float32",
        "threads": str(torch.get_num_threads()),
    }


def move_to_device(module: nn.Module, device: torch.device, adapter: object) -> nn.Module:
    """Move the module to the device, in channels-last memory unless its adapter `is_third_party`, and return it."""
    # Code from elsewhere may view its feature maps in ways that channels-last memory does not allow.
    layout = torch.preserve_format if getattr(adapter, "is_third_party", False) else torch.channels_last
    placed: nn.Module = module.to(device, memory_format=layout)  # type: ignore[call-overload]
    return placed


def seed_generators(seed: int) -> None:
    """Seed PyTorch's global generator, and Python's and NumPy's, which a plug-in may draw from."""
    torch.manual_seed(seed)
    random.seed(seed)
    np.random.seed(seed % (1 << 32))  # noqa: NPY002
