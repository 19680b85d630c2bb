import json
from importlib.resources import files

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

import bench
from bench.scoring import fidelity, networks
from darkbench_adapters.weights.pretrained import VGG16, WeightsUnavailable, hub_tensors
from tests.support import without_pytorch
from tests.support.trees import litter, picture, save

PLAIN = ["psnr", "ssim"]


def noisy(frame, sigma, seed=0):
    return np.clip(frame + np.random.default_rng(seed).normal(0, sigma, frame.shape), 0, 255).astype(np.uint8)


@given(st.integers(11, 300), st.integers(11, 200), st.sampled_from([1, 0.1, 0]), st.sampled_from([1, 10, 200]))
def test_psnr_and_ssim_are_scikit_images(height, width, brightness, sigma):
    first = (picture(1, size=(height, width)) * brightness).astype(np.uint8)
    second = noisy(first, sigma)
    expected = structural_similarity(
        first, second, channel_axis=2, gaussian_weights=True, sigma=1.5, use_sample_covariance=False
    )
    assert fidelity.ssim(first, second) == pytest.approx(expected, abs=1e-9)
    assert fidelity.psnr(first, second) == pytest.approx(peak_signal_noise_ratio(first, second))


def torchmetrics_lpips(backbone, tensors, first, second):
    import torch
    from torchmetrics.functional.image.lpips import _NoTrainLpips

    theirs = _NoTrainLpips(net=backbone, pnet_rand=True, pretrained=False)
    # The package's own copy of the linear layers, through PyTorch's own reader of the old format.
    linear_layers = files("torchmetrics.functional.image") / f"lpips_models/{backbone}.pth"
    theirs.load_state_dict(torch.load(linear_layers, map_location="cpu", weights_only=False), strict=False)
    for key, value in theirs.net.state_dict().items():
        value.copy_(tensors["features." + ".".join(key.split(".")[-2:])])
    return theirs(*(torch.tensor(frame).permute(2, 0, 1)[None] / 127.5 - 1 for frame in (first, second))).item()


def test_lpips_is_torchmetrics_on_the_same_backbone():
    try:
        tensors = hub_tensors(VGG16)
    except WeightsUnavailable as error:
        pytest.skip(str(error))
    pair = picture(1), noisy(picture(1), 20)
    assert networks.lpips_vgg(None)(*pair) == pytest.approx(torchmetrics_lpips("vgg", tensors, *pair), abs=1e-4)


def test_lpips_on_alexnet_has_a_name_of_its_own(folders, tmp_path):
    import torch
    from torchvision.models import AlexNet

    with torch.device("meta"):
        shapes = {key: value.shape for key, value in AlexNet().state_dict().items() if key.startswith("features")}
    generator = torch.Generator().manual_seed(0)
    tensors = {key: 0.05 * torch.randn(shape, generator=generator) for key, shape in shapes.items()}
    torch.save(tensors | {"classifier.1.bias": torch.zeros(4096)}, "alexnet.pth")
    pair = [folder / "10.png" for folder in folders]
    assert "LPIPS_Alex" in bench.score_enhance(*pair, metrics=["lpips-alex"])["unavailable"]
    report = bench.score_enhance(*pair, metrics=["lpips-alex"], alexnet_weights="alexnet.pth")
    expected = torchmetrics_lpips("alex", tensors, picture(10), noisy(picture(10), 10))
    assert report["LPIPS_Alex"] == pytest.approx(expected, rel=1e-4) and "LPIPS" not in report


@pytest.fixture
def folders(tmp_path):
    for name in (2, 10, 11):
        save(tmp_path / f"a/{name}.png", picture(name))
        save(tmp_path / f"b/{name}.png", noisy(picture(name), name))
    return tmp_path / "a", tmp_path / "b"


def test_missing_weights_leave_lpips_unavailable(folders, monkeypatch):
    def absent(_):
        raise WeightsUnavailable("no network")

    monkeypatch.setattr(networks, "lpips_vgg", absent)
    report = bench.score_enhance(*folders)
    assert report["LPIPS"] is None and report["unavailable"] == {"LPIPS": "no network"} and report["PSNR"] > 20
    assert bench.score_enhance(*folders, metrics=["lpips"])["LPIPS"] is None


def test_files_as_users_save_them_pair_up(folders):
    a, b = folders
    clean = bench.score_enhance(a, b, metrics=PLAIN)
    frames = {name: np.asarray(Image.open(b / f"{name}.png")) for name in (2, 10, 11)}
    (b / "2.png").rename(b / "2.PNG")
    cv2.imwrite(str(b / "2.PNG"), frames[2][..., ::-1].astype(np.uint16) * 257)
    Image.fromarray(frames[10]).convert("RGBA").save(b / "10.png")
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(frames[11])).save(b / "11.png", exif=exif)
    litter(b)
    report = bench.score_enhance(a, b, metrics=PLAIN)
    assert (report["PSNR"], report["SSIM"]) == pytest.approx((clean["PSNR"], clean["SSIM"]), abs=1e-9)


def test_grey_and_rotated_jpeg(tmp_path):
    grey, exif = picture(0)[..., 0], Image.Exif()
    exif[0x0112] = 8
    save(tmp_path / "a/x.png", np.dstack([grey] * 3))
    (tmp_path / "b").mkdir()
    Image.fromarray(np.rot90(grey, -1)).save(tmp_path / "b/X.JPG", quality=100, exif=exif)
    assert bench.score_enhance("a", "b", metrics=PLAIN)["PSNR"] > 50


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda b: (b / "10.png").unlink(), r"3 against 2.*only in .*a: 10"),
        (lambda b: (b / "2.png").rename(b / "3.png"), r"only in .*a: 2.png; only in .*b: 3"),
        (lambda b: save(b / "11.png", picture(0, size=(40, 64))), r"11\.png is 64x40, but its reference .* is 64x48"),
        (lambda b: save(b / "11.jpg", picture(0)), "have the same name"),
        (lambda b: (b / "2.png").write_bytes((b / "2.png").read_bytes()[:900]), r"2\.png: not a readable image"),
    ],
)
def test_unmatched_frames_are_named(folders, spoil, message):
    spoil(folders[1])
    with pytest.raises(bench.InputError, match=message):
        bench.score_enhance(*folders, metrics=PLAIN)


def test_identical_images_give_valid_json_without_pytorch(folders):
    printed = without_pytorch("main('score enhance a a --metrics psnr ssim --json'.split())")
    report = json.loads(printed, parse_constant=pytest.fail)
    assert (report["PSNR"], report["SSIM"]) == pytest.approx((100, 1))


def test_frames_are_averaged_within_each_scene_first(tmp_path):
    for name, error in (("long/1", 1), ("long/2", 1), ("long/3", 1), ("short/1", 10)):
        save(tmp_path / f"a/{name}.png", np.full((16, 16, 3), 100, np.uint8))
        save(tmp_path / f"b/{name}.png", np.full((16, 16, 3), 100 + error, np.uint8))
    assert bench.score_enhance("a", "b", metrics=["psnr"])["PSNR"] == pytest.approx(20 * np.log10(255) - 10)


@pytest.mark.parametrize("matching", ["histogram", "mean"])
def test_matching_is_off_unless_asked_for_and_then_labelled(tmp_path, cli, matching):
    for k in range(3):
        save(tmp_path / f"a/{k}.png", picture(k) // 2 * 2)
        save(tmp_path / f"b/{k}.png", picture(k) // 2)
    assert bench.score_enhance("a", "b", metrics=PLAIN)["PSNR"] < 15
    assert bench.score_enhance("a", "b", metrics=PLAIN, match=matching)["PSNR"] == 100
    assert (
        f"With {matching} matching" in cli("score", "enhance", "a", "b", "--metrics", "psnr", "--match", matching).out
    )


def test_a_paired_difference_is_tighter_than_either_score(folders, tmp_path):
    for name in (2, 10, 11):
        save(tmp_path / f"c/{name}.png", noisy(picture(name), 1.12 * name))
    report = bench.score_enhance(*folders, metrics=PLAIN, against="c")
    assert np.ptp(report["intervals"]["PSNR"]) > 10
    low, high = report["difference"]["intervals"]["PSNR"]
    assert 0.7 < low < report["difference"]["PSNR"] < high < 1.2
