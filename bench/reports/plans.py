"""The plan that --dry-run prints: what a run lacks, and what it will take."""

import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from bench.experiments import planning
from bench.experiments.building import Executor, lanes
from bench.experiments.forecast import Forecast, forecast, known_costs
from bench.experiments.jobs import missing_stages
from bench.reports.grids import Cell, Grid
from bench.runtime import memory
from bench.runtime.progress import in_words
from bench.runtime.threads import cores
from bench.stages.cache import Stage, with_ancestors
from bench.stages.costs import Cost
from bench.stages.run import Run
from darkbench_adapters.gpus import find_gpus
from darkbench_adapters.weights import pretrained

type Plans = Sequence[tuple[Run, list[planning.Planned]]]


def _last_stages(plans: Plans) -> list[Stage[Any]]:
    return [stage for _, rows in plans for stage in planning.stages_of(rows)]


def _costs(plans: Plans) -> dict[str, Cost]:
    return {key: cost for run, rows in plans for key, cost in known_costs(run, planning.stages_of(rows)).items()}


def stage_entries(plans: Plans) -> list[dict[str, Any]]:
    """Return every stage in order: whether it is cached, the data and weights that it needs, and its time if known."""
    costs = _costs(plans)

    def data_of(stage: Stage[Any]) -> list[str]:
        return [source.label for source in with_ancestors(stage.inputs) if source.kind in ("data", "missing")]

    return [
        {
            "stage": stage.kind,
            "label": stage.label,
            "cached": None if stage.build is None else stage.cache.holds(stage),
            "data": data_of(stage),
            "needs": list(stage.needs),
            "key": stage.key,
            "seconds": costs[stage.key].seconds if stage.key in costs else None,
        }
        for stage in with_ancestors(_last_stages(plans))
        if stage.build is not None or stage.kind in ("data", "checkpoint", "missing")
    ]


def _size(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.0f} MB"


def _device(run: Run, executor: Executor) -> str:
    if executor == "slurm":
        return "Slurm's nodes"
    if run.device == "cpu":
        return f"cpu, {cores()} cores"
    names, problem = find_gpus()
    if names:
        return ", ".join(names if executor == "local" else [names[int((run.device or "").partition(":")[2] or 0)]])
    refusal = " This scale asks for a GPU, or for --device cpu." if run.scale.expects_gpu else ""
    return f"cpu, {cores()} cores. {problem or 'There is no GPU.'}{refusal}"


def _free_bytes(folder: Path) -> int:
    return shutil.disk_usage(next(place for place in (folder, *folder.parents) if place.exists())).free


def _work_line(missing: Mapping[str, Stage[Any]]) -> str:
    counts = Counter(stage.kind for stage in missing.values() if stage.build)
    if not counts:
        return "none: all is cached"
    others = counts.total() - counts["train"] - counts["predict"]
    return f"trainings: {counts['train']}, predictions: {counts['predict']}, other stages: {others}"


def _measured_lines(needs: Forecast | None, untimed: int, at_once: int, cache: Path) -> list[list[Cell]]:
    free_disk = f"{_size(_free_bytes(cache))} are free in {cache}"
    machine = f"the machine has {_size(memory.machine_bytes())}"
    if needs is None:
        return [
            ["Time", "not measured"],
            ["Memory", f"not measured; {machine}"],
            ["Disk", f"not measured; {free_disk}"],
        ]
    time = f"about {in_words(needs.seconds)}, with {at_once} at a time"
    if untimed:
        time = f"over {in_words(needs.seconds)}; long stages that are not timed: {untimed}"
    held = f"about {_size(needs.memory_bytes)}; {machine}"
    if needs.gpu_memory_bytes:
        held += f". On the GPU, {_size(needs.gpu_memory_bytes)}"
    disk = f"about {_size(needs.stored_bytes)}"
    if needs.frame_bytes:
        disk += f", and up to {_size(needs.frame_bytes)} of decoded frames where there is room"
    return [["Time", time], ["Memory", held], ["Disk", f"{disk}; {free_disk}"]]


def _download_grid(missing: Mapping[str, Stage[Any]]) -> list[Grid]:
    needed = dict.fromkeys(name for stage in missing.values() if stage.build for name in stage.needs)
    lines: list[list[Cell]] = [[name, pretrained.origin(name)] for name in needed if not pretrained.is_cached(name)]
    note = "The run downloads these, and --fetch does so ahead of it."
    return [Grid("To download", ["weights", "from"], lines, [note])] if lines else []


def plan_grids(plans: Plans, executor: Executor) -> list[Grid]:
    """Return the plan as short tables: the run's needs, its downloads, and what the user must still provide."""
    run, _ = plans[0]
    wanted = _last_stages(plans)
    missing = missing_stages(wanted)
    costs = _costs(plans)
    untimed = sum(1 for key, stage in missing.items() if stage.work and key not in costs)
    at_once = lanes(run, executor, wanted)
    tables = Counter(f"{row.experiment.name} on {row.table.data}" for _, rows in plans for row in rows)
    lines: list[list[Cell]] = [["Table", f"{table}, rows: {count}"] for table, count in tables.items()]
    lines += [["Device", _device(run, executor)], ["To do", _work_line(missing)]]
    if costs or untimed:
        lines += _measured_lines(forecast(missing, costs, at_once) if costs else None, untimed, at_once, run.cache.root)
    notes = ["Add --measure to time a few steps of each kind on this machine."] if untimed else []
    notes.append("--json lists every stage.")
    grids = [Grid(f"Plan at {run.scale.name} scale", ["what", "needs"], lines, notes), *_download_grid(missing)]
    if gaps := [stage for stage in with_ancestors(wanted) if stage.kind == "missing"]:
        advice: list[list[Cell]] = [[line] for line in dict.fromkeys(line for gap in gaps for line in gap.needs)]
        grids.append(Grid("To provide before the run", ["what is missing"], advice))
    return grids
