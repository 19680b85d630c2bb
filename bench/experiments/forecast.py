"""What the missing stages of a run will cost on this machine, from a short trial of each sort of stage."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from bench.experiments import jobs
from bench.runtime import memory
from bench.runtime.provenance import environment
from bench.stages.cache import Stage
from bench.stages.costs import Cost, Work
from bench.stages.run import Run

_FILE = "cost.json"


class Forecast(NamedTuple):
    """The estimated needs of a run."""

    seconds: float
    stored_bytes: int
    frame_bytes: int
    memory_bytes: int
    gpu_memory_bytes: int


def _with_peak_memory(run: Run, work: Work) -> Cost:
    import torch

    from bench.runtime.devices import pick_device

    device = pick_device(run.device)
    on_gpu = device.type == "cuda"
    if on_gpu:
        torch.cuda.reset_peak_memory_stats(device)
    cost = work.trial()
    gpu_bytes = torch.cuda.max_memory_reserved(device) if on_gpu else 0
    return msgspec.structs.replace(cost, memory_bytes=memory.peak_bytes(), gpu_memory_bytes=gpu_bytes)


def trial_stage(run: Run, stage: Stage[Any]) -> Stage[Cost]:
    """Return the stage that tries a little of another's work on this machine, and stores the cost of the whole."""
    work = stage.work
    assert work is not None

    def build(folder: Path) -> None:
        (folder / _FILE).write_bytes(msgspec.json.encode(_with_peak_memory(run, work)))

    def read(folder: Path) -> Cost:
        return msgspec.json.decode((folder / _FILE).read_bytes(), type=Cost)

    settings = {"version": 1, "sort": work.sort, "hardware": environment().hardware, "device": run.device}
    return run.cache.stage("trial", stage.label, settings, [], build, read, needs=stage.needs)


def trials(run: Run, wanted: Sequence[Stage[Any]]) -> dict[str, Stage[Cost]]:
    """Return the trial of each long stage that the wanted ones still lack, by that stage's key."""
    return {key: trial_stage(run, stage) for key, stage in jobs.missing_stages(wanted).items() if stage.work}


def known_costs(run: Run, wanted: Sequence[Stage[Any]]) -> dict[str, Cost]:
    """Return the cost of each missing stage whose sort has been tried on this machine, by its key."""
    return {key: trial.value for key, trial in trials(run, wanted).items() if run.cache.stored(trial)}


def forecast(missing: Mapping[str, Stage[Any]], costs: Mapping[str, Cost], lanes: int) -> Forecast:
    """Return what the missing stages need together, if `lanes` of them can be built at once."""
    seconds = {key: cost.seconds for key, cost in costs.items()}
    longest_chain = max(jobs.chain_costs(missing, lambda stage: seconds.get(stage.key, 0)).values(), default=0)
    frames_by_sort = {work.sort: cost.frame_bytes for key, cost in costs.items() if (work := missing[key].work)}
    return Forecast(
        seconds=max(sum(seconds.values()) / lanes, longest_chain),
        stored_bytes=sum(cost.stored_bytes for cost in costs.values()),
        frame_bytes=sum(frames_by_sort.values()),
        memory_bytes=sum(sorted((cost.memory_bytes for cost in costs.values()), reverse=True)[:lanes]),
        gpu_memory_bytes=max((cost.gpu_memory_bytes for cost in costs.values()), default=0),
    )
