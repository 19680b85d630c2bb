"""Real sets: their bright sides, their stand-ins, their scenes, and how much of them is scored."""

import json
import shutil
from pathlib import Path

import pytest

from bench.data import folder_check
from bench.data.box_sets import box_data
from bench.data.dark_sets import pair_data, pooled_dark
from bench.data.video_sets import vis_data
from bench.stages.run import make_run
from darkbench_adapters.errors import InputError
from tests.support import trees
from tests.support.generated import dump
from tests.support.trees import SIZE, picture, save

STREET = ("person", "bicycle", "car")


def write_boxes(root, split, count, classes=STREET, frames_a_scene=None):
    """Image k has one box of class k modulo their number, whose left edge is that class's place in the list."""
    images = []
    boxes = []
    for number in range(count):
        name = f"{split}{number:03}.png"
        save(Path(root, split, name), picture(root, split, number))
        image = {"id": number, "file_name": name, "height": SIZE[0], "width": SIZE[1]}
        images.append(image | {"scene": number // frames_a_scene} if frames_a_scene else image)
        label = number % len(classes)
        boxes.append({"image_id": number, "category_id": label + 1, "bbox": [label, 10, 28, 20]})
    categories = [{"id": label + 1, "name": name} for label, name in enumerate(classes)]
    return dump(Path(root, f"{split}.json"), {"images": images, "annotations": boxes, "categories": categories})


def write_set(root, train=3, test=3, **options):
    write_boxes(root, "train", train, **options)
    write_boxes(root, "test", test, **options)


def configure(bright, more=""):
    Path("bench.toml").write_text(
        f'[sets.day]\nformat = "coco"\npath = "day"\n[sets.night]\nformat = "coco"\npath = "night"\n'
        f'bright = "{bright}"\n{more}'
    )


def test_a_bright_set_is_joined_by_name_and_has_no_table():
    write_set("night")
    write_boxes("day", "train", 4, classes=("Car ", "dog", "PERSON", "bicycle"))
    configure("day")
    run = make_run("smoke")
    (boxes,) = box_data(run)
    labelled = [(int(photo.boxes[0, 0]), boxes.names[photo.labels[0]]) for photo in boxes.bright.value.photos]
    assert (boxes.name, labelled) == ("night", [(0, "car"), (2, "person"), (3, "bicycle")])
    statuses = {entry["name"]: entry["status"] for entry in folder_check.check(run)["sets"]}
    assert (statuses["day"], statuses["night"]) == ("found", "found")


def test_a_class_without_boxes_needs_no_partner():
    write_set("night", train=2, test=2, classes=("person", "car", "objects"))
    write_boxes("day", "train", 2, classes=("car", "person"))
    configure("day")
    bright = box_data(make_run("smoke"))[0].bright.value
    assert (bright.names, [photo.labels[0] for photo in bright.photos]) == (("person", "car", "objects"), [1, 0])


@pytest.mark.parametrize(
    ("bright", "cause"),
    [
        ("day", "joined by name, and it lacks person. Its classes are walker, bicycle, car"),
        ("dya", "Did you mean 'day'"),
        ("night", "its own bright side"),
        ("lol", "not a set of images with boxes"),
        ("msrs-day", "'msrs-day' is needed"),
        ("only-test", "found no training annotations"),
    ],
)
def test_a_bright_set_that_cannot_serve_is_refused_with_the_cause(bright, cause):
    write_set("night")
    write_set("day", classes=("walker", "bicycle", "car"))
    write_boxes("only-test", "test", 3)
    configure(bright, '[sets.only-test]\nformat = "coco"\npath = "only-test"')
    with pytest.raises(InputError, match=f"'{bright}' cannot serve as the bright set of night.*{cause}"):
        box_data(make_run("smoke"))
    (night,) = [entry for entry in folder_check.check(make_run())["sets"] if entry["name"] == "night"]
    assert night["status"] == "broken" and cause in night["note"]


def test_only_a_detection_set_takes_a_bright_set():
    trees.own_pairs(Path("cellar"), train=2, test=2)
    Path("bench.toml").write_text('[sets.cellar]\nformat = "pairs"\npath = "cellar"\nbright = "lol"')
    with pytest.raises(InputError, match="only a set of images with boxes takes `bright`"):
        pair_data(make_run("smoke"))


def test_msrs_stands_in_for_nod_below_paper_scale():
    def found(scale="smoke", *overrides):
        benchmarks = box_data(make_run(scale, "data", overrides=overrides))
        return [(boxes.name, boxes.bright and boxes.bright.label) for boxes in benchmarks]

    write_set("data/MSRS_day")
    assert found()[0][0] == "scenes-night"
    write_set("data/other")
    assert found() == [("other", None)]
    assert found("smoke", "det_data=other") == [("other", None)]  # msrs-day is no stand-in for COCO
    write_set("data/MSRS_night")
    assert found() == [("msrs-night", "msrs-day/train")]
    assert found("paper")[0][0] == "nod-sony"
    assert [box_data(make_run(scale, "data"))[0].detector for scale in ("smoke", "small")] == [None, "detr"]
    write_boxes("data/nod", "nod_sony_rx100m7_train", 3)
    write_boxes("data/nod", "nod_sony_rx100m7_test", 3)
    assert found() == [("nod-sony", None)]
    for split in ("train", "test"):
        shutil.rmtree(f"data/nod/nod_sony_rx100m7_{split}")
    assert found() == [("msrs-night", "msrs-day/train")]
    shutil.rmtree("data/MSRS_day")
    assert found() == [("msrs-night", None)]
    write_boxes("data/coco", "train", 3)
    assert found() == [("msrs-night", "coco/train")]


def test_lol_wide_is_a_benchmark_that_feeds_no_other_table():
    write_set("data/other")
    Path("data/dark").mkdir()
    save(Path("data/dark/night.png"), picture("night"))
    before = pooled_dark(make_run("smoke", "data")).footage.key
    trees.own_pairs(Path("data/lol-wide"), train=2, test=2)
    run = make_run("smoke", "data")
    assert [pairs.name for pairs in pair_data(run)] == ["lol-wide"]
    assert pooled_dark(run).footage.key == before


def test_validation_holds_out_whole_scenes():
    write_set("data/msrs-night", train=24, frames_a_scene=3)
    (boxes,) = box_data(make_run("small", "data", validation=True))
    trained_on = [photo.id // 3 for photo in boxes.train.value.photos]
    held_out = [photo.id // 3 for photo in boxes.test.value.photos]
    assert (len(trained_on), len(held_out), set(trained_on) & set(held_out)) == (18, 6, set())
    assert all(photo.name.startswith("train") for photo in boxes.test.value.photos)


def test_a_table_resamples_by_scene_and_reuses_no_score_from_before(cli):
    truth = json.loads(write_boxes("night", "test", 6, classes=("car",)).read_text())
    found = [box | {"score": 1} for box in truth["annotations"][:3]]
    dump(Path("theirs.json"), found)
    Path("bench.toml").write_text(
        '[sets.night]\nformat = "coco"\npath = "night"\n[adapters.theirs]\nrole = "detector"\n'
        'predictions = "theirs.json"'
    )

    def interval():
        (table,) = cli("run", "nod", "--rows", "theirs", "--scale", "smoke", "--json").json
        return table["rows"][0]["intervals"]["AP"]

    by_image = interval()
    write_boxes("night", "test", 6, classes=("car",), frames_a_scene=2)
    by_scene = interval()
    assert by_scene == pytest.approx(
        cli("score", "det", "night/test.json", "theirs.json", "--json").json["intervals"]["AP"]
    )
    assert by_scene[0] < by_image[0] and by_image[1] < by_scene[1]


def test_small_scale_scores_all_of_a_real_test_set_unless_asked_otherwise():
    write_boxes("data/msrs-night", "test", 201)
    trees.own_pairs(Path("data/lol-wide"), train=1, test=17)
    trees.davis(Path("data/davis"), train=["a"], val=[f"v{number}" for number in range(41)])

    def scored(scale, *overrides):
        run = make_run(scale, "data", overrides=overrides)
        return [data.coverage().used for data in (box_data(run)[0], pair_data(run)[0], vis_data(run))]

    assert scored("small") == [201, 17, 41]
    assert scored("small", "test_images=200", "test_pairs=16", "test_videos=40") == [200, 16, 40]
    assert scored("small", "test_pairs=3") == [201, 3, 41]
    assert scored("smoke") == [6, 2, 3]
