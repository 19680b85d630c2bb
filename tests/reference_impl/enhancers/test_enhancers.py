"""The published enhancers against their formulas, and the plain ones against closed forms."""

from pathlib import Path

import numpy as np
import pytest
import torch
from skimage.color import rgb2lab

from darkbench_adapters import registry
from darkbench_adapters.sizes import ModelSize
from darkbench_reference.enhancers.zero_dce import ZeroDce
from tests.support import enhancers


def adapter_of(name):
    return registry.recipe(name, ModelSize.MINIMAL).model


def enhanced(name, frame):
    adapter = adapter_of(name)
    with torch.no_grad():
        return adapter.enhance(adapter.build(0).eval(), frame[None])


def dark_images(height, width):
    return torch.rand(1, 3, height, width, generator=torch.Generator().manual_seed(1)) / 3


@pytest.mark.parametrize(
    ("name", "parameters", "formula"),
    [
        ("sci", 258, enhancers.sci),
        ("zero-dce", 79_416, enhancers.zero_dce),
        ("zero-dce++", 10_561, enhancers.zero_dce_plus_plus),
        ("ruas", 3_438, enhancers.ruas),
        ("ruas-fivek", 3_438, enhancers.ruas_without_denoiser),
        ("ruas-darkface", 3_438, enhancers.ruas_without_denoiser),
    ],
)
@torch.no_grad()
def test_a_network_loads_a_file_with_its_authors_keys_and_equals_its_formula(name, parameters, formula):
    tensors = enhancers.checkpoint(name)
    torch.save(tensors, "weights.pth")
    adapter = adapter_of(name)
    network = adapter.build(0).eval()
    adapter.import_weights(network, Path("weights.pth"), whole=True)
    assert sum(parameter.numel() for parameter in network.parameters()) == parameters
    images = dark_images(36, 48)
    torch.testing.assert_close(network(images), formula(tensors, images), atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("strip_height", [1, 5, 16])
@torch.no_grad()
def test_zero_dce_in_strips_equals_the_whole_image(strip_height):
    tensors = enhancers.checkpoint("zero-dce")
    network = ZeroDce(strip_pixels=9 * strip_height)
    network.load_state_dict(tensors)
    images = dark_images(37, 9)
    torch.testing.assert_close(network(images), enhancers.zero_dce(tensors, images), atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("name", registry.USUAL_READY_ENHANCERS)
@pytest.mark.parametrize("size", [(1, 1), (13, 25)])
def test_any_size_is_kept(name, size):
    assert enhanced(name, np.full((*size, 3), 20, np.uint8)).shape == (*size, 3)


def test_a_network_stays_in_float32_before_a_model_of_lower_precision():
    frame = np.random.default_rng(0).integers(0, 80, (16, 16, 3), np.uint8)
    torch.manual_seed(0)
    expected = enhanced("zero-dce", frame)
    torch.manual_seed(0)
    with torch.autocast("cpu", torch.bfloat16):
        assert (enhanced("zero-dce", frame) == expected).all()


def test_gain_and_gamma_follow_their_closed_forms():
    frame = np.array([[[10, 20, 30], [40, 50, 27]]], np.uint8)  # a mean of 29.5, a quarter of 118
    assert (enhanced("gain", frame) == 4 * frame).all() and (enhanced("gain", frame + 150) == frame + 150).all()
    assert (enhanced("gamma", frame) == np.rint(255 * (frame / 255) ** (1 / 2.2))).all()


def test_clahe_raises_the_contrast_of_lightness_and_keeps_the_colour():
    grey = np.random.default_rng(0).integers(30, 70, (256, 256, 1), np.uint8)
    frame = grey + np.array([20, 5, 0], np.uint8)
    before, after = rgb2lab(frame), rgb2lab(enhanced("clahe", frame))
    assert after[..., 0].std() > 2 * before[..., 0].std()
    assert np.abs(after - before)[..., 1:].mean() < 1
