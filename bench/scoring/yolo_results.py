"""A folder of YOLO text files with confidences, read as the entries of a COCO results file.

A file is named for its image. A line holds the class's number, a box or a polygon in fractions of the image, and the
confidence.
"""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from bench.runtime.files import entries, first_few, read_bytes, walk
from bench.scoring import joining
from bench.scoring.coco_json import Box, Category, Id, Image, PredictedBox, PredictedMask
from darkbench_adapters.errors import InputError

MAX_BYTES = 256 << 20
_CLASS_LIST = "classes.txt"
_BOX_FIELDS = 6
_MAX_OVERSHOOT = 1.0  # of the image's side; a number further out is in pixels


class _Detection(NamedTuple):
    """One line of a file."""

    image: Image
    category_id: Id
    category_name: str | None
    score: float
    coordinates: list[float]  # in pixels, x and y in turn: a box's centre and size, or a polygon's points
    is_polygon: bool


def _files_with_images(folder: Path, images: Sequence[Image]) -> list[tuple[Path, Image]]:
    """Return each text file below the folder, with the image that it is named for."""
    paths = (path for inner in walk(folder) for path in entries(inner))
    files = [path for path in paths if path.suffix.lower() == ".txt" and path.name.lower() != _CLASS_LIST]
    if not files:
        raise InputError(f"{folder}: it holds no .txt files. Give a folder of YOLO results, or a COCO results file.")
    names = [file.relative_to(folder).with_suffix("").as_posix() for file in files]
    places = joining.join(names, [image.file_name or str(image.id) for image in images], folder)
    first_files: dict[int, Path] = {}
    for file, place in zip(files, places, strict=True):
        if first_files.setdefault(place, file) != file:
            raise InputError(f"{first_files[place]} and {file.name} are named for the same image; keep one.")
    return [(file, images[place]) for file, place in zip(files, places, strict=True)]


def _numbers(fields: Sequence[str], has_polygons: bool) -> list[float]:
    """Return a line's fields as numbers, or raise a ValueError that says what is wrong with them."""
    try:
        numbers = list(map(float, fields))
    except ValueError:
        raise ValueError("it must hold only numbers, with spaces between them and points for decimals") from None
    if len(numbers) % 2 or (not has_polygons and len(numbers) != _BOX_FIELDS):
        raise ValueError(
            f"it has {len(numbers)} fields, but a result is the class, then x, y, width and height or a polygon's "
            "points, then the confidence, which YOLO writes only with save_conf"
        )
    if not math.isfinite(sum(numbers)):
        raise ValueError("a number is NaN or infinite")
    label, *coordinates, score = numbers
    if label < 0 or not label.is_integer():
        raise ValueError(f"its class {fields[0]} is not a whole number from 0")
    if coordinates and not -_MAX_OVERSHOOT <= min(coordinates) <= max(coordinates) <= 1 + _MAX_OVERSHOOT:
        raise ValueError("its coordinates must be fractions of the image's width and height, not pixels")
    if not has_polygons and min(coordinates[2:]) < 0:
        raise ValueError("its width or height is negative")
    if not 0 <= score <= 1:
        raise ValueError(f"its last field, {fields[-1]}, is not a confidence from 0 to 1")
    return numbers


def _class_of(label: int, categories: Sequence[Category], names: Sequence[str] | None) -> tuple[Id, str | None]:
    """Return the id and the name of the class with this number. A name counts for more than the id."""
    if names is not None:
        if label >= len(names):
            raise ValueError(f"its class is {label}, but the model's {len(names)} class names count from 0")
        return label, names[label]
    if label >= len(categories):
        raise ValueError(
            f"its class is {label}, but the ground truth's {len(categories)} classes count from 0. "
            "If the model has other classes, give their names with --names"
        )
    return categories[label].id, None


def _detections(
    file: Path, image: Image, categories: Sequence[Category], names: Sequence[str] | None
) -> Iterator[_Detection]:
    text = read_bytes(file, MAX_BYTES).decode("utf-8-sig", errors="replace")
    lines = [line.split() for line in text.splitlines()]
    has_polygons = any(len(fields) > _BOX_FIELDS for fields in lines)
    if not (image.width and image.height):
        raise InputError(f"{file}: the ground truth does not give the width and height of its image.")
    sides = (image.width, image.height)
    for number, fields in enumerate(lines, start=1):
        if not fields:
            continue
        try:
            label, *fractions, score = _numbers(fields, has_polygons)
            category_id, name = _class_of(int(label), categories, names)
        except ValueError as error:
            raise InputError(f"{file}, line {number}: {error}.") from None
        coordinates = [fraction * sides[index % 2] for index, fraction in enumerate(fractions)]
        yield _Detection(image, category_id, name, score, coordinates, has_polygons)


def _box(detection: _Detection) -> Box:
    """Return a detection's box, which for a polygon is its extent."""
    if not detection.is_polygon:
        x, y, width, height = detection.coordinates
        return Box(x - width / 2, y - height / 2, width, height)
    xs = detection.coordinates[0::2] or [0.0]
    ys = detection.coordinates[1::2] or [0.0]
    return Box(min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys))


def read_boxes(
    folder: Path, images: Sequence[Image], categories: Sequence[Category], names: Sequence[str] | None = None
) -> list[PredictedBox]:
    """Return a folder's results as boxes. Class numbers count along the model's `names`, or else the `categories`."""
    return [
        PredictedBox(image.id, found.category_id, found.score, _box(found), image.file_name, found.category_name)
        for file, image in _files_with_images(folder, images)
        for found in _detections(file, image, categories, names)
    ]


def read_masks(
    folder: Path, images: Sequence[Image], categories: Sequence[Category], names: Sequence[str] | None = None
) -> list[PredictedMask]:
    """Return a folder's results as masks. The arguments are those of `read_boxes`."""
    masks = []
    for file, image in _files_with_images(folder, images):
        for found in _detections(file, image, categories, names):
            if not found.is_polygon:
                raise InputError(f"{file}: it holds boxes, not polygons. Score it without --masks.")
            polygons = [found.coordinates]
            masks.append(
                PredictedMask(image.id, found.category_id, found.score, polygons, image.file_name, found.category_name)
            )
    return masks


def numbering_notes(categories: Sequence[Category], names: Sequence[str] | None) -> list[str]:
    """Return a note on what the class numbers were taken to mean, unless the model's names were given."""
    if names is not None:
        return []
    meanings = first_few(f"{label} {category.name or category.id}" for label, category in enumerate(categories))
    return [f"Class numbers were read as the ground truth's: {meanings}. If the model's differ, give --names."]
