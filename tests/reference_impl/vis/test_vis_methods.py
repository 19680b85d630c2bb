import numpy as np
import pytest
import torch
from msgspec.structs import replace
from pycocotools import mask as coco_mask

import bench
from bench.training import loop
from darkbench_adapters.phases import Phase
from darkbench_adapters.protocols import VisSample
from darkbench_reference.vis.contrastive import contrastive_loss, reference_losses
from darkbench_reference.vis.matching import match_on_arrival
from tests.support.generated import compressed, dump
from tests.support.recipes import recipe_at


def crossing(flip, frames=6):
    """Two objects of one class and different colours that pass each other."""
    clip, masks = np.full((frames, 32, 64, 3), 40, np.uint8), np.zeros((frames, 2, 32, 64), bool)
    for frame in range(frames):
        for slot, (top, left, colour) in enumerate(
            [(0, 8 * frame, (250, 60, 60)), (12, 44 - 8 * frame, (60, 120, 250))]
        ):
            masks[frame, :, top : top + 20, left : left + 20] = False
            masks[frame, slot, top : top + 20, left : left + 20] = True
            clip[frame, top : top + 20, left : left + 20] = colour
    clip, masks = (clip[:, ::-1].copy(), masks[:, :, ::-1].copy()) if flip else (clip, masks)
    return VisSample(clip, clip, masks, np.full(2, int(flip)))


def millions(module):
    return sum(parameter.numel() for parameter in module.parameters()) / 1e6


PUBLISHED = {
    "minvis-r50": (44.0, 5.971),
    "genvis-r50": (57.4, 5.971),
    "dvis-r50": (70.9, 5.971),
    "dvis-offline-r50": (115.7, 5.971),
    "minvis-swinl": (215.5, 5.725),
    "genvis-swinl": (229.0, 5.725),
    "dvis-vitl": (375.1, 6.036),
    "dvis-offline-vitl": (419.9, 6.036),
}


@pytest.mark.parametrize("name", PUBLISHED)
def test_published_sizes_have_their_parameters_train_and_predict(name):
    recipe, sample = recipe_at(f"{name}+elvis", "paper"), crossing(False, frames=2)
    module = recipe.model.build(40)
    head = millions(module.sem_seg_head.enhancer)
    assert (round(millions(module) - head, 1), round(head, 3)) == PUBLISHED[name]

    sum(recipe.model.losses(module.train(), [sample], 0.0).values()).backward()
    learning = {key: parameter.grad for key, parameter in module.named_parameters() if parameter.requires_grad}
    assert not [key for key, gradient in learning.items() if gradient is None or not gradient.isfinite().all()]
    tracks = recipe.model.predict(module.eval(), lambda start: iter(sample.frames[start:]), (40, 80), 10)
    assert len(tracks) == 10 and all(len(track.masks) == 2 and 0 <= track.score <= 1 for track in tracks)


def test_the_published_vit_segmenter_trains_its_adapter_and_not_its_trunk():
    model = recipe_at("dvis-vitl+elvis", "paper").steps[0].model
    module = model.build(40).train()
    sum(model.losses(module, [crossing(False, frames=2)], 0.0).values()).backward()
    for key, parameter in module.named_parameters():
        assert (parameter.grad is None) == key.startswith("backbone.trunk."), key


@pytest.mark.parametrize("name", ["minvis-r10", "genvis-r10+elvis", "dvis-offline-r10"])
def test_each_method_overfits_two_clips_and_keeps_identities(name, tmp_path):
    clips, state = [crossing(False), crossing(True)], {}
    phases = [step for step in recipe_at(name, "smoke").steps if step.phase.dark]
    truth = {
        "videos": [{"id": k, "height": 32, "width": 64, "length": 6} for k in (0, 1)],
        "categories": [{"id": 0}, {"id": 1}],
    }
    truth["annotations"] = [
        {"video_id": k, "category_id": k, "segmentations": [compressed(mask) for mask in clips[k].masks[:, slot]]}
        for k in (0, 1)
        for slot in (0, 1)
    ]
    for step in phases:
        torch.manual_seed(0)
        module = step.model.build(2)
        module.load_state_dict(module.state_dict() | state)
        steps = 130 if step.phase.name == "finetune" else 100
        phase = Phase("overfit", steps, 2, 2e-3, backbone_share=0.1, clip_norm=0.01, warmup=0.1, cosine_periods=(1.0,))
        loop.train(
            step.model,
            module,
            phase,
            lambda index: clips[index % 2],
            seed=0,
            device=torch.device("cpu"),
            precision="mixed",
            resume=tmp_path / f"{step.phase.name}.pt",
        )
        state = module.state_dict()
        results = [
            {
                "video_id": k,
                "category_id": track.label,
                "score": track.score,
                "segmentations": [{"size": [32, 64], "counts": counts} for counts in track.masks],
            }
            for k in (0, 1)
            for track in step.model.predict(
                module.eval(), lambda start, k=k: iter(clips[k].frames[start:]), (32, 64), 2
            )
        ]
        scores = bench.score_vis(
            dump(tmp_path / "gt.json", truth), dump(tmp_path / "results.json", results), errors=True
        )
        assert scores["AP50"] >= 90 and scores["counts"]["identity_switches"] == 0, step.phase.name
        assert all(coco_mask.area(mask) for track in results for mask in track["segmentations"])


def test_the_elvis_head_reaches_only_the_backbone_and_changes_no_prediction():
    sample, plain, headed = (
        crossing(False, 2),
        *(recipe_at(name, "smoke").model for name in ("genvis-r10", "genvis-r10+elvis")),
    )
    modules = []
    for model in (plain, headed):
        torch.manual_seed(0)
        modules.append(model.build(2))
    headed.losses(modules[1], [sample._replace(frames=sample.frames // 4)], 0.0)["enhancement"].backward()
    reached = {
        key.removeprefix("sem_seg_head.").partition(".")[0]
        for key, value in modules[1].named_parameters()
        if value.grad is not None
    }
    assert reached == {"backbone", "enhancer"}

    modules[1].sem_seg_head.enhancer.register_forward_hook(lambda *_: pytest.fail("the head ran at inference"))
    first, second = (
        model.predict(module.eval(), lambda start: iter(sample.frames[start:]), (32, 64), 5)
        for model, module in zip((plain, headed), modules, strict=True)
    )
    assert first == second
    deeper = replace(headed, size=replace(headed.size, enhancer_layers=10)).build(2)
    assert len(deeper.sem_seg_head.enhancer.transformer.encoder["layers"]) == 10


@pytest.mark.parametrize("name", ["minvis-r10+elvis", "genvis-swinn", "dvis-offline-vitn"])
def test_a_clip_without_objects_trains(name):
    empty = crossing(False, 3)._replace(masks=np.zeros((3, 0, 32, 64), bool), labels=np.zeros(0, np.int64))
    for step in recipe_at(name, "smoke").steps:
        for batch, progress in (([empty], 0.0), ([empty, crossing(True, 3)], 0.9)):
            total = sum(step.model.losses(step.model.build(2).train(), batch, progress).values())
            total.backward()
            assert total.isfinite()


def test_activation_checkpointing_changes_no_gradient():
    model, gradients = recipe_at("minvis-swinn", "smoke").model, []
    for recompute in (False, True):
        variant = replace(model, size=replace(model.size, activation_checkpointing=recompute))
        torch.manual_seed(0)
        module = variant.build(2).train()
        sum(variant.losses(module, [crossing(False, 2)], 0.0).values()).backward()
        gradients.append([parameter.grad for parameter in module.parameters()])
    torch.testing.assert_close(*gradients)


def test_genvis_remembers_a_long_video_in_few_sizes_and_with_the_same_result():
    torch.manual_seed(0)
    module, states, sizes = (
        recipe_at("genvis-r10", "smoke").model.build(2).eval(),
        torch.randn(300, 12, 32),
        set(),
    )
    expected, read_memory = (
        module.associate(states),
        module.vita_module.read_memory,
    )  # with gradients, the memory grows plainly

    def watched(state, memory, filled):
        sizes.add(memory.shape[2])
        return read_memory(state, memory, filled)

    module.vita_module.read_memory = watched
    with torch.no_grad():
        torch.testing.assert_close(module.associate(states), expected, atol=1e-3, rtol=0)
    assert {size for size in sizes if size > 64} == {128, 256, 512}


def test_a_hidden_instances_query_is_free_only_in_genvis():
    costs = np.tile(np.array([[0.0, 0.0, 0.0], [1, 1, 1], [2, 2, 2]]), (3, 1, 1))
    visible = np.array([[1, 0, 0], [0, 1, 0], [1, 1, 1]], bool)
    assert match_on_arrival(costs, visible, reuse_absent=True).tolist() == [0, 0, 1]
    assert match_on_arrival(costs, visible, reuse_absent=False).tolist() == [0, 1, 2]


def test_contrastive_terms_are_their_formula():
    torch.manual_seed(0)
    positives, negatives, references = torch.randn(3), torch.randn(5), torch.randn(3, 4, 6)
    assert contrastive_loss(positives, negatives).item() == pytest.approx(
        torch.log(1 + (negatives[:, None] - positives).exp().sum()).item()
    )
    expected = []
    for anchor, other in ((1, 0), (2, 1), (1, 2)):
        dots = references[other] @ references[anchor, 2]
        expected.append(torch.log(1 + (dots[[0, 1, 3]] - dots[2]).exp().sum()).item())
    assert torch.cat(reference_losses(references, torch.tensor([2]))).flatten().tolist() == pytest.approx(
        expected, rel=1e-5
    )
