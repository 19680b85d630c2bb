"""Files that earlier releases wrote, unchanged, still open whole."""

import json
from pathlib import Path

import pytest
from safetensors.torch import load_file

import bench
from bench.media.images import read_image
from bench.records.record import read_record, record_path, write_record
from tests.support import ROOT
from tests.support.recipes import recipe_at
from tests.support.trees import picture, save

RELEASED = ROOT / "tests/released"


def assert_same_pixels(found, file):
    assert abs(found.astype(int) - read_image(file)).mean() < 0.01


@pytest.mark.parametrize("release", ["0.1.0", "0.3.1"])
def test_a_record(cli, release):
    record = read_record(RELEASED / release / "record.json")
    write_record(Path("results"), record)
    written = (Path("results") / record_path(record)).read_bytes()
    assert json.loads(written) == json.loads((RELEASED / release / "record.json").read_bytes())
    cli("leaderboard")


@pytest.mark.parametrize("name", ["ours", "lin", "cui", "lv"])
def test_the_profile_of_a_clip(name):
    dark = bench.darken(picture(0, size=(16, 16)), name, profile=RELEASED / f"0.1.0/{name}.png.profile.json")
    assert_same_pixels(dark, RELEASED / f"0.1.0/{name}.png")


def test_the_profiles_of_a_tree_and_of_measured_footage(cli):
    names = [f"{video}/{frame}.png" for video in "ab" for frame in range(2)]
    for name in names:
        save(Path("clean", name), picture(name[0], size=(16, 16)))
    cli("synth", "clean", "dark", "--synth", "matched", "--profile", RELEASED / "0.3.1/dark.profile.json")
    for name in names:
        assert_same_pixels(read_image(Path("dark", name)), RELEASED / "0.3.1/dark" / name)
    cli("synth", "clean/a/0.png", "like.png", "--synth", "matched", "--profile", RELEASED / "0.3.1/night.json")
    assert_same_pixels(read_image(Path("like.png")), RELEASED / "0.3.1/like.png")


def test_weights():
    recipe_at("sdsd", "smoke").model.build(0).load_state_dict(load_file(RELEASED / "0.1.0/sdsd.safetensors"))
