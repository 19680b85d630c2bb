"""Sets of boxes in COCO's format, COCO itself among them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path, PurePosixPath

import msgspec
import numpy as np

from bench.data.photos import Photo, Photos
from bench.data.readers.box_parts import Benchmark, Labels, read_splits
from bench.data.readers.layout import NoImages
from bench.data.readers.listing import SPLITS, folded, split_of
from bench.data.types import Splits
from bench.media.images import images_in
from bench.runtime.files import first_few, walk
from bench.scoring import boxes
from bench.scoring.coco_json import Category, ImageTruth, read_json
from darkbench_adapters.errors import InputError


def read_annotations(file: Path) -> Photos:
    """Return the images of one annotation file, sorted by name and without their files."""
    truth = boxes.read_truth(file)
    incomplete = [image.id for image in truth.images if not (image.file_name and image.height and image.width)]
    if incomplete:
        raise InputError(f"{file}: these images lack a file_name, a height or a width: {first_few(incomplete)}.")
    objects = truth.truths  # sorted by image
    starts = np.searchsorted(objects.unit, np.arange(len(truth.images) + 1))
    extreme = objects.slices.get("extreme")
    photos = []
    for image in sorted(truth.images, key=lambda image: str(image.file_name)):
        index = truth.image_index[image.id]
        rows = slice(starts[index], starts[index + 1])
        photo = Photo(
            name=str(image.file_name),
            file=None,
            id=image.id,
            size=(int(image.height or 0), int(image.width or 0)),
            boxes=truth.boxes[rows],
            labels=objects.label[rows],
            areas=objects.area[rows],
            crowd=objects.crowd[rows],
            extreme=None if extreme is None else extreme[rows],
            scene=image.scene_name,
        )
        photos.append(photo)
    if len({photo.name for photo in photos}) < len(photos):
        raise InputError(f"{file}: two images have the same file_name, so results could not be told apart.")
    return Photos(photos, _distinctly_named(truth))


def _distinctly_named(truth: boxes.BoxTruth) -> list[Category]:
    """Return the categories in order. Some exports repeat a class's name in an unused root; the class keeps it."""
    annotated = set(np.unique(truth.truths.label).tolist())
    labels_by_name = defaultdict(list)
    for category in truth.categories:
        labels_by_name[category.name].append(truth.class_index[category.id])
    names = list(truth.classes)
    for name, labels in labels_by_name.items():
        in_use = [label for label in labels if label in annotated] or [max(labels)]  # a root comes first
        if name and len(in_use) == 1:
            names[in_use[0]] = name
    return list(map(Category, truth.class_index, names, strict=True))


def _images_by_ending(root: Path) -> dict[tuple[str, ...], list[Path]]:
    """Return the images below `root` under each ending of their paths, from the file's name to the whole path."""
    by_ending = defaultdict(list)
    for folder in walk(root):
        for image in images_in(folder):
            parts = tuple(map(folded, (root.name, *image.parts[len(root.parts) :])))
            for start in range(len(parts)):
                by_ending[parts[start:]].append(image)
    return by_ending


def with_images(labelled: Photos, root: Path, file: Path) -> Photos:
    """Return the photos of the annotation file `file` with their files, found below `root` in any letter case.

    Of several images with one name, the one in the same split as the annotation file is taken.
    """
    by_ending = _images_by_ending(root)
    split = split_of(file.relative_to(root, walk_up=True))
    located = []
    missing = []
    for photo in labelled.photos:
        parts = PurePosixPath(folded(photo.name.replace("\\", "/"))).parts
        endings = (parts[start:] for start in range(len(parts)))  # the longest first
        candidates = next((by_ending[ending] for ending in endings if ending in by_ending), [])
        if len(candidates) > 1:
            candidates = [image for image in candidates if split_of(image.relative_to(root)) == split] or candidates
        if len(candidates) > 1:
            raise InputError(
                f"{file}: its {photo.name} could be {first_few(candidates)}. Keep one, or put the folder in file_name."
            )
        if candidates:
            located.append(photo._replace(file=candidates[0]))
        else:
            missing.append(photo.name)
    if not located:
        raise NoImages(f"{root}: it has annotations, but none of their images, such as {missing[0]}.")
    if missing:
        raise InputError(f"{root}: these images of {file.name} are missing: {first_few(missing)}.")
    return labelled._replace(photos=located)


def json_files(root: Path) -> list[Path]:
    """Return every JSON file below `root`."""
    return [file for folder in walk(root) for file in images_in(folder, frozenset({".json"}))]


def _only_file(root: Path, files: Sequence[Path], split: str) -> Path | None:
    if len(files) > 1:
        raise InputError(f"{root}: several files could be its {split} annotations: {first_few(files)}. Keep one there.")
    return files[0] if files else None


def annotation_files(root: Path) -> dict[str, Path | None]:
    """Return the annotation file of each split, by the files' names. A lone file that names none is the test set."""
    files = json_files(root)
    files = [file for file in files if file.name.lower().startswith("instances")] or files  # not COCO's captions
    by_split: dict[str, list[Path]] = {split: [] for split in SPLITS}
    for file in files:
        if split := split_of(file.relative_to(root)):
            by_split[split].append(file)
    if not any(by_split.values()):
        by_split["test"] = files
    return {split: _only_file(root, candidates, split) for split, candidates in by_split.items()}


def _has_annotations(file: Path) -> bool:
    return bool(read_json(file, ImageTruth[msgspec.Raw], "det", results=False).annotations)


def _labels(root: Path, file: Path) -> Labels:
    return Labels(read_annotations(file), partial(with_images, root=root, file=file), file)


def _benchmark(root: Path, files: Mapping[str, Path | None]) -> Benchmark:
    present = {split: file for split, file in files.items() if file}
    return Benchmark({split: partial(_labels, root, file) for split, file in present.items()}, coco_files=present)


def read_files(
    root: Path, files: Mapping[str, Path | None], example: str, *, validation: bool
) -> Splits[Photos | None]:
    """Return the images of the training and the test file. `example` names a test file, for when there is none."""
    train_file = files["train"]
    if train_file and not _has_annotations(train_file):
        raise InputError(f"{train_file}: it has no annotations to train on. Remove it to test ready detectors alone.")
    return read_splits(root, _benchmark(root, files).parts, example, validation=validation)


def open_set(root: Path) -> dict[str, Benchmark]:
    """Return the set in a folder, whose parts are its annotation files."""
    return {"coco": _benchmark(root, annotation_files(root))}


def read_set(root: Path, *, validation: bool = False) -> Splits[Photos | None]:
    """Return the training images, if any, and the test images. With `validation`, those are the val file's, if any."""
    example = "test.json or annotations/instances_val.json"
    return read_files(root, annotation_files(root), example, validation=validation)


def read_labels(root: Path, split: str) -> Labels | None:
    """Return the boxes of one split, or None if it has no annotation file."""
    file = annotation_files(root)[split]
    return None if file is None else _labels(root, file)
