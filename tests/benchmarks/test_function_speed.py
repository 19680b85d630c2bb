"""The public functions that have no peer, on a small input and on ten times as much."""

import time
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from skimage import data

import bench
from bench.media.footage import save_frames
from tests.support.generated import dump, track_files


def case(name, size):
    """The call, with its input already made."""
    clip = np.stack([np.roll(cv2.resize(data.chelsea(), (500, 330)), k, axis=1) for k in range(6 * size)])
    if name == "darken":
        return lambda: bench.darken(clip, "matched", seed=0)
    if name == "Darken":
        darken, images = bench.Darken("ours"), torch.tensor(clip).permute(0, 3, 1, 2) / 255
        return lambda: [darken(image).shape for image in images]
    if name == "score_realism":
        save_frames(Path(f"real{size}"), clip // 5), save_frames(Path(f"made{size}"), clip // 4)
        return lambda: bench.score_realism(f"real{size}", f"made{size}", metrics=["kld", "noise_kld"])
    if name == "score_vis":
        documents = track_files(np.random.default_rng(1), 20 * size, 12, (480, 854), (1, 4), 10, classes=5)
        files = [dump(Path(f"{own}{size}.json"), document) for own, document in zip("ab", documents, strict=True)]
        return lambda: bench.score_vis(*files, errors=True)
    overrides, function = {"scenes": [6 * size, 3, 5], "train_videos": None}, getattr(bench, name)
    names, options = (["table5"], {"rows": ["lv"]}) if name == "run" else (["lv"], {})
    return lambda: function(*names, scale="smoke", overrides=overrides, **options)


@pytest.mark.parametrize("name", ["darken", "Darken", "score_realism", "score_vis", "run", "compare"])
def test_ten_times_the_input(name, peak, note):
    """The first call is not timed, so `run` and `compare` answer from their cache."""
    found = []
    for call in (case(name, 1), case(name, 10)):
        call()
        mib, start = peak(call), time.perf_counter()
        call()
        found.append((time.perf_counter() - start, mib))
    note(" grow to ".join(f"{seconds:.3f} s and +{mib:.0f} MiB" for seconds, mib in found))
    assert found[1][0] <= 15 * found[0][0]
