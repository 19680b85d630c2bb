"""16-bit images and stacks are scored whole, at their own precision."""

from pathlib import Path

import cv2
import numpy as np
import pytest
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

import bench
from bench.scoring import networks
from tests.support.trees import picture, save


def deep_pair(white):
    rng = np.random.default_rng(0)
    reference = np.rint(picture(0) * (white / 255))
    output = np.clip(reference + rng.normal(0, white / 500, reference.shape), 0, white)  # below one 8-bit step
    return reference.astype(np.uint16), output.astype(np.uint16)


def save_deep(name, frame):
    Path(name).parent.mkdir(exist_ok=True)
    cv2.imwrite(name, frame[..., ::-1])


@pytest.mark.parametrize("white", [1023, 4095, 16383, 65535])
def test_fewer_than_16_bits_need_their_white_level_and_then_score_as_in_scikit_image(white, cli):
    reference, output = deep_pair(white)
    save_deep("a/0.png", reference)
    save_deep("b/0.png", output)
    command = ["score", "enhance", "a", "b", "--metrics", "psnr", "ssim", "--json"]
    if white < 65535:
        assert "--white-level" in cli(*command, status=2).err
        command += ["--white-level", str(white)]
    report = cli(*command).json
    settings = {"channel_axis": 2, "gaussian_weights": True, "sigma": 1.5, "use_sample_covariance": False}
    assert report["PSNR"] == pytest.approx(peak_signal_noise_ratio(reference, output, data_range=white))
    assert report["SSIM"] == pytest.approx(structural_similarity(reference, output, data_range=white, **settings))


def test_ten_bit_outputs_against_other_depths():
    reference, output = deep_pair(1023)
    save(Path("eight/0.png"), picture(0))
    save_deep("sixteen/0.png", reference * 64)
    save_deep("ten/0.png", output)
    with pytest.raises(bench.InputError, match="16-bit outputs reach only"):
        bench.score_enhance("eight", "ten", metrics=["psnr"])
    expected = peak_signal_noise_ratio(picture(0) / 255, output / 1023, data_range=1)
    assert bench.score_enhance("eight", "ten", metrics=["psnr"], white_level=1023)["PSNR"] == pytest.approx(
        expected, abs=0.01
    )
    assert "1 of 1 outputs" in " ".join(bench.score_enhance("sixteen", "ten", metrics=["psnr"])["notes"])
    with pytest.raises(bench.InputError, match="above the white level of 1023"):
        bench.score_enhance("sixteen", "ten", metrics=["psnr"], white_level=1023)


def test_matching_and_lpips_keep_the_depth(monkeypatch):
    monkeypatch.setattr(networks, "lpips_vgg", lambda _: lambda reference, _: float(reference.max()))
    reference = deep_pair(4095)[0] // 2 * 2
    save_deep("a/0.png", reference)
    save_deep("b/0.png", reference // 2)
    report = bench.score_enhance("a", "b", metrics=["psnr", "lpips"], match="mean", white_level=4095)
    assert (report["PSNR"], report["LPIPS"]) == pytest.approx((100, reference.max() / 4095 * 255))


@pytest.mark.parametrize("folder", ["", "/stack.tif"])
def test_every_page_of_a_stack_is_scored(folder):
    for side, errors in (("a", [0, 0, 0]), ("b", [1, 10, 100])):
        Path(side).mkdir()
        cv2.imwritemulti(f"{side}/stack.tif", [np.full((16, 16, 3), 100 + error, np.uint8) for error in errors])
    report = bench.score_enhance(f"a{folder}", f"b{folder}", metrics=["psnr"])
    assert report["counts"]["frames"] == 3 and report["PSNR"] == pytest.approx(20 * np.log10(255) - 20)


def test_stacks_of_unequal_length_among_other_files_are_refused():
    for side, pages in (("a", 3), ("b", 2)):
        save(Path(f"{side}/still.png"), picture(0))
        cv2.imwritemulti(f"{side}/stack.tif", [picture(page) for page in range(pages)])
    with pytest.raises(bench.InputError, match="has 3 frames and the other side 2"):
        bench.score_enhance("a", "b", metrics=["psnr"])
