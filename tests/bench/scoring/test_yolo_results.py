"""Results as YOLO text files give what the same results give as a COCO file."""

import json
from pathlib import Path

import numpy as np
import pytest

import bench
from tests.support.generated import box_files, dump
from tests.support.peers import BOX_METRICS
from tests.support.random_sets import write
from tests.support.trees import litter, save

CLASSES = ["People", "Motorbike", "Car"]


def figures(report):
    return {name: report[name] for name in BOX_METRICS}


def line_of(entry, label, polygon):
    x, y, width, height = np.divide(entry["bbox"], [640, 480, 640, 480])
    shape = [x, y, x + width, y, x, y + height] if polygon else [x + width / 2, y + height / 2, width, height]
    return " ".join(map(str, [label, *shape, entry["score"]]))


def write_yolo(results, labels=(0, 1, 2), polygon=False, start="", end="\n", suffix=".txt"):
    for image in {entry["image_id"] for entry in results}:
        here = [entry for entry in results if entry["image_id"] == image]
        lines = [line_of(entry, labels[entry["category_id"] - 1], polygon) for entry in here]
        write(f"run/labels/{image}{suffix}", start + end.join(lines) + end)


def triangle(entry):
    x, y, width, height = entry["bbox"]
    return entry | {"segmentation": [[x, y, x + width, y, x, y + height]]}


@pytest.fixture
def results():
    truth, results = box_files(np.random.default_rng(0), 6, (1, 5), 9)
    truth["categories"] = [{"id": number, "name": name} for number, name in enumerate(CLASSES, start=1)]
    inside = [entry | {"iscrowd": 0, "bbox": [side / 2 for side in entry["bbox"]]} for entry in truth["annotations"]]
    truth["annotations"] = list(map(triangle, inside))
    dump(Path("gt.json"), truth)
    results = [e | {"bbox": [side / 2 for side in e["bbox"]]} for e in results if e["image_id"] != 2]
    dump(Path("results.json"), results)
    return results


@pytest.mark.parametrize(
    "style", [{}, {"polygon": True}, {"start": "\ufeff", "end": " \r\n\r\n"}, {"suffix": ".jpg.TXT"}], ids=str
)
def test_boxes_score_as_from_a_coco_file(results, style):
    write_yolo(results, **style)
    litter(Path("run/labels"))
    report = bench.score_det("gt.json", "run")
    assert figures(report) == pytest.approx(figures(bench.score_det("gt.json", "results.json")))
    assert report["coverage"]["without_prediction"] == 1 and report["AP"] > 10
    assert any("0 People, 1 Motorbike, 2 Car" in note for note in report["notes"])


def test_polygons_score_as_masks(results):
    write_yolo(results, polygon=True)
    masks = [{key: value for key, value in triangle(entry).items() if key != "bbox"} for entry in results]
    expected = bench.score_det("gt.json", dump(Path("masks.json"), masks), masks=True)
    assert figures(bench.score_det("gt.json", "run", masks=True)) == pytest.approx(figures(expected), abs=1e-6)
    assert 0 < expected["AP"] < bench.score_det("gt.json", "run")["AP"]
    write_yolo(results)
    with pytest.raises(bench.InputError, match=r"1\.txt: it holds boxes, not polygons"):
        bench.score_det("gt.json", "run", masks=True)


def test_another_models_classes_join_by_name_and_synonym(results):
    write_yolo(results, labels=(0, 3, 2))
    write("run/labels/2.txt", "1 0.5 0.5 0.1 0.1 0.9")
    with pytest.raises(bench.InputError, match=r"its class is 3, .* give their names with --names"):
        bench.score_det("gt.json", "run")
    report = bench.score_det("gt.json", "run", names=["person", "bicycle", "car", "motorcycle"])
    assert figures(report) == pytest.approx(figures(bench.score_det("gt.json", "results.json")))
    assert any("does not list their class: bicycle" in note for note in report["notes"])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("0 0.5 0.5 0.1 0.1", "it has 5 fields.*save_conf"),
        ("0 320 240 50 50 0.9", "not pixels"),
        ("0 0,5 0,5 0,1 0,1 0,9", "points for decimals"),
        ("0 0.5 0.5 0.1 0.1 90", "not a confidence"),
        ("0 0.5 nan 0.1 0.1 0.9", "NaN"),
        ("0.9 0.5 0.5 0.1 0.1 0", "not a whole number"),
        ("0 0.5 0.5 -0.1 0.1 0.9", "negative"),
    ],
)
def test_a_bad_line_is_named(results, line, message):
    write("run/1.txt", f"\n{line}")
    with pytest.raises(bench.InputError, match=rf"1\.txt, line 2: .*{message}"):
        bench.score_det("gt.json", "run")


def test_a_file_for_no_image_is_refused(results):
    write("run/77.txt", "")
    with pytest.raises(bench.InputError, match="not among the ground truth's: 77"):
        bench.score_det("gt.json", "run")


def test_ids_that_are_the_images_names_join_by_name(results):
    named = [entry | {"image_id": f"val/{entry['image_id']}.jpg"} for entry in results]
    assert bench.score_det("gt.json", dump(Path("named.json"), named)) == bench.score_det("gt.json", "results.json")


def test_a_yolo_set_is_its_own_ground_truth(results, cli):
    for split in ("train", "val"):
        for entry in json.loads(Path("gt.json").read_text())["annotations"]:
            save(Path(f"set/images/{split}/{entry['image_id']}.jpg"), np.zeros((480, 640, 3), np.uint8))
            label = Path(f"set/labels/{split}/{entry['image_id']}.txt")
            line = line_of(entry | {"score": ""}, entry["category_id"] - 1 if split == "val" else 0, polygon=True)
            write(label, (label.read_text() if label.exists() else "") + line + "\n")
    write("set/data.yaml", f"train: images/train\nval: images/val\nnames: {CLASSES}\n")
    write("model.names", "car\nmotorcycle\nperson\n")
    write_yolo(results, labels=(2, 1, 0), polygon=True)
    for options in (["--protocol", "voc"], ["--masks"]):
        expected = cli("score", "det", "gt.json", "run", "--names", "model.names", *options, "--json").json
        for truth in ("set", "set/data.yaml"):
            report = cli("score", "det", truth, "run", "--names", "model.names", *options, "--json").json
            assert (report["AP"], report.get("mAP")) == pytest.approx((expected["AP"], expected.get("mAP")))
    assert bench.score_det("set", "run", names="model.names", split="train", masks=True)["AP"] != report["AP"]
    assert "one split already" in cli("score", "det", "gt.json", "run", "--split", "val", status=2).err
