import numpy as np
import pytest
from scipy import linalg

import bench
from bench.scoring import distances, kld, networks
from darkbench_adapters.weights.pretrained import WeightsUnavailable
from tests.support.trees import picture, save


def grain(level, sigma, seed=0, smear=False):
    noise = np.random.default_rng(seed).normal(0, sigma, (300, 300, 3))
    return (
        np.rint(level + ((noise + np.roll(noise, 1, 0)) / np.sqrt(2) if smear else noise)).clip(0, 255).astype(np.uint8)
    )


def klds(real, synthetic):
    return [kld.divergence(*both) for both in zip(kld.histograms(real), kld.histograms(synthetic), strict=True)]


@pytest.mark.parametrize("sigma", [3, 4, 6])
def test_both_klds_are_the_closed_form_for_gaussians(sigma):
    ratio = (4**2 + 1 / 12) / (sigma**2 + 1 / 12)
    assert klds(grain(48, 4), grain(48, sigma, 1)) == pytest.approx([(ratio - 1 - np.log(ratio)) / 2] * 2, abs=0.012)


def test_the_traps_of_the_published_kld():
    assert min(klds(grain(20, 2), grain(200, 2))) > 0.5  # nothing in common is far, not 0
    levels, noise = klds(grain(48, 4), grain(48, 4, 1, smear=True))
    assert levels < 0.002 and noise > 0.03
    skewed = np.rint(np.random.default_rng(0).exponential(3, (300, 300, 3))).astype(np.uint8)
    assert klds(45 + skewed, 51 - skewed)[1] > 0.1  # residuals keep their sign


@pytest.mark.parametrize("count", [5, 300])
def test_frechet_distance_is_the_textbook_one(count):
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(count, 16)), rng.normal(0.3, 2, (count + 3, 16)) @ rng.normal(size=(16, 16))
    first, second = np.cov(a.T), np.cov(b.T)
    root = np.sqrt(linalg.eigvals(first @ second).real.clip(0)).sum()
    assert distances.frechet(a, b) == pytest.approx(
        ((a.mean(0) - b.mean(0)) ** 2).sum() + np.trace(first + second) - 2 * root, rel=1e-6
    )
    assert 0 <= distances.frechet(a, a) < 1e-9


def test_kernel_distance_is_the_unbiased_mmd():
    a, b = np.random.default_rng(0).normal(size=(2, 20, 6)) + np.array([0, 1])[:, None, None]
    within = sum((x[i] @ x[j] / 6 + 1) ** 3 for x in (a, b) for i in range(20) for j in range(20) if i != j) / (20 * 19)
    assert distances.kernel_distance(a, b) == pytest.approx(within - 2 * ((a @ b.T / 6 + 1) ** 3).mean())


@pytest.fixture
def sets(tmp_path):
    for name, count, sigma in (("real", 6, 3), ("like", 9, 3), ("unlike", 6, 12)):
        for k in range(count):
            save(tmp_path / name / f"{k}.png", picture(name, k, size=(300, 300)) // 8 + grain(20, sigma, k))


def test_counts_are_equal_and_the_floor_is_beside_them(sets, cli):
    report = cli(
        "score", "realism", "real", "unlike", "--against", "like", "--metrics", "kld", "noise_kld", "--json"
    ).json
    assert (report["samples"], report["floor"]["samples"]) == (6, 3)
    assert report["floor"]["noise_KLD"] < 0.01 and report["floor"]["synthetic"]["noise_KLD"] > 0.5
    assert report["difference"]["intervals"]["noise_KLD"][0] > 0


def test_few_and_identical_images_and_missing_weights(sets, cli, monkeypatch):
    def absent(*_):
        raise WeightsUnavailable("no network")

    monkeypatch.setattr(networks, "inception", absent)
    report = cli("score", "realism", "real", "real", "--samples", 2, "--json").json
    assert report["samples"] == 2 and report["FID"] is None and report["unavailable"]["FID"] == "no network"
    assert (report["KLD"], report["noise_KLD"]) == (0, 0)
    if "FD_DINOv2" not in report["unavailable"]:
        assert (report["FD_DINOv2"], report["KD_DINOv2"]) == pytest.approx((0, 0), abs=1e-6)
    assert bench.score_realism("real/0.png", "like/0.png", metrics=["kld"])["floor"] is None


def test_fid_takes_the_path_of_pytorch_fid(sets, tmp_path, monkeypatch):
    """Its real weights cannot always be had, so both sides get one file of random ones."""
    import torch
    from pytorch_fid import fid_score, inception

    torch.manual_seed(0)
    tensors = inception._inception_v3(num_classes=1008, aux_logits=False, weights=None).state_dict()
    for value in (value for value in tensors.values() if value.dim() == 4):
        torch.nn.init.kaiming_normal_(value)
    torch.save(tensors, tmp_path / "inception.pth", _use_new_zipfile_serialization=False)  # as the published file is
    ours = bench.score_realism("real", "unlike", metrics=["fid", "kid"], fid_weights="inception.pth")

    monkeypatch.setattr(inception, "load_state_dict_from_url", lambda *_, **__: tensors)
    network = inception.InceptionV3()
    real, unlike = (
        fid_score.get_activations(sorted(tmp_path.glob(f"{name}/*")), network, 6, num_workers=0)
        for name in ("real", "unlike")
    )
    assert ours["FID"] == pytest.approx(distances.frechet(real, unlike), rel=1e-3) and ours["FID"] > 0
    with pytest.raises(bench.InputError, match=r"0\.png: not (loaded|a readable checkpoint)"):
        bench.score_realism("real", "unlike", metrics=["fid"], fid_weights="real/0.png")
