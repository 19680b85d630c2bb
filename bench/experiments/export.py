"""`bench data export`: a table's test input, for a model whose results will be entered as a row."""

from pathlib import Path
from typing import Any

import msgspec

from bench.data.locations import every_place
from bench.experiments.catalogue import runnable_experiments
from bench.runtime.files import atomic_write, refuse_overwrite
from bench.stages.run import Run
from darkbench_adapters.errors import unknown


def export(run: Run, table: str, output: Path) -> dict[str, Any]:
    """Write the test input of a table, and return what was written. Of several data sets, the first is taken."""
    writers = {name: experiment.export for name, experiment in runnable_experiments().items() if experiment.export}
    write = {name.lower(): writer for name, writer in writers.items()}.get(table.lower())
    if write is None:
        raise unknown("table to export", table, writers)
    refuse_overwrite(output, *every_place(run))
    with atomic_write(output) as draft:
        coverage = write(run, draft)
    return {"output": str(output), "data": coverage.data, "coverage": msgspec.to_builtins(coverage)}
