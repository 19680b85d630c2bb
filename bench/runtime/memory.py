"""How much memory the machine has, and how much this process has used."""

import sys
from pathlib import Path

import psutil


def machine_bytes() -> int:
    """Return the memory of this machine, or its container's limit if that is less."""
    memory: int = psutil.virtual_memory().total
    limit_file = Path("/sys/fs/cgroup/memory.max")
    limit = limit_file.read_text(encoding="utf-8").strip() if limit_file.exists() else ""
    return min(memory, int(limit)) if limit.isdigit() else memory


def peak_bytes() -> int:
    """Return the most memory that this process has held so far."""
    import resource  # which Windows lacks

    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
