"""The gradients that the loop hands to the optimiser, for every trainable model. Also a script for torchrun."""

import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
import transformers
from torch.optim.optimizer import register_optimizer_step_pre_hook

from bench.runtime import processes
from bench.training import loop
from darkbench_adapters.detection.detectors import Hub, NodDetector
from darkbench_adapters.phases import Phase
from darkbench_adapters.plugins.loading import Source
from darkbench_adapters.plugins.wrappers import PluginModel
from darkbench_adapters.protocols import BoxSample, EnhanceSample, VisSample
from tests.support import stopping
from tests.support.recipes import recipe_at
from tests.support.trees import picture

BATCH = 4
STEPS = 2  # the second finds the refiner's bank filled, and is past the point where DVIS++ changes its matching
OBJECTS = (1, 0, 4, 2, 0, 0, 3, 1)  # of each sample; in the second step, the first process has none
UNLIKE_SIZES = ((32, 64), (40, 32), (30, 50), (32, 32))
NAMES = ("a", "b")


def clip(index):
    """Clips of unlike sizes, then of one size. Some instances arrive late, and some hide for a frame."""
    size = UNLIKE_SIZES[index] if index < BATCH else (32, 64)
    clean = np.stack([picture(index, frame, size=size) for frame in range(3)])
    masks = np.zeros((3, OBJECTS[index], *size), bool)
    for slot in range(OBJECTS[index]):
        masks[:, slot, 7 * slot : 7 * slot + 9, 2 + index : 20 + slot] = True
        masks[[[], [0], [1], [0, 1]][slot], slot] = False
    return VisSample(clean // 3, clean, masks, np.arange(OBJECTS[index]) % 2)


def photo(index):
    boxes = [[2 + index, 5 * slot, 20 + 2 * slot, 5 * slot + 13] for slot in range(OBJECTS[index])]
    image = picture(index, size=UNLIKE_SIZES[index % BATCH])
    return BoxSample(image, np.array(boxes, np.float32).reshape(-1, 4), np.arange(OBJECTS[index]) % 2)


def pair(index):
    bright = np.stack([picture(index, frame, size=(32, 32)) for frame in range(5)])
    return EnhanceSample(bright // 4, bright[2])


class MeanPlugin(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.count = torch.nn.Linear(3, 1)

    def losses(self, batch):
        colours = torch.tensor(np.array([sample.image.mean((0, 1)) / 255 for sample in batch])).float()
        return (self.count(colours)[:, 0] - torch.tensor([len(sample.labels) for sample in batch])).square().mean()


def vis_case(name, phase):
    steps = recipe_at(f"{name}+elvis", "smoke").steps
    return next(step.model for step in steps if step.phase.name == phase), clip


def estimator_case(name):
    model = recipe_at(name, "smoke").model
    return model, lambda index: model.sample(pair(index).frames * 4, np.random.default_rng(index))


def tiny_detector(family):
    """A random detector of one of transformers' families."""
    backbone = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[8, 8, 8], depths=[1, 1, 1], out_features=["stage2", "stage3"]
    )
    settings = {"backbone_config": backbone, "d_model": 32, "num_queries": 6, "dropout": 0.0, "auxiliary_loss": True}
    settings |= {"encoder_layers": 1, "decoder_layers": 2, "encoder_ffn_dim": 16, "decoder_ffn_dim": 16}
    if family == "RTDetr":
        settings |= {"encoder_in_channels": [8, 8], "feat_strides": [8, 16], "encoder_hidden_dim": 32}
        settings |= {"encode_proj_layers": [1], "decoder_in_channels": [32, 32], "num_feature_levels": 2}
        settings |= {"initializer_range": 0.15}  # so that its choice of queries is no tie
        settings |= {"num_denoising": 0}  # these queries are random, and their number follows the fullest image
    config = getattr(transformers, f"{family}Config")(id2label=dict(enumerate(NAMES)), **settings)
    folder = Path(family)
    transformers.AutoModelForObjectDetection.from_config(config).save_pretrained(folder)
    sizing = {"size": {"height": 64, "width": 64}} if family == "RTDetr" else {}
    if processes.is_main():
        getattr(transformers, f"{family}ImageProcessor")(**sizing).save_pretrained(folder)
    processes.gather(None)
    return NodDetector(Hub(str(folder)), NAMES), photo


CASES = {
    "minvis": lambda: vis_case("minvis-r10", "finetune"),
    "genvis-start": lambda: vis_case("genvis-r10", "video-start"),
    "genvis": lambda: vis_case("genvis-r10", "finetune"),
    "dvis-segmenter": lambda: vis_case("dvis-offline-r10", "finetune"),
    "dvis-tracker": lambda: vis_case("dvis-offline-r10", "tracker"),
    "dvis-refiner": lambda: vis_case("dvis-offline-r10", "refiner"),
    "sdsd": lambda: (recipe_at("sdsd", "smoke").model, pair),
    "unet": lambda: (recipe_at("unet", "smoke").model, pair),
    "retinanet": lambda: (recipe_at("retinanet-r10", "smoke", NAMES, "unet-scratch").model, photo),
    "detr": lambda: tiny_detector("Detr"),
    "conditional-detr": lambda: tiny_detector("ConditionalDetr"),
    "rt-detr": lambda: tiny_detector("RTDetr"),
    "vdpnet": lambda: estimator_case("vdpnet"),
    "den": lambda: estimator_case("den"),
    "plug-in": lambda: (PluginModel(Source("tests.support.gradients:MeanPlugin", "")), photo),
}


def same_draws(*shape, device=None):
    """Stands for torch.rand: every frame, mask or clip gets the same numbers."""
    if shape == ((),):
        return torch.tensor(0.3)
    return torch.rand_like(torch.empty(shape[-2:]), generator=torch.Generator().manual_seed(0)).expand(shape)


def same_order(count, device=None):
    return torch.arange(count).flip(0)


def measure(name, micro_batch=None):
    """Return each step's gradient as one vector, and the logged terms of the last step's loss."""
    torch.manual_seed(0)
    model, sample = CASES[name]()
    module = model.build(2)
    for norm in module.modules():
        if isinstance(norm, torch.nn.modules.batchnorm._BatchNorm):
            norm.eval().train = lambda mode: None
    gradients = []

    def record(optimiser, *_):
        learning = [weight for weight in module.parameters() if weight.requires_grad]
        gradients.append(torch.cat([(0 * w.data if w.grad is None else w.grad).flatten() for w in learning]))

    # With a rate of 0, every step starts from the same weights.
    phase = Phase("test", STEPS, BATCH, 0.0, micro_batch=micro_batch)
    with (
        register_optimizer_step_pre_hook(record),
        patch.object(loop.Checkpoint, "save"),
        patch("torch.rand", same_draws),
        patch("torch.randperm", same_order),
    ):
        notes = loop.train(model, module, phase, sample, resume=Path("none"), **stopping.ON_CPU)
    return gradients, notes["final_losses"]


def failure(name, poison):
    """Return the error that this process meets when only the second process computes something that is not finite."""
    model, sample = CASES[name]()
    module = model.build(2)
    if processes.rank() == 1:
        module.get_submodule(poison).register_forward_hook(lambda module, inputs, output: output * torch.nan)
    try:
        loop.train(model, module, Phase("test", STEPS, BATCH, 0.0), sample, resume=Path("none"), **stopping.ON_CPU)
    except FloatingPointError as error:
        return str(error)


def main(file):
    """Do all that needs two processes in one launch, since starting them takes most of the time."""
    results = {name: measure(name) for name in CASES}
    results["minvis, accumulated too"] = measure("minvis", micro_batch=1)
    results["loss failures"] = processes.gather(failure("plug-in", "count"))
    results["matching failures"] = processes.gather(failure("minvis", "sem_seg_head.predictor.class_embed"))
    results["stopped"] = processes.gather(stopping.stopped_by_sigterm(signalled=processes.rank() == 1))
    if processes.is_main():
        torch.save(results, file)


if __name__ == "__main__":
    main(sys.argv[1])
