"""Checkpoints of every age load, and none runs code."""

import os
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch

from darkbench_adapters.errors import InputError
from darkbench_adapters.fingerprints import file_digest
from darkbench_adapters.weights import checkpoints
from darkbench_adapters.weights.pretrained import WeightsUnavailable, download

FORMATS = pytest.mark.parametrize("zipped", [True, False], ids=["zip", "before 1.6"])


def save(document, zipped, name="weights.pth"):
    torch.save(document, name, _use_new_zipfile_serialization=zipped)
    return Path(name)


@FORMATS
@pytest.mark.parametrize("numpy_package", ["numpy._core", "numpy.core"])
def test_tensors_come_back_as_they_were_saved_beside_numpy_metadata(zipped, numpy_package, monkeypatch):
    grid = torch.arange(24.0).view(4, 6)
    tensors = {str(dtype): grid.to(dtype) for dtype in (torch.half, torch.bfloat16, torch.double, torch.long, bool)}
    tensors |= {"view": grid[1:, ::2].T, "same storage": grid[2], "scalar": torch.tensor(3), "empty": torch.zeros(0)}
    tensors["parameter"] = torch.nn.Parameter(grid + 1)
    metadata = {"avg_kld": np.float64(0.25), "epoch": np.int32(3), "type": np.dtype("f4"), "curve": np.ones((2, 2))}
    write = pickle._Pickler.save_global

    def as_that_numpy(pickler, value, name=None):
        if getattr(value, "__module__", "") != "numpy._core.multiarray":
            return write(pickler, value, name)
        return pickler.write(pickle.GLOBAL + f"{numpy_package}.multiarray\n{value.__name__}\n".encode())

    monkeypatch.setattr(pickle._Pickler, "save_global", as_that_numpy)
    monkeypatch.setattr(pickle, "Pickler", pickle._Pickler)
    file = save({"model_state_dict": tensors, **metadata}, zipped)
    assert f"{numpy_package}.multiarray\nscalar".encode() in file.read_bytes()
    torch.testing.assert_close(checkpoints.read(file), tensors, rtol=0, atol=0)


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("ran",)


@FORMATS
@pytest.mark.parametrize("payload", [MakesAFolder(), np.array([MakesAFolder()]), torch.nn.Linear(1, 1)])
def test_code_beside_the_weights_is_refused(zipped, payload):
    with pytest.raises(InputError, match="could run code"):
        checkpoints.read(save({"model": {"w": torch.ones(1)}, "extra": payload}, zipped))
    assert not Path("ran").exists()


@FORMATS
def test_a_file_that_is_cut_off_is_refused(zipped):
    file = save({"w": torch.ones(1000)}, zipped)
    file.write_bytes(file.read_bytes()[:-100])
    with pytest.raises(InputError, match=r"weights\.pth"):
        checkpoints.read(file)


def test_offline_a_download_comes_from_the_cache_or_is_not_tried(monkeypatch):
    monkeypatch.setenv("TORCH_HOME", "torch")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    file = save({"w": torch.ones(2)}, False)
    name = f"old-{file_digest(file)[:8]}.pth"
    address = f"http://127.0.0.1/{name}"
    with pytest.raises(WeightsUnavailable, match="HF_HUB_OFFLINE"):
        download(address)
    Path("torch/hub/checkpoints").mkdir(parents=True)
    file.rename(Path("torch/hub/checkpoints", name))
    assert download(address)["w"].tolist() == [1, 1]
