"""What must stay float32 under bfloat16 autocast."""

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from darkbench_adapters.plugins.loading import Source
from darkbench_adapters.plugins.wrappers import PluginModel
from darkbench_adapters.vis.detr_sam2 import DetrSam2, _preprocess
from darkbench_reference.vis import contrastive, genvis
from darkbench_reference.vis.minvis import cosine_order
from tests.support.recipes import recipe_at
from tests.support.trees import picture


def bfloat16():
    return torch.autocast("cpu", torch.bfloat16)


def test_queries_that_are_nearly_alike_keep_their_identities():
    torch.manual_seed(0)
    queries = torch.randn(64) + 0.02 * torch.randn(20, 64)
    order = torch.randperm(20)
    with bfloat16():
        assert cosine_order(queries[order], queries).tolist() == order.tolist()


def bank_losses(vectors):
    bank = contrastive.ClassBank()
    bank.entries[0] = vectors[0]
    return bank.losses(vectors, torch.tensor([1, 3]), torch.tensor([0, 1]))


def reid_losses(vectors):
    contrasts, cosine_errors = contrastive.reid_losses(
        vectors, torch.tensor([[1, 3]] * 3), torch.ones(3, 2, dtype=bool)
    )
    return contrasts + cosine_errors


SIMILARITIES = {
    "genvis": lambda x: genvis._similarity_loss(x[None], x.flip(0)[None], torch.ones(1, 3, 10) > 0, torch.ones(3)),
    "dvis identity": lambda x: recipe_at("dvis-r10", "smoke").model.build(2).matching_embeddings(x),
    "dvis segmenter": reid_losses,
    "dvis tracker": lambda x: contrastive.reference_losses(x, torch.tensor([1, 3])),
    "dvis refiner": bank_losses,
}


@pytest.mark.parametrize("name", SIMILARITIES)
def test_autocast_changes_no_similarity(name):
    def computed():
        torch.manual_seed(0)
        return SIMILARITIES[name](torch.randn(3, 5, 32))

    with bfloat16():
        found = computed()
    torch.testing.assert_close(found, computed(), atol=0, rtol=0)


@torch.no_grad()
def test_autocast_moves_no_corner_in_detr_sam2():
    module = DetrSam2(64, 256).build(0).eval()
    image = _preprocess(picture(0), (64, 96), "cpu")

    def corners():
        boxes = module["detector"](image).pred_boxes
        points = 256 * boxes[:, :1].view(1, 1, 2, 2)
        return boxes, module["tracker"].prompt_encoder(points, torch.tensor([[[2, 3]]]), None, None)[0]

    with bfloat16():
        found = corners()
    torch.testing.assert_close(found, corners(), atol=0, rtol=0)


class HalfPlugin(torch.nn.Module):
    mixed_precision = True

    def detect(self, frame):
        numbers = F.linear(torch.eye(2), torch.tensor([[2, 4, 300, 640, 0.75, 1], [0, 0, 8, 8, 0.5, 0]]).T)
        assert numbers.dtype == torch.bfloat16
        return [list(row) for row in numbers[:, :4]], numbers[:, 4], numbers[:, 5]

    def segment(self, clip):
        return [(torch.tensor(1).bfloat16(), torch.tensor(0.75).bfloat16(), torch.ones(clip.shape[:3], dtype=bool))]


def test_a_plug_in_may_return_bfloat16():
    model = PluginModel(Source("unused:HalfPlugin", ""), ("a", "b"))
    with bfloat16():
        found = model.detect(HalfPlugin(), picture(0))
        (track,) = model.predict(HalfPlugin(), lambda start: iter([picture(0)]), (8, 8), 1)
    assert found.boxes.dtype == np.float32 and found.boxes.tolist() == [[2, 4, 300, 640], [0, 0, 8, 8]]
    assert (found.scores.tolist(), found.labels.tolist()) == ([0.75, 0.5], [1, 0])
    assert (track.label, track.score) == (1, 0.75)
