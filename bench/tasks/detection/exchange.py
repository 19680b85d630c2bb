"""The files of a detector that runs elsewhere: images out, and COCO or YOLO results in."""

import shutil
from collections import defaultdict
from pathlib import Path

from bench.data.photos import Photos
from bench.scoring import boxes, placing
from bench.scoring.coco_json import Id, Image, PredictedBox
from bench.tasks.exporting import write_frames
from bench.tasks.results import of_known_classes
from bench.tasks.task import Inference
from darkbench_adapters.errors import InputError


def export(test: Photos, inference: Inference, folder: Path) -> None:
    """Write copies of the images, and a COCO file without labels."""
    copies = [(folder / photo.name.replace("\\", "/")).resolve() for photo in test.photos]
    for photo, copy in zip(test.photos, copies, strict=True):
        if not copy.is_relative_to(folder.resolve()):
            raise InputError(f"The file name {photo.name} points outside its data set.")
    if test.stream is not None and test.stream.is_video:
        write_frames(test.stream, copies)
    else:
        for photo, copy in zip(test.photos, copies, strict=True):
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(str(photo.file), copy)
    (folder / "input.json").write_bytes(test.truth_json(labelled=False))


def read(file: Path, test: Photos, inference: Inference, from_command: bool) -> list[list[PredictedBox]]:
    """Return each test image's boxes, from a COCO file or a YOLO folder. It may cover images that the scale cuts."""
    every_photo = test.uncut or test.photos
    annotated = (test.categories[label].id for photo in every_photo for label in photo.labels)
    images = [Image(photo.id, photo.name, *photo.size) for photo in every_photo]
    entries = boxes.read_results(file, images, test.categories)
    boxes.checked_boxes(file, entries)
    entries = of_known_classes(file, entries, test.categories, annotated)
    index = {photo.id: place for place, photo in enumerate(every_photo)}
    names = {photo.id: photo.name for photo in every_photo}
    by_image: dict[Id, list[PredictedBox]] = defaultdict(list)
    for entry, place in zip(entries, placing.units(file, entries, "image", "file_name", index, names), strict=True):
        photo = every_photo[place]
        entry.image_id = photo.id
        # An entry without a name gets none, so that scoring can still tell a mix-up of ids.
        entry.file_name = photo.name if entry.file_name else None
        by_image[photo.id].append(entry)
    return [by_image[photo.id] for photo in test.photos]
