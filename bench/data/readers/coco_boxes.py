"""Reading sets in COCO's format: NOD as downloaded, COCO itself, and the user's own."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import msgspec
import numpy as np

from bench.data.photos import Photo, Photos
from bench.data.readers.layout import NoImages
from bench.data.types import Splits
from bench.media.images import images_in
from bench.runtime.files import first_few, walk
from bench.scoring import boxes
from bench.scoring.coco_json import Category, ImageTruth, read_json
from darkbench_adapters.errors import InputError

NOD_SETS = {"nod-sony": "nod_sony_rx100m7", "nod-nikon": "nod_nikon750", "nod-combined": "nod_sony_nikon"}


def read_annotations(file: Path) -> Photos:
    truth = boxes.read_truth(file)
    if odd := [image.id for image in truth.images if not (image.file_name and image.height and image.width)]:
        raise InputError(f"{file}: these images lack a file_name, a height or a width: {first_few(odd)}.")
    true, starts = truth.truths, np.searchsorted(truth.truths.unit, np.arange(len(truth.images) + 1))
    extreme, photos = true.slices.get("extreme"), []
    for image in sorted(truth.images, key=lambda image: str(image.file_name)):
        own = slice(*starts[truth.image_index[image.id] :][:2])
        columns = truth.boxes[own], true.label[own], true.area[own], true.crowd[own]
        size = int(image.height or 0), int(image.width or 0)
        photos.append(
            Photo(str(image.file_name), None, image.id, size, *columns, None if extreme is None else extreme[own])
        )
    if len({photo.name for photo in photos}) < len(photos):
        raise InputError(f"{file}: two images have the same file_name, so results could not be told apart.")
    return Photos(photos, _distinctly_named(truth))


def _distinctly_named(truth: boxes.BoxTruth) -> list[Category]:
    """Return the categories in order. Some exports repeat a class's name in an unused root; the class keeps it."""
    annotated = set(np.unique(truth.truths.label).tolist())
    namesakes = defaultdict(list)
    for category in truth.categories:
        namesakes[category.name].append(truth.class_index[category.id])
    names = list(truth.classes)
    for name, labels in namesakes.items():
        in_use = [label for label in labels if label in annotated] or [max(labels)]  # a root comes first
        if name and len(in_use) == 1:
            names[in_use[0]] = name
    return list(map(Category, truth.class_index, names, strict=True))


def _folded(name: str) -> str:
    """macOS stores an accent apart from its letter."""
    return unicodedata.normalize("NFC", name).lower()


def with_images(labelled: Photos, root: Path, file: Path) -> Photos:
    """Find each image below `root`, in any letter case. Of several with one name, that beside the annotations wins."""
    by_ending: dict[tuple[str, ...], list[Path]] = defaultdict(list)
    for image in (image for folder in walk(root) for image in images_in(folder)):
        parts = tuple(map(_folded, (root.name, *image.parts[len(root.parts) :])))
        for start in range(len(parts)):
            by_ending[parts[start:]].append(image)
    split = _split_of(file.relative_to(root))
    found, absent = [], []
    for photo in labelled.photos:
        parts = PurePosixPath(_folded(photo.name.replace("\\", "/"))).parts
        endings = (parts[start:] for start in range(len(parts)))  # the longest first
        fitting = next((by_ending[ending] for ending in endings if ending in by_ending), [])
        if len(fitting) > 1:
            fitting = [image for image in fitting if _split_of(image.relative_to(root)) == split] or fitting
        if len(fitting) > 1:
            raise InputError(
                f"{file}: its {photo.name} could be {first_few(fitting)}. Keep one, or put the folder in file_name."
            )
        found.append(photo._replace(file=fitting[0])) if fitting else absent.append(photo.name)
    if not found:
        raise NoImages(f"{root}: it has annotations, but none of their images, such as {absent[0]}.")
    if absent:
        raise InputError(f"{root}: these images of {file.name} are missing: {first_few(absent)}.")
    return labelled._replace(photos=found)


def _split_of(path: Path) -> str | None:
    words = re.findall(r"[a-z]+", path.as_posix().lower())
    spellings = {
        "train": "train",
        "training": "train",
        "test": "test",
        "val": "val",
        "valid": "val",
        "validation": "val",
    }
    return next((spellings[word] for word in reversed(words) if word in spellings), None)


def _json_files(root: Path) -> list[Path]:
    return [file for folder in walk(root) for file in images_in(folder, frozenset({".json"}))]


def _one(root: Path, files: Sequence[Path], what: str) -> Path | None:
    if len(files) > 1:
        raise InputError(f"{root}: several files could be its {what} annotations: {first_few(files)}. Keep one there.")
    return files[0] if files else None


def annotation_files(root: Path, nod: str | None = None) -> dict[str, Path | None]:
    """The files of train, val and test, by their names. A lone file that names no split is the test set."""
    files = _json_files(root)
    if nod is not None:
        stems = {file.stem.lower(): file for file in files}
        found = {split: stems.get(f"{NOD_SETS[nod]}_{split}") for split in ("train", "val", "test")}
        return found | {"test": stems.get(f"{NOD_SETS[nod]}_test_extreme_nonextreme", found["test"])}
    files = [file for file in files if file.name.lower().startswith("instances")] or files  # not COCO's captions
    by_split = {
        split: [own for own in files if _split_of(own.relative_to(root)) == split] for split in ("train", "val", "test")
    }
    if not any(by_split.values()):
        by_split["test"] = files
    return {split: _one(root, own, split) for split, own in by_split.items()}


def _has_annotations(file: Path) -> bool:
    return bool(read_json(file, ImageTruth[msgspec.Raw], "det", results=False).annotations)


def read_set(root: Path, nod: str | None = None, *, validation: bool = False) -> Splits[Photos | None]:
    """A set may have no training part. With `validation`, the test part is its val file, or None for want of one."""
    files = annotation_files(root, nod)
    if not (tested := files["test"] or files["val"]):
        example = f"{NOD_SETS[nod]}_test.json" if nod else "test.json or annotations/instances_val.json"
        raise InputError(f"{root}: found no annotations to test on, such as {example}.")
    if files["train"] and not _has_annotations(files["train"]):
        raise InputError(
            f"{files['train']}: it has no annotations to train on. Remove it to test ready detectors alone."
        )
    chosen = files["train"], (files["val"] if files["test"] else None) if validation else tested
    train, test = (with_images(read_annotations(file), root, file) if file else None for file in chosen)
    if (
        train
        and test
        and (train.names != test.names or [c.id for c in train.categories] != [c.id for c in test.categories])
    ):
        raise InputError(f"{chosen[0]} and {chosen[1]} list different categories.")
    if train and test and (both := {own.file for own in train.photos} & {own.file for own in test.photos}):
        raise InputError(f"{root}: these images are both trained and tested on: {first_few(sorted(map(str, both)))}.")
    return Splits(train, test)
