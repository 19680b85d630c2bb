"""Images with boxes, and their form in COCO's files."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from bench.data.coverage import Coverage
from bench.media.footage import Footage
from bench.media.images import Size, with_short_side
from bench.scoring import coco_json
from bench.scoring.coco_json import Category, Id


class Photo(NamedTuple):
    name: str  # its file_name
    file: Path | None  # None until the images are looked for
    id: Id
    size: Size
    boxes: NDArray[np.float64]  # (objects, 4): left, top, width and height, in full-size pixels
    labels: NDArray[np.int64]  # places among the categories
    areas: NDArray[np.float64]
    crowd: NDArray[np.bool_]
    extreme: NDArray[np.bool_] | None  # where the annotations say

    @staticmethod
    def unlabelled(name: str, file: Path | None, number: int, size: Size) -> Photo:
        return Photo(
            name, file, number, size, np.zeros((0, 4)), np.zeros(0, np.int64), np.zeros(0), np.zeros(0, bool), None
        )

    def footage(self, side: int | None = None) -> Footage:
        """At a short side of `side`, decoded no larger than that needs."""
        assert self.file is not None
        return Footage(self.name, (self.file,), with_short_side(self.size, side) if side else None, annotated=self.size)


class Photos(NamedTuple):
    photos: list[Photo]
    categories: list[Category]
    uncut: Sequence[Photo] = ()  # the whole set, where a scale may have left images out

    def coverage(self, data: str) -> Coverage:
        """Return how much of the whole set these images are."""
        return Coverage(data, "images", len(self.photos), len(self.uncut or self.photos))

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(category.name or str(category.id) for category in self.categories)

    def truth_json(self, *, labelled: bool = True) -> bytes:
        images = [
            {"id": own.id, "file_name": own.name, "height": own.size[0], "width": own.size[1]} for own in self.photos
        ]
        annotations = [
            {"image_id": own.id, "category_id": self.categories[own.labels[k]].id, "bbox": own.boxes[k].tolist()}
            | {"area": float(own.areas[k]), "iscrowd": int(own.crowd[k])}
            | ({} if own.extreme is None else {"isextreme": bool(own.extreme[k])})
            for own in self.photos
            for k in range(len(own.boxes) * labelled)
        ]
        numbered = [entry | {"id": number} for number, entry in enumerate(annotations, start=1)]
        return msgspec.json.encode({"images": images, "categories": self.categories, "annotations": numbered})


def result_entries(
    photo: Photo, categories: Sequence[Category], found: Sequence[NDArray[np.generic]], seen: Size
) -> list[coco_json.FoundBox]:
    """Boxes found at the size `seen`, in full-size pixels and with their file's name."""
    corners = np.clip(
        found[0].astype(float) * (np.divide(photo.size, seen)[::-1].tolist() * 2), 0, photo.size[::-1] * 2
    )
    sides = np.column_stack([corners[:, :2], corners[:, 2:] - corners[:, :2]]).round(2).tolist()
    return [
        coco_json.FoundBox(photo.id, categories[label].id, score, coco_json.Box(*box), photo.name)
        for box, score, label in zip(sides, found[1].tolist(), found[2].tolist(), strict=True)
    ]
