import os
import threading
import time
from pathlib import Path

import pytest

from bench.data.checking import checked_footage
from bench.media.footage import Footage
from bench.stages.cache import Cache
from darkbench_adapters.errors import InputError
from tests.support.trees import picture, save


def chain(built, first=1, fail=False, pause=0.0):
    cache = Cache(Path("cache"))

    def stage(name, settings, inputs):
        def build(folder):
            built.append(name)
            time.sleep(pause)
            (folder / "value").write_text(f"{settings}{[own.value for own in inputs]}")
            if fail and inputs:
                raise OSError("the disk is full")

        return cache.stage(name, name, settings, inputs, build, lambda folder: (folder / "value").read_text())

    return stage("second", {}, [stage("first", {"x": first}, [])])


def test_a_stage_is_built_once_and_again_when_anything_before_it_changes():
    built = []
    assert chain(built).value == chain(built).value != chain(built, first=2).value
    assert built == ["first", "second"] * 2
    assert [step.kind for step in chain(built).history()] == ["first", "second"]


def test_the_threads_of_a_build_can_read_its_inputs():
    given, seen = chain([]), []

    def build(folder):
        reader = threading.Thread(target=lambda: seen.append(given.value), daemon=True)
        reader.start()
        reader.join(10)  # so that a deadlock fails the test and does not hang it
        (folder / "value").write_text("".join(seen))

    stage = given.cache.stage("third", "third", {}, [given], build, lambda folder: (folder / "value").read_text())
    assert stage.value == given.value


def test_a_failed_build_leaves_nothing_that_counts():
    built = []
    with pytest.raises(OSError, match="full"):
        chain(built, fail=True).value  # noqa: B018
    assert chain(built).value and built == ["first", "second", "second"]


@pytest.mark.parametrize("file", ["value", "stage.json"])
def test_a_damaged_entry_is_rebuilt(file):
    built = []
    stage = chain(built)
    value = stage.value
    (stage.folder / file).write_text("x" * len(value))
    assert chain(built).value == value and built == ["first", "second", "second"]


def test_two_runs_share_the_work():
    built, values = [], []
    runs = [threading.Thread(target=lambda: values.append(chain(built, pause=0.1).value)) for _ in range(2)]
    for step in ("start", "join"):
        for run in runs:
            getattr(run, step)()
    assert built == ["first", "second"] and values[0] == values[1]


def test_data_is_named_by_its_content_not_its_place_or_time():
    def key(path):
        return checked_footage(Cache(Path("cache")), "set", [Footage("scene", (path,))]).key

    here, there = save(Path("a/1.bmp"), picture(1)), save(Path("b/1.bmp"), picture(1))
    assert key(here) == key(there)
    status = there.stat()
    save(there, picture(2))
    os.utime(there, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert key(here) != key(there)
    there.write_bytes(b"BM")
    with pytest.raises(InputError, match=r"1\.bmp"):
        key(there)
