"""COCO files of masks on still images, as a problem for the AP engine."""

from collections.abc import Sequence
from itertools import batched
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bench.runtime.threads import in_parallel
from bench.scoring import boxes, yolo_results
from bench.scoring import coco_json as coco
from bench.scoring.ap import Predictions, Problem, starts_of, truth_ranges
from bench.scoring.mask_overlaps import MaskOverlaps, joined, mask_ious
from bench.scoring.notes import sample_best_predictions
from bench.scoring.precision import Flags, Ints
from bench.scoring.run_lengths import BadMask, Runs, read_runs
from darkbench_adapters.errors import InputError

_IMAGES_PER_THREAD = 64  # one image is too little work to hand over
_BOX_AREAS_NOTE = (
    "The results have boxes too, so a prediction's size is its box's, as in pycocotools. Scorers that first remove "
    "the boxes give other APs, APm and APl."
)


class MaskFile(NamedTuple):
    """The masks of a ground-truth or results file."""

    path: Path
    entries: Sequence[Any]  # in the order of the file
    order: Ints  # the indices of the entries that count, sorted by image
    starts: Ints  # where each image's entries start in that order, and where the last image's end


class MaskTruth(NamedTuple):
    """A COCO ground-truth file with masks."""

    labels: boxes.BoxTruth
    file: MaskFile


def read_truth(path: Path, slice_by: Sequence[str] = (), content: bytes | None = None) -> MaskTruth:
    """Read and check a COCO ground-truth file with masks. The arguments are those of `boxes.read_truth`."""
    document, slices = coco.read_truth(path, coco.COCO_MASKS, slice_by, content)
    annotations = document.annotations
    if not any(annotation.segmentation for annotation in annotations):
        raise InputError(f"{path}: no annotation has a segmentation. Score its boxes, without --masks.")
    for image in document.images:
        if not all(side and 0 < side <= coco.MAX_SIDE for side in (image.width, image.height)):
            raise InputError(f"{path}: image {image.id} needs a width and a height from 1 to {coco.MAX_SIDE:,}.")
    labels = boxes.checked_truth(path, document, slices)
    return MaskTruth(
        labels, MaskFile(path, annotations, labels.order, starts_of(labels.truths.unit, len(labels.images)))
    )


def _read_masks(file: MaskFile, unit: int, image: coco.Image) -> Runs:
    """Return the masks of one image, each as a track of one frame, or raise an InputError that names a bad one."""
    assert image.height and image.width
    indices = file.order[file.starts[unit] : file.starts[unit + 1]].tolist()
    try:
        tracks = [[file.entries[index].segmentation] for index in indices]
        return read_runs(tracks, 1, image.height, image.width, unit_name="image")
    except BadMask as error:
        place = f"image {image.file_name or image.id}, object {indices[error.track]} (counting from 0)"
        raise InputError(f"{file.path}: {place} {error.cause}.") from None


def _all_overlaps(truth: MaskTruth, predicted: MaskFile, predicted_label: Ints, any_class: Flags) -> MaskOverlaps:
    """Return the overlaps of the masks of all images."""
    truths = truth.labels.truths
    images = truth.labels.sorted_images()

    def image_overlaps(unit: int) -> MaskOverlaps:
        image = images[unit]
        true_rows = slice(*truth.file.starts[unit : unit + 2])
        predicted_rows = slice(*predicted.starts[unit : unit + 2])
        true_masks = _read_masks(truth.file, unit, image)
        predicted_masks = _read_masks(predicted, unit, image)
        counts, pair_truths, ious = mask_ious(
            predicted_masks,
            true_masks,
            predicted_label[predicted_rows],
            truths.label[true_rows],
            any_class[predicted_rows],
            image.height or 0,
            truths.crowd[true_rows],
        )
        true_areas = true_masks.areas[:, 0].astype(float)
        predicted_areas = predicted_masks.areas[:, 0].astype(float)
        return MaskOverlaps(counts, true_rows.start + pair_truths, ious, true_areas, predicted_areas)

    batches = batched(range(len(images)), _IMAGES_PER_THREAD, strict=False)
    return joined(in_parallel(lambda units: joined(map(image_overlaps, units)), batches))


def _read_results(truth: boxes.BoxTruth, results: Path, names: Sequence[str] | None) -> list[coco.PredictedMask]:
    if results.is_dir():
        return yolo_results.read_masks(results, truth.images, truth.categories, names)
    entries: list[coco.PredictedMask] = coco.read_json(results, list[coco.PredictedMask], coco.COCO.name, results=True)
    if entries and all(entry.segmentation is None for entry in entries):
        raise InputError(f"{results}: no result has a segmentation. Score its boxes, without --masks.")
    return entries


def _absent_notes(entries: Sequence[Any], kind: str) -> list[str]:
    absent = sum(not entry.segmentation for entry in entries)
    return [f"{absent:,} of {len(entries):,} {kind} have no segmentation, and so match nothing."] if absent else []


def read_problem(
    truth: MaskTruth, results: Path, names: Sequence[str] | None = None, *, all_classes: bool = False
) -> Problem:
    """Read the masks of a COCO results file or a YOLO folder, and find their overlaps with the ground truth.

    `names` are the classes of a YOLO model. With `all_classes`, overlaps are also found between classes.
    """
    labels = truth.labels
    units = len(labels.images)
    entries = _read_results(labels, results, names)
    placed = boxes.placed(labels, entries, results, names)
    truth_ranges(labels.truths.unit, placed.unit, units)  # refuses files that would take too long
    predicted = MaskFile(results, entries, placed.order, starts_of(placed.unit, units))
    any_class = sample_best_predictions(placed.unit, placed.score, units) | all_classes
    overlaps = _all_overlaps(truth, predicted, placed.label, any_class)

    notes = [*placed.notes, *_absent_notes(truth.file.entries, "objects"), *_absent_notes(entries, "predictions")]
    predicted_areas = overlaps.predicted_areas
    if entries and all(len(entry.bbox or ()) == 4 for entry in entries):
        predicted_areas = np.array([entry.bbox for entry in entries], float)[placed.order, 2:].prod(1)
        notes.append(_BOX_AREAS_NOTE)
    has_stated_area = np.array([annotation.area is not None for annotation in truth.file.entries])[labels.order]
    truths = labels.truths._replace(area=np.where(has_stated_area, labels.truths.area, overlaps.true_areas))
    predictions = Predictions(placed.unit, placed.label, predicted_areas, placed.score)
    return boxes.problem_of(labels._replace(truths=truths), predictions, overlaps.pairs(), notes)
