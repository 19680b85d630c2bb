"""A task, a method, a data set, a metric and an experiment from outside, with no change to darkbench."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from bench.records.record import read_records
from bench.runtime import extensions
from tests.support import PYTHONPATH

EXAMPLE = Path(__file__).parents[3] / "examples" / "classification.py"
RUN = ("run", "classify", "--data", "data", "--scale", "smoke")
COLOURS = {"green": (30, 200, 30), "red": (200, 30, 30)}


@pytest.fixture
def extension(monkeypatch):
    rng = np.random.default_rng(0)
    for part, brightness in (("train", 1), ("test", 0.1)):
        for name, colour in COLOURS.items():
            folder = Path("data/stills", part, name)
            folder.mkdir(parents=True)
            for number in range(4):
                pixels = brightness * (np.array(colour) + rng.integers(-25, 25, (32, 32, 3)))
                Image.fromarray(pixels.astype(np.uint8)).save(folder / f"{number}.png")
    copy = Path(shutil.copy(EXAMPLE, ".")).absolute()
    monkeypatch.setenv("BENCH_EXTENSIONS", str(copy))
    return copy


def test_an_outside_task_gets_a_record_a_table_and_a_leaderboard(cli, extension):
    # Of the eight test images, one is labelled against its colour.
    Path("data/stills/test/red/0.png").rename("data/stills/test/green/mislabelled.png")
    printed = cli(*RUN).out
    records = {record.name: record for record in read_records(Path("results"))}
    assert set(records) == {"lv", "cui", "clean"}
    assert records["clean"].metrics == {"accuracy": 87.5}
    assert "classify measured on stills" in printed
    assert "Synthesizers, judged by a classifier" in Path("leaderboards/classify.md").read_text()
    assert "87.5" in printed
    assert "87.5" in Path("leaderboards/classify.md").read_text()
    assert "Classification" in Path("leaderboards/README.md").read_text()
    assert "current" in cli("leaderboard", "--check").out


def test_outside_names_are_listed(cli, extension):
    listing = cli("list", "--json").json
    assert "classify" in listing["experiments"]
    assert "colour" in listing["models"]
    assert "stills" in listing["data_sets"]


def test_an_edit_to_an_extension_makes_its_stages_stale(cli, extension):
    def keys():
        extensions._load.cache_clear()  # as in a new process
        stages = cli(*RUN, "--rows", "clean", "--dry-run", "--json").json
        return {stage["stage"]: stage["key"] for stage in stages}

    before = keys()
    extension.write_text(extension.read_text().replace("100.0 * np.equal", "50.0 * np.equal"))
    after = keys()
    assert {kind for kind in before if before[kind] != after[kind]} == {"train", "predict", "score"}


def test_an_extension_leaves_the_built_in_stages_cached(cli, extension, monkeypatch):
    command = ("run", "table3", "table5", "nod", "--scale", "smoke", "--dry-run", "--json")
    with_extension = [stage["key"] for stage in cli(*command).json]
    monkeypatch.delenv("BENCH_EXTENSIONS")
    assert [stage["key"] for stage in cli(*command).json] == with_extension


def test_a_name_that_is_taken_is_refused(cli, extension):
    extension.write_text(extension.read_text().replace('name="classify"', 'name="table1"'))
    assert "Experiment 'table1'" in cli("list", status=2).err


def test_a_column_without_a_metric_is_refused_before_training(cli, extension):
    extension.write_text(extension.read_text().replace('Metric("accuracy"', 'Metric("exactness"'))
    refused = cli(*RUN, status=2)
    assert "accuracy" in refused.err
    assert "train:" not in refused.err


def run_python(*arguments):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(Path.cwd()), PYTHONPATH])}
    return subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True, check=True)


def test_listing_imports_no_numerical_library():
    script = "import sys; from bench.cli.main import main; main(['list']); print({'numpy', 'torch'} & set(sys.modules))"
    assert run_python("-c", script).stdout.endswith("set()\n")


@pytest.mark.parametrize("package", ["adapters", "reference_impl"])
def test_a_users_own_package_may_have_a_common_name(package):
    Path(package).mkdir()
    Path(package, "__init__.py").write_text("raise ImportError('this one is not darkbench')")
    script = "import numpy, bench; print(bench.darken(numpy.full((8, 8, 3), 200, 'uint8'), 'lv').mean() < 200)"
    assert run_python("-c", script).stdout == "True\n"
