import runpy
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from skimage import data

import bench
from bench.media import video

BENCH = Path(sys.executable).with_name("bench")


@pytest.mark.parametrize("name", ["ours, same profile", "ours", "ours-random", "lv", "cui", "lin"])
def test_darkening_720p(name, race, shared):
    """Ten clips of eight frames. But for the first case, each clip draws its own profile."""
    plain = runpy.run_path(shared / "baselines/plain_elvis.py")
    clip = np.stack([cv2.resize(data.astronaut(), (1280, 720))] * 8)
    synth, _, same = name.partition(",")

    def ours():
        for seed in range(10):
            bench.darken(clip, synth, seed=seed, profile=plain["PROFILE"] if same else None)

    plain["darken"](clip[:1])
    race(
        ours,
        {"the plain version": lambda: [plain["darken"](clip).size for _ in range(10)]},
        8 if "ours" in name else 12,
        rounds=2,
    )


@pytest.mark.parametrize("model", ["minvis-r18", "genvis-r18", "dvis-r18"])
def test_memory_of_inference_on_a_long_video(model, process, note):
    photograph, peaks = cv2.resize(data.astronaut(), (320, 180)), {}
    for frames in (5, 200, 2000):  # the first run trains, for one step a phase
        moving = (video.Timed(np.roll(photograph, k, axis=1), k / video.DEFAULT_RATE) for k in range(frames))
        video.write_video(
            Path(f"{frames}.mp4"), moving, video.Timing(frames, video.DEFAULT_RATE, 1 / video.DEFAULT_RATE), crf=20
        )
        options = ["--synth", "lv", "--set", "steps=1", "--set", "scenes=[4,2,4]", "--min-score", "1"]
        peaks[frames] = process(BENCH, "predict", model, f"{frames}.mp4", f"out{frames}", *options).mib
    note(f"{peaks[200]:.0f} MiB for 200 frames, {peaks[2000]:.0f} MiB for 2,000: {peaks[2000] / peaks[200]:.2f} times")
    assert peaks[2000] <= 1.5 * peaks[200]
