from functools import partial

import numpy as np
import pytest
import torch
from msgspec.structs import replace

from bench.training import loop
from darkbench_adapters import registry
from tests.support import stopping
from tests.support.recipes import recipe_at
from tests.support.trees import picture


def scene(number):
    return np.stack([picture(number % 7, frame, size=(96, 96)) for frame in range(5)])


def sample(adapter, number):
    return adapter.sample(scene(number), np.random.default_rng(number))


@pytest.mark.parametrize(
    ("name", "synthesizer", "parameter"), [("den", "lin", "read"), ("vdpnet", "ours", "band_sigma")]
)
def test_a_short_training_halves_the_error_of_a_constant_guess(name, synthesizer, parameter):
    torch.manual_seed(0)
    (step,) = recipe_at(name, "small").steps
    adapter = step.model
    module = adapter.build(0)
    phase = replace(step.phase, steps=120, distinct_samples=256)
    loop.train(adapter, module, phase, partial(sample, adapter), resume=None, **stopping.ON_CPU)
    trials = [
        adapter.trial(module.eval(), scene(number), np.random.default_rng(-number % 9999)) for number in range(30)
    ]
    truth, estimates = np.array(trials)[:, :, list(adapter.parameters).index(parameter)].T
    assert abs(truth - estimates).mean() < abs(truth - np.median(truth)).mean() / 2
    for tiny in (scene(0)[:1, :3, :5], np.zeros((2, 40, 300, 3), np.uint8)):
        profile = registry.synthesizer(synthesizer).draw(
            np.random.default_rng(0), {"": [adapter.estimate(module, tiny)]}, 1
        )
        registry.synthesizer(synthesizer).check(profile, 1)
