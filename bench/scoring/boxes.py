"""COCO box files as a problem for the AP engine."""

from collections.abc import Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bench.scoring import coco_json as coco
from bench.scoring import placing
from bench.scoring.ap import GroundTruth, Predictions, Problem, truth_ranges
from bench.scoring.box_overlaps import box_overlaps
from bench.scoring.estimates import Floats
from bench.scoring.image_slices import slices_of
from bench.scoring.notes import box_notes
from bench.scoring.numbering import refuse_other_numbering
from bench.scoring.precision import Flags, Ints
from darkbench_adapters.errors import InputError

SIZE_LIMITS = (32.0**2, 96.0**2)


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


def _require_all(path: Path, entries: Sequence[Any], is_valid: Flags, cause: str) -> None:
    """Raise an InputError that names the first entry that is not valid."""
    if not is_valid.all():
        index = int(is_valid.argmin())
        raise InputError(f"{path}: image {entries[index].image_id}, box {index} (counting from 0): {cause}.")


def _column(entries: Sequence[Any], field: str) -> Floats:
    """Return one numeric field of every entry, with NaN for null."""
    return np.fromiter(map(attrgetter(field), entries), np.float64, len(entries))


def checked_boxes(path: Path, entries: Sequence[Any]) -> Floats:
    """Return the entries' boxes as (entries, 4). Refuse one that is not finite or has a negative side."""
    bboxes = list(map(attrgetter("bbox"), entries))
    columns = [_column(bboxes, field) for field in coco.Box.__struct_fields__]
    boxes = np.column_stack(columns)
    _require_all(path, entries, np.isfinite(sum(columns)), "a coordinate is NaN, infinite or null")
    has_size = (boxes[:, 2] >= 0) & (boxes[:, 3] >= 0)
    _require_all(path, entries, has_size, "its width or height is negative; a box is x, y, width, height")
    return boxes


def read_truth(path: Path, slice_by: Sequence[str] = ()) -> BoxTruth:
    """Read and check a COCO ground-truth file. `slice_by` names true/false fields of its annotations."""
    document, slices = coco.read_truth(path, coco.COCO, slice_by)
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
        truths, boxes[order], document.images, image_index, class_index, classes, document.categories, image_slices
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


def read_problem(truth: BoxTruth, results: Path) -> Problem:
    """Read a results file of boxes, and find their overlaps with the ground truth."""
    truths = truth.truths
    entries = coco.read_json(results, list[coco.PredictedBox], coco.COCO.name, results=True)
    file_names = {image.id: image.file_name for image in truth.images if image.file_name}
    unit = placing.units(results, entries, "image", "file_name", truth.image_index, file_names)
    label = placing.labels(results, entries, truth.categories, truth.class_index, truths.label)
    scores = _column(entries, "score")
    _require_all(results, entries, np.isfinite(scores), "its score is NaN, infinite or null")

    order = placing.order_by_unit(unit, label)
    boxes = checked_boxes(results, entries)[order]
    predictions = Predictions(unit[order], label[order], boxes[:, 2] * boxes[:, 3], scores[order])
    first, stop = truth_ranges(truths.unit, predictions.unit, len(truth.images))
    pairs = box_overlaps(boxes, truth.boxes, truths.crowd, first, stop)

    images = sorted(truth.images, key=lambda image: truth.image_index[image.id])
    sizes = _image_sizes(images)
    notes = placing.unlisted_notes(entries, label, truth.classes)
    notes += box_notes(boxes, sizes.take(predictions.unit, axis=1), truth.boxes, "predicted")
    notes += box_notes(truth.boxes, sizes.take(truths.unit, axis=1), boxes, "ground-truth")
    scenes = _scene_numbers(images)
    if scenes is not None:
        notes.append(f"Intervals leave out whole scenes, of which the images' `scene` gives {scenes.max() + 1:,}.")
    problem = Problem(
        len(images), truth.classes, truths, predictions, pairs, SIZE_LIMITS, notes, scenes, truth.image_slices
    )
    if entries and not (entries[0].file_name and images[0].file_name):  # so they were joined by id
        names = [image.file_name or f"image {image.id}" for image in images]
        refuse_other_numbering(problem, boxes, truth.boxes, names, results)
    return problem
