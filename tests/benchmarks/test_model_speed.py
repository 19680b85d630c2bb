"""Our segmenter against transformers' Mask2Former with the same weights, and the wait for data."""

from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from msgspec.structs import replace
from pycocotools import mask as coco_mask
from skimage import data
from torch.nn import functional as F
from transformers import Mask2FormerConfig, Mask2FormerForUniversalSegmentation, TimmBackboneConfig

import bench
from bench.records.record import read_records
from bench.runtime import devices
from darkbench_adapters.vis import importers
from darkbench_adapters.vis.recipes import BACKBONES
from darkbench_adapters.weights import pretrained
from darkbench_adapters.weights.checkpoints import load_strictly
from darkbench_reference.vis import inference
from darkbench_reference.vis.matching import Targets
from darkbench_reference.vis.minvis import Clips, MinVis
from darkbench_reference.vis.outline import ClipOutline

CPU = torch.device("cpu")


def twins(name):
    torch.manual_seed(0)
    size = replace(BACKBONES[name][0], norm_groups=32)  # the only number that transformers has
    backbone = TimmBackboneConfig(backbone=size.backbone, out_indices=[1, 2, 3, 4], freeze_batch_norm_2d=True)
    config = Mask2FormerConfig(
        backbone_config=backbone,
        num_labels=40,
        **dict.fromkeys(("feature_size", "mask_feature_size", "hidden_dim"), size.width),
        encoder_feedforward_dim=size.encoder_hidden,
        dim_feedforward=size.hidden,
        encoder_layers=size.encoder_layers,
        decoder_layers=size.decoder_layers + 1,
        num_attention_heads=size.heads,
        num_queries=size.queries,
        train_num_points=size.points,
    )
    theirs, ours = Mask2FormerForUniversalSegmentation(config), MinVis(size, 40)
    trunk, tensors = (
        theirs.model.pixel_level_module.encoder._backbone,
        pretrained.hub_tensors(f"timm/{size.backbone}.a1_in1k"),
    )
    trunk.load_state_dict({key: tensors[key] for key in trunk.state_dict()})
    renamed = importers.from_hub(theirs.state_dict())
    load_strictly(ours, {key.replace("trunk._backbone.", ""): value for key, value in renamed.items()}, "transformers")
    return devices.move_to_device(ours, CPU, None), theirs


def frames(count, size):
    return [np.roll(cv2.resize(data.coffee(), size[::-1]), 5 * k, axis=1) for k in range(count)]


@pytest.mark.parametrize(("name", "batch", "size"), [("r18", 8, (128, 224)), ("r50", 2, (384, 640))])
def test_a_training_step(name, batch, size, race):
    ours, theirs = (model.train() for model in twins(name))
    images, masks = inference.normalise(frames(batch, size), CPU), torch.zeros(batch, 2, *size, dtype=torch.bool)
    masks[:, 0, 10:90, 20:120] = masks[:, 1, 60:, 130:] = True
    labels, plain, losses = torch.tensor([[3, 7]] * batch), images.contiguous(), {}
    outlines = [ClipOutline(masks[:1].any((2, 3)).numpy(), labels[0].numpy(), size)] * batch
    # A rate of 0 costs the same, and keeps the two models equal.
    optimisers = torch.optim.AdamW(ours.parameters(), 0, fused=True), torch.optim.AdamW(theirs.parameters(), 0)

    def step(side, loss):
        loss.backward()
        optimisers[side].step()
        optimisers[side].zero_grad()
        losses[side] = loss.item()

    def our_step():
        with devices.autocast(CPU, "mixed"):
            loss = sum(ours.losses(Clips(images, images, Targets(labels, masks), 1, outlines), 0).values())
        step(0, loss)

    def their_step():
        step(1, theirs(plain, mask_labels=list(masks.float()), class_labels=list(labels)).loss)

    our_step(), their_step()
    assert losses[0] == pytest.approx(losses[1], rel=0.02)
    race(our_step, {"transformers": their_step}, 2, *((5, 5) if name == "r18" else (2, 1)))


def test_inference_from_360p_frames_to_run_lengths_at_720p(race, note):
    (ours, theirs), clip, found = (model.eval() for model in twins("r50")), frames(4, (360, 640)), {}

    def our_way(part=clip):
        with devices.autocast(CPU, "mixed"):
            found["ours"] = inference.find_tracks(ours, lambda start: iter(part[start:]), (720, 1280), 10)

    @torch.no_grad()
    def their_way(part=clip, queries=slice(10)):
        """It is spared the tracking."""
        for frame in part:
            logits = theirs(inference.normalise([frame], CPU).contiguous()).masks_queries_logits[:, queries]
            logits = F.interpolate(logits, (384, 640), mode="bilinear")[..., :360, :]
            masks = (F.interpolate(logits, (720, 1280), mode="bilinear")[0] > 0).permute(1, 2, 0).numpy()
            found["theirs"] = coco_mask.encode(np.asfortranarray(masks, np.uint8))

    our_way(clip[:1]), their_way(clip[:1], slice(None))
    own = [{"size": [720, 1280], "counts": track.masks[0]} for track in found["ours"]]
    overlap = coco_mask.iou(own, found["theirs"], [0] * len(found["theirs"])).max(1).mean()
    note(f"mean IoU {overlap:.4f}")
    race(our_way, {"transformers": their_way}, 2, rounds=2)
    assert overlap >= 0.98


def test_the_wait_for_data(note):
    """The real recipes and workers, on so few scenes that decoding is amortised as in a whole run."""
    short = {"steps": 30, "scenes": [3, 2, 6], "train_images": 8, "test_images": 2, "test_pairs": 1, "bank_sources": 2}
    bench.run("table3", "table5", "nod", rows=["ours"], overrides=short, cache="cache")
    steps = (step for record in read_records(Path("results")) for step in record.stages if step.kind == "train")
    waits = {step.settings["phase"]["name"]: step.notes["data_wait_share"] for step in steps}
    note(", ".join(f"{name} {share:.0%}" for name, share in waits.items()))
    assert max(waits.values()) <= 0.1
