"""The AP engine against the official values, pycocotools and trackeval."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bench
from bench.scoring import ap, boxes
from tests.support import peers
from tests.support.generated import box_files, compressed, dump, listed, track_files

VIS_CASES = ["plain", "crowd", "polygons", "tied-scores", "single-frame", "uncompressed-runs", "over-100-guesses"]
VIS_CASES += ["class-without-truth", "empty-masks-for-absent", "bdd100k-driving"]
NOD = "data/nod/annotations/Sony_RX100m7/NOD_Sony_RX100m7_test_extreme_nonextreme.json"
seeds = st.integers(0, 10**6)


def assert_same(ours, expected):
    for key, value in expected.items():
        if isinstance(value, dict):
            assert_same(ours[key], value)
        else:
            assert ours[key] == (None if value is None else pytest.approx(value, abs=1e-6)), key


@pytest.mark.parametrize("case", [*(f"vis/{name}" for name in VIS_CASES), "coco", "nod"])
def test_official_values(case, shared, cli):
    folder = shared / "scoring" / case
    truth = shared / NOD if case == "nod" else folder / "gt.json"
    report = cli("score", "vis" if case.startswith("vis") else "det", truth, folder / "results.json", "--json").json
    assert_same(report, json.loads((folder / "expected.json").read_text()))


def test_nods_own_boxes_score_100_and_join_by_file_name(shared, tmp_path):
    other = json.loads((shared / NOD).with_name("NOD_Sony_RX100m7_test.json").read_text())
    names = {image["id"]: image["file_name"] for image in other["images"]}
    results = [box | {"score": 1, "file_name": names[box["image_id"]]} for box in other["annotations"]]
    report = bench.score_det(shared / NOD, dump(tmp_path / "results.json", results))
    assert (report["AP"], report["slices"]["extreme"]["AR100"]) == pytest.approx((100, 100))


@given(seeds, st.booleans(), st.sampled_from([3, 12, 130]))
def test_boxes_agree_with_pycocotools(tmp_path_factory, seed, coarse, predictions):
    folder = tmp_path_factory.mktemp("boxes")
    truth, results = box_files(np.random.default_rng(seed), 8, (0, 6), predictions, classes=1 + seed % 3, coarse=coarse)
    np.random.default_rng(seed).shuffle(results)
    files = dump(folder / "gt.json", truth), dump(folder / "results.json", results)
    ours, (expected, run) = bench.score_det(*files), peers.pycocotools_scores(*files)
    assert_same(ours, expected)
    at_half = np.ma.masked_less(100 * run.eval["precision"][0, :, :, 0, -1], 0)
    assert ours["curves"]["AP50"] == pytest.approx(at_half.mean(1).tolist())
    assert [scores["AP50"] for scores in ours["per_class"].values()] == pytest.approx(at_half.mean(0).tolist())


@settings(max_examples=15)
@given(seeds, st.sampled_from([(1, 2), (5, 9)]))
def test_tracks_agree_with_trackeval(tmp_path_factory, seed, objects):
    folder = tmp_path_factory.mktemp("tracks")
    truth, results = track_files(np.random.default_rng(seed), 5, 4, (40, 56), objects, 8, classes=1)
    # trackeval numbers predictions from 0 and takes 0 for "unmatched", so the first must match nothing.
    results[0]["segmentations"] = [None] * 4
    files = map(dump, peers.trackeval_paths(folder), (truth, results), strict=True)
    assert_same(bench.score_vis(*files), peers.trackeval_scores(folder))


@given(seeds)
def test_overlaps_of_ragged_masks_are_those_of_their_pixels(tmp_path_factory, seed):
    from bench.scoring import tracks

    folder, rng = tmp_path_factory.mktemp("masks"), np.random.default_rng(seed)
    masks = rng.random((12, 2, 9, 7)) < rng.choice([0, 0.03, 0.5, 1], (12, 2, 1, 1))
    entries = [
        {"video_id": 1, "category_id": 1, "score": 1, "segmentations": [(listed, compressed)[k % 2](m) for m in track]}
        for k, track in enumerate(masks)
    ]
    truth = {"videos": [{"id": 1, "height": 9, "width": 7}], "categories": [{"id": 1}], "annotations": entries[:6]}
    problem, _ = tracks.read_problem(
        tracks.read_truth(dump(folder / "gt.json", truth)), dump(folder / "results.json", entries[6:])
    )
    expected = [(a & b).sum() / max((a | b).sum(), 1) for a in masks[6:] for b in masks[:6]]
    offset, truth_of_pair, overlap = problem.pairs
    overlaps = np.zeros((6, 6))
    overlaps[np.repeat(np.arange(6), np.diff(offset)), truth_of_pair] = overlap
    assert overlaps.ravel().tolist() == pytest.approx(expected)


@pytest.mark.parametrize("images", [7, 230])
def test_each_left_out_score_is_the_score_without_that_group(tmp_path, images):
    truth, results = box_files(np.random.default_rng(3), images, (0, 4), 6, coarse=True)
    problem = boxes.read_problem(
        boxes.read_truth(dump(tmp_path / "gt.json", truth)), dump(tmp_path / "results.json", results)
    )
    scores = ap.evaluate(problem, ap.rank(problem)).scores
    for group in (0, 3, 6):
        kept = [
            [entry for entry in entries if (entry["image_id"] - 1) % 100 != group]
            for entries in (truth["annotations"], results)
        ]
        expected, _ = peers.pycocotools_scores(
            dump(tmp_path / "a.json", truth | {"annotations": kept[0]}), dump(tmp_path / "b.json", kept[1])
        )
        assert_same(
            {
                name: None if np.isnan(score.left_out[group]) else score.left_out[group]
                for name, score in scores.items()
            },
            expected,
        )


def test_cap_and_keep_drop_the_lowest_scores(tmp_path):
    truth, results = box_files(np.random.default_rng(0), 6, (3, 6), 20)
    gt, everything = dump(tmp_path / "gt.json", truth), dump(tmp_path / "all.json", results)
    for option, key in (("keep", lambda e: e["image_id"]), ("cap", lambda e: (e["image_id"], e["category_id"]))):
        best = [
            entry
            for entry in results
            if sum(key(other) == key(entry) and other["score"] > entry["score"] for other in results) < 4
        ]
        limited, by_hand = (
            bench.score_det(gt, everything, **{option: 4}),
            bench.score_det(gt, dump(tmp_path / "best.json", best)),
        )
        assert (
            limited["AP"] == pytest.approx(by_hand["AP"])
            and limited["counts"]["dropped"] == len(results) - len(best) > 0
        )
    assert limited["AR4"] == pytest.approx(by_hand["AR100"]) and "AR10" not in limited


def test_any_true_or_false_field_slices_tracks(tmp_path):
    truth, _ = track_files(np.random.default_rng(0), 4, 3, (40, 56), (2, 2), 0)
    for number, track in enumerate(truth["annotations"]):
        track["is blurred"] = number % 2
    found = [track | {"score": 1} for track in truth["annotations"] if track["is blurred"]]
    files = dump(tmp_path / "gt.json", truth), dump(tmp_path / "results.json", found)
    slices = bench.score_vis(*files, slice_by=["is blurred"])["slices"]
    assert (slices["is blurred"]["AP"], slices["non_is blurred"]["AP"]) == pytest.approx((100, 0))
    with pytest.raises(bench.InputError, match="no annotation has a field 'nope'"):
        bench.score_vis(*files, slice_by=["nope"])
    with pytest.raises(bench.InputError, match="not true or false"):
        bench.score_vis(*files, slice_by=["video_id"])
