"""Scenes with one mistake each, whose cost can be worked out by hand."""

import numpy as np
import pytest

import bench
from tests.support.generated import compressed, dump

HALF = 100 * 50 / 101  # what finding one of two objects leaves undone


def track(columns, label=1, score=0.5, rows=10):
    masks = np.zeros((4, 20, 60), bool)
    for mask, column in zip(masks, columns, strict=True):
        mask[:rows, column : column + 10] = True
    return {"video_id": 1, "category_id": label, "score": score, "segmentations": list(map(compressed, masks))}


LEFT, RIGHT = [0] * 4, [20] * 4
SCENES = {
    "class": ([track(LEFT), track(RIGHT, label=2)], HALF, 0),
    "mask": ([track(LEFT, score=0.9), track(RIGHT, rows=3)], HALF, 0),
    "identity": ([track([0, 0, 20, 20], score=0.9), track([20, 20, 0, 0])], None, 2),
    "duplicate": ([track(LEFT, score=0.9), track(LEFT, score=0.8), track(RIGHT)], HALF / 3, 0),
    "background": ([track([45] * 4, score=0.9), track(LEFT), track(RIGHT)], 100 / 3, 0),
    "missed": ([track(LEFT)], HALF, 0),
}


@pytest.mark.parametrize("kind", SCENES)
def test_one_mistake_is_charged_to_its_kind(kind, tmp_path, cli):
    results, cost, switches = SCENES[kind]
    truth = {
        "videos": [{"id": 1, "height": 20, "width": 60}],
        "categories": [{"id": 1}, {"id": 2}],
        "annotations": [track(LEFT), track(RIGHT)],
    }
    report = bench.score_vis(dump(tmp_path / "gt.json", truth), dump(tmp_path / "results.json", results), errors=True)
    costs = {name: report["errors"][name] for name in SCENES}
    assert costs == pytest.approx(dict.fromkeys(SCENES, 0) | {kind: cost or 100})
    assert report["counts"]["identity_switches"] == switches


def test_the_plot_is_drawn_and_overwrites_nothing(tmp_path, cli):
    truth = {"videos": [{"id": 1, "height": 20, "width": 60}], "categories": [{"id": 1}], "annotations": [track(LEFT)]}
    command = (
        "score",
        "vis",
        dump(tmp_path / "gt.json", truth),
        dump(tmp_path / "r.json", SCENES["background"][0]),
        "--plot",
        "why.png",
    )
    assert "AP50 lost" in cli(*command).out
    assert (tmp_path / "why.png").read_bytes().startswith(b"\x89PNG")
    assert "exists already" in cli(*command, status=2).err
