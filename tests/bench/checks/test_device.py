import pytest
import torch

from bench.checks.device import agreement, footage, measuring, workloads
from bench.stages.run import make_run
from darkbench_adapters.weights.pretrained import WeightsUnavailable
from darkbench_reference.den import Den

QUICKLY = ("check", "device", "--device", "cpu", "--scale", "smoke", "--seconds", 0)
CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def footages(tmp_path_factory):
    return footage.write_footages(tmp_path_factory.mktemp("footage"), footage.SMALL_SIZES)


@pytest.fixture(autouse=True)
def written_once(footages, monkeypatch):
    monkeypatch.setattr(measuring, "write_footages", lambda folder, sizes: footages)


def test_each_phase_of_each_kind_of_model_is_timed(cli):
    report = cli(*QUICKLY, "genvis-r10", "minvis-r10", "retinanet-r10+everything", "unet", "sdsd", "den", "--json").json
    assert report["passed"] and [(model["model"], model["phase"]) for model in report["models"]] == [
        ("genvis-r10", "start"),
        ("genvis-r10", "video-start"),
        ("genvis-r10", "finetune"),
        ("minvis-r10", "finetune"),  # its start is GenVIS's
        ("retinanet-r10+everything", "bright-start"),
        ("retinanet-r10+everything", "detector"),
        ("unet", "unet"),
        ("sdsd", "enhancer"),
        ("den", "den"),
    ]
    for model in report["models"]:
        assert model["steps_per_second"] > 0 and model["frames_per_second"] > 0 and 0 < model["data_wait_share"] < 1
        assert model["gradient_error"] is None  # the CPU is not compared with itself
    assert report["models"][-1]["hours"] == pytest.approx(6 / report["models"][-1]["steps_per_second"] / 3600)


@pytest.mark.parametrize(
    ("error", "status", "words"),
    [
        (RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB"), 1, "memory ran out"),
        (WeightsUnavailable("it could not be downloaded"), 0, "skipped"),
    ],
)
def test_a_model_that_cannot_run_is_named_and_the_next_is_tried(cli, monkeypatch, error, status, words):
    def fail(*arguments):
        raise error

    monkeypatch.setattr(Den, "forward", fail)
    printed = cli(*QUICKLY, "den", "unet", status=status).out
    assert words in printed and "unet ok" in " ".join(printed.split())


def test_bad_choices_are_refused(cli):
    assert "Did you mean 'sdsd'" in cli(*QUICKLY, "sdds", status=2).err
    assert "smoke-scale model 'genvis-r50'" in cli(*QUICKLY, "genvis-r50", status=2).err
    assert "--seconds" in cli("check", "device", "--seconds", "nan", status=2).err


def test_the_comparison_repeats_exactly_and_sees_a_wrong_layer_or_gradient(footages):
    run = make_run("smoke", plain=True)
    workload = workloads.workloads(run, [workloads.choose(run, "dvis-offline-r10")], footages)[-1]
    module = workload.adapter.build(4)
    reference = agreement.trace(workload, module, CPU, "float32")
    again = agreement.trace(workload, module, CPU, "float32")
    assert agreement.layer_error(again, reference) == agreement.relative_error(again.gradient, reference.gradient) == 0

    for weight in module.refiner.mask_embed.parameters():
        weight.data *= 1.05
    wrong = agreement.trace(workload, module, CPU, "float32")
    assert agreement.layer_error(wrong, reference) > measuring.FORWARD_TOLERANCE
    assert agreement.relative_error(wrong.gradient, reference.gradient) > measuring.GRADIENT_TOLERANCE
    assert agreement.relative_error(torch.tensor([3.0, 9.0]), torch.tensor([3.0, 4.0])) == 1
    assert agreement.relative_error(torch.tensor([torch.nan]), torch.tensor([1.0])) == torch.inf
