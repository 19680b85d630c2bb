"""COCO box files as a problem for the AP engine."""

from collections.abc import Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bench.scoring import coco_json as coco
from bench.scoring import placing
from bench.scoring.ap import Guesses, Problem, Truths, truth_ranges
from bench.scoring.box_overlaps import box_overlaps
from bench.scoring.estimates import Floats
from bench.scoring.notes import box_notes
from bench.scoring.numbering import refuse_other_numbering
from bench.scoring.precision import Flags, Ints
from darkbench_adapters.errors import InputError

SIZE_LIMITS = (32.0**2, 96.0**2)


class BoxTruth(NamedTuple):
    truths: Truths
    boxes: Floats
    images: list[coco.Image]
    image_index: dict[coco.Id, int]
    class_index: dict[coco.Id, int]
    classes: list[str]
    categories: list[coco.Category]


def _require(path: Path, entries: Sequence[Any], good: Flags, cause: str) -> None:
    if not good.all():
        entry = int(good.argmin())
        raise InputError(f"{path}: image {entries[entry].image_id}, box {entry} (counting from 0): {cause}.")


def checked_boxes(path: Path, entries: Sequence[Any]) -> Floats:
    listed = list(map(attrgetter("bbox"), entries))
    sides = [np.fromiter(map(attrgetter(side), listed), np.float64, len(listed)) for side in coco.Box.__struct_fields__]
    boxes = np.column_stack(sides)
    _require(path, entries, np.isfinite(sum(sides)), "a coordinate is NaN, infinite or null")
    positive = (boxes[:, 2] >= 0) & (boxes[:, 3] >= 0)
    _require(path, entries, positive, "its width or height is negative; a box is x, y, width, height")
    return boxes


def read_truth(path: Path, slice_by: Sequence[str] = ()) -> BoxTruth:
    truth, flags = coco.read_truth(path, "det", slice_by)
    entries = truth.annotations
    images = coco.index_by_id(path, truth.images, "image")
    classes = coco.index_by_id(path, truth.categories, "category")
    unit, label = coco.places(path, entries, "image", images), coco.places(path, entries, "category", classes)
    order, boxes = np.argsort(unit, kind="stable"), checked_boxes(path, entries)
    stated = np.array([entry.area for entry in entries], np.float64)
    area = np.where(np.isnan(stated), boxes[:, 2] * boxes[:, 3], stated)
    crowd = np.array([bool(entry.iscrowd) for entry in entries])
    slices = {name: members[order] for name, members in flags.items()}
    truths = Truths(unit[order], label[order], area[order], crowd[order], slices)
    names = coco.class_names(truth.categories, classes)
    return BoxTruth(truths, boxes[order], truth.images, images, classes, names, truth.categories)


def units_of(
    images: Sequence[coco.Image], index: dict[coco.Id, int], path: Path, found: Sequence[coco.FoundBox]
) -> Ints:
    """Return each box's image as its place in the index: by `file_name` where both sides have it, else by id."""
    names = {image.id: image.file_name for image in images if image.file_name}
    return placing.units(path, found, "image", "file_name", index, names)


def read_problem(truth: BoxTruth, results: Path) -> Problem:
    """Read a results file of boxes, and find their overlaps with the ground truth."""
    found = coco.read_json(results, list[coco.FoundBox], "det", results=True)
    unit = units_of(truth.images, truth.image_index, results, found)
    label = placing.labels(results, found, truth.categories, truth.class_index, truth.truths.label)
    scores = np.fromiter(map(attrgetter("score"), found), np.float64, len(found))
    _require(results, found, np.isfinite(scores), "its score is NaN, infinite or null")
    order = np.argsort(unit, kind="stable")
    order = order[label[order] != placing.UNLISTED]
    notes = placing.unlisted_notes(found, label, truth.classes)
    boxes, units = checked_boxes(results, found)[order], len(truth.images)
    guesses = Guesses(unit[order], label[order], boxes[:, 2] * boxes[:, 3], scores[order])
    truths = truth.truths
    pairs = box_overlaps(boxes, truth.boxes, truths.crowd, *truth_ranges(truths.unit, guesses.unit, units))
    images = sorted(truth.images, key=lambda image: truth.image_index[image.id])
    sizes = np.array([[image.width or np.nan for image in images], [image.height or np.nan for image in images]], float)
    notes += box_notes(boxes, sizes.take(guesses.unit, axis=1), truth.boxes, "predicted")
    notes += box_notes(truth.boxes, sizes.take(truths.unit, axis=1), boxes, "ground-truth")
    problem = Problem(units, truth.classes, truths, guesses, pairs, SIZE_LIMITS, notes)
    if found and not (found[0].file_name and images[0].file_name):
        names = [image.file_name or f"image {image.id}" for image in images]
        refuse_other_numbering(problem, boxes, truth.boxes, names, results)
    return problem
