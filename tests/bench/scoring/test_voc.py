"""VOC's mAP against the development kit's procedure written out, and slices of images against files of their own."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bench
from bench.scoring.objects import box_scores
from tests.support.generated import box_files, dump


def inclusive_corners(box):
    """The first and last pixel, counted from 1, as a VOC file has them."""
    left, top, width, height = box
    return left + 1, top + 1, left + width, top + height


def devkit_iou(first, second):
    a, b = inclusive_corners(first), inclusive_corners(second)
    width = min(a[2], b[2]) - max(a[0], b[0]) + 1
    height = min(a[3], b[3]) - max(a[1], b[1]) + 1
    if width <= 0 or height <= 0:
        return 0
    areas = (a[2] - a[0] + 1) * (a[3] - a[1] + 1) + (b[2] - b[0] + 1) * (b[3] - b[1] + 1)
    return width * height / (areas - width * height)


def devkit_class(objects, detections):
    found, hits = set(), []
    for detection in sorted(detections, key=lambda detection: -detection["score"]):
        here = [entry for entry in objects if entry["image_id"] == detection["image_id"]]
        best = max(here, key=lambda entry: devkit_iou(detection["bbox"], entry["bbox"]), default=None)
        if best is None or devkit_iou(detection["bbox"], best["bbox"]) < 0.5:
            hits.append(False)
        elif not best["difficult"]:
            hits.append(best["id"] not in found)
            found.add(best["id"])
    recall = np.cumsum(hits) / sum(not entry["difficult"] for entry in objects)
    precision = np.cumsum(hits) / np.arange(1, len(hits) + 1)
    eleven = np.mean([precision[recall >= level].max(initial=0) for level in np.arange(0, 1.001, 0.1)])
    area = sum(step * precision[index:].max() for index, step in enumerate(np.diff(recall, prepend=0)))
    return area, eleven


def devkit(objects, detections):
    classes = sorted({entry["category_id"] for entry in objects if not entry["difficult"]})
    by_class = [
        devkit_class(*([entry for entry in entries if entry["category_id"] == c] for entries in (objects, detections)))
        for c in classes
    ]
    return dict(zip(("mAP", "mAP11"), 100 * np.mean(by_class, axis=0), strict=True))


def voc_files(seed, images, predictions, coarse):
    rng = np.random.default_rng(seed)
    truth, results = box_files(rng, images, (1, 6), predictions, classes=1 + seed % 3, coarse=coarse)
    for entry in truth["annotations"]:
        entry |= {"iscrowd": 0, "difficult": int(rng.random() < 0.2)}
    return truth, results


def written(folder, truth, results):
    return dump(folder / "gt.json", truth), dump(folder / "results.json", results)


@given(st.integers(0, 10**6), st.booleans(), st.sampled_from([2, 12, 130]))
def test_both_forms_are_the_devkits(tmp_path_factory, seed, coarse, predictions):
    truth, results = voc_files(seed, 6, predictions, coarse)
    scores = box_scores(*written(tmp_path_factory.mktemp("voc"), truth, results), "voc")
    for metric, expected in devkit(truth["annotations"], results).items():
        assert scores[metric].value == pytest.approx(expected, abs=1e-9)
    group = seed % 6
    rest = (
        [entry for entry in entries if entry["image_id"] != group + 1] for entries in (truth["annotations"], results)
    )
    for metric, expected in devkit(*rest).items():
        assert scores[metric].left_out[group] == pytest.approx(expected, abs=1e-9)


def one_image(objects, detections):
    annotations = [{"image_id": 1, "category_id": 1} | entry for entry in objects]
    results = [{"image_id": 1, "category_id": 1, "bbox": box, "score": -k} for k, box in enumerate(detections)]
    return {"images": [{"id": 1}], "categories": [{"id": 1}], "annotations": annotations}, results


def test_a_taken_object_makes_a_false_positive_where_coco_moves_on(tmp_path):
    files = one_image([{"bbox": [0, 0, 10, 10]}, {"bbox": [2, 0, 10, 10]}], [[0, 0, 10, 10]] * 2)
    report = bench.score_det(*written(tmp_path, *files), protocol="voc07")
    assert (report["mAP"], report["mAP11"], report["AP50"]) == pytest.approx((50, 600 / 11, 100))
    assert list(report["intervals"])[:3] == ["mAP11", "mAP", "AP"]


def test_crowds_are_ignored_by_all_and_difficult_objects_by_voc_alone(tmp_path):
    objects = [
        {"bbox": [0, 0, 10, 10]},
        {"bbox": [0, 0, 100, 100], "iscrowd": 1},
        {"bbox": [200, 0, 10, 10], "difficult": "1"},
    ]
    report = bench.score_det(*written(tmp_path, *one_image(objects, [[50, 50, 9, 9], [0, 0, 10, 9]])), protocol="voc")
    assert (report["mAP"], report["AP50"]) == pytest.approx((100, 5100 / 101))
    assert any("ignore 1 difficult" in note for note in report["notes"])


def test_a_slice_of_images_scores_as_a_file_of_them_would(tmp_path):
    truth, results = voc_files(4, 18, 8, coarse=True)
    for image in truth["images"]:
        image |= {"scene": image["id"] // 4, "slices": {"light": ("low", "weak", "weak")[image["id"] % 3]}}
    truth["images"].append({"id": 0, "slices": {"light": "none"}})
    scores = box_scores(*written(tmp_path, truth, results), "voc")
    assert np.isnan(scores["mAP_light_none"].value)

    images = [image for image in truth["images"] if image["slices"]["light"] == "weak"]
    annotations, weak = ([e for e in entries if e["image_id"] % 3] for entries in (truth["annotations"], results))
    alone = box_scores(*written(tmp_path, truth | {"images": images, "annotations": annotations}, weak), "voc")
    for metric in ("mAP", "mAP11", "AP", "AR10"):
        assert scores[f"{metric}_light_weak"].value == alone[metric].value != scores[metric].value
        assert scores[f"{metric}_light_weak"].interval() == alone[metric].interval() is not None


def test_slices_and_classes_are_printed_with_vocs_figures_first(tmp_path, cli):
    truth, results = voc_files(4, 6, 8, coarse=False)
    for image in truth["images"]:
        image["slices"] = {"place": "indoor" if image["id"] < 3 else "outdoor"}
    files = written(tmp_path, truth, results)
    printed = cli(
        "score", "det", *files, "--protocol", "voc", "--per-class", "--against", files[1], "--format", "markdown"
    )
    assert "| slice | images | mAP | mAP11 | AP | AP50 | AP75 | mAP difference |" in printed.out
    assert f"| place_indoor | 2 | {box_scores(*files, 'voc')['mAP_place_indoor'].value:.1f} " in printed.out
    assert "| class | mAP | mAP11 | AP | AP50 | AP75 |" in printed.out
