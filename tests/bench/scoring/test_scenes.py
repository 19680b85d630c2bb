"""Intervals over whole scenes, against pycocotools run once without each scene."""

import numpy as np
import pytest
from scipy import stats

from bench import score_det
from bench.scoring.objects import box_scores
from tests.support.generated import box_files, dump
from tests.support.peers import pycocotools_scores

METRICS = ("AP", "AP50", "AP75", "AR1", "AR100", "APl")


def write(folder, truth, results):
    return dump(folder / "truth.json", truth), dump(folder / "results.json", results)


def with_scenes(truth, scenes):
    return truth | {"images": [image | {"scene": scene} for image, scene in zip(truth["images"], scenes, strict=True)]}


def test_each_left_out_score_is_pycocotools_without_that_scene(tmp_path):
    truth, results = box_files(np.random.default_rng(0), 12, (3, 6), 12)
    scenes = ["b", 7, "b", None, "7", "a", 7.0, "a", "b", "", 0, 0]
    ids_of_scenes = [{1, 3, 9}, {2, 5, 7}, {4}, {6, 8}, {10}, {11, 12}]
    truth = with_scenes(truth, scenes)
    truth["images"].reverse()
    scores = box_scores(*write(tmp_path, truth, results))
    expected = []
    for ids in ids_of_scenes:
        rest = truth | {
            "images": [image for image in truth["images"] if image["id"] not in ids],
            "annotations": [box for box in truth["annotations"] if box["image_id"] not in ids],
        }
        rest_results = [box for box in results if box["image_id"] not in ids]
        expected.append(pycocotools_scores(*write(tmp_path, rest, rest_results))[0])
    for metric in METRICS:
        assert scores[metric].left_out == pytest.approx([official[metric] for official in expected], abs=1e-9)

    # A difference has no bounds, so its interval is the textbook one. Nothing scores 0 without any scene.
    report = score_det(*write(tmp_path, truth, results), against=dump(tmp_path / "nothing.json", []))
    left_out = np.array([official["AP"] for official in expected])
    half_width = stats.t.ppf(0.975, 5) * np.sqrt(5 / 6 * ((left_out - left_out.mean()) ** 2).sum())
    assert report["difference"]["intervals"]["AP"] == pytest.approx(report["AP"] + half_width * np.array([-1, 1]))
    assert "Intervals leave out whole scenes, of which the images' `scene` gives 6." in report["notes"]


def test_repeating_a_scene_s_frames_does_not_narrow_the_interval(tmp_path):
    truth, results = box_files(np.random.default_rng(1), 10, (3, 6), 12)

    def recall_interval(copies, name_scenes):
        def repeated(entries, key):
            return [entry | {key: entry[key] + 10 * copy} for copy in range(copies) for entry in entries]

        images = [image | {"file_name": f"{image['id']}.jpg"} for image in repeated(truth["images"], "id")]
        boxes = [box | {"id": number} for number, box in enumerate(repeated(truth["annotations"], "image_id"))]
        frames = truth | {"images": images, "annotations": boxes}
        if name_scenes:
            frames = with_scenes(frames, list(range(10)) * copies)
        return score_det(*write(tmp_path, frames, repeated(results, "image_id")), errors=True)["intervals"]["AR100"]

    alone = recall_interval(1, name_scenes=False)
    assert recall_interval(9, name_scenes=True) == pytest.approx(alone)
    assert np.ptp(recall_interval(9, name_scenes=False)) < np.ptp(alone) / 2


def test_many_scenes_are_dealt_whole_into_100_groups(tmp_path):
    truth, results = box_files(np.random.default_rng(2), 210, (1, 2), 3)
    scores = box_scores(*write(tmp_path, with_scenes(truth, [number // 2 for number in range(210)]), results))
    first_group = {1, 2, 201, 202}
    rest = truth | {"annotations": [box for box in truth["annotations"] if box["image_id"] not in first_group]}
    official, _ = pycocotools_scores(
        *write(tmp_path, rest, [box for box in results if box["image_id"] not in first_group])
    )
    assert len(scores["AP"].left_out) == 100 and scores["AP"].left_out[0] == pytest.approx(official["AP"])


def test_one_scene_has_no_interval_and_a_scene_that_is_no_name_is_ignored(tmp_path):
    truth, results = box_files(np.random.default_rng(3), 6, (3, 6), 12)
    plain = score_det(*write(tmp_path, truth, results))
    one_scene = score_det(*write(tmp_path, with_scenes(truth, ["street"] * 6), results))
    assert (one_scene["AP"], one_scene["intervals"]["AP"]) == (plain["AP"], None)
    described = score_det(*write(tmp_path, with_scenes(truth, [{"weather": "rain"}] * 3 + [True] * 3), results))
    assert (described["intervals"], described["notes"]) == (plain["intervals"], plain["notes"])
