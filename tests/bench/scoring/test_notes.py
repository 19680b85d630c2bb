"""A score says what it covers and what it left out, and crowded files stay within memory."""

import csv
import io
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import bench
from bench.reports.grids import Grid, Value, to_csv
from bench.scoring import ap, mask_overlaps, objects, tracks
from tests.support.generated import dump, track_files
from tests.support.trees import picture, save


@pytest.fixture
def truth():
    """Eight images with three objects each, of classes 1 and 2. Class 0 has none."""
    return {
        "images": [{"id": k, "width": 100, "height": 80} for k in range(8)],
        "categories": [{"id": k, "name": name} for k, name in enumerate(["root", "cat", "dog"])],
        "annotations": [
            {"image_id": k, "category_id": 1 + j // 2, "bbox": [30 * j + k, 50, 20, 25]}
            for k in range(8)
            for j in range(3)
        ],
    }


def perfect(truth):
    return [entry | {"score": 0.9} for entry in truth["annotations"]]


def written(truth, results):
    return dump(Path("gt.json"), truth), dump(Path("results.json"), results)


def notes(truth, results, **options):
    score = bench.score_vis if "videos" in truth else bench.score_det
    return " ".join(score(*written(truth, results), **options)["notes"])


def test_sound_files_get_only_their_coverage(truth):
    report = bench.score_det(*written(truth, perfect(truth)))
    assert report["notes"][:-1] == ["8 of 8 images were scored.", "0 of 8 images have no prediction."]
    assert report["intervals"]["AP"] is None and "no spread" in report["notes"][-1]


@pytest.mark.parametrize("form", ["table", "json", "markdown", "latex", "csv"])
def test_every_format_counts_the_images_without_prediction(truth, cli, form):
    files = written(truth, perfect(truth)[:6])
    assert "6 of 8 images have no prediction" in cli("score", "det", *files, "--format", form).out


def test_coverage_is_also_a_number(truth, cli):
    files = written(truth, perfect(truth)[:6])
    assert bench.score_det(*files)["coverage"] == {"used": 8, "of": 8, "without_prediction": 6}
    assert objects.box_scores(*files)["units_without_prediction"].value == 6
    lines = list(csv.DictReader(io.StringIO(cli("score", "det", *files, "--format", "csv").out)))
    assert [float(line["value"]) for line in lines if line["table"] == "Coverage"] == [8, 8, 6]
    assert all(float(line["value"]) > 0 for line in lines if line["table"] == "Notes")


def test_the_other_results_get_their_notes_too(truth):
    other = dump(Path("other.json"), perfect(truth)[:3])
    assert "In other.json: 7 of 8 images have no prediction" in notes(truth, perfect(truth), against=other)


def test_the_limits_say_what_they_cost(truth):
    capped = notes(truth, perfect(truth), cap=1)
    assert "8 of 8 images have more objects of one class than the cap of 1" in capped and "dropped 8 of 24" in capped
    kept = notes(truth, perfect(truth), keep=1)
    assert "--keep 1 dropped 16 of 24" in kept and "cap" not in kept


def test_predictions_of_a_class_without_truth_are_counted(truth):
    results = perfect(truth)
    assert "1 of 25 predictions count neither" in notes(truth, [*results, results[0] | {"category_id": 0}])
    named = [entry | {"category_name": "cat" if entry["category_id"] == 1 else "wolf"} for entry in results]
    assert "8 of 24 predictions were left out, since the ground truth does not list their class: wolf" in notes(
        truth, named
    )


@pytest.mark.parametrize(
    ("rewrite", "expected"),
    [
        (lambda x, y, w, h: [x, y, x + w, y + h], "predicted boxes look like corners"),
        (lambda x, y, w, h: [x / 100, y / 80, w / 100, h / 80], "predicted boxes look normalised"),
        (lambda x, y, w, h: [x, y + 20, w, h], "24 of 24 predicted boxes reach outside their image. Where"),
    ],
)
def test_boxes_in_another_format(truth, rewrite, expected):
    assert expected in notes(truth, [entry | {"bbox": rewrite(*entry["bbox"])} for entry in perfect(truth)])


@pytest.mark.parametrize("task", ["det", "vis"])
def test_classes_shifted_by_one(truth, task):
    if task == "vis":
        truth, _ = track_files(np.random.default_rng(0), 4, 2, (40, 56), (2, 2), 0, classes=3)
        truth["categories"].append({"id": 0, "name": "root"})
    assert "shifted" not in notes(truth, perfect(truth))
    shifted = [entry | {"category_id": entry["category_id"] - 1} for entry in perfect(truth)]
    assert "The classes look shifted by one" in notes(truth, shifted)


@pytest.mark.parametrize("spoil", [{"length": 5}, {"file_names": ["a/0.jpg"]}])
def test_a_length_that_disagrees_with_the_file_names(spoil):
    truth, results = track_files(np.random.default_rng(0), 3, 2, (40, 56), (2, 2), 4)
    before = bench.score_vis(*written(truth, results))["AP"]
    truth["videos"][1] |= spoil
    assert "length disagrees with its file_names in 1 of 3 videos: video 2" in notes(truth, results)
    assert bench.score_vis("gt.json", "results.json")["AP"] == before


def test_enhancement_and_realism_state_their_coverage_and_matching(cli):
    for number in range(3):
        save(Path(f"a/{number}.png"), picture(number))
        save(Path(f"b/{number}_lit.png"), picture(number) // 2)
    report = bench.score_enhance("a", "b", metrics=["psnr"])
    assert report["coverage"] == {"used": 3, "of": 3, "without_prediction": 0}
    assert "such as 0.png with 0_lit.png" in report["notes"][1]
    command = ["score", "enhance", "a", "b", "--metrics", "psnr", "--match", "mean", "--format"]
    assert '"b, with mean matching",PSNR,' in cli(*command, "csv").out
    assert "with mean matching" in cli(*command, "latex").out
    realism = bench.score_realism("a", "b", metrics=["kld"], samples=2)
    assert realism["coverage"] == {"used": 2, "of": 3, "without_prediction": 0}
    assert realism["notes"][0].startswith("2 of 3 real frames")


def test_a_stored_interval_of_no_width_is_not_printed():
    value = Value(0.0, 1, (0.0, 0.0))
    assert value.parts() == ["0.0"]
    assert to_csv([Grid("t", ["row", "AP"], [["r", value]])]).endswith("t,r,AP,0.0,,,\n")


def test_a_crowded_image_takes_memory_only_for_the_pairs_that_overlap(truth):
    bench.score_det(*written(truth, perfect(truth)))  # compiles
    places = np.ndindex(80, 80)
    truth["annotations"] = [{"image_id": 0, "category_id": 1, "bbox": [9 * x, 9 * y, 8, 8]} for x, y in places]
    files = written(truth, perfect(truth))
    tracemalloc.start()
    report = bench.score_det(*files, cap=30_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert report["AP"] == pytest.approx(100) and peak < 6400**2  # a byte for each pair


def test_tracks_compared_a_few_at_a_time_score_the_same(monkeypatch):
    files = written(*track_files(np.random.default_rng(0), 3, 3, (40, 56), (2, 3), 7))
    at_once = bench.score_vis(*files)
    monkeypatch.setattr(mask_overlaps, "_CELLS_AT_ONCE", 20)
    assert bench.score_vis(*files) == at_once and at_once["AP"] > 0
    monkeypatch.setattr(tracks, "MAX_KEPT_CELLS", 20)
    with pytest.raises(bench.InputError, match=r"too much memory; the limit is 20\. Score without --errors"):
        bench.score_vis(*files, errors=True)


def test_too_many_overlapping_pairs_are_refused(truth, monkeypatch):
    monkeypatch.setattr(ap, "MAX_PAIRS", 23)
    with pytest.raises(bench.InputError, match=r"24 pairs .* too much memory; the limit is 23"):
        notes(truth, perfect(truth))
