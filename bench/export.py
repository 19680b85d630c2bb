"""`bench data export`: a table's test input, for a model whose results will be entered as a row."""

from pathlib import Path
from typing import Any

import msgspec

from adapters.errors import unknown
from bench.files import refuse_overwrite, whole
from bench.pipeline import darkened, exporting
from bench.pipeline.box_data import box_data
from bench.pipeline.dark_data import pair_data, real_dark_test
from bench.pipeline.labelled_data import vis_data
from bench.pipeline.setup import Setup

_TABLES = ("table1", "table2", "tableS2", "table5", "tableS3", "nod")


def export(setup: Setup, table: str, output: Path) -> dict[str, Any]:
    """Write the test input of a table, and return what was written. Of several data sets, the first is taken."""
    if table.lower() not in map(str.lower, _TABLES):
        raise unknown("table to export", table, _TABLES)
    listed = [Path(place).expanduser() for place in setup.config.typed_places()]
    refuse_overwrite(output, *setup.folders.values(), *listed)
    side, table = setup.scale.test_side, table.lower()
    with whole(output) as draft:
        if table == "nod":
            boxes = box_data(setup)[0]
            exporting.export_photos(boxes.test.value, draft)
            name, coverage = boxes.name, boxes.coverage()
        elif table in ("table5", "tables3"):
            pairs = pair_data(setup)[0]
            exporting.export_named([pair.dark for pair in pairs.test.value], draft)
            name, coverage = pairs.name, pairs.coverage()
        else:
            test = (
                darkened.frozen_dark(setup, vis_data(setup).test, side)
                if table == "table1"
                else real_dark_test(setup).dark
            )
            exporting.export_videos(test.value, side, draft)
            name, coverage = test.label, test.value.coverage(test.label)
    return {"output": str(output), "data": name, "coverage": msgspec.to_builtins(coverage)}
