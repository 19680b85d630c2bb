"""The commands that have no peer, as whole processes: on a small input, and on ten times as much."""

import shutil
from pathlib import Path

import cv2
import msgspec
import numpy as np
import pytest
from skimage import data

from bench.experiments.records import read_record, write_record
from bench.media.footage import save_frames
from tests.support import ROOT

SMOKE = "--scale smoke --synth lv"


@pytest.mark.parametrize("word", ["--help", "list"])
def test_start_up(word, command, note):
    seconds = min(command(word).seconds for _ in range(5))
    note(f"{seconds:.2f} s")
    assert seconds <= 0.3


@pytest.mark.parametrize(
    "words",
    [
        "synth clean{n} out{n} --synth matched --like data{n}/dark",
        "profile data{n}/dark --synth matched",
        "score realism data{n}/dark clean{n} --metrics kld noise_kld",
        "data check data{n}",
        f"predict retinanet-r10 clean{{n}} out{{n}} {SMOKE}",
        f"predict sdsd clean{{n}} out{{n}} {SMOKE}",
        "leaderboard --out board{n}",
        "check board{n} --update --baseline base{n}.json",
    ],
)
def test_ten_times_the_input(words, command, note):
    photograph, record = cv2.resize(data.rocket(), (640, 360)), read_record(ROOT / "tests/released/0.1.0/record.json")
    for size in (0, 1, 10):  # the first run trains and compiles
        count = max(2, 20 * size)
        frames = [np.roll(photograph, k, axis=1) for k in range(count)]
        save_frames(Path(f"clean{size}"), frames)
        save_frames(Path(f"data{size}/dark/night"), (frame // 6 for frame in frames))
        for k in range(count):
            write_record(Path(f"board{size}/results"), msgspec.structs.replace(record, name=f"row{k}"))
    _, usual, large = (command(*words.format(n=size).split()) for size in (0, 1, 10))
    note(f"{usual.seconds:.2f} s and {usual.mib:.0f} MiB grow to {large.seconds:.2f} s and {large.mib:.0f} MiB")
    assert large.seconds <= 10 * usual.seconds and large.mib <= 2 * usual.mib


def test_runs_and_upkeep(command, note):
    for words in (
        "run table1 table3 table5 --scale smoke",
        "run table1 table3 table5 --scale smoke",
        "compare --scale smoke",
        "data export table1 exported --scale smoke",
        "cache show",
        "cache prune",
        "adapter check matched",
    ):
        shutil.rmtree("results", ignore_errors=True)
        done = command(*words.split(), *["--cache", "own"] * ("adapter" not in words))
        note(f"{words}: {done.seconds:.1f} s, {done.mib:.0f} MiB")
        assert done.mib <= 6 << 10
