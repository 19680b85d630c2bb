from pathlib import Path

import pytest
import torch
from msgspec.structs import replace

from adapters import registry
from adapters.phases import Phase
from adapters.protocols import EnhanceSample
from bench.pipeline import checkpoint, loop, optimiser
from tests.support import gradients, torchrun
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


def test_a_stopped_training_goes_on_to_the_same_weights(monkeypatch):
    unbroken, seen = trained(Line(0.5)), []
    monkeypatch.setattr(checkpoint, "LEAST_SECONDS", 0)
    monkeypatch.setattr(checkpoint, "_SAVING_SHARE", 1e9)

    def stopping(index):
        seen.append(index)
        if len(seen) == 14:
            raise KeyboardInterrupt
        return float(index)

    with pytest.raises(KeyboardInterrupt):
        trained(Line(0.5), sample=stopping)
    torch.testing.assert_close(trained(Line(0.5), sample=stopping), unbroken, atol=0, rtol=0)
    assert seen[14] == 12


def test_a_loss_that_is_not_finite_stops_the_training():
    with pytest.raises(FloatingPointError, match="step 2 of test"):
        trained(Line(), sample=lambda index: float("nan") if index == 9 else 1.0)


def test_the_workers_that_feed_a_gpu_give_the_same_batches():
    def batches(device):
        return [batch.samples for batch in loop._batches(lambda index: index**2, PHASE, 2, torch.device(device))]

    assert batches("cuda") == batches("cpu") == [[k**2 for k in range(start, start + 4)] for start in (8, 12, 16, 20)]


def test_schedules():
    genvis, sdsd = (
        registry.vis_model("genvis-r50", "paper").steps[0].phase,
        registry.enhancer("sdsd", "paper").steps[0].phase,
    )
    assert [optimiser.rate_factor(genvis, step) for step in (0, 9_999, 10_000)] == pytest.approx([1, 1, 0.1])
    assert [optimiser.rate_factor(sdsd, step) for step in (0, 25_000, 49_999, 50_000, 100_000)] == pytest.approx(
        [1, 0.5, 0, 1, 0.5], abs=1e-6
    )


def test_a_short_schedule_trains_all_of_sdsd():
    (step,) = registry.enhancer("sdsd", "smoke").steps
    module = step.model.build(0)
    step.model.initialise(module)
    before = {key: value.clone() for key, value in module.state_dict().items()}
    after = trained(
        step.model, step.phase, lambda index: EnhanceSample(picture(index)[None] // 6, picture(index)), module
    )
    assert not [key for key in before if torch.equal(before[key], after[key])]


def test_two_processes_give_the_gradient_of_one_with_the_doubled_batch():
    torchrun("-m", "tests.support.gradients", "two.pt")
    gradients.main("one.pt")
    one, two = torch.load("one.pt"), torch.load("two.pt")
    assert len(one) > 100
    for name, gradient in one.items():
        torch.testing.assert_close(two[name], gradient, rtol=0, atol=1e-3 * gradient.abs().max().item() + 1e-6)
