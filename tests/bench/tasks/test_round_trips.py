"""What darkbench writes goes back into it, for every task."""

import json
import shutil
from pathlib import Path

import pytest

import bench
from tests.support import trees
from tests.support.generated import dump

SMOKE = ("--scale", "smoke")
MODELS = """
import numpy as np
class Gain:
    def enhance(self, frames): return np.minimum(6 * frames[0].astype(int), 255).astype(np.uint8)
class Same:
    def enhance(self, frames): return frames[0]
class Lamps:
    def detect(self, image):
        y, x = np.nonzero(image.min(2) > 200)
        return [[x.min(), y.min(), x.max() + 1, y.max() + 1]], [1], ["Lamp"]
class White:
    def segment(self, clip): return [("class6", 1.0, clip.min(-1) > 240)]
"""


@pytest.fixture(autouse=True)
def models():
    Path("models.py").write_text(MODELS)


def row_metrics(cli, *arguments):
    return cli("run", *arguments, *SMOKE, "--json").json[0]["rows"][0]["metrics"]


@pytest.mark.parametrize("suffix", ["", "_out"])
def test_exported_pairs_keep_their_names(cli, suffix):
    trees.own_pairs(Path("cellar"), train=2, test=12)
    Path("bench.toml").write_text(
        '[sets.cellar]\nformat = "pairs"\npath = "cellar"\n[adapters.theirs]\nrole = "enhancer"\npredictions = "out"'
    )
    every_pair = "--set", "test_pairs=null"
    assert "12 of 12 test pairs" in cli("data", "export", "table5", "exported", *SMOKE, *every_pair).out
    cli("predict", "models.py:Gain", "exported", "out", *SMOKE)
    for file in list(Path("out").iterdir()):
        file.rename(file.with_stem(file.stem + suffix))
    expected = row_metrics(cli, "table5", "--rows", "models.py:Gain", *every_pair)["PSNR"]
    assert bench.score_enhance("cellar/test/bright", "out", metrics=["psnr"])["PSNR"] == pytest.approx(expected)
    assert row_metrics(cli, "table5", "--rows", "theirs", *every_pair)["PSNR"] == pytest.approx(expected)
    if not suffix:  # the same outputs serve a run that uses only some of the pairs
        assert row_metrics(cli, "table5", "--rows", "theirs") == row_metrics(cli, "table5", "--rows", "models.py:Gain")


def test_boxes_found_in_enhanced_copies_are_scored_against_the_originals_labels(cli):
    truth = trees.lamps(Path("lamps"), 3, categories=[{"id": 5, "name": "door"}, {"id": 9, "name": "lamp"}])
    cli("predict", "models.py:Same", "lamps/images", "enhanced", *SMOKE)
    cli("predict", "models.py:Lamps", "enhanced", "out", "--classes", "Lamp", *SMOKE)
    assert json.loads(Path("out/results.json").read_text())[0]["file_name"] == "0.png"
    assert bench.score_det(truth, "out/results.json")["AP"] == 100
    Path("bench.toml").write_text(
        '[sets.lamps]\nformat = "coco"\npath = "lamps"\n'
        '[adapters.theirs]\nrole = "detector"\npredictions = "out/results.json"'
    )
    assert row_metrics(cli, "nod", "--rows", "theirs")["AP"] == 100
    Path("yolo").mkdir()
    for entry in json.loads(Path("out/results.json").read_text()):
        x, y, width, height = entry["bbox"]
        line = f"1 {(x + width / 2) / 64} {(y + height / 2) / 48} {width / 64} {height / 48} 0.9"
        Path("yolo", entry["file_name"]).with_suffix(".txt").write_text(line)
    Path("bench.toml").write_text(Path("bench.toml").read_text().replace("out/results.json", "yolo"))
    assert row_metrics(cli, "nod", "--rows", "theirs")["AP"] == 100


def test_tracks_of_one_video_are_scored_against_the_whole_set(cli):
    trees.youtube_vis(Path("data/ytvis_2019"))
    Path("data/ytvis_2019/valid/JPEGImages/s1v2/00001.jpg").unlink()  # a frame that the labels leave out
    cli("predict", "models.py:White", "data/ytvis_2019/valid/JPEGImages/s1v2", "out", "--classes", "class6", *SMOKE)
    report = bench.score_vis("data/ytvis_2019/valid.json", "out/results.json")
    assert report["AP50"] == pytest.approx(100 * 34 / 101)  # one of three objects, in the right video
    truth = json.loads(Path("data/ytvis_2019/valid.json").read_text())
    only_that_video = truth | {"annotations": truth["annotations"][1:2]}
    assert bench.score_vis(dump(Path("one.json"), only_that_video), "out/results.json")["AP50"] == 100


def test_exported_videos_keep_their_names_and_whole_tracks_serve_a_cut_run(cli):
    trees.youtube_vis(Path("data/ytvis_2019"), videos=4)
    options = "--data", "data", "--set", "video_frames=1"
    cli("data", "export", "table2", "exported", *SMOKE, *options)
    assert sorted(path.name for path in Path("exported").iterdir()) == ["input.json", "s1v1", "s1v3", "s1v4"]
    shutil.rmtree("exported")
    truth = json.loads(Path("data/ytvis_2019/valid.json").read_text())
    dump(Path("theirs.json"), [track | {"score": 1} for track in truth["annotations"]])
    Path("bench.toml").write_text('[adapters.theirs]\nrole = "segmenter"\npredictions = "theirs.json"')
    assert row_metrics(cli, "table2", "--rows", "theirs", *options)["AP"] == 100
