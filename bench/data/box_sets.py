"""The images with boxes that a run uses: dark ones to train and test on, and bright ones to start from."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from bench.data.catalogue import missing
from bench.data.checking import absent, checked_photos
from bench.data.coverage import Coverage
from bench.data.embedded import camera, night_scenes, scenes
from bench.data.photos import Photos
from bench.data.readers import coco_boxes
from bench.data.readers.coco_boxes import NOD_SETS
from bench.data.readers.layout import NoImages
from bench.data.selection import evenly_spaced, held_out
from bench.data.types import Splits
from bench.media.footage import Footage
from bench.runtime.progress import say
from bench.stages.cache import Stage
from bench.stages.run import Run
from darkbench_adapters.errors import InputError, unknown


class BoxData(NamedTuple):
    name: str
    names: tuple[str, ...]  # of the classes
    train: Stage[Photos] | None
    test: Stage[Photos]
    bright: Stage[Photos] | None  # training images by day, of the same classes
    about: str

    def coverage(self) -> Coverage:
        """Return how much of the test set is scored."""
        return self.test.value.coverage(self.name)


def _sized(run: Run, splits: Splits[Photos | None]) -> tuple[Photos | None, Photos]:
    train, test = splits
    if test is None:
        if train is None:
            raise InputError("--validation needs a detection set with a training or a val part.")
        rest, held = held_out(train.photos, lambda photo: photo.name)
        train, test = train._replace(photos=rest), train._replace(photos=held)
    train = train and train._replace(photos=evenly_spaced(train.photos, run.settings.train_images))
    return train, test._replace(photos=evenly_spaced(test.photos, run.settings.test_images), uncut=test.photos)


def embedded(run: Run) -> BoxData:
    cache, scale = run.cache, run.settings
    counts = scale.train_images or 600, scale.test_images or 200
    made = cache.stage(
        "scenes",
        "the embedded night scenes",
        {"night": night_scenes.VERSION, "camera": camera.VERSION, "counts": counts},
        [],
        lambda folder: night_scenes.write_night_scenes(folder, *counts),
        lambda folder: {
            light: _sized(run, coco_boxes.read_set(folder / light, validation=run.validation))
            for light in ("dark", "bright")
        },
    )

    def part(light: str, index: int) -> Stage[Photos]:
        def photos() -> Photos:
            return made.value[light][index] or Photos([], [])

        name = f"{light} scenes, {('training', 'test')[index]}"
        return cache.view("data", name, {"name": name, "validation": run.validation}, [made], photos)

    about = (
        "Stand-in for NOD: stills of the embedded scenes through a simulated camera, partly in shadow. An object is "
        f"extreme if it gets less than {night_scenes.EXTREME_BELOW:.0%} of the light."
    )
    return BoxData("scenes-night", scenes.CLASSES, part("dark", 0), part("dark", 1), part("bright", 0), about)


def coco_photos(run: Run, split: str, names: tuple[str, ...] | None = None) -> Stage[Photos] | None:
    """COCO's images, with only the classes of those names if it has them all."""
    if "coco" not in run.data:
        return absent(run.cache, "coco", missing("coco")) if not run.scale.has_stand_ins else None
    if (file := coco_boxes.annotation_files(run.data["coco"])[split]) is None:
        return None
    photos = run.once(f"coco {split}", lambda: coco_boxes.read_annotations(file))
    if names is not None:
        wanted = [name.strip().lower() for name in names]
        if not set(wanted) <= set(photos.names):
            return None
        label_of = np.array([wanted.index(name) if name in wanted else -1 for name in photos.names])
        kept = [
            own._replace(
                boxes=own.boxes[keep], labels=label_of[own.labels[keep]], areas=own.areas[keep], crowd=own.crowd[keep]
            )
            for own in photos.photos
            if (keep := label_of[own.labels] >= 0).any()
        ]
        photos = Photos(kept, [photos.categories[photos.names.index(name)] for name in wanted])
    chosen = evenly_spaced(photos.photos, run.settings.train_images if split == "train" else run.settings.test_images)
    if not chosen:
        return None
    found = coco_boxes.with_images(photos._replace(photos=chosen, uncut=photos.photos), run.data["coco"], file)
    return checked_photos(run.cache, f"coco/{split}", found)


def _real(run: Run, name: str, root: Path) -> BoxData:
    nod = name if name in NOD_SETS else None
    train, test = _sized(run, coco_boxes.read_set(root, nod, validation=run.validation))
    if nod and train is None:
        raise InputError(f"{root}: found no {NOD_SETS[nod]}_train.json in it.")
    stages = (
        train and checked_photos(run.cache, f"{name}/train", train),
        checked_photos(run.cache, f"{name}/test", test),
    )
    bright = coco_photos(run, "train", test.names) if train else None
    return BoxData(name, test.names, *stages, bright, f"The images and boxes of {name}, scored at full size.")


def _nod(run: Run, name: str) -> BoxData:
    if "nod" in run.data:
        return _real(run, name, run.data["nod"])
    lacking = absent(run.cache, "nod", missing("nod"))
    return BoxData(name, ("person", "bicycle", "car"), lacking, lacking, coco_photos(run, "train", ()), "")


def _find(run: Run) -> list[BoxData]:
    own, chosen = run.sets_in("coco"), run.settings.det_data
    if chosen == "scenes":
        return [embedded(run)]
    if chosen in NOD_SETS:
        return [_nod(run, chosen)]
    if chosen is not None:
        if (root := own.get(chosen) or run.folders.get(chosen.lower())) is None:
            raise unknown("detection set", chosen, ["scenes", *NOD_SETS, *own, *run.folders])
        return [_real(run, chosen, root)]
    found = [_real(run, name, root) for name, root in own.items()]
    if "nod" in run.data or (not run.scale.has_stand_ins and not found):
        try:
            found.insert(0, _nod(run, "nod-sony"))
        except NoImages as error:
            if not run.scale.has_stand_ins:
                raise
            say(f"{error} A stand-in serves.")
    return found or [embedded(run)]


def box_data(run: Run) -> list[BoxData]:
    return run.once("box data", lambda: _find(run))


def footage_at(photos: Stage[Photos], side: int | None) -> Stage[list[Footage]]:
    def footage() -> list[Footage]:
        return [photo.footage(side) for photo in photos.value.photos]

    return photos.cache.view("frames", photos.label, {"side": side}, [photos], footage)
