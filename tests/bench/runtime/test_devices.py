"""Choosing and naming the device, on made-up GPUs, and under a launcher's settings."""

import os
from pathlib import Path

import pytest
import torch
from accelerate import PartialState
from accelerate.state import AcceleratorState, GradientState

from bench.experiments import building
from bench.experiments.request import Request
from bench.runtime import devices
from bench.runtime.device_notice import announce_device
from bench.stages.run import make_run
from darkbench_adapters import gpus
from darkbench_adapters.errors import InputError

RUN = ("run", "table5", "--rows", "lv", "--scale", "smoke", "--set", "steps=1")


@pytest.fixture
def new_accelerate():
    """Accelerate keeps its state for the whole process."""

    def reset():
        AcceleratorState._reset_state(reset_partial_state=True)
        GradientState._reset_state()

    reset()
    yield
    reset()


@pytest.fixture
def unseen_gpu(monkeypatch):
    """A card that the driver lists and PyTorch does not see."""
    Path("nvidia-smi").write_text("#!/bin/sh\necho 'NVIDIA A100, 535.104.05'\n")
    Path("nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path.cwd()}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.setattr(torch.version, "cuda", "13.2")


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_the_launchers_settings_do_not_reach_the_gradient(new_accelerate, monkeypatch, precision):
    PartialState(cpu=True)
    PartialState._shared_state["device"] = torch.device("cuda")  # so that Accelerate would make its loss scaler
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setenv("ACCELERATE_MIXED_PRECISION", precision)
    monkeypatch.setenv("ACCELERATE_GRADIENT_ACCUMULATION_STEPS", "4")
    monkeypatch.setenv("ACCELERATE_DYNAMO_BACKEND", "INDUCTOR")
    accelerator = devices.make_accelerator()
    monkeypatch.undo()
    layer = torch.nn.Linear(1, 1, bias=False)
    prepared = accelerator.prepare(layer)
    accelerator.backward(prepared(torch.tensor([1.001])).sum())
    assert prepared is layer and accelerator.scaler is None
    assert layer.weight.grad.item() == torch.tensor(1.001).item()


def test_a_launcher_that_shards_the_model_is_refused(monkeypatch):
    monkeypatch.setenv("ACCELERATE_USE_FSDP", "true")
    with pytest.raises(InputError, match="FSDP"):
        devices.make_accelerator()


def test_the_device_is_printed_once_and_only_when_there_is_work(cli):
    assert cli(*RUN, "--seed", 496, "--device", "cpu").err.count("Device: cpu") == 1
    assert "Device" not in cli(*RUN, "--seed", 496).err


def test_paper_scale_on_a_cpu_must_be_asked_for(unseen_gpu, monkeypatch, capsys):
    monkeypatch.setattr(torch.version, "cuda", None)
    stages = Request(["table5"], [], 1, {"scale": "smoke", "rows": ["lv"], "seed": 8128}).stages()
    with pytest.raises(InputError, match=r"A100 .* CPU-only build.* add --device cpu"):
        building._announce_device(make_run("paper"), stages, "here")
    building._announce_device(make_run("paper"), stages, "slurm")
    building._announce_device(make_run("paper", device="cpu"), stages, "here")
    assert capsys.readouterr().err.count("Device: cpu") == 1


def test_an_old_driver_is_named(unseen_gpu, monkeypatch, capsys):
    def fail():
        raise RuntimeError("The NVIDIA driver on your system is too old (found version 12020). Please update")

    monkeypatch.setattr(torch.cuda, "init", fail)
    announce_device(None)
    said = capsys.readouterr().err
    assert said.startswith("Device: cpu") and "driver (535.104.05) is too old" in said and "CUDA 13.2" in said
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert "hidden" in gpus.find_gpus().problem


@pytest.mark.parametrize(("capability", "usable"), [((7, 0), False), ((7, 5), True), ((12, 1), True)])
def test_a_card_that_the_build_has_no_kernels_for_is_named(monkeypatch, capability, usable):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda number: f"Card {number}")
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda number: capability)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_90", "sm_120", "compute_120"])
    names, problem = gpus.find_gpus()
    assert names == ["Card 0", "Card 1"]
    assert problem is None if usable else "capability 7.0" in problem and "7.5 or later" in problem


def test_the_gpus_in_use_are_named_and_counted(monkeypatch, capsys):
    def find():
        return gpus.Gpus(["A", "B"])

    announce_device(None, find=find)
    announce_device("cuda:1", find=find)
    announce_device(None, every_gpu=True, find=find)
    lines = ["Device: cuda:0 (A)", "Device: cuda:1 (B)", "Device: cuda:0 (A), cuda:1 (B)"]
    assert capsys.readouterr().err.splitlines() == lines
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "4")
    with pytest.raises(InputError, match="4 processes need a GPU each"):
        announce_device(None, find=find)


def test_mps_is_refused_by_name(cli):
    assert "Apple's GPU (MPS) is not supported" in cli(*RUN, "--device", "mps", status=2).err


def test_under_a_launcher_one_gpu_and_jobs_are_refused(cli, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert "CUDA_VISIBLE_DEVICES" in cli(*RUN, "--device", "cuda:1", status=2).err
    assert "without torchrun" in cli(*RUN, "--executor", "local", status=2).err


def test_under_a_launcher_the_cpu_is_obeyed_where_there_are_gpus(new_accelerate, monkeypatch):
    backends = []
    launcher = {"LOCAL_RANK": "0", "RANK": "0", "WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2", "OMP_NUM_THREADS": "1"}
    for name, value in (launcher | {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "1"}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.distributed, "init_process_group", lambda backend, **_: backends.append(backend))
    monkeypatch.setattr(torch.distributed, "get_world_size", lambda: 2)
    monkeypatch.setattr(torch.distributed, "get_rank", lambda: 0)
    assert devices.pick_device("cpu") == torch.device("cpu")
    assert devices.make_accelerator().device.type == "cpu" and backends == ["gloo"]
