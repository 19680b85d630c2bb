import json
from pathlib import Path

import numpy as np
import pytest

import bench
from bench.experiments.figures.qualitative import picked
from bench.experiments.figures.scenes import Found, Scene, panoptic_quality
from bench.experiments.request import Request
from tests.support import trees

SMOKE = ["--scale", "smoke"]


def test_scenes_are_picked_by_the_mean_of_the_rows_and_never_twice():
    scores = {"a": [9, 0], "b": [5, 5], "c": [1, 1], "d": [0, 12], "e": [2, 2]}
    scenes = [Scene(name, of_rows, None) for name, of_rows in scores.items()]
    assert {pick: scene.name for pick, scene in picked(scenes).items()} == {"median": "a", "best": "d", "worst": "c"}
    assert [len(picked(scenes[:count])) for count in (1, 2)] == [1, 2]


def test_panoptic_quality_in_closed_form():
    truth = [Found(1, None, (0, 0, 10, 10)), Found(1, None, (50, 50, 10, 10))]
    match, repeat, other_class = (
        Found(1, 0.9, (0, 0, 10, 8)),
        Found(1, 0.8, (0, 0, 10, 10)),
        Found(2, 0.7, (50, 50, 10, 10)),
    )
    assert panoptic_quality(truth, [match, repeat, other_class]) == pytest.approx(100 * 0.8 / (1 + 2 / 2 + 1 / 2))
    assert panoptic_quality(truth, []) == 0
    triangle = np.tri(4, dtype=bool)
    square = Found(1, 0.9, (0, 0, 4, 4), np.ones((4, 4), bool))
    assert panoptic_quality([Found(1, None, (0, 0, 4, 4), triangle)], [square]) == pytest.approx(100 * 10 / 16)


def test_the_figure_of_an_enhancer_shows_the_scores_of_its_table(cli):
    (table,) = cli("run", "table5", "--rows", "brightened", *SMOKE, "--json").json
    done = cli("figure", "table5", "--rows", "brightened", *SMOKE, "--json").json
    scores = [scene["scores"]["brightened"] for scene in done["scenes"]]  # smoke has two pairs of one frame
    assert np.mean(scores) == pytest.approx(table["rows"][0]["metrics"]["PSNR"])
    assert Path("table5.png").stat().st_size > 50_000
    assert "exists already" in cli("figure", "table5", *SMOKE, status=2).err


@pytest.mark.parametrize(("experiment", "rows"), [("table3", ["cui", "lv"]), ("nod", ["fine-tuned"])])
def test_figures_of_masks_and_boxes(cli, experiment, rows):
    done = cli("figure", experiment, "grid.pdf", "--rows", *rows, "--min-score", 0, *SMOKE, "--json").json
    assert done["rows"] == rows and [scene["pick"] for scene in done["scenes"]] == ["median", "best", "worst"]
    assert Path("grid.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["darkness"], "no labelled predictions to draw"),
        (["table3", "grid.txt"], "a figure is one of"),
        (["table3", "--on", "lmot"], "Unknown test set 'lmot'"),
        (["table3", "--min-score", "30"], "from 0 to 1"),
        (["tableS2", "--rows", "genvis-r10", "normal-light"], "normal-light: there are no predictions on the same"),
    ],
)
def test_what_cannot_be_drawn_is_refused_before_any_training(cli, words, message):
    done = cli("figure", *words, *SMOKE, status=2)
    assert message in done.err and "train:" not in done.err


def test_elvis_is_another_name_for_ours(cli):
    def planned(experiments, synthesizers=(), **options):
        request = Request(experiments, synthesizers, 1, {"scale": "smoke", **options})
        return [row.name for row in request.plan()[1]], [stage.key for stage in request.stages()]

    tables = ["table3", "table5", "realism"]
    assert planned(tables, rows=["elvis"]) == planned(tables, rows=["ours"])
    assert planned([], ["elvis", "ours"]) == planned([], ["ours"])
    assert set(planned(["darkness"], rows=["elvis"])[0]) == {"elvis"}  # its row with the head
    picture = trees.picture(0)
    assert (bench.darken(picture, "elvis", seed=1) == bench.darken(picture, "ours", seed=1)).all()
    trees.save(Path("in.png"), picture)
    written = cli("synth", "in.png", "out.png", "--synth", "elvis", "--json").json
    assert json.loads(Path(written["profile"]).read_text())["synthesizer"] == "ours"


def test_a_plug_in_called_elvis_keeps_its_name():
    Path("mine.py").write_text("def halve(clip, rng):\n    return clip // 2\n")
    Path("bench.toml").write_text('[adapters.elvis]\nuse = "mine.py:halve"\n')
    assert (bench.darken(trees.picture(0), "elvis", seed=0) == trees.picture(0) // 2).all()
