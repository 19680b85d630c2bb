"""Machines with too little memory, an ASCII locale, or nowhere to write compiled code."""

import gc
import io
import os
import subprocess
import sys
import weakref
from pathlib import Path

import numba
import numpy as np
import pytest
import torch

from bench.cli.main import main
from bench.scoring import jit as scoring_jit
from bench.stages.cache import Cache
from darkbench_adapters.errors import OutOfMemory
from darkbench_reference import jit as reference_jit
from tests.support import PYTHONPATH


def fill_the_gpu():
    raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB. GPU 0 has\na total capacity of")


@pytest.mark.parametrize(
    ("allocate", "cause"),
    [
        (lambda: np.empty(2**60, np.uint8), "Memory ran out when 1.00 EiB more"),
        (lambda: bytearray(2**60), "Memory ran out. "),
        (lambda: torch.empty(2**60, dtype=torch.uint8), "Memory ran out when"),
        (fill_the_gpu, "The GPU's memory ran out when 2.00 GiB more"),
    ],
)
def test_memory_running_out_is_one_line(cli, monkeypatch, allocate, cause):
    monkeypatch.setattr("bench.runtime.config.read_config", allocate)
    (line,) = cli("list", status=1).err.splitlines()
    assert line.startswith(f"Failed: {cause}")


def test_a_stage_that_ran_out_of_memory_lets_go_of_its_tensors():
    held = []

    def build(folder):
        activations = torch.ones(3)
        held.append(weakref.ref(activations))
        fill_the_gpu()

    stage = Cache(Path("cache")).stage("train", "", {}, [], build, str)
    with pytest.raises(OutOfMemory, match="micro_batch"):
        stage.cache.ensure(stage)
    gc.collect()
    assert held[0]() is None


def test_an_ascii_stream_spells_out_what_it_lacks(monkeypatch):
    Path("bench.toml").write_text('[experiments."nuit-é ±"]\ntables = ["table5"]\n', encoding="utf-8")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True))
    assert main(["list"]) == 0
    assert rb"nuit-\xe9 +-" in sys.stdout.buffer.getvalue()


def test_an_ascii_locale_reads_and_prints_names_with_accents():
    Path("é.py").write_text("def dim(clip, rng):\n    return clip // rng.integers(2, 9, clip.shape, 'uint8')\n")
    Path("bench.toml").write_text('[adapters."夜"]\nuse = "é.py:dim"\n', encoding="utf-8")
    ascii_locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "PYTHONPATH": PYTHONPATH}
    command = [sys.executable, "-m", "bench", "adapter", "check", "夜"]
    assert "夜, as a synthesizer" in subprocess.check_output(command, env=os.environ | ascii_locale).decode()


@pytest.mark.parametrize("jit", [reference_jit, scoring_jit])
def test_kernels_compile_where_no_cache_can_be_written(monkeypatch, jit):
    def double(number):
        return 2 * number

    Path("file").touch()  # not even root can make a folder in it
    monkeypatch.setattr(numba.config, "CACHE_DIR", "file/numba")
    monkeypatch.setattr(numba.config, "CACHE_LOCATOR_CLASSES", "UserProvidedCacheLocator")
    with pytest.raises(RuntimeError, match="no locator"):
        numba.njit(cache=True)(double)
    compiled = jit.kernel(double)
    assert compiled(21) == 42 and compiled.signatures
