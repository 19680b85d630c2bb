import json
import subprocess
import sys
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import pytest
from skimage import data, io
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

import bench
from bench.media.footage import save_frames
from bench.scoring.distances import frechet
from bench.scoring.fidelity import ssim
from tests.support import peers
from tests.support.generated import box_files, dump, mask_results, track_files

BENCH = Path(sys.executable).with_name("bench")


@cache
def generated(name):
    rng = np.random.default_rng(0)
    if name == "coco":
        return box_files(rng, 5000, (0, 15), 100, classes=80)
    if name == "youtube-vis":
        return track_files(rng, 302, 27, (720, 1280), (1, 3), 10, classes=40)
    return track_files(rng, 24, 60, (720, 1280), (31, 31), 100, classes=4, radius=(0.02, 0.1))


def written(name, copies=1):
    truth, results = generated(name)
    unit = "image" if name == "coco" else "video"
    count = len(truth[f"{unit}s"])

    def repeated(entries, key):
        return [entry | {key: entry[key] + copy * count} for copy in range(copies) for entry in entries]

    truth = truth | {
        f"{unit}s": repeated(truth[f"{unit}s"], "id"),
        "annotations": repeated(truth["annotations"], f"{unit}_id"),
    }
    return list(
        map(dump, peers.trackeval_paths(Path(str(copies))), (truth, repeated(results, f"{unit}_id")), strict=True)
    )


@pytest.mark.parametrize(("name", "target"), [("youtube-vis", 8), ("crowded", 10)])
def test_tracks_as_a_whole_process(name, target, race):
    files = written(name)
    race(
        lambda: subprocess.run([BENCH, "score", "vis", *files], check=True, capture_output=True),
        {
            "trackeval": lambda: subprocess.run(
                [sys.executable, "-P", peers.__file__, "1"], check=True, capture_output=True
            )
        },
        target,
    )


def test_boxes_in_process(race):
    import hotcoco

    files = written("coco")
    race(
        lambda: bench.score_det(*files),
        {
            "pycocotools": lambda: peers.pycocotools_scores(*files),
            "hotcoco": lambda: peers.coco_api(hotcoco.COCO, hotcoco.COCOeval, *files),
        },
        target=20,
    )


@pytest.mark.parametrize(("per_image", "copies"), [(10, 1), (100, 1), (100, 20)])
def test_masks_in_process(per_image, copies, shared, race):
    truth = json.loads(next((shared / "data/coco").rglob("instances_val*.json")).read_bytes())
    results = mask_results(np.random.default_rng(0), truth, per_image)

    def repeated(entries, *keys):
        return [e | {key: e[key] + copy * 10**13 for key in keys} for copy in range(copies) for e in entries]

    truth["images"] = repeated(truth["images"], "id")
    truth["annotations"] = repeated(truth["annotations"], "id", "image_id")
    files = dump(Path("gt.json"), truth), dump(Path("results.json"), repeated(results, "image_id"))
    race(
        lambda: bench.score_det(*files, masks=True),
        {
            "faster-coco-eval": lambda: peers.faster_coco_eval_scores(*files, "segm"),
            "pycocotools": lambda: peers.pycocotools_scores(*files, "segm"),
        },
        target=2,
        peer_rounds=3,
    )


def noisy_pair(width, height):
    first = cv2.resize(data.astronaut(), (width, height))
    return first, np.clip(first + np.random.default_rng(0).normal(0, 12, first.shape), 0, 255).astype(np.uint8)


@pytest.mark.parametrize("size", [(1280, 720), (4048, 2277)], ids=["720p", "ten times the pixels"])
def test_ssim(size, race):
    pair, settings = (
        noisy_pair(*size),
        {"channel_axis": 2, "gaussian_weights": True, "sigma": 1.5, "use_sample_covariance": False},
    )
    assert ssim(*pair) == pytest.approx(structural_similarity(*pair, **settings), abs=1e-5)
    race(
        lambda: ssim(*pair),
        {"scikit-image": lambda: structural_similarity(*pair, **settings)},
        target=10,
        peer_rounds=2,
    )


@pytest.mark.parametrize("name", ["youtube-vis", "crowded", "coco"])
def test_ten_times_the_input(name, process, note):
    task = "det" if name == "coco" else "vis"
    usual, large = (process(BENCH, "score", task, *written(name, copies)) for copies in (1, 10))
    note(f"{usual.seconds:.2f} s and {usual.mib:.0f} MiB grow to {large.seconds:.2f} s and {large.mib:.0f} MiB")
    assert large.seconds <= 10 * usual.seconds and large.mib <= 10 * usual.mib


@pytest.mark.parametrize("count", [4, 40])
def test_score_enhance_on_folders(count, race):
    for side, frame in zip(("reference", "output"), noisy_pair(1280, 720), strict=True):
        save_frames(Path(side), (np.roll(frame, k, axis=0) for k in range(count)))

    def loop():
        for file in Path("reference").iterdir():
            pair = io.imread(file), io.imread(Path("output", file.name))
            peak_signal_noise_ratio(*pair)
            structural_similarity(*pair, channel_axis=2, gaussian_weights=True, sigma=1.5, use_sample_covariance=False)

    race(
        lambda: bench.score_enhance("reference", "output", metrics=["psnr", "ssim"]),
        {"a scikit-image loop": loop},
        8,
        3,
    )


def test_frechet_distance_of_1354_vectors(race, monkeypatch):
    from pytorch_fid import fid_score
    from scipy.linalg import sqrtm

    # pytorch-fid passes an argument that SciPy has since dropped.
    monkeypatch.setattr(
        fid_score.linalg, "sqrtm", lambda matrix, disp=True: sqrtm(matrix) if disp else (sqrtm(matrix), 0)
    )
    rng, theirs = np.random.default_rng(0), []
    first, second = (np.maximum(rng.normal(shift, 1, (1354, 2048)), 0) for shift in (0, 0.2))

    def peer():
        moments = [own for side in (first, second) for own in (side.mean(0), np.cov(side, rowvar=False))]
        theirs.append(fid_score.calculate_frechet_distance(*moments))

    race(lambda: frechet(first, second), {"pytorch-fid": peer}, 10, 3)
    assert frechet(first, second) == pytest.approx(theirs[0], rel=1e-5)
