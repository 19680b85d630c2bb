"""Images with boxes, and their form in COCO's files."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from bench.data.coverage import Coverage
from bench.data.types import Scene
from bench.media.footage import Footage
from bench.media.images import Size, with_short_side
from bench.scoring import coco_json
from bench.scoring.coco_json import Category, Id
from bench.scoring.metrics import BoxProtocol


class Photo(NamedTuple):
    """An image with the box of each object."""

    name: str  # its file_name
    file: Path | None  # None until the images are looked for
    id: Id
    size: Size
    boxes: NDArray[np.float64]  # (objects, 4): left, top, width and height, in full-size pixels
    labels: NDArray[np.int64]  # indices into the categories
    areas: NDArray[np.float64]
    crowd: NDArray[np.bool_]
    extreme: NDArray[np.bool_] | None  # which objects are extremely dark, where the annotations say
    scene: str | None = None  # shared by images that look alike, such as neighbouring frames
    difficult: NDArray[np.bool_] | None = None  # which objects VOC's mAP ignores, if any
    outlines: Sequence[NDArray[np.float64] | None] | None = None  # each object's polygon as (points, 2), if any has one
    slices: Mapping[str, str] | None = None  # the groups of images that it is scored in, such as {"light": "low"}
    is_turned: bool = False  # its boxes follow its EXIF rotation, even if that keeps its size

    @staticmethod
    def unlabelled(name: str, file: Path | None, number: int, size: Size) -> Photo:
        """Return a photo without objects, whose id is `number`."""
        return Photo(
            name, file, number, size, np.zeros((0, 4)), np.zeros(0, np.int64), np.zeros(0), np.zeros(0, bool), None
        )

    def footage(self, side: int | None = None) -> Footage:
        """Return the image as footage with a short side of `side`, decoded no larger than that needs."""
        assert self.file is not None
        size = with_short_side(self.size, side) if side else None
        # An image whose annotated size is its size as stored would not be turned.
        return Footage(self.name, (self.file,), size, annotated=None if self.is_turned else self.size)

    def with_objects(self, keep: NDArray[np.bool_]) -> Photo:
        """Return the photo with only the objects that `keep` marks."""
        return self._replace(
            boxes=self.boxes[keep],
            labels=self.labels[keep],
            areas=self.areas[keep],
            crowd=self.crowd[keep],
            extreme=None if self.extreme is None else self.extreme[keep],
            difficult=None if self.difficult is None else self.difficult[keep],
            outlines=None if self.outlines is None else list(compress(self.outlines, keep)),
        )


def _image_entry(photo: Photo) -> dict[str, object]:
    height, width = photo.size
    entry: dict[str, object] = {"id": photo.id, "file_name": photo.name, "height": height, "width": width}
    if photo.scene is not None:  # the scorer resamples by it, and it enters the fingerprint from here
        entry["scene"] = photo.scene
    if photo.slices:
        entry["slices"] = photo.slices
    return entry


class Photos(NamedTuple):
    """Images with boxes, and their classes."""

    photos: list[Photo]
    categories: list[Category]
    uncut: Sequence[Photo] = ()  # the whole set, where a scale may have left images out
    stream: Footage | None = None  # where set, the photos are this footage's frames in order, and have no files
    protocol: BoxProtocol = "coco"  # how the set's own papers score it

    @property
    def names(self) -> tuple[str, ...]:
        """Return the name of each class, or its id where it has none."""
        return tuple(category.name or str(category.id) for category in self.categories)

    @property
    def has_boxes(self) -> bool:
        """Tell whether any image has an object."""
        return any(len(photo.boxes) for photo in self.photos)

    def coverage(self, data: str, unit: str = "images") -> Coverage:
        """Return how much of the whole set these images are."""
        return Coverage(data, unit, len(self.photos), len(self.uncut or self.photos))

    def scenes(self) -> list[Scene]:
        """Return each image as footage, with its annotated size; or the stream, if there is one."""
        if self.stream is not None:
            return [Scene([self.stream], has_one_size=False)]
        return [Scene([photo.footage()], photo.size) for photo in self.photos]

    def truth_json(self, *, labelled: bool = True) -> bytes:
        """Return the labels as a COCO file. Unless `labelled`, it lists only the images and the classes."""
        images = [_image_entry(photo) for photo in self.photos]
        annotations = self._annotations() if labelled else ()
        numbered = [annotation | {"id": number} for number, annotation in enumerate(annotations, start=1)]
        document: dict[str, object] = {"images": images, "categories": self.categories, "annotations": numbered}
        if self.protocol != "coco":  # so that it enters the fingerprint
            document["info"] = {"protocol": self.protocol}
        return msgspec.json.encode(document)

    def _annotations(self) -> Iterator[dict[str, object]]:
        for photo in self.photos:
            for index, box in enumerate(photo.boxes):
                annotation: dict[str, object] = {
                    "image_id": photo.id,
                    "category_id": self.categories[photo.labels[index]].id,
                    "bbox": box.tolist(),
                    "area": float(photo.areas[index]),
                    "iscrowd": int(photo.crowd[index]),
                }
                if photo.extreme is not None:
                    annotation["isextreme"] = bool(photo.extreme[index])
                if photo.difficult is not None and photo.difficult[index]:
                    annotation["difficult"] = True
                if photo.outlines is not None and (outline := photo.outlines[index]) is not None:
                    annotation["segmentation"] = [outline.ravel().tolist()]
                yield annotation


def result_entries(
    photo: Photo, categories: Sequence[Category], found: Sequence[NDArray[np.generic]], seen: Size
) -> list[coco_json.PredictedBox]:
    """Return detections as COCO results, in full-size pixels and with their file's name.

    `found` holds the corners (objects, 4), the scores and the labels that a detector gave for an image of size `seen`.
    """
    height, width = photo.size
    y_scale, x_scale = np.divide(photo.size, seen).tolist()
    corners = found[0].astype(float) * [x_scale, y_scale, x_scale, y_scale]
    corners = np.clip(corners, 0, (width, height, width, height))
    boxes = np.column_stack([corners[:, :2], corners[:, 2:] - corners[:, :2]]).round(2).tolist()
    return [
        coco_json.PredictedBox(photo.id, categories[label].id, score, coco_json.Box(*box), photo.name)
        for box, score, label in zip(boxes, found[1].tolist(), found[2].tolist(), strict=True)
    ]
