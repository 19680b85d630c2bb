"""Ranking several outputs, against SciPy's paired t interval."""

from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from skimage.metrics import peak_signal_noise_ratio

import bench
from bench.scoring.ranking import output_names
from tests.support.trees import picture, save


@pytest.fixture
def psnrs():
    """Write a poor output and two equally good ones, and return each image's PSNR."""
    rng = np.random.default_rng(1)
    values = {"poor": [], "good": [], "twin": []}
    for number in range(8):
        reference = picture(number)
        save(Path(f"reference/{number}.png"), reference)
        for name, sigma in (("poor", 12), ("good", 4), ("twin", 4)):
            noise = rng.normal(0, sigma * rng.uniform(0.9, 1.1) * (1 + number / 3), reference.shape)
            output = np.clip(reference + noise, 0, 255).astype(np.uint8)
            save(Path(f"{name}/{number}.png"), output)
            values[name].append(peak_signal_noise_ratio(reference, output))
    return values


def test_differences_are_paired_and_corrected_for_all_pairs(psnrs):
    report = bench.score_enhance("reference", *psnrs, metrics=["psnr", "ssim"])
    ranked = sorted(psnrs, key=lambda name: -np.mean(psnrs[name]))
    assert [row["name"] for row in report["rows"]] == ranked
    differences = [entry for entry in report["differences"] if entry["metric"] == "PSNR"]
    assert [entry["verdict"] for entry in differences] == ["tied", "better", "better"]
    for entry in differences:
        expected = stats.ttest_rel(psnrs[entry["a"]], psnrs[entry["b"]]).confidence_interval(1 - 0.05 / 3)
        assert (entry["low"], entry["high"]) == pytest.approx(tuple(expected))
    assert report["groups"]["PSNR"] == [ranked[:2], ["poor"]] and 0 < report["resolution"]["PSNR"] < 2


def test_the_printed_verdicts(psnrs, cli):
    printed = cli("score", "enhance", "reference", *psnrs, "--metrics", "psnr", "--format", "markdown").out
    last_row = [line for line in printed.splitlines() if line.startswith("| poor")][-1]
    assert last_row.startswith("| poor | -9.") and last_row.endswith("| worse | b |")
    assert (
        "without --against" in cli("score", "enhance", "reference", "good", "twin", "--against", "poor", status=2).err
    )


def test_one_image_decides_nothing(psnrs):
    report = bench.score_enhance("reference/0.png", "poor/0.png", "good/0.png", metrics=["psnr"])
    assert [row["name"] for row in report["rows"]] == ["good/0.png", "poor/0.png"]
    assert report["differences"][0]["verdict"] == "tied" and report["resolution"] == {"PSNR": None}


def test_outputs_get_short_names_that_differ():
    assert output_names([Path("x/a"), Path("y/b/")]) == ["a", "b"]
    assert output_names([Path("runs/a/out"), Path("runs/b/out"), Path("runs/a/out")]) == ["a/out", "b/out", "a/out (2)"]
