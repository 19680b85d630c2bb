"""The field's data sets in the commands: run, adapt, synth and data check."""

import json
from pathlib import Path
from typing import get_args

import pytest

from bench.data import catalogue, given_sets
from bench.data.box_sets import box_data
from bench.data.dark_sets import pair_data
from bench.data.night_footage import dark_scenes
from bench.runtime.config import BoxFormat, SetFormat
from bench.stages.run import make_run
from darkbench_adapters.errors import InputError
from tests.support import box_layouts as layouts
from tests.support.box_layouts import invented, write
from tests.support.generated import dump
from tests.support.trees import picture, save

SMOKE = ("--scale", "smoke")
DATA = Path("data")


def benchmarks(data=DATA, *overrides, **options):
    found = box_data(make_run("smoke", data, overrides=overrides, **options))
    return {boxes.name: boxes for boxes in found}


def write_every_set():
    layouts.exdark(DATA / "ExDark", invented(seed=1))
    layouts.lis(DATA / "LIS", invented(seed=2), invented(seed=3))
    layouts.darkface(DATA / "dark_face", invented(seed=4))
    layouts.bdd100k(DATA / "bdd100k", invented(seed=5), invented(seed=6))
    layouts.msrs(DATA / "MSRS", invented(seed=7))
    layouts.yolo(DATA / "yard", invented(seed=8))
    layouts.voc(DATA / "shed", invented(seed=9))
    layouts.lol_v2(DATA / "LOLv2")
    layouts.lsrw(DATA / "LSRW")


def test_the_formats_of_bench_toml_are_the_catalogues():
    assert set(get_args(SetFormat)) == set(catalogue.FORMATS)
    assert set(get_args(BoxFormat)) == {name for name, layout in catalogue.FORMATS.items() if layout.open}


def test_published_sets_serve_unasked_with_their_own_bright_sides():
    write_every_set()
    found = benchmarks()
    sizes = {
        name: (boxes.train and len(boxes.train.value.photos), len(boxes.test.value.photos))
        for name, boxes in found.items()
    }
    assert sizes == {"msrs": (None, 3), "exdark": (3, 3), "lis": (3, 3), "darkface": (7, 1), "bdd100k": (3, 3)}
    assert found["bdd100k"].bright.value.photos[0].file.name == "day-1.jpg"
    assert found["lis"].bright.value.photos[0].file.parts[2] == "RGB-normal"
    assert [photo.slices["time"] for photo in found["msrs"].test.value.photos] == ["day", "night", "day"]
    assert len(benchmarks(DATA, "det_data=lis-whole")["lis-whole"].test.value.photos) == 6
    assert [photo.id for photo in benchmarks(DATA, "det_data=shed", validation=True)["shed"].test.value.photos] == [
        4,
        5,
    ]
    with pytest.raises(InputError, match="lacks the files of exdark-maet"):
        benchmarks(DATA, "det_data=exdark-maet")
    pairs = pair_data(make_run("paper", DATA))
    assert [paired.name for paired in pairs] == ["lol-v2-real", "lol-v2-synthetic", "lsrw-huawei", "lsrw-nikon"]
    assert [side.files[0].name for side in pairs[0].test.value[1]] == ["low00001.png", "normal00001.png"]


def test_a_set_is_found_under_any_name_and_as_the_data_folder_itself():
    layouts.yolo(DATA / "yard", invented())
    assert (
        list(benchmarks()) == list(benchmarks(DATA / "yard")) == list(benchmarks(DATA / "yard/data.yaml")) == ["yard"]
    )
    (DATA / "yard").rename(DATA / "exdark")  # a copy in YOLO's format
    assert benchmarks()["exdark"].names == layouts.CLASSES
    layouts.exdark_maet(Path("other/Exdark"), invented(seed=1))
    assert list(benchmarks("other")) == ["exdark-maet"]
    layouts.exdark(Path("side by side"), invented(seed=2))
    assert list(benchmarks("side by side")) == ["exdark"]


def test_bench_toml_needs_no_format_and_keeps_a_name_that_is_now_declared():
    layouts.coco(Path("night"), invented())
    layouts.bdd100k(Path("drives"), invented(seed=1), invented(seed=2))
    write(
        Path("bench.toml"), "[sets.exdark]", 'path = "night"', 'bright = "drives"', "[sets.drives]", 'path = "drives"'
    )
    (boxes,) = benchmarks(None).values()
    bright = boxes.bright.value.photos[0]
    assert (boxes.name, bright.file.name, bright.labels.tolist()) == ("exdark", "day-1.jpg", [0, 1, 2])
    write(Path("bench.toml"), "[sets.mine]", 'path = "originals0"')
    with pytest.raises(InputError, match="Give its `format`"):
        benchmarks(None)


def test_exdarks_table_has_its_own_protocol_and_slices(cli):
    splits = invented()
    layouts.exdark(DATA / "exdark", splits)
    # Every box of the two indoor images is found, and none of the outdoor one.
    results = [
        {"image_id": int(sample.file.stem), "category_id": (11, 1, 5)[label], "bbox": box, "score": 1}
        for sample in splits["test"][::2]
        for label, box in sample.objects
    ]
    dump(Path("mine.json"), results)
    write(Path("bench.toml"), "[adapters.mine]", 'predictions = "mine.json"', 'role = "detector"')
    (table,) = cli("run", "nod", "--data", DATA, "--rows", "mine", "fine-tuned", *SMOKE, "--json").json
    metrics = {row["name"]: row["metrics"] for row in table["rows"]}
    mine = metrics["mine"]
    assert next(iter(mine)) == "mAP" and mine["mAP"] == pytest.approx(200 / 3) and metrics["fine-tuned"]["mAP"] >= 0
    assert [mine[f"mAP_{name}"] for name in ("place_indoor", "place_outdoor", "light_low")] == [100, 0, 100]


def test_night_footage_is_a_published_sets_dark_training_images_alone():
    write_every_set()

    def files(name):
        return [scene.files[0].relative_to(DATA / name).as_posix() for scene in dark_scenes(DATA / name)]

    assert files("bdd100k") == [f"images/100k/train/{number}.jpg" for number in (1, 2, 3)]
    assert files("MSRS") == ["train/vi/00001N.jpg", "train/vi/00003N.jpg"]
    assert files("LOLv2") == [f"Real_captured/Train/Low/low0000{number}.png" for number in range(2)]
    assert files("LIS")[0] == "RGB-dark/JPEGImages/1.jpg" and len(files("ExDark")) == 3
    assert given_sets.test_pairs(DATA / "LSRW/Eval/Nikon")[0].dark.files[0].parts[-3:] == ("Nikon", "low", "0.jpg")
    assert given_sets.bright_frames(DATA / "LOLv2")[0][0].dark.files[0].name == "normal00000.png"


def test_adapting_from_day_to_night_within_bdd100k(cli):
    layouts.bdd100k(Path("bdd"), invented(), invented(seed=1))
    layouts.exdark(Path("exdark"), invented(seed=2))
    options = "--bright", "bdd", "--like", "bdd", "--test", "exdark", "--synth", "lv", *SMOKE, "--json"
    done = cli("adapt", "retinanet-r10", "model", *options).json
    assert done["classes"][:2] == ["pedestrian", "rider"] and "night" in json.dumps(done)


def test_a_darkened_set_is_read_as_the_bright_one_was_and_data_check_reads_all(cli):
    write_every_set()
    save(DATA / "MSRS/train/Segmentation_labels/00001N.png", picture(0)[..., 0] // 128)
    Path("dark").mkdir()
    for folder in DATA.iterdir():
        cli("synth", folder, Path("dark", folder.name), "--synth", "lv")
    bright, dark = (cli("data", "check", root, "--json").json["sets"] for root in (DATA, "dark"))
    found = {entry["name"]: entry["parts"] for entry in bright if entry["status"] == "found"}
    assert len(found) == 9 and found == {entry["name"]: entry["parts"] for entry in dark if entry["parts"]}
    assert set(found["bdd100k"]) == {f"bdd100k{side}/{part}" for side in ("", "-bright") for part in ("train", "test")}
    for name in ("ExDark", "LIS", "dark_face", "bdd100k", "MSRS", "yard", "shed"):
        before, after = (given_sets.test_boxes(Path(root, name)).photos for root in (DATA, "dark"))
        assert [photo.boxes.tolist() for photo in before] == [photo.boxes.tolist() for photo in after]
        assert {photo.file.suffix for photo in after} == {".png"}
    thermal = "MSRS/train/ir/00001N.jpg"
    assert (DATA / thermal).read_bytes() == Path("dark", thermal).read_bytes()


def test_data_check_on_an_empty_folder_and_on_the_users_own(cli):
    DATA.mkdir()
    notes = {entry["name"]: entry["note"] for entry in cli("data", "check", DATA, "--json").json["sets"]}
    assert "`bench data get coco`" in notes["coco"] and "github.com/cs-chan" in notes["exdark"]
    assert "No data set was found" in cli("data", "check", DATA).out
    layouts.yolo(DATA / "yard", invented())
    write(DATA / "yard/labels/train/1.txt", "7 0.5 0.5 0.1 0.1")
    write(DATA / "notes/a.txt", "no set")
    sets = {entry["name"]: entry for entry in cli("data", "check", DATA, "--json", status=2).json["sets"]}
    assert sets["notes"]["status"] == "unknown" and "1.txt, line 1" in sets["yard"]["note"]
