"""Ready enhancers as rows: their weights, and their place before a detector or a segmenter."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from bench import data, tasks
from bench.experiments.request import Request
from bench.stages.cache import with_ancestors
from bench.stages.run import make_run
from darkbench_adapters.fingerprints import file_digest
from darkbench_adapters.weights import pretrained
from darkbench_adapters.weights.downloads import PinnedFile
from darkbench_adapters.weights.releases import RELEASES
from tests.support import enhancers
from tests.support.serving import serving
from tests.support.trees import picture, save

SMOKE = ("--scale", "smoke")
PLUG_INS = """
import numpy as np

class Same:
    def enhance(self, frames):
        assert frames.shape[1:3] == (144, 256), "not at full size"
        return frames[0]

class Meter:
    def detect(self, image):
        return [[2, 3, 18, 9]], [image[2:9, 2:9].mean() / 255], [0]
"""


@pytest.fixture(autouse=True)
def no_downloaded_weights(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))


@pytest.fixture
def cellar(monkeypatch):
    """A small set of real pairs, which Table 5 scores without LPIPS."""
    for number, part in enumerate(("train", "test", "test")):
        save(Path(f"cellar/{part}/bright/{number}.png"), picture(number))
        save(Path(f"cellar/{part}/dark/{number}.png"), picture(number) // 8)
    Path("bench.toml").write_text('[sets.cellar]\nformat = "pairs"\npath = "cellar"\n')
    monkeypatch.setattr("bench.experiments.tables.enhancement.frame_metrics", lambda: ("PSNR",))


@pytest.fixture
def publisher(tmp_path, monkeypatch):
    """Pins sci to a file of random weights on a server of our own, and yields the requests that it gets."""
    torch.save(enhancers.checkpoint("sci"), "sci.pt")
    with serving(tmp_path, monkeypatch) as (address, requests):
        file = PinnedFile(f"{address}/sci.pt", file_digest(Path("sci.pt")))
        monkeypatch.setitem(RELEASES, "sci", RELEASES["sci"]._replace(file=file))
        monkeypatch.setitem(pretrained.PINNED_FILES, "sci", file)
        yield requests


def rows(cli, *words):
    (table,) = cli("run", *words, *SMOKE, "--cache", "cache", "--json").json
    return {row["name"]: row for row in table["rows"]}


def usual_row(experiment, name, **options):
    _, planned = Request([experiment], (), 1, {"scale": "smoke", "cache": "cache", **options}).plan()
    return next(row for row in planned if row.name == name)


def test_sci_scores_its_published_psnr_on_lol(shared):
    weights = [f"sci={shared / 'weights/sci/medium.pt'}"]
    run = make_run("smoke", shared / "data", weights=weights, overrides=["test_pairs=null"])
    lol = next(pairs for pairs in data.pair_data(run) if pairs.name == "lol")
    model = tasks.named_enhancer(run, "sci")
    results = tasks.predictions(run, tasks.ENHANCEMENT, model, lol.test)
    assert len(lol.test.value) == 15 and model.kind == "ready"
    assert round(tasks.scores(run, tasks.ENHANCEMENT, results, lol.test).value["PSNR"].value, 2) == 14.85


def test_a_usual_row_downloads_nothing_until_it_is_fetched(cli, cellar, publisher):
    (cells,) = usual_row("table5", "sci").parts
    assert cells.scores is None and "--fetch" in cells.why_not and "--weights sci=FILE" in cells.why_not
    assert usual_row("enhance-detect", "sci-then-retinanet-r10").parts[0].scores is None and publisher == []
    # The other enhancers' addresses are not ours to ask.
    report = cli("run", "table5", *SMOKE, "--cache", "cache", "--fetch", "--json", status=1).json
    assert {entry["name"] for entry in report if entry["error"]} == {"zero-dce", "zero-dce++", "ruas"}
    assert usual_row("table5", "sci").parts[0].scores.value["PSNR"].value > 0 and publisher == ["/sci.pt"]


def test_a_named_row_is_downloaded_or_else_unavailable_without_failing_the_run(cli, cellar, publisher):
    found = rows(cli, "table5", "--rows", "ruas", "sci", "gamma")
    assert found["ruas"]["metrics"]["PSNR"] is None and "--weights ruas=FILE" in found["ruas"]["unavailable"]["PSNR"]
    assert found["sci"]["metrics"]["PSNR"] > 0 and found["gamma"]["metrics"]["PSNR"] > 0
    assert all(word in found["sci"]["about"] for word in ("LOL and LSRW", "MIT"))
    assert {row["kind"] for row in found.values()} == {"ready"}


def test_the_authors_file_gives_one_row_whether_given_or_downloaded_and_any_other_is_marked(cli, cellar, publisher):
    given = usual_row("table5", "sci", weights=["sci=sci.pt"])
    assert given.parts[0].scores.key == usual_row("table5", "sci", rows=["sci"]).parts[0].scores.key
    torch.save(enhancers.checkpoint("sci", seed=1), "mine.pt")
    mine = rows(cli, "table5", "--rows", "sci", "--weights", "sci=mine.pt")["sci"]
    assert mine["kind"] == "rescored" and "LOL" not in mine["about"]
    assert mine["metrics"]["PSNR"] != given.parts[0].scores.value["PSNR"].value and publisher == []
    for name, file, cause in (("ruas", "sci.pt", "the weights of sci, not of ruas"), ("ruas", "mine.pt", "not fit")):
        assert cause in cli("run", "table5", *SMOKE, "--rows", name, "--weights", f"{name}={file}", status=2).err


def test_a_users_adapter_keeps_a_name_that_is_also_built_in(cli, cellar):
    Path("mine.py").write_text("class Gain:\n    def enhance(self, frames):\n        return frames[0] * 8 + 4\n")
    with Path("bench.toml").open("a") as config:
        config.write('[adapters.sci]\nuse = "mine.py:Gain"\n')
    row = rows(cli, "table5", "--rows", "sci")["sci"]
    assert row["metrics"]["PSNR"] > 35 and "LOL" not in row["about"]


def test_an_enhancer_that_changes_nothing_sees_full_size_and_leaves_the_detections_as_they_are():
    Path("mine.py").write_text(PLUG_INS)
    run = make_run("smoke")
    boxes = data.box_data(run)[0]
    detector = replace(tasks.daylight_detector(run, boxes, "mine.py:Meter"), test_side=50)

    def detections(model):
        entries = json.loads(
            (tasks.predictions(run, tasks.DETECTION, model, boxes.test).value / tasks.RESULTS).read_text()
        )
        return np.array([[*entry["bbox"], 100 * entry["score"]] for entry in entries])

    alone = detections(detector)
    assert len(alone) == 6
    assert detections(tasks.enhance_then_detect(run, "mine.py:Same", detector)) == pytest.approx(alone, abs=0.02)


def test_predict_runs_an_enhancer_alone_and_before_a_detector(cli):
    Path("mine.py").write_text(PLUG_INS)
    save(Path("night.png"), np.full((32, 48, 3), 20, np.uint8))
    cli("predict", "gain", "night.png", "bright.png")
    assert (np.asarray(Image.open("bright.png")) == 118).all()
    cli("predict", "gain-then-mine.py:Meter", "night.png", "out", "--classes", "lamp")
    assert json.loads(Path("out/results.json").read_text())[0]["score"] == pytest.approx(118 / 255, abs=1e-4)
    assert "only a detector or a segmenter" in cli("predict", "gain-then-gamma", "night.png", "x", status=2).err
    assert "--weights ruas=FILE" in cli("predict", "ruas", "night.png", "y.png", status=1).err


def test_enhance_detect_gives_verdicts_from_one_seed_where_nothing_is_trained(cli):
    Path("mine.py").write_text(PLUG_INS)
    names = ["mine.py:Meter", "gain-then-mine.py:Meter", "brightened"]
    command = "run", "enhance-detect", *SMOKE, "--set", "detector=mine.py:Meter", "--rows", *names, "--json"
    (table,) = cli(*command).json
    assert [(row["name"], row["kind"]) for row in table["rows"]] == [(name, "ready") for name in names]
    assert len([entry for entry in table["differences"] if entry["metric"] == "AP"]) == 3


@pytest.mark.parametrize(
    ("experiment", "row", "same_training"),
    [
        ("enhance-detect", "clahe-then-retinanet-r10", ("nod", "clean")),
        ("enhance-detect", "adapted", ("nod", "adapted")),
        ("table2", "clahe-then-genvis-r10", ("table2", "clean")),
    ],
)
def test_a_model_behind_an_enhancer_is_the_clean_one_and_shares_its_training(experiment, row, same_training):
    def trainings(experiment, row):
        stages = Request([experiment], (), 1, {"scale": "smoke", "rows": [row]}).stages()
        return {stage.key for stage in with_ancestors(stages) if stage.kind == "train"}

    assert trainings(experiment, row) == trainings(*same_training) != set()
