"""A detector's boxes on a user's footage, as a COCO results file and an overlay."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec

from bench.data.checking import checked_footage
from bench.data.photos import Photo, Photos
from bench.media import images
from bench.media.footage import Footage
from bench.scoring.coco_json import Category, PredictedBox
from bench.stages.run import Run
from bench.tasks.drawing import Mark, colour_of, require_folder_name, write_overlay
from bench.tasks.results import RESULTS
from bench.tasks.task import FootageJob

_BOXES_KEPT = 100  # of each frame, as in COCO's protocol
_SIDEWAYS = (5, 6, 7, 8)  # the EXIF orientations that swap width and height


def _upright_size(file: Path) -> images.Size:
    height, width = images.stored_size(file)
    return (width, height) if images.exif_orientation(file) in _SIDEWAYS else (height, width)


def unlabelled(footage: Footage, categories: list[Category]) -> Photos:
    """Return the footage as a test set with one image for each frame."""
    if footage.is_video:
        size = next(footage.frames()).shape[:2]
        photos = [Photo.unlabelled(footage.frame_name(index), None, index + 1, size) for index in range(footage.length)]
    else:
        numbered = enumerate(footage.files, start=1)
        photos = [Photo.unlabelled(file.name, file, number, _upright_size(file)) for number, file in numbered]
    return Photos(photos, categories, stream=footage)


def check(run: Run, job: FootageJob) -> None:
    """Refuse an output that is no folder, damaged frames, and two frames that would become one overlay."""
    require_folder_name(job.output)
    job.footage.by_stem()
    checked_footage(run.cache, job.footage.files[0].name, [job.footage])


def draw(job: FootageJob, test: Photos, outputs: Iterable[list[PredictedBox]], folder: Path) -> dict[str, Any]:
    """Write the boxes, the list of images and the overlay, and return what was found."""
    label_of = {category.id: label for label, category in enumerate(test.categories)}
    kept = [sorted(boxes, key=lambda box: -(box.score or 0))[: job.keep or _BOXES_KEPT] for boxes in outputs]
    every_box = [box for boxes in kept for box in boxes]
    for box in every_box:  # the user's own labels may have other ids
        box.category_name = test.categories[label_of[box.category_id]].name

    def is_shown(box: PredictedBox) -> bool:
        return (box.score or 0) >= job.least_score

    def mark(box: PredictedBox) -> Mark:
        labels = [f"{box.category_name} {box.score:.0%}", f"{box.score:.0%}"]
        return Mark(msgspec.structs.astuple(box.bbox), labels, colour_of(label_of[box.category_id]))

    folder.mkdir()
    (folder / RESULTS).write_bytes(msgspec.json.encode(every_box))
    (folder / "images.json").write_bytes(test.truth_json())
    target = folder / ("overlay.mp4" if job.footage.is_video else "overlay")
    write_overlay(job.footage, lambda index: list(map(mark, filter(is_shown, kept[index]))), job.least_score, target)
    drawn = Counter(box.category_name for box in every_box if is_shown(box))
    return {"boxes": len(every_box), "drawn": dict(drawn.most_common())}
