"""Which code, packages and hardware made a result."""

import platform
import subprocess
from functools import cache
from importlib.metadata import version
from pathlib import Path

import psutil
from msgspec import Struct

from bench.runtime import processes
from bench.runtime.threads import cores

_PACKAGES = (
    "darkbench",
    "torch",
    "torchvision",
    "transformers",
    "accelerate",
    "numpy",
    "numba",
    "opencv-python-headless",
    "av",
)
_SOURCES = ("bench", "adapters", "reference_impl")


class Environment(Struct, frozen=True):
    """The code, packages and hardware that a result was made with."""

    commit: str | None  # of darkbench, when it runs from a checkout
    modified: bool  # whether its source differed from that commit
    packages: dict[str, str]
    hardware: dict[str, str | int]


def _git(root: Path, *arguments: str) -> str | None:
    """Return what a git command prints, or None if it fails."""
    try:
        return subprocess.run(
            ["git", "-C", root, *arguments], capture_output=True, encoding="utf-8", errors="replace", check=True
        ).stdout.strip()
    except OSError, subprocess.CalledProcessError:
        return None


def _processor() -> str:
    """Return the CPU's model name, or its architecture where the system does not tell."""
    info = Path("/proc/cpuinfo")
    lines = info.read_text(encoding="utf-8", errors="replace").splitlines() if info.exists() else []
    return next((line.partition(":")[2].strip() for line in lines if line.startswith("model name")), platform.machine())


@cache
def environment() -> Environment:
    """Return the environment of this process."""
    root = Path(__file__).parents[2]
    commit = _git(root, "rev-parse", "HEAD") if (root / ".git").exists() else None
    return Environment(
        commit=commit,
        modified=bool(commit and _git(root, "status", "--porcelain", "--", *_SOURCES)),
        packages={"python": platform.python_version(), **{name: version(name) for name in _PACKAGES}},
        hardware={
            "system": platform.system(),
            "cpu": _processor(),
            "cores": cores(),
            "memory_gib": round(psutil.virtual_memory().total / 2**30),
            "processes": processes.count(),
        },
    )
