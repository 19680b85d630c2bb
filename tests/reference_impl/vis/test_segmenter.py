"""Our Mask2Former against transformers', and our mask output against the plain way of making it."""

import numpy as np
import pytest
import torch
from pycocotools import mask as coco_mask
from torch.nn import functional as F
from transformers import Mask2FormerConfig, Mask2FormerForUniversalSegmentation, SwinConfig

from darkbench_adapters.vis import importers
from darkbench_adapters.weights.checkpoints import load_strictly
from darkbench_reference.resnet import ResNet
from darkbench_reference.vis import inference
from darkbench_reference.vis.config import Architecture
from darkbench_reference.vis.genvis import GenVis
from darkbench_reference.vis.matching import Targets
from darkbench_reference.vis.minvis import Clips, MinVis
from darkbench_reference.vis.outline import ClipOutline
from darkbench_reference.vis.swin import Swin
from tests.support.trees import picture

SIZE = Architecture("swin-nano", 64, 4, 32, 2, 48, 4, 80, 7, points=20_000, video_queries=5, object_encoder_layers=1)


@pytest.fixture(scope="module")
def twins():
    torch.manual_seed(0)
    stages = ["stage1", "stage2", "stage3", "stage4"]
    swin = SwinConfig(
        embed_dim=16,
        depths=[2, 1, 1, 1],
        num_heads=[1, 2, 4, 8],
        window_size=4,
        drop_path_rate=0.0,
        out_features=stages,
    )
    sizes = {
        "feature_size": 64,
        "mask_feature_size": 64,
        "hidden_dim": 64,
        "encoder_feedforward_dim": 48,
        "dim_feedforward": 80,
    }
    counts = {
        "encoder_layers": 2,
        "decoder_layers": 5,
        "num_attention_heads": 4,
        "num_queries": 7,
        "train_num_points": SIZE.points,
    }
    theirs = Mask2FormerForUniversalSegmentation(
        Mask2FormerConfig(backbone_config=swin, num_labels=3, **sizes, **counts)
    ).eval()
    for parameter in theirs.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
    ours = MinVis(SIZE, 3).eval()
    load_strictly(ours, importers.from_hub(theirs.state_dict()), "transformers")
    return ours, theirs


def test_outputs_match_transformers(twins):
    ours, theirs = twins
    images = torch.randn(2, 3, 64, 96)
    segmented, expected = ours.segment(images), theirs(images)
    logits, embeddings = ours.frame_heads(segmented.states[-1])
    torch.testing.assert_close(logits, expected.class_queries_logits, atol=1e-4, rtol=0)
    torch.testing.assert_close(
        torch.einsum("bqc,bchw->bqhw", embeddings, segmented.pixels.output),
        expected.masks_queries_logits,
        atol=1e-4,
        rtol=0,
    )


def test_loss_matches_transformers_but_for_its_random_points(twins):
    ours, theirs = twins
    images, masks = torch.randn(2, 3, 64, 96), torch.zeros(2, 2, 64, 96, dtype=torch.bool)
    masks[0, 0, 5:40, 10:50] = masks[0, 1, 30:, 60:] = masks[1, 0, :20] = True
    labels = torch.tensor([[2, 0], [1, 1]])  # the last of these has no mask, so it is no target
    expected = theirs(
        images, mask_labels=[masks[0].float(), masks[1, :1].float()], class_labels=[labels[0], labels[1, :1]]
    ).loss
    batch = [ClipOutline(masks[k, None].any((2, 3)).numpy(), labels[k].numpy(), (64, 96)) for k in range(2)]
    total = sum(ours.losses(Clips(images, images, Targets(labels, masks), 1, batch), 0.0).values())
    assert total.item() == pytest.approx(expected.item(), rel=0.003)


def test_a_hub_checkpoint_starts_a_model_of_other_classes(twins, tmp_path, monkeypatch):
    twins[1].save_pretrained(tmp_path)
    monkeypatch.setattr(importers.pretrained, "hub_folder", lambda _: tmp_path)
    model = MinVis(SIZE, 40)
    model.add_enhancement_head()
    importers.import_from_hub(model, "a local copy")
    assert torch.equal(
        model.sem_seg_head.predictor.query_feat.weight, twins[0].sem_seg_head.predictor.query_feat.weight
    )


@pytest.mark.parametrize("name", ["resnet18", "resnet50"])
def test_folded_resnet_is_torchvisions(name):
    from torchvision import models

    theirs = getattr(models, name)().eval()
    for norm in (module for module in theirs.modules() if isinstance(module, torch.nn.BatchNorm2d)):
        for tensor in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
            tensor.data.uniform_(0.3, 0.8)
    ours, images = ResNet(name, frozen_norms=True), torch.randn(1, 3, 64, 64)
    ours.load_state_dict({key: theirs.state_dict()[key] for key in ours.state_dict()})
    expected = torch.nn.Sequential(*list(theirs.children())[:-2])(images)
    torch.testing.assert_close(ours(images)[-1], expected, atol=1e-4 * expected.abs().max().item(), rtol=0)


@pytest.mark.parametrize("kept", [64, 1])
def test_tracks_are_those_of_resizing_twice_and_rescoring(monkeypatch, kept):
    monkeypatch.setattr(inference, "_KEPT_FRAMES", kept)
    monkeypatch.setattr(inference, "_WINDOW_PIXELS", 2 * 50 * 70)
    torch.manual_seed(1)
    model, frames = GenVis(SIZE, 3).eval(), [picture(k, size=(50, 70)) for k in range(5)]
    tracks = inference.find_tracks(model, lambda start: iter(frames[start:]), (113, 160), keep=4)

    with torch.no_grad():
        segmented = model.segment(inference.normalise(frames, torch.device("cpu")))
        scores, embeddings = model.associate(segmented.states[-1])
        logits = torch.einsum("tqc,tchw->qthw", embeddings, model.mask_features(segmented.pixels))
    at_input = F.interpolate(logits, (64, 96), mode="bilinear")[..., :50, :70]
    expected = F.interpolate(at_input, (113, 160), mode="bilinear") > 0
    assert 0.02 < expected.float().mean() < 0.98
    for track, pair in zip(tracks, scores.flatten().topk(4).indices.tolist(), strict=True):
        query, label = divmod(pair, 3)
        masks = np.stack([coco_mask.decode({"size": [113, 160], "counts": counts}) for counts in track.masks])
        assert track.label == label and (masks != expected[query].numpy()).mean() < 1e-4
        assert track.score == pytest.approx(
            (scores[query, label] * at_input[query][at_input[query] > 0].sigmoid().mean()).item(), rel=1e-3
        )


@pytest.mark.parametrize("size", [(32, 32), (64, 96), (72, 44)])
def test_our_swin_pass_has_the_maps_and_gradients_of_transformers(size):
    torch.manual_seed(0)
    swin, images = Swin("swin-tiny", activation_checkpointing=False).double(), torch.randn(2, 3, *size).double()
    for name, parameter in swin.named_parameters():
        if "bias" in name:  # they start at zero, where padding before or after the projection would be the same
            torch.nn.init.normal_(parameter, std=0.5)
    ours, theirs = (
        (maps, torch.autograd.grad(sum(level.sin().sum() for level in maps), list(swin.parameters())))
        for maps in (swin(images), list(swin.trunk(images).feature_maps))
    )
    torch.testing.assert_close(ours, theirs, atol=1e-3, rtol=1e-4)
