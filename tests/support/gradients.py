"""Saves the gradient that the loop hands to the optimiser: gradients.py FILE, alone or under torchrun."""

import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

from adapters import registry
from adapters.phases import Phase
from adapters.protocols import VisSample
from bench import processes
from bench.pipeline import loop
from tests.support.trees import box_mask, picture


def sample(index):
    """Halves of the batch have unlike counts of instances, which the mask losses must share out rightly."""
    frames, count = picture(index)[None], 1 + 2 * (index >= 2)
    return VisSample(frames, frames, np.array([[box_mask(5 * k) for k in range(count)]], bool), np.arange(count) % 2)


class MaskTerms:
    """The class term is a weighted mean within each process, as published, so it is not additive."""

    def __init__(self, model):
        self.model = model

    def losses(self, module, batch, progress):
        return {name: term for name, term in self.model.losses(module, batch, progress).items() if name != "class"}


def same_points(*shape, device=None):
    return torch.quasirandom.SobolEngine(2).draw(shape[-2]).expand(shape)


def main(file):
    torch.manual_seed(0)
    model = registry.vis_model("minvis-r10+elvis", "smoke").model
    module = model.build(2)

    def save(*_):
        if processes.is_main():
            torch.save({name: own.grad for name, own in module.named_parameters() if own.grad is not None}, file)

    with register_optimizer_step_pre_hook(save), patch("torch.rand", same_points):
        loop.train(
            MaskTerms(model),
            module,
            Phase("one", 1, 4, 1e-3),
            sample,
            seed=0,
            device=torch.device("cpu"),
            precision="float32",
            resume=Path("none"),
        )


if __name__ == "__main__":
    main(sys.argv[1])
