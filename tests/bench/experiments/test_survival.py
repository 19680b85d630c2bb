"""Runs that are stopped, share a cache, fill the disk or run in workers."""

import errno
import json
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from filelock import FileLock
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from bench.experiments import building, workers
from bench.records.record import read_records
from bench.training import loop, optimiser
from tests.support import PYTHONPATH

SMOKE = ("--scale", "smoke")
COMMAND = ["run", "table5", "table2", "--rows", "lv", "dvis-offline-r10", *SMOKE, "--set", "steps=8", "--json"]
# Imports once, then forks a run for each line that it reads, so that twenty starts cost little.
SERVER = """
import os, sys
import lpips, torch._dynamo, tensorboardX
from bench.cli.main import program
from bench.experiments import building, workers
from bench.training import checkpoint, loop
checkpoint.LEAST_SECONDS, checkpoint._SAVING_SHARE = 0.1, 0.3
for line in sys.stdin:
    if not os.fork():
        print(os.getpid(), flush=True)
        os.dup2(os.open(line.strip() + ".out", os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 1)
        sys.argv += ["--cache", line.strip()]
        status = program()
        sys.stdout.flush()
        os._exit(status)
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""
ENVIRONMENT = os.environ | {"PYTHONPATH": PYTHONPATH, "OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}


@pytest.fixture(autouse=True)
def ctrl_c_works():
    """A shell starts a background job with SIGINT ignored, and its children inherit that."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def scores(file):
    return [row["metrics"] for table in json.loads(Path(file).read_text()) for row in table["rows"]]


def trainings():
    return {
        step.key: step for record in read_records(Path("results")) for step in record.stages if step.kind == "train"
    }


@pytest.mark.skipif(sys.platform != "linux", reason="it forks")
def test_a_run_killed_at_twenty_moments_ends_as_an_unbroken_one():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1, "env": ENVIRONMENT}
    with subprocess.Popen([sys.executable, "-c", SERVER, *COMMAND], **pipes) as server:

        def run(cache, stop=None):
            server.stdin.write(f"{cache}\n")
            process = int(server.stdout.readline())
            if stop:
                stop(process)
            return int(server.stdout.readline())

        def stop(process):
            """Soon after the run has stored something, or while it starts."""
            before = stamps()
            deadline = time.monotonic() + rng.choice([0.5, 20, 20, 20])
            while stamps() == before and time.monotonic() < deadline:
                time.sleep(0.01)
            time.sleep(rng.uniform(0, 0.1))
            os.kill(process, rng.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGINT]))

        def stamps():
            return [(folder, folder.stat().st_mtime_ns) for folder in Path("broken").glob("*") if folder.is_dir()] + [
                file.name for file in Path("broken").glob("train/*.partial/.*.pt")
            ]

        assert run("unbroken") == 0
        expected = trainings()
        rng = random.Random(0)
        statuses = [run("broken", stop) for _ in range(20)]
        assert set(statuses) == {-signal.SIGKILL, 130, 143}, statuses
        assert run("broken") == 0
        server.stdin.close()
    assert scores("broken.out") == scores("unbroken.out")
    assert {key: step.fingerprint for key, step in trainings().items()} == {
        key: step.fingerprint for key, step in expected.items()
    }
    assert any("resumed_at_step" in step.notes for step in trainings().values())


@pytest.fixture
def stopped_at_step_3(monkeypatch):
    real = optimiser.rate_factor

    def interrupting(phase, step):
        if step == 2:
            monkeypatch.setattr(loop, "rate_factor", real)
            signal.raise_signal(signal.SIGINT)
        return real(phase, step)

    monkeypatch.setattr(loop, "rate_factor", interrupting)
    return "run", "table5", "--rows", "lv", *SMOKE, "--cache", "cache"


def test_ctrl_c_loses_no_step_and_the_curve_goes_on(cli, stopped_at_step_3):
    cli(*stopped_at_step_3, status=130)
    assert [entry["state"] for entry in cli("cache", "show", "--cache", "cache", "--json").json["entries"]].count(
        "unfinished"
    ) == 1
    cli(*stopped_at_step_3)
    ((_, training),) = trainings().items()
    (folder,) = Path("cache/tensorboard").iterdir()
    curve = EventAccumulator(str(folder)).Reload().Scalars("loss/result")
    assert training.notes["resumed_at_step"] == 3 and [point.step for point in curve] == list(range(8))
    assert curve[-1].value == pytest.approx(training.notes["final_losses"]["result"], rel=1e-5)


def test_a_damaged_checkpoint_starts_the_training_again(cli, stopped_at_step_3):
    cli(*stopped_at_step_3, status=130)
    (file,) = Path("cache").rglob("resume.pt")
    content = file.read_bytes()
    file.write_bytes(content[: len(content) // 2] + bytes(4000) + content[len(content) // 2 + 4000 :])
    assert "is damaged" in cli(*stopped_at_step_3).err


def test_a_full_disk_is_a_clear_error_and_leaves_no_record(cli, monkeypatch):
    real = Path.write_bytes

    def filling(path, content):
        if path.suffix == ".safetensors":
            real(path, content[:100])
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path))
        return real(path, content)

    command = "run", "table5", "--rows", "lv", "cui", *SMOKE, "--cache", "cache"
    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", filling)
        done = cli(*command, status=1)
    assert "The disk is full" in done.err and done.err.count("train:") == 1 and not Path("results").exists()
    cli(*command)


def test_a_loss_that_is_not_finite_leaves_no_record(cli):
    done = cli("run", "table5", "--rows", "lv", *SMOKE, "--set", "enhancer.rate=1e30", status=1)
    assert "not finite" in done.err and not Path("results").exists()


def test_two_runs_share_a_cache_and_train_each_stage_once():
    command = [
        sys.executable,
        "-m",
        "bench",
        "run",
        "table5",
        "--rows",
        "lv",
        "cui",
        *SMOKE,
        "--cache",
        "cache",
        "--json",
    ]
    runs = [
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=ENVIRONMENT) for _ in range(2)
    ]
    (first, said), (second, said_too) = (run.communicate() for run in runs)
    assert first == second and json.loads(first) and (said + said_too).count(b"train:") == 2


def test_workers_build_every_stage_and_survive_a_row_that_kills_its_process(cli, monkeypatch):
    monkeypatch.setattr(building, "_suits_workers", lambda *_: True)
    Path("fatal.py").write_text("import os\ndef f(clip, rng):\n    os.kill(os.getpid(), 9)\n")
    command = "run", "table5", "--rows", "lv", "fatal.py:f", "clean", *SMOKE, "--cache", "cache", "--json"
    done = cli(*command, status=1)
    assert "row fatal.py:f: its process was killed" in done.err and "train:" not in done.err
    (plain,) = cli("run", "table5", "--rows", "lv", "clean", *SMOKE, "--executor", "serial", "--json").json
    assert [row["metrics"] for row in done.json[0]["rows"]] == [
        pytest.approx(row["metrics"], abs=0.02) for row in plain["rows"]
    ]


def test_pruning_takes_only_what_is_damaged_or_old_and_ours(cli):
    cli("run", "table5", "--rows", "lv", *SMOKE, "--cache", "cache")
    (weights,) = Path("cache/train").glob("*/model.safetensors")
    (enhanced,) = Path("cache/predict").glob("*/stage.json")
    Path("cache/train/my-notes").mkdir()

    def pruned(*options):
        return sorted(
            entry["kind"] for entry in cli("cache", "prune", "--cache", "cache", *options, "--json").json["entries"]
        )

    assert pruned() == []
    weights.write_bytes(b"damaged")
    os.utime(enhanced, (0, time.time() - 31 * 86400))
    assert pruned("--dry-run") == ["predict", "train"] and weights.exists()
    with FileLock(weights.parent.with_suffix(".lock")):
        assert pruned() == ["predict"]
    assert "train" in pruned("--older-than", 0) and Path("cache/train/my-notes").exists()
    assert cli("cache", "show", "--cache", "cache", "--json").json["entries"] == []


@pytest.mark.parametrize(
    ("cores", "gigabytes", "expected"), [(2, 6, (2, 1)), (2, 4, (1, 2)), (16, 8, (2, 8)), (16, 64, (4, 4))]
)
def test_workers_use_every_core_that_memory_allows(monkeypatch, cores, gigabytes, expected):
    monkeypatch.setattr(workers, "cores", lambda: cores)
    monkeypatch.setattr(workers, "Path", lambda _: Path("no-container"))
    monkeypatch.setattr(workers.psutil, "virtual_memory", lambda: SimpleNamespace(total=gigabytes * 10**9))
    assert workers.layout() == expected
