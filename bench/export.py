"""`bench data export`: a table's test input, for a model whose results will be entered as a row."""

from pathlib import Path
from typing import Any

from adapters.errors import unknown
from bench.files import refuse_overwrite, whole
from bench.pipeline import darkened, exchange
from bench.pipeline.box_data import box_data
from bench.pipeline.dark_data import pair_data, real_dark_test
from bench.pipeline.labelled_data import vis_data
from bench.pipeline.setup import Setup

_TABLES = ("table1", "table2", "tableS2", "table5", "tableS3", "nod")


def export(setup: Setup, table: str, output: Path) -> dict[str, Any]:
    """What a command would find in its input folder. Of several data sets, the first."""
    if table.lower() not in map(str.lower, _TABLES):
        raise unknown("table to export", table, _TABLES)
    refuse_overwrite(output, *setup.data.values())
    side, table = setup.scale.test_side, table.lower()
    with whole(output) as draft:
        if table == "nod":
            exchange.export_photos((boxes := box_data(setup)[0]).test.value, draft)
            name = boxes.name
        elif table in ("table5", "tables3"):
            pairs = pair_data(setup)[0]
            exchange.export_footage([pair.dark for pair in pairs.test.value], draft)
            name = pairs.name
        else:
            test = (
                darkened.frozen_dark(setup, vis_data(setup).test, side)
                if table == "table1"
                else real_dark_test(setup).dark
            )
            exchange.export_videos(test.value, side, draft)
            name = test.label
    return {"output": str(output), "data": name}
