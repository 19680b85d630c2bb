"""What each job asks of Slurm: the [slurm] keys of bench.toml, completed with defaults."""

import math
import re
from collections.abc import Mapping
from typing import Any

from bench.runtime.config import FILE
from darkbench_adapters.errors import InputError

_DEFAULT_MINUTES = 24 * 60

# The ways of asking Slurm for one resource. It refuses a job that uses two of them.
_GPU_KEYS = ("gpus_per_node", "gpus_per_task", "gpus_per_socket", "gpus", "num_gpus")
_CPU_KEYS = ("cpus_per_task", "cpus_per_gpu")
_MEMORY_KEYS = ("mem", "mem_per_cpu", "mem_per_gpu")


def _minutes(time_limit: object) -> int:
    """Return a time limit in any of Slurm's forms as whole minutes, which submitit needs in order to requeue."""
    match = re.fullmatch(r"(?:(?P<days>\d+)-)?(?P<clock>\d+(?::\d+){0,2})", str(time_limit))
    if match is None:
        raise InputError(
            f'{FILE}: [slurm]: time must be a number of minutes, or like "2-00:00:00", not {time_limit!r}.'
        )
    clock = [int(part) for part in match["clock"].split(":")]
    if match["days"] is None and len(clock) < 3:  # these forms start at the minutes
        clock = [0, *clock]
    hours, minutes, seconds = [*clock, 0, 0][:3]
    days = int(match["days"] or 0)
    return (days * 24 + hours) * 60 + minutes + math.ceil(seconds / 60)


def _flattened(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options together with those under `additional_parameters`, all spelt with underscores."""
    merged = {**options, **options.get("additional_parameters", {})}
    return {key.replace("-", "_"): value for key, value in merged.items()}


def asks_for_gpu(options: Mapping[str, Any]) -> bool:
    """Return whether these options ask for a GPU, in any of Slurm's ways."""
    chosen = _flattened(options)
    return any(chosen.get(key) for key in _GPU_KEYS) or "gpu" in str(chosen.get("gres", ""))


def slurm_requests(options: Mapping[str, Any], *, gpu: bool) -> dict[str, Any]:
    """Return submitit's parameters: the user's [slurm] keys, and a default for each resource that they leave open."""
    additional = options.get("additional_parameters", {})
    if not isinstance(additional, dict):
        raise InputError(f"{FILE}: [slurm]: additional_parameters must be a table of sbatch's options.")
    chosen = _flattened(options)
    requests = {"job_name": "darkbench", **options, "time": _minutes(chosen.get("time", _DEFAULT_MINUTES))}
    if gpu and chosen.keys().isdisjoint(_GPU_KEYS) and not asks_for_gpu(options):
        requests["gpus_per_node"] = 1
    if chosen.keys().isdisjoint(_CPU_KEYS):
        requests["cpus_per_task"] = 8
    if chosen.keys().isdisjoint(_MEMORY_KEYS):
        requests["mem"] = "32G"
    if "no_requeue" not in chosen:  # some clusters requeue only the jobs that ask for it
        requests["additional_parameters"] = {"requeue": True, **additional}
    return {key: value for key, value in requests.items() if not (key in _GPU_KEYS and value == 0)}
