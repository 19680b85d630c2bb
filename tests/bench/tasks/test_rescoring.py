"""A given checkpoint runs as its authors ran it."""

from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch.nn import functional as F

from bench.data.types import LabelledVideo, Videos
from bench.media.footage import Footage
from bench.runtime import devices
from bench.stages.run import make_run
from bench.tasks.evaluation import inference_for, predicting
from bench.tasks.vis.task import VIS
from bench.training.models import TrainedModel


class Watcher:
    """A segmenter that notes what it is shown."""

    kind = "watcher"
    version = 1

    def build(self, classes):
        return torch.nn.Linear(1, 1)

    def predict(self, module, frames, size, keep):
        (self.frame,) = frames(0)
        self.dtype = module(torch.ones(1)).dtype
        return []


@pytest.mark.parametrize("weights", ["ours", "given", "given to a part"])
def test_only_given_weights_run_in_float32_on_bilinear_frames(weights, monkeypatch):
    monkeypatch.setattr(devices, "uses_bfloat16", lambda device, precision: precision == "mixed")
    pixels = np.random.default_rng(0).integers(0, 256, (32, 48, 3), np.uint8)
    Image.fromarray(pixels).save("frame.png")
    test = Videos([LabelledVideo(Footage("video", (Path("frame.png"),)), 1, (32, 48), [])], [])
    parts = {"segmenter": TrainedModel("part", Watcher(), None, imported=weights == "given to a part")}
    model = TrainedModel("model", Watcher(), None, imported=weights == "given", parts=parts)
    run = make_run("smoke", device="cpu", overrides=["precision=mixed", "test_side=16"])
    with predicting(run, VIS, model, test, inference_for(run, VIS, model)) as outputs:
        assert list(outputs.by_unit) == [(0, [])]

    as_authors = weights != "ours"
    resizing = {"mode": "bilinear", "antialias": True} if as_authors else {"mode": "area"}
    expected = F.interpolate(torch.tensor(pixels).permute(2, 0, 1)[None].float(), (16, 24), **resizing)
    np.testing.assert_allclose(model.adapter.frame, expected[0].permute(1, 2, 0), atol=1)
    assert model.adapter.dtype == (torch.float32 if as_authors else torch.bfloat16)
    assert model.settings(run)["precision"] == ("float32" if as_authors else "mixed")
