"""What Numba's cache happens to hold must not reach a result."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import darkbench_reference

EVERY_FLOAT_KERNEL = """
import hashlib, numpy as np, bench
from bench.scoring.fidelity import ssim
from darkbench_reference import sampling_kernels as sampling
from darkbench_reference.synth import blur

rng = np.random.default_rng(0)
clip = rng.integers(0, 256, (2, 200, 300, 3), np.uint8)
found = {name: bench.darken(clip, name, seed=3) for name in ("lv", "cui", "lin", "ours", "matched")}
found["ssim"] = np.array(ssim(clip[0], found["lv"][0]))
found["blur"] = blur.blur(blur.reflect_border(clip[0]), 0, 50, *blur.separate(3.0, 1.0, 0.5, 0.3))

layout = sampling.block_layout(((9, 7),), 2, 8, 4)
values, positions, weights, d_out = inputs = [6 * rng.random(size, np.float32) for size in (1008, 1600, 800, 1600)]
d_values, d_positions, d_weights, out = (np.zeros_like(own) for own in inputs)
sampling.sample_forward((0,) * 8, layout, values, positions, weights, out)
sampling.sample_backward((0,) * 8, layout, *inputs, d_values, d_positions, d_weights)
found |= {"samples": out, "by value": d_values, "by position": d_positions, "by weight": d_weights}

for name, result in found.items():
    print(name, hashlib.md5(result.tobytes()).hexdigest())
"""


def printed(program, folder):
    """By a new interpreter that keeps its compiled kernels in the folder."""
    variables = os.environ | {"NUMBA_CACHE_DIR": str(folder / "kernels")}
    return subprocess.check_output([sys.executable, "-B", "-c", program], cwd=folder, env=variables, text=True)


def test_kernels_give_the_same_bits_when_just_compiled_and_when_loaded(tmp_path):
    compiled = printed(EVERY_FLOAT_KERNEL, tmp_path)
    stored = {file: file.stat().st_mtime_ns for file in tmp_path.rglob("*.nbc")}
    assert printed(EVERY_FLOAT_KERNEL, tmp_path).splitlines() == compiled.splitlines()
    assert stored and stored == {file: file.stat().st_mtime_ns for file in tmp_path.rglob("*.nbc")}


def test_a_kernel_follows_a_change_to_one_that_it_calls_in_another_file(tmp_path):
    package = shutil.copytree(
        Path(darkbench_reference.__file__).parent,
        tmp_path / "darkbench_reference",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    kernel = "from darkbench_reference.jit import kernel\n{}\n@kernel\ndef {}():\n    return {}\n"
    (package / "outer.py").write_text(kernel.format("from darkbench_reference.inner import inner", "outer", "inner()"))
    for value in (1, 2):
        (package / "inner.py").write_text(kernel.format("", "inner", value))
        assert printed("from darkbench_reference.outer import outer; print(outer())", tmp_path) == f"{value}\n"
