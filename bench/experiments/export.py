"""`bench data export`: a table's test input, for a model whose results will be entered as a row."""

from pathlib import Path
from typing import Any

import msgspec

from bench.data.box_sets import box_data
from bench.data.dark_sets import pair_data, real_dark_test
from bench.data.locations import every_place
from bench.data.video_sets import vis_data
from bench.runtime.files import atomic_write, refuse_overwrite
from bench.stages.run import Run
from bench.synthesis import darkening
from bench.tasks import old_exporting
from darkbench_adapters.errors import unknown

_TABLES = ("table1", "table2", "tableS2", "table5", "tableS3", "nod")


def export(run: Run, table: str, output: Path) -> dict[str, Any]:
    """Write the test input of a table, and return what was written. Of several data sets, the first is taken."""
    if table.lower() not in map(str.lower, _TABLES):
        raise unknown("table to export", table, _TABLES)
    refuse_overwrite(output, *every_place(run))
    side, table = run.settings.test_side, table.lower()
    with atomic_write(output) as draft:
        if table == "nod":
            boxes = box_data(run)[0]
            old_exporting.export_photos(boxes.test.value, draft)
            name, coverage = boxes.name, boxes.coverage()
        elif table in ("table5", "tables3"):
            pairs = pair_data(run)[0]
            old_exporting.export_named([pair.dark for pair in pairs.test.value], draft)
            name, coverage = pairs.name, pairs.coverage()
        else:
            test = (
                darkening.frozen_dark(run, vis_data(run).test, side) if table == "table1" else real_dark_test(run).dark
            )
            old_exporting.export_videos(test.value, side, draft)
            name, coverage = test.label, test.value.coverage(test.label)
    return {"output": str(output), "data": name, "coverage": msgspec.to_builtins(coverage)}
