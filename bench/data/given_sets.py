"""Sets that a command is handed as folders, whose layouts are recognised by their files.

A bright set gives a training part, and a part to test on by day if it has one. A test set gives only its test part,
so that its training labels are never learnt from.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from bench.data import catalogue
from bench.data.photos import Photos
from bench.data.readers import box_parts, davis, pairs, youtube_vis
from bench.data.readers.box_parts import WHOLE, Benchmark, OpenSet, Parts
from bench.data.readers.layout import child, folders_where
from bench.data.recognition import recognise
from bench.data.types import Pair, Splits, Videos
from bench.media.finding import scenes_under
from bench.runtime.files import read_bytes
from bench.scoring.coco_json import MAX_BYTES
from bench.scoring.metrics import BoxProtocol
from darkbench_adapters.errors import InputError, unknown

type BrightParts[Data] = tuple[Data, Data | None]

_BOX_LAYOUTS = "a COCO file such as {}.json, a YOLO data.yaml, or VOC's XML files"


class GroundTruth(NamedTuple):
    """One part of a set of boxes, as a scorer takes it."""

    content: bytes  # a file in COCO's format
    protocol: BoxProtocol
    file: Path | None  # that file, where the set has it


def _holds(root: Path, *names: str) -> bool:
    return bool(folders_where(root, lambda folder: child(folder, *names)))


def _box_reader(root: Path) -> OpenSet:
    """Return the function that opens a folder of boxes. COCO's reports on a folder of no known layout."""
    layout = recognise(root) or catalogue.COCO_BOXES
    if layout.open is None:
        raise InputError(f"{root}: it is in the layout {layout.name}, which has no boxes.")
    return layout.open


def _test_split(root: Path, parts: Parts) -> str:
    split = box_parts.test_split(parts)
    if split is None:
        raise InputError(f"{root}: found no annotations to test on. Expected {_BOX_LAYOUTS.format('test')}.")
    return split


def bright_boxes(root: Path) -> BrightParts[Photos]:
    """Return a set of boxes in any layout, or its bright side if it has both. A lone part is its training part."""
    parts = box_parts.bright_parts_of(_box_reader(root), root)
    tested = box_parts.test_split(parts)
    train = parts["train"]() if "train" in parts else None
    other = parts[tested]() if tested else None
    if train is None:
        train, other = other, None
    if train is None or not train.photos.has_boxes:
        raise InputError(f"{root}: found no boxes to train on. Expected {_BOX_LAYOUTS.format('train')}.")
    return train.with_images(), other.with_images() if other and other.photos.has_boxes else None


def test_boxes(root: Path) -> Photos:
    """Return the test part of a set of boxes in any layout."""
    parts = next(iter(_box_reader(root)(root).values())).parts
    return parts[_test_split(root, parts)]().with_images()


def ground_truth(path: Path, split: str | None = None) -> GroundTruth:
    """Return the part "train", "val" or "test" of a set's folder or YAML file. By default it is the one to test on.

    A set whose owners give no split is taken whole, unless a part is named.
    """
    if not path.exists():
        raise InputError(f"{path}: no such file or folder.")
    benchmarks: Mapping[str, Benchmark] = _box_reader(path)(path)
    name, benchmark = next(iter(benchmarks.items()))
    if benchmark.is_our_split and split is None:
        benchmark = benchmarks[name + WHOLE]
    split = split or _test_split(path, benchmark.parts)
    if split not in benchmark.parts:
        raise InputError(f"{path}: {unknown('part', split, benchmark.parts)}")
    if file := benchmark.coco_files.get(split):
        return GroundTruth(read_bytes(file, MAX_BYTES), "coco", file)
    photos = benchmark.parts[split]().with_images()
    if not photos.has_boxes:
        raise InputError(f"{path}: its {split} part has no objects, so nothing can be scored against it.")
    return GroundTruth(photos.truth_json(), photos.protocol, None)


def _test_videos(root: Path) -> Videos | None:
    if _holds(root, "ImageSets"):
        return davis.read_split(root, "val") if davis.has_split(root, "val") else None
    videos = youtube_vis.read_split(root, "valid") if youtube_vis.has_split(root, "valid") else None
    return videos if videos and videos.has_labels else None


def bright_videos(root: Path) -> BrightParts[Videos]:
    """Return a set in YouTube-VIS's or DAVIS's layout."""
    reader = davis if _holds(root, "ImageSets") else youtube_vis
    return reader.read_split(root, "train"), _test_videos(root)


def test_videos(root: Path) -> Videos:
    """Return the validation videos of a set in YouTube-VIS's or DAVIS's layout."""
    videos = _test_videos(root)
    if videos is None:
        raise InputError(f"{root}: found no labelled videos to test on, such as valid.json or DAVIS's val.txt.")
    return videos


def _published_pairs(root: Path, split: str) -> list[Pair] | None:
    """Return one part of the first benchmark of LOL-v2 or LSRW, or None if the folder holds neither set."""
    layout = recognise(root)
    if layout is None or layout not in (catalogue.LOL_V2, catalogue.LSRW):
        return None
    benchmarks: Mapping[str, Splits[list[Pair] | None]] = layout.read(root)
    name, splits = next(iter(benchmarks.items()))
    part: list[Pair] | None = getattr(splits, split)
    if part is None:
        raise InputError(f"{root}: it lacks the {split} pairs of {name}.")
    return part


def bright_frames(root: Path) -> BrightParts[list[Pair]]:
    """Return any bright images and videos, or the bright training side of a paired set, each paired with itself."""
    if published := _published_pairs(root, "train"):
        return [Pair(pair.bright, pair.bright) for pair in published], None
    sides = folders_where(root, lambda folder: child(folder, *pairs.BRIGHT_TRAINING_SIDES))
    folder = child(sides[0], *pairs.BRIGHT_TRAINING_SIDES) if sides else None
    return [Pair(scene, scene) for scene in scenes_under(folder or root)], None


def test_pairs(root: Path) -> list[Pair]:
    """Return the test pairs of a set in the layout of LOL, LOL-v2 or LSRW, or with test/dark and test/bright."""
    return _published_pairs(root, "test") or pairs.read_test_pairs(root)
