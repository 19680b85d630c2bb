import csv
import io
import json
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import msgspec
import pytest
from markdown_it import MarkdownIt

from bench.records.record import read_records, record_path, write_record
from bench.reports.grids import print_grids, to_csv, to_latex, to_markdown
from bench.reports.tables import as_json, measured_grid
from tests.support import ROOT
from tests.support.records import record

AWKWARD = "=a|b <script> 50%_x *[y](z)* \\ & `q` [bold]"


@pytest.mark.parametrize(
    ("gains", "expected"),
    [([0.5, 0.55, 0.45], "better"), ([0.5, 0.5], None), ([1.5, -0.5, 0.5], None), ([0.0, 0.01, 0.0], None)],
)
def test_a_winner_needs_three_seeds_and_a_paired_interval_without_zero(gains, expected):
    rivals = [
        record("better", gains),
        record("base", [0] * len(gains)),
        record("real-pairs", [9] * len(gains), "control"),
    ]
    assert as_json(rivals)["winners"] == {"PSNR": expected}
    assert ("**" in to_markdown(measured_grid(rivals))) == bool(expected)


def test_lower_wins_where_lower_is_better():
    rows = [record("high", [1, 1, 1], metric="LPIPS"), record("low", [0, 0, 0], metric="LPIPS")]
    assert as_json(rows)["winners"] == {"LPIPS": "low"}


def test_text_stays_text(capsys):
    row = record(AWKWARD, [0])
    grid = measured_grid([row])
    cell = [token for token in MarkdownIt().enable("table").parse(to_markdown(grid)) if token.type == "inline"][4]
    assert [(child.type, child.content) for child in cell.children] == [("text", AWKWARD)]
    assert list(csv.reader(io.StringIO(to_csv([grid]))))[1][1:4] == [f"'{AWKWARD}", "PSNR", repr(row.metrics["PSNR"])]
    assert r"=a\textbar{}b \textless{}script\textgreater{} 50\%\_x {*}{[}y{]}(z){*} \textbackslash{} \&" in to_latex(
        grid
    )
    print_grids([grid])
    assert AWKWARD in capsys.readouterr().out
    assert len(record_path(record("../../x", [0])).parts) == 3


def test_leaderboards_follow_the_records(cli):
    assert "no run records" in cli("leaderboard", status=2).err
    write_record(Path("results"), record("lv", [0]))
    cli("leaderboard", "--check", status=1)
    assert not Path("leaderboards").exists()
    cli("leaderboard")
    cli("leaderboard", "--check")
    write_record(Path("results"), record("lv", [0], comparison="0dd00000", scale="smoke"))
    assert cli("leaderboard", "--json").json["written"][:2] == ["leaderboards/README.md", "leaderboards/report.html"]
    page = Path("leaderboards/table5.md").read_text()
    assert page.count("## table5 measured on") == 2 and page.count("as reported by") == 2

    Path("leaderboards/README.md").write_text("my own notes")
    assert "not overwritten" in cli("leaderboard", status=2).err
    path = Path("results") / record_path(record("lv", [0]))
    path.write_text(json.dumps({"format": 2}))
    assert "newer darkbench" in cli("leaderboard", status=2).err


def test_an_undeclared_column_or_scale_is_an_error_that_names_it(cli):
    write_record(Path("a/results"), record("lv", [0], metric="charm"))
    assert "Unknown metric 'charm'" in cli("leaderboard", "--out", "a", status=2).err
    write_record(Path("b/results"), record("lv", [0], scale="huge"))
    assert "Unknown scale 'huge'" in cli("leaderboard", "--out", "b", status=2).err


def test_json_does_not_pass_on_an_interval_of_no_width():
    rows = [record("flat", [0], intervals={"PSNR": (20.0, 20.0)}), record("wide", [0], intervals={"PSNR": (1.0, 2.0)})]
    assert [row["intervals"]["PSNR"] for row in as_json(rows)["rows"]] == [None, (1.0, 2.0)]


def test_records_are_found_by_their_paths_and_other_files_are_left_alone():
    results = Path("results")
    for data in ("lol", "my data/2", "long" * 50):
        write_record(results, record("lv", [0], data=data))
    write_record(results, record("lv", [0], table="mine"))
    for other in ("yolo/run-1-20270105/scores.json", "table5/notes/ideas.json", "table5/list.json"):
        (results / other).parent.mkdir(parents=True, exist_ok=True)
        (results / other).write_text("[]")
    assert [row.table for row in read_records(results)] == ["mine", "table5", "table5", "table5"]
    assert [row.table for row in read_records(results, ["mine"])] == ["mine"]


def test_the_committed_records_open_whole():
    records = read_records(ROOT / "results")
    assert records
    for row in records:
        assert json.loads(msgspec.json.encode(row)) == json.loads((ROOT / "results" / record_path(row)).read_bytes())


def test_ranks_follow_the_first_column_and_other_kinds_stand_apart(cli):
    for name, gain, kind in (("low", 0, "retrained"), ("higher", 2, "retrained"), ("theirs", 9, "rescored")):
        write_record(Path("results"), record(name, [gain], kind, command=f"bench run table5 --rows {name}"))
    cli("leaderboard")
    ranked, apart = Path("leaderboards/table5.md").read_text().split("### Rescored")
    assert ranked.index("| 1 | [higher]") < ranked.index("| 2 | [low]") and "theirs" not in ranked
    assert "| [theirs]" in apart and "    bench run table5 --rows low\n" in apart


class Texts(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.texts = []
        self.tags = []
        self.sources = []
        self.feed(markup)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.sources += [value for key, value in attributes if key == "src"]

    def handle_data(self, data):
        self.texts.append(data)


def test_text_stays_text_in_every_file_of_the_leaderboards(cli):
    name = "a|b <script> =1+1 50%_x"
    for row_name in (name, "plain"):
        write_record(Path("results"), record(row_name, [0], command=f"bench run table5 --rows '{row_name}'"))
    cli("leaderboard")
    folder = Path("leaderboards")
    report = Texts((folder / "table5.html").read_text())
    page = (folder / "table5.md").read_text()
    assert name in report.texts and report.tags.count("script") == 1
    assert report.sources and all((folder / source).is_file() for source in report.sources)
    first_page = Texts((folder / "report.html").read_text())
    assert any(name in text for text in first_page.texts) and "script" not in first_page.tags
    assert any(name in text for text in ElementTree.parse(folder / "answers/enhancement.svg").getroot().itertext())
    rendered = Texts(MarkdownIt().enable("table").render(page))
    assert name in rendered.texts and "script" not in rendered.tags
    assert name in ElementTree.parse(next(folder.glob("charts/*.svg"))).getroot().itertext()
    assert name in [row[1] for row in csv.reader((folder / "scores.csv").read_text().splitlines())]
    assert r"a\textbar{}b \textless{}script\textgreater{} =1+1 50\%\_x" in (folder / "latex/table5.tex").read_text()
