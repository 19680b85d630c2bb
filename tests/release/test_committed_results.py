"""Run by `make release-check`."""

from bench.experiments.request import Request
from bench.records.record import read_records
from bench.stages.cache import with_ancestors
from tests.support import ROOT


def test_the_committed_embedded_results_are_those_of_todays_recipes():
    """A change to a recipe, a stage or the embedded data changes keys, and then the results must be made again."""
    records = [own for own in read_records(ROOT / "results") if own.data.startswith("scenes") and own.seeds == [0]]
    names = sorted({record.table for record in records} - {"compare"})
    assert {"table1", "table3", "table5"} <= set(names)
    declared = {stage.key for stage in with_ancestors(Request(names, (), 1, {}).stages())}
    assert {step.key for own in records if own.table != "compare" for step in own.stages} <= declared
