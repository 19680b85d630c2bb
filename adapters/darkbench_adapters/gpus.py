"""Which GPUs PyTorch can use, and why it cannot use one that the machine has."""

import os
import re
import subprocess
import warnings
from typing import NamedTuple

MPS_REFUSAL = "Apple's GPU (MPS) is not supported: darkbench runs on CUDA GPUs and on the CPU."
_ANOTHER_BUILD = "Install a build of PyTorch that suits it: see https://pytorch.org/get-started/locally/."


class Gpus(NamedTuple):
    """The GPUs that PyTorch sees."""

    names: list[str]  # in the order of their numbers
    problem: str | None = None  # why a GPU of this machine cannot be used


def find_gpus() -> Gpus:
    """Return the GPUs that PyTorch sees, with the cause if the machine has one that cannot be used."""
    import torch

    with warnings.catch_warnings(action="ignore"):  # they say at length what `problem` says
        if not torch.cuda.is_available():
            return Gpus([], _why_unseen())
        names = [torch.cuda.get_device_name(number) for number in range(torch.cuda.device_count())]
        return Gpus(names, _why_too_old(names[0]))


def _why_too_old(name: str) -> str | None:
    """Return a message if the first GPU is older than any that this build of PyTorch supports."""
    import torch

    # PyTorch calls a GPU available even if it has no kernels for it.
    built_for = [int(number) for number in re.findall(r"sm_(\d+)", " ".join(torch.cuda.get_arch_list()))]
    major, minor = torch.cuda.get_device_capability(0)
    if built_for and 10 * major + minor < min(built_for):
        return (
            f"The {name} has compute capability {major}.{minor}, and PyTorch {torch.__version__} needs "
            f"{min(built_for) / 10} or later. {_ANOTHER_BUILD}"
        )
    return None


def _why_unseen() -> str | None:
    """Return why PyTorch sees no GPU, or None if the machine has none."""
    import torch

    if torch.backends.mps.is_available():
        return MPS_REFUSAL
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    try:
        listing = subprocess.run(query, capture_output=True, encoding="utf-8", check=True, timeout=20).stdout
    except OSError, subprocess.SubprocessError:  # no NVIDIA driver, or no card
        return None
    name, _, driver = listing.partition("\n")[0].rpartition(", ")
    if not name:
        return None
    if torch.version.cuda is None:
        return f"The {name} cannot be used, since PyTorch {torch.__version__} is a CPU-only build. {_ANOTHER_BUILD}"
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return f"The {name} is hidden by CUDA_VISIBLE_DEVICES."
    try:
        torch.cuda.init()
    except RuntimeError as error:
        if "too old" not in str(error):
            return f"The {name} cannot be used: {str(error).splitlines()[0]}"
        return (
            f"The {name} cannot be used, since its driver ({driver}) is too old for PyTorch {torch.__version__}, "
            f"which is built for CUDA {torch.version.cuda}. {_ANOTHER_BUILD} Or update the driver."
        )
    return None
