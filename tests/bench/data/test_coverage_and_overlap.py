"""What a table was scored on: how much of the test set, and none of the training set."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from bench.data.overlap import repeated_pictures
from bench.media.footage import Footage
from tests.support import trees
from tests.support.generated import dump
from tests.support.trees import picture, save

SMOKE = ("--scale", "smoke")


def test_a_table_says_how_many_pairs_it_scored_in_every_format(cli):
    trees.own_pairs(Path("cellar"), train=2, test=7)
    Path("bench.toml").write_text('[sets.cellar]\nformat = "pairs"\npath = "cellar"\n')
    command = "run", "table5", "--rows", "clean", *SMOKE
    coverage = cli(*command, "--json").json[0]["coverage"]
    assert (coverage["used"], coverage["of"]) == (2, 7)
    for form in ("table", "csv", "markdown", "latex"):
        assert "2 of 7" in cli(*command, "--format", form).out
    assert "2 of 7 test pairs of cellar" in Path("leaderboards/table5.md").read_text()
    assert "7 of 7" in cli(*command, "--set", "test_pairs=null", "pair_frames=null").out


def test_cut_frames_are_counted(cli):
    trees.youtube_vis(Path("data/ytvis_2019"), videos=4)
    (table,) = cli("run", "tableS1", *SMOKE, "--data", "data", "--set", "video_frames=2", "--json").json
    assert [table["coverage"][key] for key in ("used", "of", "frames_used", "frames_of")] == [3, 4, 6, 12]


def test_results_for_the_whole_set_are_scored_on_the_part_that_is_used(cli):
    truth = json.loads(trees.lamps(Path("lamps"), 12).read_text())
    answered = truth["annotations"][1:]  # the first image is among the six that are used
    dump(Path("theirs.json"), [box | {"score": 1, "file_name": f"{box['image_id']}.png"} for box in answered])
    Path("bench.toml").write_text(
        '[sets.lamps]\nformat = "coco"\npath = "lamps"\n'
        '[adapters.theirs]\nrole = "detector"\npredictions = "theirs.json"'
    )
    done = cli("run", "nod", "--rows", "theirs", *SMOKE, "--json")
    (row,) = done.json[0]["rows"]
    coverage = done.json[0]["coverage"]
    assert (coverage["used"], coverage["of"], row["without_prediction"]) == (6, 12, {"AP": 1})
    assert row["metrics"]["AP"] == pytest.approx(100 * 84 / 101)  # five of six objects reach 84 of 101 recalls
    assert "Test images with no prediction: theirs 1." in cli("run", "nod", "--rows", "theirs", *SMOKE).out


def test_a_video_in_both_lists_is_refused_even_if_the_scale_would_leave_it_out(cli):
    trees.davis(Path("data/davis"), train=[f"v{k}" for k in range(20)], val=["w0", "v1"])
    error = cli("run", "table3", "--rows", "lv", *SMOKE, "--data", "data", "--cache", "cache", status=2).err
    assert "training videos too: v1." in error and not Path("cache/train").exists()


def test_a_training_picture_saved_again_as_a_test_picture_is_refused(cli):
    trees.own_pairs(Path("cellar"), train=2, test=2)
    Path("cellar/test/bright/test1.png").unlink()
    Image.open("cellar/train/bright/train0.png").save("cellar/test/bright/test1.jpg", quality=90)
    Path("bench.toml").write_text('[sets.cellar]\nformat = "pairs"\npath = "cellar"\n')
    command = "run", "table5", "--rows", "real-pairs", *SMOKE, "--cache", "cache"
    assert "test1.jpg (as train0.png)" in cli(*command, status=2).err and not Path("cache/train").exists()
    assert "overlap=allow" in cli(*command, "--set", "overlap=allow").out


def test_a_test_picture_among_the_footage_that_profiles_come_from_is_refused(cli):
    trees.davis(Path("data/davis"), train=["a", "b"], val=["c"])
    save(Path("data/dark/night.png"), np.asarray(Image.open("data/davis/JPEGImages/480p/c/0.jpg")))
    assert "dark/dark" in cli("run", "table1", "--rows", "clean", *SMOKE, "--data", "data", status=2).err


def test_blank_frames_and_other_moments_of_one_street_are_no_copies():
    street = picture("street", size=(240, 320))
    with_a_person = street.copy()
    with_a_person[100:130, 150:160] = 0

    def scenes(side, frames):
        return [Footage(str(k), (save(Path(f"{side}/{k}.png"), frame),)) for k, frame in enumerate(frames)]

    train = scenes("train", [street, 0 * street])
    assert repeated_pictures(scenes("test", [with_a_person, 0 * street, street]), train) == {"2": "0"}


@pytest.mark.parametrize(
    "entry",
    [
        '[sets.gone]\nformat = "coco"\npath = "absent"',
        '[sets.half]\nformat = "coco"',
        '[data]\nnod = "absent"',
        '[weights]\nretinanet-r50 = "absent.pth"',
        '[adapters.x]\ncommand = ["a"]',
        '[adapters.y]\nuse = "absent.py:f"',
        "[experiments.z]\ntabels = 1",
    ],
)
def test_an_entry_of_bench_toml_that_a_command_does_not_use_cannot_break_it(cli, entry):
    Path("bench.toml").write_text(entry)
    cli("run", "table5", "--rows", "lv", *SMOKE, "--dry-run")
    cli("list")


def test_several_settings_follow_one_set_and_an_experiment_may_follow_them(cli):
    (table,) = cli("run", "--set", "test_videos=2", "video_frames=3", "tableS1", *SMOKE, "--json").json
    assert table["overrides"] == {"test_videos": 2, "video_frames": 3}


def test_an_unused_root_class_with_the_real_class_name(cli):
    trees.lamps(Path("lamps"), 3, categories=[{"id": 0, "name": "lamp"}, {"id": 1, "name": "lamp"}])
    Path("exact.py").write_text("class Exact:\n    def detect(self, image): return [[8, 10, 36, 30]], [1], ['lamp']")
    Path("bench.toml").write_text('[sets.lamps]\nformat = "coco"\npath = "lamps"')
    assert cli("run", "nod", "--rows", "exact.py:Exact", *SMOKE, "--json").json[0]["rows"][0]["metrics"]["AP"] == 100


def test_a_training_file_without_labels_is_named(cli):
    truth = json.loads(trees.lamps(Path("lamps"), 2).read_text())
    dump(Path("lamps/train.json"), truth | {"annotations": []})
    Path("bench.toml").write_text('[sets.lamps]\nformat = "coco"\npath = "lamps"')
    assert "train.json: it has no annotations to train on" in cli("run", "nod", *SMOKE, status=2).err
