import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from msgspec.structs import replace

from bench.training import checkpoint, loader, loop, optimiser
from bench.training.batch_norm import sound_batch_norm_gradients
from darkbench_adapters.phases import Phase
from darkbench_adapters.protocols import EnhanceSample
from tests.support import PYTHONPATH, stopping
from tests.support.recipes import recipe_at
from tests.support.trees import picture

PHASE = Phase("test", 6, 4, 1e-2, warmup=0.3, cosine_periods=(1.0,))


class Line:
    """A mean loss with some randomness of its own."""

    def __init__(self, jitter=0.0):
        self.jitter = jitter

    def losses(self, module, batch, progress):
        x = torch.tensor(batch, dtype=torch.float32)[:, None]
        return {"fit": (module(x) - x.sin() + self.jitter * torch.randn(())).square().mean()}


def trained(learner, phase=PHASE, sample=float, module=None):
    torch.manual_seed(0)
    module = module or torch.nn.Linear(1, 1)
    loop.train(
        learner,
        module,
        phase,
        sample,
        seed=0,
        device=torch.device("cpu"),
        precision="float32",
        resume=Path("resume.pt"),
    )
    return module.state_dict()


def test_accumulating_gives_the_step_of_the_whole_batch():
    torch.testing.assert_close(trained(Line(), replace(PHASE, micro_batch=1)), trained(Line()))


def test_averaging_gives_the_mean_of_the_last_steps_weights():
    steady = Phase("test", 6, 4, 1e-2)
    last_three = [trained(Line(), replace(steady, steps=steps)) for steps in (4, 5, 6)]
    mean = {name: sum(weights[name] for weights in last_three) / 3 for name in last_three[0]}
    torch.testing.assert_close(trained(Line(), replace(steady, average=0.5)), mean)


@pytest.mark.parametrize("average", [0, 0.8])
def test_a_stopped_training_goes_on_to_the_same_weights(monkeypatch, average):
    phase = replace(PHASE, average=average)
    unbroken, seen = trained(Line(0.5), phase), []
    monkeypatch.setattr(checkpoint, "LEAST_SECONDS", 0)
    monkeypatch.setattr(checkpoint, "_SAVING_SHARE", 1e9)

    def interrupting(index):
        seen.append(index)
        if len(seen) == 14:
            raise KeyboardInterrupt
        return float(index)

    with pytest.raises(KeyboardInterrupt):
        trained(Line(0.5), phase, interrupting)
    torch.testing.assert_close(trained(Line(0.5), phase, interrupting), unbroken, atol=0, rtol=0)
    assert seen[14] == 12


def test_a_checkpoint_in_the_layout_of_0_3_1_resumes():
    module = torch.nn.Linear(1, 1)
    module.training_memory = {}
    adamw = torch.optim.AdamW([{"params": module.parameters(), "full_rate": 0.0}], fused=True)
    weights = {"weight": torch.tensor([[3.0]]), "bias": torch.tensor([4.0])}
    state = {"module": weights, "optimiser": adamw.state_dict(), "memory": {1: torch.ones(2, 3)}}
    torch.save(state | {"format": 1, "curve": [{"fit": 1.0}] * 5}, "resume.pt")
    seen = []
    torch.testing.assert_close(trained(Line(), sample=lambda k: seen.append(k) or 1.0, module=module), weights)
    assert seen == [20, 21, 22, 23] and module.training_memory[1].shape == (2, 3)


def test_batch_norm_gets_the_right_gradient_from_one_image_read_as_tokens():
    torch.manual_seed(0)
    norm, image, weights = torch.nn.BatchNorm2d(8), torch.randn(1, 8, 4, 4), torch.randn(1, 16, 8)
    with sound_batch_norm_gradients(norm):
        (norm(image).flatten(2).mT * weights).sum().backward()
    torch.testing.assert_close(norm.bias.grad, weights.sum((0, 1)))


def test_a_loss_that_is_not_finite_stops_the_training():
    with pytest.raises(FloatingPointError, match="step 2 of test"):
        trained(Line(), sample=lambda index: float("nan") if index == 9 else 1.0)


def test_the_workers_that_feed_a_gpu_give_the_same_batches():
    def steps(workers):
        return list(loader.micro_batches(lambda index: index**2, replace(PHASE, micro_batch=2), 4, workers))

    assert steps(2) == steps(0) == [([k**2, (k + 1) ** 2], [(k + 2) ** 2, (k + 3) ** 2]) for k in (16, 20)]


@pytest.mark.skipif(sys.platform != "linux", reason="loader workers run on Linux only")
def test_sigterm_to_the_process_group_saves_although_it_reaches_the_workers():
    # The workers hold the pipe too, so this returns only when they have all gone.
    stopped = subprocess.run(
        [sys.executable, "-m", "tests.support.stopping"],
        env=os.environ | {"PYTHONPATH": PYTHONPATH},
        start_new_session=True,
        stdout=subprocess.PIPE,
        timeout=120,
    )
    assert stopped.returncode == -signal.SIGTERM
    weights, notes = stopping.train()
    assert notes["resumed_at_step"] == stopping.SIGNALLED_STEP + 1
    torch.testing.assert_close(weights, stopping.train(resume=Path("unbroken.pt"))[0], atol=0, rtol=0)


def test_schedules():
    genvis, sdsd = (
        recipe_at("genvis-r50", "paper").steps[0].phase,
        recipe_at("sdsd", "paper").steps[0].phase,
    )
    assert [optimiser.rate_factor(genvis, step) for step in (0, 9_999, 10_000)] == pytest.approx([1, 1, 0.1])
    assert [optimiser.rate_factor(sdsd, step) for step in (0, 25_000, 49_999, 50_000, 100_000)] == pytest.approx(
        [1, 0.5, 0, 1, 0.5], abs=1e-6
    )


def test_a_short_schedule_trains_all_of_sdsd():
    (step,) = recipe_at("sdsd", "smoke").steps
    module = step.model.build(0)
    step.model.initialise(module)
    before = {key: value.clone() for key, value in module.state_dict().items()}
    after = trained(
        step.model, step.phase, lambda index: EnhanceSample(picture(index)[None] // 6, picture(index)), module
    )
    assert not [key for key in before if torch.equal(before[key], after[key])]


def test_distinct_samples_are_made_once_and_used_in_turn():
    made = []
    steps = loader.micro_batches(lambda index: made.append(index) or index, replace(PHASE, distinct_samples=6), 4, 0)
    assert list(steps) == [([4, 5, 0, 1],), ([2, 3, 4, 5],)] and sorted(made) == list(range(6))
