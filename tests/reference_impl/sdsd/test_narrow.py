import numpy as np
import pytest
import torch

from bench.data.types import Pair
from bench.media.footage import save_frames, saved_frames
from bench.synthesis.darkening import Darkening
from bench.tasks.enhancement.task import ENHANCEMENT
from bench.tasks.task import Draw
from darkbench_adapters import registry
from darkbench_reference.sdsd.narrow import NarrowSdsdNet, enhance, losses, noiseless
from tests.support.recipes import recipe_at
from tests.support.trees import picture


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_the_target_is_the_dark_crop_without_its_noise():
    truth = torch.rand(2, 3, 48, 48)
    dark = torch.tensor([0.1, 0.3]).view(2, 1, 1, 1) * truth**2 + 0.02
    assert (noiseless(dark + 0.03 * torch.randn_like(dark), truth) - dark).abs().mean() < 0.002
    flat = noiseless(dark, torch.ones_like(truth))
    torch.testing.assert_close(flat, dark.mean((2, 3), keepdim=True).expand_as(dark), atol=1e-5, rtol=0)


@pytest.mark.parametrize("level", [0.0, 0.03, 0.9])
def test_it_starts_as_a_gain_and_a_curve(level):
    amplified = level * max(1, 0.4 / (level + 1 / 255))
    result = enhance(NarrowSdsdNet(8, 2, 4), torch.full((1, 5, 3, 21, 35), level))
    torch.testing.assert_close(result, torch.full((1, 3, 21, 35), amplified / (0.6 + amplified)))


def test_the_result_trains_only_the_curve_and_the_noise_term_all_else():
    network = NarrowSdsdNet(8, 2, 4)
    torch.nn.init.normal_(network.conv_last_denoise.weight, std=0.1)
    terms = losses(network, torch.rand(2, 5, 3, 16, 16) / 10, torch.tensor([0.05, 0.02]), torch.rand(2, 3, 16, 16))
    names, weights = zip(*network.named_parameters(), strict=True)
    for term, expected in (("result", {"curve"}), ("noise", set(names) - {"curve"})):
        gradients = torch.autograd.grad(terms[term], weights, allow_unused=True, retain_graph=True)
        assert {name for name, gradient in zip(names, gradients, strict=True) if gradient is not None} == expected


@pytest.mark.parametrize("name", ["lv", "cui", "ours-random"])
def test_a_samples_level_is_that_of_the_whole_darkened_frame(name, tmp_path):
    frame = picture(0, size=(240, 320))
    frame[:, :160] //= 4
    save_frames(tmp_path / "bright", [frame])
    footage = saved_frames("bright", tmp_path / "bright")
    (step,) = recipe_at("sdsd", "small").steps
    for number in range(4):
        draw = Draw(step.model, step.phase, 0, number, Darkening(name, registry.synthesizer(name), None, 1.0))
        sample = ENHANCEMENT.sample([Pair(footage, footage)], draw)
        assert sample.level == pytest.approx(np.mean(draw.darken(frame[None])), rel=0.1, abs=0.5)
