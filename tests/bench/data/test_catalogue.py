"""Data sets as declarations: the built-in ones, and those that an extension adds."""

import subprocess
import sys
from pathlib import Path

import pytest

from bench.data import catalogue, folder_check, locations
from bench.data.box_sets import box_data
from bench.data.dark_sets import pair_data, pooled_dark
from bench.data.video_sets import vis_data
from bench.stages.run import make_run
from darkbench_adapters.errors import InputError
from tests.support import trees
from tests.support.trees import picture, save

EXTENSION = """
import json
from typing import NamedTuple

from bench.data import catalogue
from bench.data.catalogue import DataSet, Layout
from bench.data.readers import coco_boxes
from bench.data.types import Scene, Splits
from bench.media.footage import Footage


class Clips(NamedTuple):
    clips: list
    labels: list

    def scenes(self):
        return [Scene([clip]) for clip in self.clips]

    def truth_json(self):
        return json.dumps(self.labels).encode()


def read_part(folder):
    folders = sorted(folder.iterdir())
    clips = [Footage(clip.name, tuple(sorted(clip.glob("*.png")))) for clip in folders]
    return Clips(clips, [(clip / "label").read_text() for clip in folders])


def read_clips(root):
    return Splits(read_part(root / "train"), read_part(root / "test"))


def read_halves(root):
    photos = coco_boxes.read_set(root).test
    return Splits(photos._replace(photos=photos.photos[:4]), photos._replace(photos=photos.photos[4:]))


DECLARATIONS = [
    DataSet("clips", Layout("clips", read_clips), {"classification"}),
    DataSet("cellar", catalogue.PAIRS, {catalogue.ENHANCEMENT}, test_unit="rooms"),
    DataSet("halves", Layout("halves", read_halves), {catalogue.DETECTION}),
]
"""


@pytest.fixture
def extension(tmp_path, monkeypatch):
    (tmp_path / "more_sets.py").write_text(EXTENSION)
    monkeypatch.setenv("BENCH_EXTENSIONS", str(tmp_path / "more_sets.py"))


def write_clips():
    for name in ("train/a", "train/b", "test/c"):
        save(Path(f"data/Clips/{name}/0.png"), picture(name))
        Path(f"data/Clips/{name}/label").write_text("cat")


def load_clips(**options):
    run = make_run("smoke", "data", **options)
    (data_set,) = locations.sets_with_role(run, "classification")
    return locations.load(run, data_set)


def test_an_outside_kind_of_data_is_fingerprinted_by_its_labels_and_pixels(extension):
    write_clips()
    first = load_clips()
    assert (first.train.value.labels, first.test.value.clips[0].name) == (["cat", "cat"], "c")
    Path("data/Clips/test/c/label").write_text("dog")
    relabelled = load_clips()
    save(Path("data/Clips/test/c/0.png"), picture("another"))
    repainted = load_clips()
    assert len({first.test.key, relabelled.test.key, repainted.test.key}) == 3
    assert repainted.train.key == first.train.key


def test_an_outside_kind_of_data_is_checked_like_any_other(extension):
    write_clips()
    save(Path("data/Clips/test/c/0.png"), picture("train/b"))
    overlaps = folder_check.check(make_run(data="data"))["overlaps"]
    assert [(entry["test"], entry["train"]) for entry in overlaps] == [("clips/test/c", "clips/train/b")]
    with pytest.raises(InputError, match="needs a val part"):
        load_clips(validation=True)
    Path("data/Clips/test/c/0.png").write_bytes(b"damaged")
    with pytest.raises(InputError, match=r"0\.png"):
        load_clips()


def test_a_declared_set_serves_in_its_roles_only(extension):
    trees.own_pairs(Path("data/cellar"), train=2, test=3)
    run = make_run("smoke", "data")
    (pairs,) = pair_data(run)
    assert (pairs.about, str(pairs.coverage())) == ("Real pairs of cellar.", "2 of 3 test rooms of cellar")
    assert pooled_dark(run).simulated


def test_a_box_set_goes_through_its_reader_and_validation_never_sees_its_test_part(extension):
    trees.lamps(Path("data/halves"), 6)
    (boxes,) = box_data(make_run("smoke", "data"))
    assert [photo.id for photo in boxes.test.value.photos] == [4, 5] and not boxes.is_embedded
    (boxes,) = box_data(make_run("smoke", "data", validation=True))
    assert sorted(photo.id for photo in boxes.train.value.photos + boxes.test.value.photos) == [0, 1, 2, 3]


def test_stand_ins_and_their_maps_from_coco():
    trees.davis(Path("data/davis"), train=["a"], val=["b"])
    embedded = vis_data(make_run("smoke"))
    davis = vis_data(make_run("smoke", "data"))
    published = vis_data(make_run("paper", "data"))
    assert (embedded.name, embedded.is_stand_in, embedded.from_coco) == ("scenes", True, None)
    assert (davis.name, davis.is_stand_in, davis.from_coco) == ("davis", True, dict.fromkeys(range(91), 1))
    assert (published.name, published.is_stand_in, published.test.kind) == ("ytvis_2019", False, "missing")
    # A car is a sedan, but a bicycle is no motorbike and COCO's mouse is no animal.
    assert [published.from_coco.get(coco_id) for coco_id in (3, 2, 74)] == [6, None, None]


def test_the_catalogue_imports_no_numpy():
    code = "import sys; from bench.data import catalogue; catalogue.all_data_sets(); print('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "False\n"


def test_the_manual_states_the_terms_of_each_published_set():
    rows = (Path(__file__).parents[3] / "docs/data.md").read_text().splitlines()
    for data_set in catalogue.BUILT_IN:
        if data_set.terms != "your own":
            assert any(f"`{data_set.name}`" in row and row.endswith(f"| {data_set.terms} |") for row in rows)
