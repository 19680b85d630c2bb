"""The commands that have no peer, as whole processes: on a small input, and on ten times as much."""

import itertools
import os
import shutil
from pathlib import Path

import cv2
import msgspec
import numpy as np
import pytest
from skimage import data

from bench.media.footage import save_frames
from bench.records.record import read_record, write_record
from tests.support import ROOT, trees

SMOKE = "--scale smoke --synth lv"


def grows_linearly(note, usual, large):
    note(f"{usual.seconds:.2f} s and {usual.mib:.0f} MiB grow to {large.seconds:.2f} s and {large.mib:.0f} MiB")
    assert large.seconds <= 10 * usual.seconds and large.mib <= 2 * usual.mib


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
        "profile data{n}/dark --synth ours --scale smoke",
        "score enhance clean{n} data{n}/dark/night --metrics psnr ssim",
        "score realism data{n}/dark clean{n} --metrics kld noise_kld",
        "data check data{n}",
        f"predict retinanet-r10 clean{{n}} out{{n}} {SMOKE}",
        f"predict genvis-r10 clean{{n}} out{{n}} {SMOKE}",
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
    grows_linearly(note, usual, large)


@pytest.mark.parametrize("words", ["run table3 table5 --rows ours", "compare --synth lv", "data export table1 out{n}"])
def test_ten_times_the_data_and_steps(words, command, note):
    def cold(size):
        limits = {"scenes": f"[{6 * size},{3 * size},5]", "steps": 4 * size, "realism_frames": 4 * size}
        limits |= dict.fromkeys(("train_videos", "test_videos", "test_pairs", "test_images"), 6 * size)
        options = [word for name, value in limits.items() for word in ("--set", f"{name}={value}")]
        return command(*words.format(n=size).split(), "--scale", "smoke", "--cache", f"cache{size}", *options)

    grows_linearly(note, cold(1), cold(10))


def test_a_repeated_run_and_the_upkeep_of_its_cache(command, note):
    run = ["run", "table1", "table3", "table5", "--scale", "smoke", "--cache", "own"]
    cold, again = command(*run), command(*run)
    note(f"cold {cold.seconds:.1f} s and {cold.mib:.0f} MiB; again {again.seconds:.1f} s and {again.mib:.0f} MiB")
    assert again.seconds <= cold.seconds / 10
    for copy, folder in itertools.product(range(10), Path("own").glob(f"*/{'?' * 20}")):
        shutil.copytree(folder, Path("tenfold", folder.parent.name, f"{copy}{folder.name[1:]}"), copy_function=os.link)
    for verb in ("show", "prune"):
        grows_linearly(note, *(command("cache", verb, "--cache", own) for own in ("own", "tenfold")))


@pytest.mark.parametrize("words", ["adapter check matched", "adapter check genvis-r10", "check --only scoring noise"])
def test_checks_of_a_fixed_size(words, command, note):
    done = command(*words.split())
    note(f"{done.seconds:.1f} s, {done.mib:.0f} MiB")
    assert done.mib <= 2 << 10


def test_building_lmot_s(command, note):
    for frames in (1, 10):
        trees.lmot(Path(f"data{frames}/lmot"), frames=frames)
    grows_linearly(note, *(command("data", "lmot-s", f"data{frames}") for frames in (1, 10)))
