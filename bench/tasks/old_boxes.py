"""A detector's boxes in each frame, as a COCO results file and an overlay."""

from collections import Counter, defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec

from bench.data.box_sets import box_data
from bench.data.checking import checked_footage
from bench.data.photos import Photo, Photos, result_entries
from bench.runtime import methods
from bench.runtime.files import atomic_write
from bench.runtime.progress import track
from bench.scoring.coco_json import Category, FoundBox
from bench.stages.run import Run
from bench.tasks import old_detect, old_exchange
from bench.tasks.drawing import QUALITY, colour_of, draw_box
from bench.tasks.old_job import Job
from bench.training.models import TrainedModel
from darkbench_adapters.detection.recipes import VARIANTS
from darkbench_adapters.errors import InputError, unknown
from darkbench_adapters.plugins.external import Command
from darkbench_adapters.protocols import Frame


def _model(run: Run, job: Job) -> tuple[TrainedModel[Any], list[Category]]:
    (name, _, variant), guest = job.name.partition("+"), methods.guest(job.name)
    if not guest and not variant and (ready := old_detect.off_the_shelf(run, name, job.classes)):
        own = [label.lower() for label in ready.model.detector.own_classes()]
        if strangers := [label for label in job.classes if label.lower() not in own]:
            raise unknown("class", strangers[0], own)
        ids = [own.index(label.lower()) for label in job.classes] or range(len(own))
        return ready, [Category(*entry) for entry in zip(ids, ready.model.class_names(), strict=True)]
    if guest and not guest.trains and job.classes:
        return TrainedModel(job.name, guest.model(job.classes), None), job.categories
    data = box_data(run)[0]
    if guest:
        return old_detect.guest_detector(run, guest, data), data.test.value.categories
    if variant and variant not in VARIANTS:
        raise unknown("variant", variant, VARIANTS)
    if data.train is None:
        raise InputError(f"{name} must be trained, but {data.name} has no training part.")
    return old_detect.fine_tuned(run, data, variant or "fine-tuned", name), data.test.value.categories


def _photo(job: Job, index: int, frame: Frame) -> Photo:
    name = job.footage.frame_name(index) if job.footage.is_video else job.footage.files[index].name
    return Photo.unlabelled(name, None, index + 1, frame.shape[:2])


def _detected(
    run: Run, job: Job, model: TrainedModel[Any], categories: list[Category]
) -> tuple[list[Photo], list[FoundBox]]:
    footage, photos, found = job.footage, list[Photo](), list[FoundBox]()
    if isinstance(model.model, Command):
        with TemporaryDirectory() as scratch:
            if footage.is_video:
                footage.write(lambda _, frame: frame, Path(scratch), as_file=False)
            photos = [_photo(job, *own) for own in enumerate(footage.frames())]
            files = [Path(scratch, own.name) for own in photos] if footage.is_video else footage.files
            photos = [photo._replace(file=file) for photo, file in zip(photos, files, strict=True)]
            old_exchange.boxes(model.model, Photos(photos, categories), results := Path(scratch, "results.json"))
            return photos, msgspec.json.decode(results.read_bytes(), type=list[FoundBox])
    with model.running(run) as (module, _):
        for index, frame in enumerate(track(footage.frames(), "detecting", footage.length)):
            photos.append(_photo(job, index, frame))
            seen = old_detect.at_test_side(model, frame)
            found += result_entries(photos[-1], categories, model.model.detect(module, seen), seen.shape[:2])
    return photos, found


def predict(run: Run, job: Job) -> dict[str, Any]:
    footage = job.footage
    footage.by_stem()  # two frames must not become one overlay
    checked_footage(run.cache, footage.files[0].name, [footage])
    model, categories = _model(run, job)
    photos, found = _detected(run, job, model, categories)
    place_of, by_image = {category.id: place for place, category in enumerate(categories)}, defaultdict(list)
    for entry in sorted(found, key=lambda entry: -(entry.score or 0)):
        entry.category_name = categories[place_of[entry.category_id]].name  # the user's labels may have other ids
        by_image[entry.image_id].append(entry)
    kept = [by_image[photo.id][: job.keep or 100] for photo in photos]
    shown = [[entry for entry in own if (entry.score or 0) >= job.least_score] for own in kept]

    def overlay(index: int, frame: Frame) -> Frame:
        picture = frame.copy()
        for entry in reversed(shown[index]):
            place = place_of[entry.category_id]
            draw_box(
                picture,
                msgspec.structs.astuple(entry.bbox),
                f"{categories[place].name} {entry.score:.0%}",
                colour_of(place),
            )
        return picture

    with atomic_write(job.output) as draft:
        draft.mkdir()
        (draft / "results.json").write_bytes(msgspec.json.encode([entry for own in kept for entry in own]))
        (draft / "images.json").write_bytes(Photos(photos, categories).truth_json())
        footage.write(
            overlay, draft / ("overlay.mp4" if footage.is_video else "overlay"), as_file=footage.is_video, crf=QUALITY
        )
    drawn = Counter(categories[place_of[entry.category_id]].name for own in shown for entry in own)
    return {"boxes": sum(map(len, kept)), "drawn": dict(drawn.most_common())}
