"""Refusing a score whose test pictures were also trained on, under whatever names and in whatever format."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import cv2
import msgspec
import numpy as np
from numpy.typing import NDArray

from bench.data.selection import evenly_spaced
from bench.data.types import Content, decoded_small, scenes_in
from bench.media.footage import Footage
from bench.runtime.files import first_few
from bench.runtime.threads import in_parallel
from bench.stages.cache import Stage, with_ancestors
from darkbench_adapters.errors import InputError

type Thumbnails = NDArray[np.uint8]  # (frames, _SIDE * _SIDE), grey

_SIDE = 32  # of a thumbnail
_PHOTO_SIDE = 8 * _SIDE  # the short side at which a larger photograph is decoded
_TRAINING_FRAMES = 8  # of each training video; they are compared with every test frame
_BLOCK = 2048  # thumbnails that are compared at once
# Two thumbnails show one picture if they differ nowhere by more than saving it again would cause. Two moments of one
# street do differ by more, where somebody stands.
_LEAST_CORRELATION = 0.998
_MOST_DIFFERENCE = 0.2  # of the picture's standard deviation
_MOST_LEVELS = 8  # and in levels, since one small bright object can give a dark picture a large deviation
_LEAST_DEVIATION = 2.0  # grey levels; blank frames are alike without being copies


def _footage_in(content: Content) -> list[Footage]:
    """Return every side of every scene. Large photographs are decoded at a reduced size."""
    footage = []
    for scene in scenes_in(content):
        for side in scene.sides:
            is_large_photo = side.annotated is not None and min(side.annotated) > _PHOTO_SIDE
            footage.append(decoded_small(side, _PHOTO_SIDE) if is_large_photo else side)
    return footage


def _thumbnails(scenes: Sequence[Footage], frames_each: int | None) -> tuple[Thumbnails, list[str]]:
    """Return thumbnails of some frames of each scene, and the scene's name for each."""

    def of_scene(footage: Footage) -> list[np.ndarray]:
        frames = footage.chosen(evenly_spaced(range(footage.length), frames_each))
        greys = (cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in frames)
        return [cv2.resize(grey, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA).ravel() for grey in greys]

    by_scene = list(in_parallel(of_scene, scenes))
    names = []
    for footage, thumbnails in zip(scenes, by_scene, strict=True):
        names += [footage.name] * len(thumbnails)
    return np.concatenate(by_scene), names


def _blocks(thumbnails: Thumbnails) -> Iterator[tuple[int, NDArray[np.float32]]]:
    """Yield each block's start and its thumbnails as centred unit vectors. Blank ones are zero."""
    for start in range(0, len(thumbnails), _BLOCK):
        block = thumbnails[start : start + _BLOCK].astype(np.float32)
        block -= block.mean(1, keepdims=True)
        deviations = block.std(1, keepdims=True)
        yield start, block / (_SIDE * np.where(deviations < _LEAST_DEVIATION, np.inf, deviations))


def repeated_pictures(test: Sequence[Footage], train: Sequence[Footage]) -> dict[str, str]:
    """Return the name of each test scene that repeats a picture of a training scene, with that scene's name."""
    test_thumbnails, test_names = _thumbnails(test, None)
    train_thumbnails, train_names = _thumbnails(train, _TRAINING_FRAMES)
    repeats: dict[str, str] = {}
    for train_start, train_block in _blocks(train_thumbnails):
        for test_start, test_block in _blocks(test_thumbnails):
            correlations = test_block @ train_block.T
            for row in np.flatnonzero(correlations.max(1) >= _LEAST_CORRELATION):
                nearest = train_start + int(correlations[row].argmax())
                picture = test_thumbnails[test_start + row].astype(float)
                tolerance = min(_MOST_DIFFERENCE * picture.std(), _MOST_LEVELS)
                if abs(picture - train_thumbnails[nearest]).max() <= tolerance:
                    repeats.setdefault(test_names[test_start + row], train_names[nearest])
    return repeats


def _repeats_stage(test: Stage[Any], train: Stage[Any]) -> Stage[dict[str, str]]:
    def build(folder: Path) -> None:
        repeats = repeated_pictures(_footage_in(test.value), _footage_in(train.value))
        (folder / "repeats.json").write_bytes(msgspec.json.encode(repeats))

    def read(folder: Path) -> dict[str, str]:
        return msgspec.json.decode((folder / "repeats.json").read_bytes(), type=dict[str, str])

    label = f"{test.label} against {train.label}"
    return test.cache.stage("check", label, {"repeats": 1}, [test, train], build, read)


def _real_data_behind(stages: Sequence[Stage[Any]]) -> list[Stage[Any]]:
    return [stage for stage in with_ancestors(stages) if stage.kind == "data" and "fingerprint" in stage.settings]


def refuse_overlap(scores: Stage[Any]) -> None:
    """Raise InputError if the data that a score is measured on repeats what its model or profiles learnt from."""
    learning = [stage for stage in with_ancestors([scores]) if stage.kind in ("train", "profiles")]
    training_sets = _real_data_behind(learning)
    test_sets = [stage for stage in _real_data_behind([scores]) if stage not in training_sets]
    for test in test_sets:
        for train in training_sets:
            repeats = _repeats_stage(test, train).value
            if repeats:
                listed = first_few(f"{tested} (as {trained})" for tested, trained in repeats.items())
                raise InputError(
                    f"{test.label}: these are in {train.label} too, so they would be learnt from and then tested on: "
                    f"{listed}. Remove them from one side. If a published split has them, --set overlap=allow runs "
                    "it as it is, and the table says so."
                )
