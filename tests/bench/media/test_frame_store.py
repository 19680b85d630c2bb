import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from bench.media import footage as footage_module
from bench.media.footage import Footage
from bench.media.frame_store import open_store
from bench.media.images import write_image
from bench.stages.cache import FRAMES


def free_share(monkeypatch, share):
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(total=100, free=100 * share))


@pytest.fixture
def pictures(monkeypatch):
    free_share(monkeypatch, 0.5)
    pixels = np.random.default_rng(0).integers(0, 256, (3, 20, 30, 3), np.uint8)
    files = tuple(Path(f"{index}.png") for index in range(3))
    for file, frame in zip(files, pixels, strict=True):
        write_image(file, frame)
    return Footage("clip", files), pixels


def test_a_stored_frame_is_not_decoded_again(pictures, monkeypatch):
    clip, pixels = pictures
    np.testing.assert_array_equal(open_store(Path("store")).read(clip, [2, 0, 2]), pixels[[2, 0, 2]])
    monkeypatch.setattr(footage_module, "read_image", None)
    np.testing.assert_array_equal(open_store(Path("store")).read(clip, [0, 2]), pixels[[0, 2]])


def test_a_changed_file_another_size_and_a_cut_entry_are_decoded_again(pictures):
    clip, pixels = pictures
    store = open_store(Path("store"))
    store.read(clip, [0, 1])
    write_image(clip.files[0], pixels[2, :19])
    np.testing.assert_array_equal(store.read(clip, [0])[0], pixels[2, :19])
    assert store.read(Footage("clip", clip.files, (10, 15)), [1])[0].shape == (10, 15, 3)
    for length in (500, 20, 0):
        for file in Path("store").rglob("*.npy"):
            file.write_bytes(file.read_bytes()[:length])
        np.testing.assert_array_equal(store.read(clip, [1]), pixels[[1]])


def test_a_nearly_full_disk_is_left_alone(pictures, monkeypatch):
    clip, pixels = pictures
    free_share(monkeypatch, 0.1)
    np.testing.assert_array_equal(open_store(Path("store")).read(clip, [1]), pixels[[1]])
    assert not list(Path("store").rglob("*.*"))


def test_the_store_is_shown_and_pruned_with_the_cache(pictures, cli):
    open_store(Path("own", FRAMES)).read(pictures[0], [0])
    (entry,) = cli("cache", "prune", "--cache", "own", "--older-than", 0, "--json").json["entries"]
    assert entry["bytes"] > 20 * 30 * 3 and not Path("own", FRAMES).exists()
