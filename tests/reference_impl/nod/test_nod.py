from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from torchvision.models.detection import retinanet_resnet50_fpn

from bench.scoring.fidelity import psnr
from bench.training import loop
from darkbench_adapters.detection.detectors import NodDetector, Restorer, RetinaNet
from darkbench_adapters.phases import Phase
from darkbench_adapters.protocols import BoxSample
from darkbench_reference.nod import augment
from darkbench_reference.nod.unet import UNet
from tests.support.recipes import recipe_at
from tests.support.trees import picture

SEEDS = st.integers(0, 1000)
SAMPLE = BoxSample(picture(0, size=(64, 96)), np.float32([[8, 6, 50, 40], [60, 30, 90, 60]]), np.array([0, 2]))
NAMES = ("person", "bicycle", "car")


@pytest.mark.parametrize("levels", range(2, 9))
def test_posterising_cuts_each_axis_into_equal_segments(levels):
    values, widths = np.unique(coarse := augment.posterise(np.arange(256, dtype=np.uint8), levels), return_counts=True)
    assert len(values) == levels and np.ptp(widths) <= 1 and abs(coarse - np.arange(256)).max() <= 128 / levels + 1


@given(SEEDS)
def test_corruption_is_shot_noise_on_a_posterised_image(seed):
    noisy = augment.corrupt(np.full((100, 100, 3), 20, np.uint8), np.random.default_rng(seed))
    assert min(abs(noisy.mean() - 128 / levels) for levels in range(2, 9)) < 1.5
    assert 255 / 500 * 0.9 < noisy.var() / noisy.mean() < 255 / 20 * 1.1


@given(SEEDS)
def test_patch_light_is_one_bounded_change_for_all_channels_of_a_cell(seed):
    lit = augment.patch_light(np.full((100, 200, 3), 128, np.uint8), np.random.default_rng(seed)).astype(int)
    assert not np.ptp(lit, axis=2).any() and abs(lit - 128).max() <= 0.3 * 128 + 1
    for axis, length in enumerate((100, 200)):
        edges = np.flatnonzero(np.diff(lit[..., 0], axis=axis).any(1 - axis)) + 1
        assert 0.04 * length <= edges[0] <= 0.2 * length and not (edges % edges[0]).any()


@given(SEEDS)
def test_patch_light_keeps_a_dark_image_readable(seed):
    stripes = np.broadcast_to(np.resize(np.uint8([10, 30]), 200)[:, None], (100, 200, 3))
    lit = augment.patch_light(stripes, np.random.default_rng(seed)).astype(int)
    # The mean of 20 and the swing of 10 each change by 30% at most, and a cell of an odd width has another mean.
    assert lit[:, 1::2].min() >= 20 and lit[:, 1::2].max() <= 40 and lit[:, ::2].max() <= 20


@given(SEEDS, st.integers(-20, 60), st.integers(-20, 60), st.integers(1, 90), st.integers(1, 90))
def test_block_shuffle_moves_whole_blocks_within_the_box(seed, left, top, width, height):
    image = np.dstack([*np.indices((100, 120)), np.zeros((100, 120))]).astype(np.uint8)  # each pixel names its place
    shuffled = augment.block_shuffle(
        image, np.float32([[left, top, left + width, top + height]]), np.random.default_rng(seed), 1
    )
    moves = shuffled.astype(int) - image
    rows, columns = np.nonzero(moves.any(2))
    assert (
        len(np.unique(shuffled.reshape(-1, 3), axis=0)) == 100 * 120 and not (moves % 16).any() and len(rows) % 256 == 0
    )
    assert ((top <= rows) & (rows < top + height) & (left <= columns) & (columns < left + width)).all()


def test_augmentations_change_the_image_and_nothing_else():
    for variant, changes in (("fine-tuned", False), ("patch-light", True), ("block-shuffle", True)):
        model = recipe_at("retinanet-r10", "smoke", NAMES, variant).model
        made = [model.augment(SAMPLE, np.random.default_rng(seed)) for seed in range(12)]
        assert any((own.image != SAMPLE.image).any() for own in made) == changes
        assert all(own.boxes is SAMPLE.boxes and own.labels is SAMPLE.labels for own in made)
    assert (SAMPLE.image == picture(0, size=(64, 96))).all()


def test_the_unet_has_a_norm_before_each_mish():
    layers = [type(own).__name__ for own in UNet(4, 2).modules() if not list(own.children())]
    assert layers.count("Mish") == 10 and all(
        layers[k - 1] == "BatchNorm2d" for k, own in enumerate(layers) if own == "Mish"
    )


def test_pretraining_improves_restoration():
    torch.manual_seed(0)
    model = Restorer(8, 1)
    module, unseen = model.build(0), [model.sample(picture("unseen", k), np.random.default_rng(k)) for k in range(16)]

    @torch.no_grad()
    def restored():
        return np.mean([psnr(own.truth, model.enhance(module.eval(), own.frames)) for own in unseen])

    before, phase = restored(), Phase("unet", 200, 8, 2e-2, cosine_periods=(1.0,))
    options = {"seed": 0, "device": torch.device("cpu"), "precision": "float32", "resume": Path("resume.pt")}
    loop.train(model, module, phase, lambda k: model.sample(picture(k)[:32, :32], np.random.default_rng(k)), **options)
    assert restored() > max(before, np.mean([psnr(own.truth, own.frames[0]) for own in unseen])) + 1


@pytest.mark.parametrize("name", ["retinanet-r10", "detr"])
def test_the_detection_loss_reaches_every_weight_of_the_unet(name):
    model = recipe_at(name, "smoke", NAMES, "unet-scratch").model
    module = model.build(3)
    sum(model.losses(module, [SAMPLE, SAMPLE._replace(image=SAMPLE.image[:62, :91])], 0).values()).backward()
    assert all(parameter.grad.abs().max() > 0 for parameter in module["unet"].parameters())


def test_the_papers_retinanet_is_torchvisions():
    torch.manual_seed(0)
    theirs = retinanet_resnet50_fpn(weights=None, weights_backbone=None, min_size=64, max_size=96).eval()
    for name, parameter in theirs.named_parameters():
        parameter.data *= 0.2 if "bn3.weight" in name else 3 if "head" in name and "weight" in name else 1
    theirs.head.classification_head.cls_logits.bias.data.view(9, 91)[:, 1:5] = 0
    for norm in (own for own in theirs.modules() if isinstance(own, torch.nn.BatchNorm2d)):
        norm.eps = 1e-12
    torch.save({key: value for key, value in theirs.state_dict().items() if "num_batches" not in key}, "coco.pth")
    model = NodDetector(RetinaNet("resnet50", coco=True), NAMES)
    model.import_weights(module := model.build(3).eval(), Path("coco.pth"), whole=True)
    image = torch.tensor(SAMPLE.image).permute(2, 0, 1) / 255
    with torch.no_grad():
        (expected,), found = theirs([image]), replace(model, names=()).detect(module, SAMPLE.image)
    known = torch.isin(expected["labels"], torch.tensor([1, 2, 3]))
    assert known.any() and (found.labels + 1).tolist() == expected["labels"][known].tolist()
    np.testing.assert_allclose(found.boxes, expected["boxes"][known], atol=0.01)
    theirs.training = True
    wanted = theirs([image], [{"boxes": torch.tensor(SAMPLE.boxes), "labels": torch.tensor(SAMPLE.labels + 1)}])
    torch.testing.assert_close(model.losses(module, [SAMPLE], 0), wanted, rtol=1e-3, atol=0)
    unet = recipe_at("retinanet-r50", "paper", NAMES, "everything").steps
    assert [(type(own.phase).__name__, own.phase.rate, own.phase.batch) for own in unet] == [("SgdPhase", 1e-4, 8)]
