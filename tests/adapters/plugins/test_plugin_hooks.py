"""What a plug-in is told about its hooks, and what a command inherits."""

import json
import sys
from pathlib import Path

import pytest

from darkbench_adapters.errors import InputError
from darkbench_adapters.plugins import loading
from darkbench_adapters.plugins.external import Command


def role(*members, base="object"):
    lines = [member if " " in member else f"def {member}(self, *given): pass" for member in members]
    imports = "import torch\n" if "torch" in base else ""
    Path("mine.py").write_text(f"{imports}class Mine({base}):\n" + "".join(f"    {line}\n" for line in lines))
    return loading.role_of(loading.locate("mine.py:Mine"))


@pytest.mark.parametrize(
    ("members", "message"),
    [
        (("darken", "fit"), r"`fit` is not .* darken, draw, check, measure, adapt"),
        (("darken", "measures"), "Did you mean `measure`"),
        (("darken", "losses"), "`losses` is not one of the synthesizer's hooks"),
        (("detect", "loss"), r"Did you mean `losses`\? .* detect, losses"),
        (("segment", "losses", "train_step"), "`train_step` is not"),
        (("segment", "def fit(self, data): self.inner.fit(data)"), "`fit` is not"),
        (("enhance", "train"), "`train` is not"),
        (("enhance", "windows = 5"), "Did you mean `window`"),
        (("Detect",), "It has `Detect`. Did you mean `detect`"),
    ],
)
def test_a_misspelt_or_unknown_hook_is_named(members, message):
    with pytest.raises(InputError, match=message):
        role(*members)


def test_helpers_and_a_librarys_methods_are_no_hooks():
    uses_helper = "def losses(self, batch): return self.loss(batch)"
    members = ("detect", uses_helper, "loss", "logits", "detect_all", "draw", "_fit", "forward", "train")
    assert role(*members, base="torch.nn.Module") == "detector"


def test_a_command_does_not_inherit_the_launchers_variables(monkeypatch):
    hidden = {"RANK", "LOCAL_RANK", "WORLD_SIZE", "MASTER_ADDR", "TORCHELASTIC_RUN_ID", "ACCELERATE_MIXED_PRECISION"}
    kept = {"CUDA_VISIBLE_DEVICES", "RANKING", "HF_HOME"}
    for name in hidden | kept:
        monkeypatch.setenv(name, "1")
    program = "import json, os, sys; json.dump(list(os.environ), open(sys.argv[1] + '/names', 'w'))"
    Command((sys.executable, "-c", program, "{output}"), "").run(Path("in"), Path("out"))
    assert set(json.loads(Path("out/names").read_text())) & (hidden | kept) == kept
