"""Results find their images, and outputs their references, by name."""

import unicodedata
from pathlib import Path

import msgspec
import numpy as np
import pytest

import bench
from bench.scoring import coco_json, joining
from tests.support.generated import dump, track_files
from tests.support.trees import picture, save

ROOTS = Path("a"), Path("b")


@pytest.mark.parametrize(
    ("name", "known"),
    [
        ("0.png", ["./JPEGImages/1.png", "./JPEGImages/0.png"]),
        ("C:\\night\\B\\0.PNG", ["a/0.png", "b/0.jpg"]),
        ("/dark/x.png", ["bright/y.jpg", "bright/x.jpg"]),
        ("a.jpg.png", ["a.png", "a.jpg"]),
        ("a.png", ["A.png", "a.png"]),
        ("./0.png", ["more/0.png", "0.png"]),
        ("x.right.png", ["x.left.jpg", "x.right.jpg"]),
        (unicodedata.normalize("NFD", "café.png"), ["cafe.png", "café.png"]),
    ],
)
def test_a_name_joins_however_it_is_spelt(name, known):
    assert joining.join([name, name], known) == [1, 1]


@pytest.mark.parametrize(
    ("names", "known", "cause"),
    [
        (["0.png"], ["a/0.png", "b/0.jpg"], "0.png fits 2 of"),
        (["0.png"], ["0.png", "0.png"], "0.png fits 2 of"),
        (["a/0.png", "b/0.png"], ["0.png"], "both a/0.png and b/0.png"),
        (["train/0.png"], ["val/0.png"], "not among"),
        (["seq2/0.png"], ["seq1/0.png"], "not among"),
        (["park/0.png"], ["road/0.png", "park/1.png"], "not among"),
    ],
)
def test_a_doubtful_name_is_refused(names, known, cause):
    with pytest.raises(bench.InputError, match=cause):
        joining.join(names, known)


@pytest.mark.parametrize(
    ("references", "outputs", "rule"),
    [
        ("b.jpg A.jpg", "b.jpg.png a.png", "name"),
        ("door door1 door_2", "door_out door1_out door_2_out", "affix"),
        ("door door_2", "door_out door_2_out", "affix"),
        ("a b_a", "out_a out_b_a", "affix"),
        ("normal00690 normal00691 normal00700", "low00690 low00691 low00700", "affix"),
        ("1_gt 2_gt 10_gt", "x4_001 x4_002 x4_010", "affix"),
        ("7", "7_x2", "affix"),
        ("f108 f109 f110", "0 1 2", "order"),
        ("f1 f2 f3", "0 1 2", "order"),
    ],
)
def test_outputs_pair_with_their_references(references, outputs, rule):
    places = list(range(len(outputs.split())))[::-1]
    assert joining.pair(references.split(), outputs.split()[::-1], ROOTS, "frames", ordered=True) == (places, rule)


@pytest.mark.parametrize(
    ("references", "outputs"),
    [
        ("cat dog", "bird fish"),
        ("0 1 2", "1 2 3"),
        ("4 5 6", "5_out 6_out 7_out"),
        ("1 22 79", "0 1 2"),
        ("v1_0 v1_1", "v2_0 v2_1"),
        ("a b c", "a_out b_out"),
        ("7", "8"),
    ],
)
def test_an_order_that_the_names_contradict_is_refused(references, outputs):
    with pytest.raises(bench.InputError, match="do not pair up"):
        joining.pair(references.split(), outputs.split(), ROOTS, "frames", ordered=True)


def test_scenes_and_frames_pair_after_a_suffix(tmp_path):
    for number, scene in enumerate(["road", "road1", "road_2"]):
        for frame in ("x", "x1", "x_2"):
            save(tmp_path / f"a/{scene}/{frame}.png", picture(number, frame))
            save(tmp_path / f"b/{scene}_lit/{frame}_out.png", picture(number, frame))
    assert bench.score_enhance("a", "b", metrics=["psnr"])["PSNR"] == 100
    assert bench.score_enhance("a/road", "b/road_lit", metrics=["psnr"])["PSNR"] == 100


def test_only_frames_of_one_sequence_pair_in_order(tmp_path):
    for number in range(3):
        for folder, frame in (("video", picture(0) // 2 + number), ("stills", picture(number))):
            save(tmp_path / f"{folder}/a/{number + 98}.png", frame)
            save(tmp_path / f"{folder}/b/{number}.png", frame)
    report = bench.score_enhance("video/a", "video/b", metrics=["psnr"])
    assert report["PSNR"] == 100 and report["protocol"]["paired_by_order"]
    with pytest.raises(bench.InputError, match="do not pair up"):
        bench.score_enhance("stills/a", "stills/b", metrics=["psnr"])


@pytest.fixture
def boxes(tmp_path):
    """Ground truth with an unused root category, and perfect results that share none of its ids."""
    truth = {
        "images": [{"id": 10 - k, "file_name": f"./images/{k}.jpg"} for k in range(3)],
        "categories": [{"id": 0, "name": "car"}, {"id": 1, "name": "Car"}],
        "annotations": [{"image_id": 10 - k, "category_id": 1, "bbox": [20 * k, 0, 9, 9]} for k in range(3)],
    }
    shared = {"category_id": 3, "category_name": "car", "score": 0.5}
    results = [shared | {"image_id": k, "file_name": f"{k}.png", "bbox": [20 * k, 0, 9, 9]} for k in range(3)]
    return dump(tmp_path / "gt.json", truth), results


def test_boxes_join_by_the_names_of_their_files_and_classes(boxes, tmp_path):
    gt, results = boxes
    results.append(results[0] | {"category_id": 1, "category_name": "kite", "score": 1, "bbox": [50, 50, 5, 5]})
    assert bench.score_det(gt, dump(tmp_path / "found.json", results))["AP"] == pytest.approx(100)


def test_names_on_only_some_boxes_are_not_ignored(boxes, tmp_path):
    gt, results = boxes
    del results[0]["file_name"]
    for entry, image in zip(results, (10, 8, 9), strict=True):
        entry["image_id"] = image
    with pytest.raises(bench.InputError, match="only 2 of its 3 entries have a file_name"):
        bench.score_det(gt, dump(tmp_path / "found.json", results))
    results[1]["image_id"], results[2]["image_id"] = 9, 8
    assert bench.score_det(gt, dump(tmp_path / "found.json", results))["AP"] == pytest.approx(100)


def test_tracks_join_by_the_names_of_their_videos_and_classes(tmp_path):
    truth, _ = track_files(np.random.default_rng(0), 3, 2, (40, 56), (2, 2), 0)
    for video in truth["videos"]:
        video["file_names"] = [f"JPEGImages\\clip{video['id']}\\{k}.jpg" for k in range(2)]
    classes = {category["id"]: category["name"].upper() for category in truth["categories"]}
    results = [
        {"video_id": 1, "category_id": 99, "score": 1, "segmentations": track["segmentations"]}
        | {"video_name": f"clip{track['video_id']}", "category_name": classes[track["category_id"]]}
        for track in truth["annotations"]
    ]
    results.insert(0, results[-1] | {"category_name": "unheard of"})
    report = bench.score_vis(dump(tmp_path / "gt.json", truth), dump(tmp_path / "found.json", results), errors=True)
    assert report["AP"] == pytest.approx(100)


def test_names_that_are_unset_are_not_written():
    entries = [coco_json.PredictedTrack(1, 1, 0.5, []), coco_json.PredictedBox(1, 1, 0.5, coco_json.Box(0, 0, 1, 1))]
    assert b"name" not in msgspec.json.encode(entries)
