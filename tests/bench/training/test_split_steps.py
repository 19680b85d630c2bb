"""A step is the same however it is split over processes and micro-batches."""

from contextlib import chdir

import pytest
import torch

from tests.support import gradients, stopping, torchrun


@pytest.fixture(scope="module")
def two_processes(tmp_path_factory):
    with chdir(tmp_path_factory.mktemp("two")):
        torchrun("-m", "tests.support.gradients", "results.pt")
        return torch.load("results.pt", mmap=True)


@pytest.mark.parametrize("name", gradients.CASES)
def test_one_process_two_processes_and_accumulation_give_one_gradient(name, two_processes):
    expected, expected_losses = gradients.measure(name)
    splits = {"accumulated": gradients.measure(name, micro_batch=1)}
    splits |= {key: value for key, value in two_processes.items() if key.partition(",")[0] == name}
    assert len(splits) > 1 and len(expected) == gradients.STEPS
    for split, (found, losses) in splits.items():
        for whole, summed in zip(expected, found, strict=True):
            assert (summed - whole).norm() / whole.norm() < 1e-5, split
        assert losses == pytest.approx(expected_losses, rel=1e-5, abs=2e-4), split


@pytest.mark.parametrize("kind", ["loss failures", "matching failures"])
def test_a_loss_that_is_not_finite_in_one_process_stops_both(kind, two_processes):
    first, second = two_processes[kind]
    assert first == second and "not finite at step 0" in first


def test_sigterm_to_one_process_and_its_workers_saves_and_stops_both(two_processes):
    assert two_processes["stopped"] == [stopping.SIGNALLED_STEP + 1] * 2
