"""COCO box files as a problem for the AP engine."""

from collections.abc import Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from bench.scoring import coco_json as coco
from bench.scoring import placing, yolo_results
from bench.scoring.ap import GroundTruth, Pairs, Predictions, Problem, truth_ranges
from bench.scoring.box_overlaps import box_overlaps
from bench.scoring.estimates import Floats
from bench.scoring.image_slices import slices_of
from bench.scoring.notes import box_notes
from bench.scoring.numbering import refuse_other_numbering
from bench.scoring.precision import Flags, Ints
from darkbench_adapters.errors import InputError

SIZE_LIMITS = (32.0**2, 96.0**2)
_PACKED_BOX = np.dtype([("tag", "u1"), ("fields", [("tag", "u1"), ("value", ">f8")], 4)])


class BoxTruth(NamedTuple):
    """A COCO ground-truth file, with its objects sorted by image."""

    truths: GroundTruth
    boxes: Floats  # (objects, 4): x, y, width, height
    images: list[coco.Image]
    image_index: dict[coco.Id, int]
    class_index: dict[coco.Id, int]
    classes: list[str]
    categories: list[coco.Category]
    image_slices: dict[str, Ints]  # the places of each slice's images
    order: Ints  # each object's index among the file's annotations

    def sorted_images(self) -> list[coco.Image]:
        """Return the images in the order of their places."""
        return sorted(self.images, key=lambda image: self.image_index[image.id])


class Placed(NamedTuple):
    """The entries of a results file whose class the ground truth lists, sorted by image."""

    order: Ints  # their indices in the file
    unit: Ints
    label: Ints
    score: Floats
    notes: list[str]


def _require_all(path: Path, entries: Sequence[Any], is_valid: Flags, cause: str) -> None:
    """Raise an InputError that names the first entry that is not valid."""
    if not is_valid.all():
        index = int(is_valid.argmin())
        raise InputError(f"{path}: image {entries[index].image_id}, box {index} (counting from 0): {cause}.")


def _column(entries: Sequence[Any], field: str) -> Floats:
    """Return one numeric field of every entry, with NaN for null."""
    return np.fromiter(map(attrgetter(field), entries), np.float64, len(entries))


def _as_array(boxes: list[coco.Box]) -> Floats:
    """Return boxes as (boxes, 4), with NaN for null."""
    # MessagePack lays boxes of floats out at a fixed stride, four times as fast as Python can visit their fields.
    packed = msgspec.msgpack.encode(boxes)
    header = len(packed) - len(boxes) * _PACKED_BOX.itemsize
    if header == len(msgspec.msgpack.encode([None] * len(boxes))) - len(boxes):
        return np.frombuffer(packed, _PACKED_BOX, offset=header)["fields"]["value"].astype(np.float64)
    return np.array(list(map(msgspec.structs.astuple, boxes)), np.float64)


def checked_boxes(path: Path, entries: Sequence[Any]) -> Floats:
    """Return the entries' boxes as (entries, 4). Refuse one that is not finite or has a negative side."""
    boxes = _as_array([entry.bbox for entry in entries])
    _require_all(path, entries, np.isfinite(sum(boxes.T)), "a coordinate is NaN, infinite or null")
    has_size = (boxes[:, 2] >= 0) & (boxes[:, 3] >= 0)
    _require_all(path, entries, has_size, "its width or height is negative; a box is x, y, width, height")
    return boxes


def read_truth(path: Path, slice_by: Sequence[str] = (), content: bytes | None = None) -> BoxTruth:
    """Read and check a COCO ground-truth file, or its `content`. `slice_by` names true/false fields of annotations."""
    return checked_truth(path, *coco.read_truth(path, coco.COCO, slice_by, content))


def checked_truth(path: Path, document: Any, slices: dict[str, Flags]) -> BoxTruth:
    """Check a ground-truth file as `coco_json.read_truth` returns it, and sort its objects by image."""
    annotations = document.annotations
    image_index = coco.index_by_id(path, document.images, "image")
    class_index = coco.index_by_id(path, document.categories, "category")
    unit = coco.places(path, annotations, "image", image_index)
    label = coco.places(path, annotations, "category", class_index)
    boxes = checked_boxes(path, annotations)
    stated_area = np.array([annotation.area for annotation in annotations], np.float64)
    area = np.where(np.isnan(stated_area), boxes[:, 2] * boxes[:, 3], stated_area)
    crowd = np.array([bool(annotation.iscrowd) for annotation in annotations])
    difficult = np.array([annotation.difficult in (1, "1") for annotation in annotations])

    order = np.argsort(unit, kind="stable")
    slices = {name: members[order] for name, members in slices.items()}
    truths = GroundTruth(unit[order], label[order], area[order], crowd[order], slices, difficult[order])
    classes = coco.class_names(document.categories, class_index)
    image_slices = slices_of(path, sorted(document.images, key=lambda image: image_index[image.id]))
    return BoxTruth(
        truths,
        boxes[order],
        document.images,
        image_index,
        class_index,
        classes,
        document.categories,
        image_slices,
        order,
    )


def _image_sizes(images: Sequence[coco.Image]) -> Floats:
    """Return the widths and heights as (2, images), with NaN where one is not stated."""
    widths = [image.width or np.nan for image in images]
    heights = [image.height or np.nan for image in images]
    return np.array([widths, heights], float)


def _scene_numbers(images: Sequence[coco.Image]) -> Ints | None:
    """Return each image's scene as a number from 0, or None if no image names one. One without is a scene by itself."""
    names = [image.scene_name for image in images]
    if not any(names):
        return None
    numbers: dict[str | int, int] = {}
    return np.array([numbers.setdefault(name or place, len(numbers)) for place, name in enumerate(names)])


def placed(truth: BoxTruth, entries: Sequence[Any], results: Path, names: Sequence[str] | None) -> Placed:
    """Return on which image each entry of a results file lies, of which class it is, and its score."""
    file_names = {image.id: image.file_name for image in truth.images if image.file_name}
    unit = placing.units(results, entries, "image", "file_name", truth.image_index, file_names)
    label = placing.labels(results, entries, truth.categories, truth.class_index, truth.truths.label)
    scores = _column(entries, "score")
    _require_all(results, entries, np.isfinite(scores), "its score is NaN, infinite or null")
    notes = placing.unlisted_notes(entries, label, truth.classes)
    if results.is_dir():
        notes += yolo_results.numbering_notes(truth.categories, names)
    order = placing.order_by_unit(unit, label)
    return Placed(order, unit[order], label[order], scores[order], notes)


def problem_of(truth: BoxTruth, predictions: Predictions, pairs: Pairs, notes: Sequence[str]) -> Problem:
    """Return the problem of some predictions on still images, with the scenes and slices that the truth names."""
    scenes = _scene_numbers(truth.sorted_images())
    if scenes is not None:
        notes = [*notes, f"Intervals leave out whole scenes, of which the images' `scene` gives {scenes.max() + 1:,}."]
    units = len(truth.images)
    return Problem(
        units, truth.classes, truth.truths, predictions, pairs, SIZE_LIMITS, notes, scenes, truth.image_slices
    )


def read_results(
    results: Path, images: Sequence[coco.Image], categories: Sequence[coco.Category], names: Sequence[str] | None = None
) -> list[coco.PredictedBox]:
    """Return the boxes of a COCO results file, or of a folder of YOLO files. `names` are a YOLO model's classes."""
    if results.is_dir():
        return yolo_results.read_boxes(results, images, categories, names)
    entries: list[coco.PredictedBox] = coco.read_json(results, list[coco.PredictedBox], coco.COCO.name, results=True)
    return entries


def read_problem(truth: BoxTruth, results: Path, names: Sequence[str] | None = None) -> Problem:
    """Read results as `read_results` does, and find their overlaps with the ground truth."""
    truths = truth.truths
    entries = read_results(results, truth.images, truth.categories, names)
    order, unit, label, scores, notes = placed(truth, entries, results, names)
    boxes = checked_boxes(results, entries).take(order, axis=0)
    predictions = Predictions(unit, label, boxes[:, 2] * boxes[:, 3], scores)
    first, stop = truth_ranges(truths.unit, unit, len(truth.images))
    pairs = box_overlaps(boxes, truth.boxes, truths.crowd, first, stop)

    images = truth.sorted_images()
    sizes = _image_sizes(images)
    notes += box_notes(boxes, sizes.take(unit, axis=1), truth.boxes, "predicted")
    notes += box_notes(truth.boxes, sizes.take(truths.unit, axis=1), boxes, "ground-truth")
    problem = problem_of(truth, predictions, pairs, notes)
    if entries and not (entries[0].file_name and images[0].file_name):  # so they were joined by id
        image_names = [image.file_name or f"image {image.id}" for image in images]
        refuse_other_numbering(problem, boxes, truth.boxes, image_names, results)
    return problem
