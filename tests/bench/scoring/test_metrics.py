"""What follows from a metric's declaration, built in or from an extension."""

from pathlib import Path

import numpy as np
import pytest

import bench
from bench.scoring import enhancement, metrics
from tests.support import without_pytorch
from tests.support.trees import save

EXTENSION = """
import numpy as np
from bench.scoring.metrics import LOWER, FeatureDistance, Features, FrameFunction, Metric

def mean_error(reference, output, white):
    return np.abs(reference.astype(float) - output).mean() / white

def load_brightness(device):
    return lambda frames: np.array([[frame.mean()] for frame in frames])

def gap(real, synthetic):
    return abs(real.mean() - synthetic.mean())

DECLARATIONS = [
    Metric("Mean-Error", LOWER, "Mean absolute error", decimals=5, computed_by=FrameFunction(mean_error, min_side=8)),
    Metric("Kelvin", LOWER, "Brightness gap", computed_by=FeatureDistance(Features("mean", load_brightness), gap)),
]
"""


@pytest.fixture
def extension(tmp_path, monkeypatch):
    (tmp_path / "more_metrics.py").write_text(EXTENSION)
    monkeypatch.setenv("BENCH_EXTENSIONS", str(tmp_path / "more_metrics.py"))
    for index, error in enumerate((10, 30)):
        save(tmp_path / f"a/{index}.png", np.full((16, 16, 3), 100, np.uint8))
        save(tmp_path / f"b/{index}.png", np.full((16, 16, 3), 100 + error, np.uint8))


def test_an_extensions_frame_metric_is_computed_like_a_built_in_one(extension, cli):
    assert metrics.frame_metrics() == ["PSNR", "SSIM", "LPIPS", "Mean-Error"]
    scores = enhancement.scene_scores(enhancement.pair_up(Path("a"), Path("b")), ["Mean-Error"])
    assert scores["Mean-Error"].value == pytest.approx(20 / 255)
    assert "0.07843" in cli("score", "enhance", "a", "b", "--metrics", "mean_error").out


def test_errors_follow_the_declaration(extension, tmp_path):
    with pytest.raises(bench.InputError, match=r"Known: psnr, ssim, lpips, lpips_alex, mean_error, mabd, warp_error\."):
        bench.score_enhance("a", "b", metrics=["fid"])
    save(tmp_path / "small.png", np.zeros((7, 9, 3), np.uint8))
    with pytest.raises(bench.InputError, match="it is 9x7, but Mean-Error needs 8 pixels a side"):
        bench.score_enhance("small.png", "small.png", metrics="MEAN-ERROR")


def test_an_extensions_realism_metric_brings_its_features_and_distance(extension):
    assert bench.score_realism("a", "b", metrics=["kelvin"])["Kelvin"] == pytest.approx(20)


def test_the_declarations_are_read_without_numpy():
    code = "import sys, bench.scoring.metrics as m; print(m.frame_metrics(), 'numpy' in sys.modules)"
    assert without_pytorch(code).strip() == "['PSNR', 'SSIM', 'LPIPS'] False"
