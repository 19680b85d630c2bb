"""Making photos from formats that have no ids for their images and classes, and often no sizes."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from bench.data.photos import Photo, Photos
from bench.media import headers
from bench.media.images import Size
from bench.runtime.files import first_few
from bench.runtime.progress import say
from bench.scoring.coco_json import Category, Id
from bench.scoring.metrics import BoxProtocol

type Rectangle = tuple[float, float, float, float]  # left, top, width and height, in pixels

_OVERHANG = 1.02  # a box may pass the image's edge by a little
_MOST_DIGITS = 18  # of a name that becomes an integer id


class LabelledObject(NamedTuple):
    """One object of an image."""

    label: int  # an index into the set's classes
    box: Rectangle
    is_crowd: bool = False
    is_difficult: bool = False
    outline: NDArray[np.float64] | None = None  # (points, 2): x and y in pixels


class Header(NamedTuple):
    """What an image file says of its size."""

    stored: Size
    orientation: int  # EXIF's number, where 1 is upright as stored

    @property
    def upright(self) -> Size:
        """Return the size after the EXIF rotation."""
        return self.stored[::-1] if self.orientation >= 5 else self.stored


def read_header(file: Path) -> Header:
    """Return an image's size and orientation, without decoding it."""
    with headers.opened(file) as image:
        return Header(headers.size_as_stored(image), headers.orientation_of(image))


def _holds(size: Size, boxes: Sequence[Rectangle]) -> bool:
    most_y, most_x = size[0] * _OVERHANG, size[1] * _OVERHANG
    return all(left + width <= most_x and top + height <= most_y for left, top, width, height in boxes)


def lie_upright(header: Header, boxes: Sequence[Rectangle]) -> bool | None:
    """Tell whether boxes in pixels fit only the image after its EXIF rotation, or only as stored. None if unclear."""
    fit_upright = _holds(header.upright, boxes)
    return None if fit_upright == _holds(header.stored, boxes) else fit_upright


def _area(labelled: LabelledObject) -> float:
    if labelled.outline is None:
        return labelled.box[2] * labelled.box[3]
    return cv2.contourArea(labelled.outline.astype(np.float32))


def photo_of(file: Path, size: Size, objects: Sequence[LabelledObject]) -> Photo:
    """Return an image with its objects. It gets its name and its id from `as_photos`."""
    difficult = [labelled.is_difficult for labelled in objects]
    outlines = [labelled.outline for labelled in objects]
    return Photo(
        name=file.name,
        file=file,
        id=0,
        size=size,
        boxes=np.array([labelled.box for labelled in objects], np.float64).reshape(-1, 4),
        labels=np.array([labelled.label for labelled in objects], np.int64),
        areas=np.array([_area(labelled) for labelled in objects], np.float64),
        crowd=np.array([labelled.is_crowd for labelled in objects], bool),
        extreme=None,
        difficult=np.array(difficult) if any(difficult) else None,
        outlines=outlines if any(outline is not None for outline in outlines) else None,
    )


def with_sizes(photos: Iterable[Photo]) -> list[Photo]:
    """Give each photo of the size (0, 0) the size of its image, in the orientation that holds its boxes.

    Where both orientations do, the boxes are taken to lie on the pixels as stored, and a notice names the image.
    """
    sized = []
    doubtful = []
    for photo in photos:
        if not all(photo.size):
            assert photo.file is not None
            header = read_header(photo.file)
            is_upright = header.orientation != 1 and lie_upright(header, photo.boxes.tolist())
            if is_upright is None and len(photo.boxes):
                doubtful.append(photo.file)
            photo = photo._replace(size=header.upright if is_upright else header.stored)
        sized.append(photo)
    if doubtful:
        say(
            "These images have an EXIF rotation, and their labels do not show whether they follow it. "
            f"They are read as stored: {first_few(doubtful)}."
        )
    return sized


def _id_of(stem: str) -> Id:
    return int(stem) if stem.isdecimal() and len(stem) <= _MOST_DIGITS else stem


def as_photos(photos: Sequence[Photo], classes: Sequence[str], protocol: BoxProtocol = "coco") -> Photos:
    """Return the photos in order, each named by its path below the folder that holds them all.

    As in ultralytics' results, classes are numbered from 1, and an image's id is its stem. Where two images share a
    stem, the ids are the names.
    """
    categories = [Category(number, name) for number, name in enumerate(classes, start=1)]
    paths = [os.path.abspath(str(photo.file)) for photo in photos]  # noqa: PTH100
    folders = {os.path.dirname(path) for path in paths}  # noqa: PTH120
    home = os.path.commonpath(list(folders)) if folders else ""
    names = [path.removeprefix(home).replace(os.sep, "/").lstrip("/") for path in paths]
    ids: Sequence[Id] = [_id_of(name.rpartition("/")[2].rpartition(".")[0]) for name in names]
    if len(set(ids)) < len(ids):
        ids = names
    named = [photo._replace(name=name, id=key) for photo, name, key in zip(photos, names, ids, strict=True)]
    return Photos(sorted(named, key=lambda photo: photo.name), categories, protocol=protocol)


def label_numbers(classes: Sequence[str]) -> Mapping[str, int]:
    """Return each class's label by its name in lower case."""
    return {name.lower(): label for label, name in enumerate(classes)}
