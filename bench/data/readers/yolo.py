"""YOLO's format: a YAML file that names the classes and the splits, and a text file of boxes or polygons an image."""

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np

from bench.data.photos import Photo
from bench.data.readers.box_parts import Benchmark, Labels
from bench.data.readers.label_files import Line, read_lines, read_yaml
from bench.data.readers.labelled_images import LabelledObject, as_photos, photo_of, read_header
from bench.data.readers.layout import child
from bench.data.readers.listing import Listing, folded, split_of
from bench.data.recognition import YOLO_SETTINGS_SUFFIXES, yolo_names_files, yolo_settings_files
from bench.media import images
from bench.media.images import Size
from bench.runtime.files import first_few
from bench.runtime.progress import say
from darkbench_adapters.errors import InputError

MAX_CLASSES = 100_000
_KEYS_OF_SPLIT = {"train": ("train",), "val": ("val", "validation", "valid"), "test": ("test",)}
_NULL = ("", "~", "null", "Null", "NULL", "None")  # the last is what Python writes into a template
_BOX_FIELDS = 5
_LEAST_POLYGON_FIELDS = 7
_MOST_OVERHANG = 0.5  # of the image's side; a coordinate in pixels lies far beyond it


class Sample(NamedTuple):
    """An image and its label file. One without a file has no objects."""

    image: Path
    label: Path | None


def _read_settings(file: Path) -> dict[str, Any]:
    document = read_yaml(file)
    if not isinstance(document, dict):
        raise InputError(f"{file}: expected the keys train, val and names of a YOLO data set.")
    return {key.lower(): value for key, value in document.items() if value not in _NULL}


def _names_in(file: Path, settings: Mapping[str, Any]) -> list[str]:
    names = settings.get("names")
    count = settings.get("nc")
    if count is not None and count not in map(str, range(1, MAX_CLASSES + 1)):
        raise InputError(f"{file}: nc must be a number of classes from 1 to {MAX_CLASSES:,}.")
    if names is None and count is not None:
        return [str(label) for label in range(int(count))]
    if isinstance(names, dict):
        if names.keys() != set(map(str, range(len(names)))):
            raise InputError(f"{file}: the classes of names must be numbered 0, 1, 2 and so on, without a gap.")
        names = [names[str(label)] for label in range(len(names))]
    if not (isinstance(names, list) and names and all(name and isinstance(name, str) for name in names)):
        raise InputError(f"{file}: expected names, as a list of classes or as a number and a name a line.")
    if count is not None and int(count) != len(names):
        raise InputError(f"{file}: nc is {count}, but names has {len(names)} classes.")
    return names


def class_names(file: Path) -> list[str]:
    """Return the classes of a YAML file, or of a text file with one name a line, in the order of their numbers."""
    if file.suffix.lower() in YOLO_SETTINGS_SUFFIXES:
        return _names_in(file, _read_settings(file))
    names = [line.text for line in read_lines(file)]
    if not names:
        raise InputError(f"{file}: it names no class.")
    return names


def _readings(entry: str, folders: Sequence[Path]) -> Iterator[Path]:
    """Yield the paths that an entry may mean: as it is written, and then with ever fewer of its leading folders."""
    # Roboflow writes `../train` for `train`, and a set that was moved keeps its old absolute paths.
    parts = PurePosixPath(os.path.expanduser(entry.replace("\\", "/"))).parts  # noqa: PTH111
    for start in range(len(parts) or 1):
        for folder in folders:
            yield folder.joinpath(*parts[start:])


def _located(entry: str, *folders: Path) -> Path | None:
    return next((path for path in _readings(entry, folders) if os.path.exists(path)), None)  # noqa: PTH110


def _split_entries(file: Path, settings: Mapping[str, Any]) -> dict[str, list[str]]:
    entries = {}
    for split, keys in _KEYS_OF_SPLIT.items():
        stated: Any = next((settings[key] for key in keys if key in settings), [])
        listed = stated if isinstance(stated, list) else [stated]
        if not all(isinstance(entry, str) for entry in listed):
            raise InputError(f"{file}: {split} must be a folder, a text file of images, or a list of those.")
        if listed:
            entries[split] = listed
    return entries


def _base_folders(file: Path, settings: Mapping[str, Any]) -> list[Path]:
    """Return the folders that the splits may start from, the likeliest first."""
    stated = settings.get("path", ".")
    if not isinstance(stated, str):
        raise InputError(f"{file}: path must be one folder.")
    # A relative `path` may start from the folder of all the trainer's sets, which is the one above.
    path = Path(os.path.expanduser(stated.replace("\\", "/")))  # noqa: PTH111
    above = [file.parent / ".." / path] if path.name else []
    return [file.parent / path, file.parent, *above]


def _images_of(place: Path, bases: Sequence[Path]) -> list[Path]:
    """Return the images below a folder, or those that a text file lists."""
    if place.is_dir():
        return Listing(place).files(images.SUFFIXES)
    listed = {line.text: _located(line.text, place.parent, *bases) for line in read_lines(place)}
    missing = [entry for entry, image in listed.items() if image is None]
    if missing:
        raise InputError(f"{place}: these images are missing: {first_few(missing)}.")
    return [image for image in listed.values() if image]


def _label_folder(image_folder: Path) -> Path:
    """Return the folder with `labels` for the last `images` in its path if there is one, or else the images' own."""
    parts = image_folder.absolute().parts
    for place in reversed(range(len(parts))):
        if parts[place].lower() == "images":
            labels = child(Path(*parts[:place]), "labels")
            if labels and (folder := labels.joinpath(*parts[place + 1 :])).is_dir():
                return folder
            break
    return image_folder


def with_labels(files: Sequence[Path], label_folder: Path | None = None) -> list[Sample]:
    """Return each image with its label file, from `label_folder` or else from where YOLO looks for it."""
    labels_by_folder: dict[Path, dict[str, Path]] = {}
    samples = []
    for image in files:
        folder = image.parent
        if folder not in labels_by_folder:
            labels = sorted((label_folder or _label_folder(folder)).glob("[!.]*.txt", case_sensitive=False), key=str)
            labels_by_folder[folder] = {folded(label.stem): label for label in labels}
            labels_by_folder[folder] |= {label.stem: label for label in labels}  # for names that differ in case alone
        by_stem = labels_by_folder[folder]
        label = by_stem.get(image.stem) or by_stem.get(folded(image.stem)) or by_stem.get(folded(image.name))
        samples.append(Sample(image, label))
    return samples


def _object(line: Line, values: Sequence[float], size: Size, classes: int) -> LabelledObject:
    label, *fractions = values
    if len(values) != _BOX_FIELDS and (len(values) < _LEAST_POLYGON_FIELDS or len(fractions) % 2):
        raise line.error(
            f"it has {len(values)} fields. A box has the class and 4 numbers, and a polygon the class and x y pairs. "
            "A file with confidences holds results, not labels"
        )
    if not (label.is_integer() and 0 <= label < classes):
        raise line.error(f"its class must be a whole number from 0 to {classes - 1}")
    if min(fractions) < -_MOST_OVERHANG or max(fractions) > 1 + _MOST_OVERHANG:
        raise line.error("its coordinates must be fractions of the image from 0 to 1, not pixels")
    height, width = size
    if len(values) == _BOX_FIELDS:
        x, y, across, down = fractions
        if across < 0 or down < 0:
            raise line.error("its width or height is negative")
        box = ((x - across / 2) * width, (y - down / 2) * height, across * width, down * height)
        return LabelledObject(int(label), box)
    outline = np.reshape(fractions, (-1, 2)) * (width, height)
    left, top = outline.min(0).tolist()
    right, bottom = outline.max(0).tolist()
    return LabelledObject(int(label), (left, top, right - left, bottom - top), outline=outline)


def read_photo(sample: Sample, classes: int, *, has_keypoints: bool = False) -> Photo:
    """Return an image with its objects, which lie on it after its EXIF rotation. A repeated line counts once."""
    header = read_header(sample.image)
    objects: dict[tuple[float, ...], LabelledObject] = {}
    for line in read_lines(sample.label) if sample.label else ():
        values = tuple(line.numbers(line.text.split()))
        objects[values] = _object(line, values[:_BOX_FIELDS] if has_keypoints else values, header.upright, classes)
    photo = photo_of(sample.image, header.upright, list(objects.values()))
    return photo._replace(is_turned=header.orientation != 1)


def _read_part(source: Path, samples: Sequence[Sample], classes: Sequence[str], has_keypoints: bool) -> Labels:
    photos = [read_photo(sample, len(classes), has_keypoints=has_keypoints) for sample in samples]
    return Labels(as_photos(photos, classes), source=source)


def _benchmark(
    source: Path, files: Mapping[str, Sequence[Path]], classes: Sequence[str], has_keypoints: bool = False
) -> Benchmark:
    samples = {split: with_labels(listed) for split, listed in files.items()}
    if samples.get("train") and samples["train"] == samples.get("val"):
        del samples["train"]  # YOLO needs both keys, so a set without a split names one folder twice
    labelled = {split: part for split, part in samples.items() if any(sample.label for sample in part)}
    if not labelled:
        raise InputError(f"{source}: found no image with a label file, such as images/a.jpg with labels/a.txt.")
    for split in sorted(samples.keys() - labelled.keys()):
        say(f"{source}: its {split} part has no images with label files, and is left out.")
    return Benchmark(
        {split: partial(_read_part, source, part, classes, has_keypoints) for split, part in labelled.items()}
    )


def _from_settings(file: Path) -> Benchmark:
    settings = _read_settings(file)
    classes = _names_in(file, settings)
    bases = _base_folders(file, settings)
    files = {}
    for split, entries in _split_entries(file, settings).items():
        places = {entry: _located(entry, *bases) for entry in entries}
        missing = [entry for entry, place in places.items() if place is None]
        # Exports name a test folder that they lack, and a set that is only scored needs no training images.
        if missing and (split == "val" or len(missing) < len(places)):
            raise InputError(f"{file}: its {split} part {first_few(missing)} is missing.")
        if missing:
            continue
        for entry, place in places.items():
            if not os.path.normpath(str(place)).endswith(os.path.normpath(entry).lstrip("./~")):
                say(f"{file}: {entry} is missing, so {place} is its {split} part.")
        listed = [image for place in places.values() if place for image in _images_of(place, bases)]
        files[split] = list(map(Path, dict.fromkeys(map(os.path.abspath, listed))))
    return _benchmark(file, files, classes, "kpt_shape" in settings)


def _from_folders(listing: Listing) -> Benchmark:
    """Read a set without a YAML file. Its folders name the splits; where none does, it is a test set."""
    root = listing.root
    names_files = yolo_names_files(listing)
    if not names_files:
        raise InputError(f"{root}: found no names of its classes. Add a data.yaml, or a classes.txt with one a line.")
    classes = class_names(names_files[0])
    for other in names_files[1:]:
        if class_names(other) != classes:
            raise InputError(f"{names_files[0]} and {other} list different classes.")
    files: dict[str, list[Path]] = {}
    unsplit: list[Path] = []
    for folder in listing.folders:
        if pictures := list(listing.files_in(folder, images.SUFFIXES)):
            split = split_of(folder.relative_to(root))
            (files.setdefault(split, []) if split else unsplit).extend(pictures)
    return _benchmark(root, files or {"test": unsplit}, classes)


def open_set(root: Path) -> dict[str, Benchmark]:
    """Return the set of a YAML file, or of a folder with or without one. Its `download` key is never run."""
    if root.is_file():
        return {"yolo": _from_settings(root)}
    listing = Listing(root)
    files = yolo_settings_files(listing)
    files = [file for file in files if file.stem.lower() in ("data", "dataset")] or files
    if len(files) > 1:
        raise InputError(f"{root}: several files could describe it: {first_few(files)}. Name one of them instead.")
    return {"yolo": _from_settings(files[0]) if files else _from_folders(listing)}
