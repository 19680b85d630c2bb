"""Flicker, on clips whose motion and changes of brightness are known."""

from pathlib import Path

import numpy as np
import pytest
from skimage import data

import bench
from bench.media.footage import save_frames
from bench.scoring import flicker
from tests.support.trees import picture

FLICKER = ["mabd", "warp_error"]


def panning(step, frames=5):
    scene = data.astronaut() // 2 + 40
    return [scene[50:146, 150 + step * frame :][:, :128] for frame in range(frames)]


def flickering(clip, levels):
    return [frame + np.uint8(levels * (index % 2)) for index, frame in enumerate(clip)]


def test_mabd_is_its_definition():
    rng = np.random.default_rng(0)
    clips = rng.integers(0, 256, (2, 6, 9, 11, 3), np.uint8)
    save_frames(Path("a"), clips[0])
    save_frames(Path("b"), clips[1] // 2)
    series = [abs(np.diff(clip @ [0.2126, 0.7152, 0.0722], axis=0)).mean((1, 2)) for clip in (clips[0], clips[1] // 2)]
    report = bench.score_enhance("a", "b", metrics=FLICKER)
    assert report["MABD"] == pytest.approx(np.mean((series[0] - series[1]) ** 2), rel=1e-5)


@pytest.mark.parametrize("step", [0, 3])
def test_warp_error_counts_flicker_and_not_motion(step):
    save_frames(Path("reference/clip"), panning(step))
    save_frames(Path("steady/clip"), panning(step))
    save_frames(Path("flickering/clip"), flickering(panning(step), 20))
    steady, unsteady = bench.score_enhance("reference", "flickering", "steady", metrics=FLICKER)["rows"]
    assert (steady["name"], steady["metrics"]["MABD"]) == ("steady", 0)
    assert steady["metrics"]["warp_error"] < 1e-5
    assert unsteady["metrics"]["warp_error"] == pytest.approx((20 / 255) ** 2, rel=0.02)


def test_pixels_that_are_covered_or_leave_the_frame_are_hidden():
    # The left half moves two pixels to the right, over the right half. The last row leaves the frame.
    forward = np.zeros((8, 12, 2), np.float32)
    forward[:, :6, 0] = 2
    forward[7, :, 1] = 1
    backward = np.zeros_like(forward)
    backward[:, 2:8, 0] = -2
    visible = flicker.visible_pixels(forward, backward)
    assert visible[0].tolist() == [True] * 5 + [False] * 3 + [True] * 4
    assert not visible[7].any()


def test_flicker_comes_unasked_for_a_video_only(monkeypatch):
    monkeypatch.setattr("bench.scoring.enhancement.frame_metrics", lambda: ["PSNR"])
    save_frames(Path("video"), panning(1))
    save_frames(Path("stills"), map(picture, range(4)))
    assert list(bench.score_enhance("video", "video")["intervals"]) == ["PSNR", "MABD", "warp_error"]
    assert list(bench.score_enhance("stills", "stills")["intervals"]) == ["PSNR"]
    report = bench.score_enhance("stills/000000.png", "stills/000001.png", metrics=["mabd"])
    assert report["MABD"] is None and "needs a video" in report["unavailable"]["MABD"]
