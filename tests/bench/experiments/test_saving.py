from pathlib import Path

import pytest

SMOKE = ("--scale", "smoke")


@pytest.mark.parametrize(("table", "row"), [("table3", "lv"), ("table5", "lv"), ("nod", "clean")])
def test_a_saved_row_scores_as_it_did_in_its_table(cli, table, row):
    (trained,) = cli("run", table, "--rows", row, *SMOKE, "--save", "models", "--json").json
    folder = Path("models", table, trained["data"], row)
    assert f"bench run {table} --rows {row}" in (folder / "README.md").read_text().replace("\\", "")
    scored_in = "table2" if table == "table3" else table  # which takes any segmenter, on the same videos
    (loaded,) = cli("run", scored_in, "--rows", folder, *SMOKE, "--json").json
    assert loaded["rows"][0]["metrics"] == pytest.approx(trained["rows"][0]["metrics"])
    assert "exists already" in cli("run", table, "--rows", row, *SMOKE, "--save", "models", status=2).err


def test_nothing_is_trained_where_nothing_can_be_saved(cli):
    refused = cli("run", "table5", "--rows", "brightened", *SMOKE, "--save", "models", "--cache", "own", status=2)
    assert "none of these rows" in refused.err and "train:" not in refused.err
