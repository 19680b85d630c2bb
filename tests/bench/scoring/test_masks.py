"""Mask AP on still images against pycocotools."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocotools import mask as coco_mask

import bench
from tests.support import peers
from tests.support.generated import box_files, compressed, dump, listed, mask_results


def assert_as_pycocotools(folder, truth, results):
    files = dump(folder / "gt.json", truth), dump(folder / "results.json", results)
    expected, _ = peers.pycocotools_scores(*files, "segm")
    report = bench.score_det(*files, masks=True)
    assert {name: report[name] for name in expected} == pytest.approx(expected, abs=1e-6)
    return report


def triangles(seed, images=4):
    """A COCO file of triangles, whose crowds are rectangles in plain run lengths."""
    truth, _ = box_files(np.random.default_rng(seed), images, (1, 6), 0, classes=2, coarse=True)
    for image in truth["images"]:
        image |= {"height": 150, "width": 200}
    for entry in truth["annotations"]:
        x, y, width, height = entry["bbox"]
        entry["iscrowd"] = int(entry["id"] % 5 == 0)
        entry["segmentation"] = [[x, y, x + width, y + 0.5, x, y + height]]
        if entry["iscrowd"]:
            entry["segmentation"] = listed(np.pad(np.ones((100, 120), bool), [(0, 50), (0, 80)]))
    return truth


@pytest.mark.parametrize("split", ["train", "val"])
def test_real_masks_score_as_in_pycocotools(shared, tmp_path, split):
    truth = json.loads(next((shared / "data/coco").rglob(f"instances_{split}*.json")).read_bytes())
    report = assert_as_pycocotools(tmp_path, truth, mask_results(np.random.default_rng(0), truth, 8))
    assert 5 < report["AP"] < 80


@settings(max_examples=12)
@given(st.integers(0, 10**6), st.booleans())
def test_crowds_ties_and_results_with_boxes(tmp_path_factory, seed, with_boxes):
    truth = triangles(seed)
    results = mask_results(np.random.default_rng(seed), truth, 12)
    if with_boxes:
        results = [entry | {"bbox": coco_mask.toBbox(entry["segmentation"]).tolist()} for entry in results]
    report = assert_as_pycocotools(tmp_path_factory.mktemp("masks"), truth, results)
    assert any("size is its box's" in note for note in report["notes"]) == with_boxes


def test_the_truth_needs_neither_boxes_nor_areas(tmp_path, cli):
    truth = triangles(1)
    results = mask_results(np.random.default_rng(0), truth, 12)
    for entry in truth["annotations"]:
        entry["area"] = int(np.sum(coco_mask.area(coco_mask.frPyObjects(entry["segmentation"], 150, 200))))
    expected = assert_as_pycocotools(tmp_path, truth, results)
    for entry in truth["annotations"]:
        del entry["area"], entry["bbox"]
    report = cli(
        "score", "det", dump(tmp_path / "bare.json", truth), "results.json", "--masks", "--errors", "--json"
    ).json
    assert [report[name] for name in peers.BOX_METRICS] == [expected[name] for name in peers.BOX_METRICS]
    assert report["errors"]["counts"]["class"] > 0 and "mask" in report["errors"]
    assert "add --masks" in cli("score", "det", "gt.json", "results.json", status=2).err


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda truth, results: [e.pop("segmentation") for e in results], "results.json: no result has a segmentation"),
        (lambda truth, results: [e.pop("segmentation") for e in truth["annotations"]], "gt.json: no annotation has"),
        (lambda truth, results: truth["images"][1].pop("width"), "image 2 needs a width and a height"),
        (
            lambda truth, results: results[3].update(segmentation=compressed(np.ones((5, 7)))),
            r"results.json: image 2.jpg, object 3 .* mask of 7x5, but the image is 200x150",
        ),
    ],
)
def test_bad_masks_are_named(tmp_path, spoil, message):
    truth = triangles(0)
    results = mask_results(np.random.default_rng(0), truth, 2)
    spoil(truth, results)
    with pytest.raises(bench.InputError, match=message):
        bench.score_det(dump(tmp_path / "gt.json", truth), dump(tmp_path / "results.json", results), masks=True)
