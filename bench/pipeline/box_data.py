"""The images with boxes that a run uses: dark ones to train and test on, and bright ones to start from."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from adapters.errors import InputError, unknown
from bench.data import box_sets, camera, night_scenes, scenes
from bench.data.box_sets import NOD_SETS
from bench.data.catalogue import missing
from bench.data.coverage import Coverage
from bench.data.layout import NoImages
from bench.data.photos import Photos
from bench.data.selection import held_out, spread
from bench.data.types import Splits
from bench.media.footage import Footage
from bench.pipeline.cache import Stage
from bench.pipeline.checks import absent, checked_photos
from bench.pipeline.setup import Setup
from bench.progress import say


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


def _sized(setup: Setup, splits: Splits[Photos | None]) -> tuple[Photos | None, Photos]:
    train, test = splits
    if test is None:
        if train is None:
            raise InputError("--validation needs a detection set with a training or a val part.")
        rest, held = held_out(train.photos, lambda photo: photo.name)
        train, test = train._replace(photos=rest), train._replace(photos=held)
    train = train and train._replace(photos=spread(train.photos, setup.scale.train_images))
    return train, test._replace(photos=spread(test.photos, setup.scale.test_images), uncut=test.photos)


def embedded(setup: Setup) -> BoxData:
    cache, scale = setup.cache, setup.scale
    counts = scale.train_images or 600, scale.test_images or 200
    made = cache.stage(
        "scenes",
        "the embedded night scenes",
        {"night": night_scenes.VERSION, "camera": camera.VERSION, "counts": counts},
        [],
        lambda folder: night_scenes.write_night_scenes(folder, *counts),
        lambda folder: {
            light: _sized(setup, box_sets.read_set(folder / light, validation=setup.validation))
            for light in ("dark", "bright")
        },
    )

    def part(light: str, index: int) -> Stage[Photos]:
        def photos() -> Photos:
            return made.value[light][index] or Photos([], [])

        name = f"{light} scenes, {('training', 'test')[index]}"
        return cache.view("data", name, {"name": name, "validation": setup.validation}, [made], photos)

    about = (
        "Stand-in for NOD: stills of the embedded scenes through a simulated camera, partly in shadow. An object is "
        f"extreme if it gets less than {night_scenes.EXTREME_BELOW:.0%} of the light."
    )
    return BoxData("scenes-night", scenes.CLASSES, part("dark", 0), part("dark", 1), part("bright", 0), about)


def coco_photos(setup: Setup, split: str, names: tuple[str, ...] | None = None) -> Stage[Photos] | None:
    """COCO's images, with only the classes of those names if it has them all."""
    if "coco" not in setup.data:
        return absent(setup.cache, "coco", missing("coco")) if setup.scale_name == "paper" else None
    if (file := box_sets.annotation_files(setup.data["coco"])[split]) is None:
        return None
    photos = setup.once(f"coco {split}", lambda: box_sets.read_annotations(file))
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
    chosen = spread(photos.photos, setup.scale.train_images if split == "train" else setup.scale.test_images)
    if not chosen:
        return None
    found = box_sets.with_images(photos._replace(photos=chosen, uncut=photos.photos), setup.data["coco"], file)
    return checked_photos(setup.cache, f"coco/{split}", found)


def _real(setup: Setup, name: str, root: Path) -> BoxData:
    nod = name if name in NOD_SETS else None
    train, test = _sized(setup, box_sets.read_set(root, nod, validation=setup.validation))
    if nod and train is None:
        raise InputError(f"{root}: found no {NOD_SETS[nod]}_train.json in it.")
    stages = (
        train and checked_photos(setup.cache, f"{name}/train", train),
        checked_photos(setup.cache, f"{name}/test", test),
    )
    bright = coco_photos(setup, "train", test.names) if train else None
    return BoxData(name, test.names, *stages, bright, f"The images and boxes of {name}, scored at full size.")


def _nod(setup: Setup, name: str) -> BoxData:
    if "nod" in setup.data:
        return _real(setup, name, setup.data["nod"])
    lacking = absent(setup.cache, "nod", missing("nod"))
    return BoxData(name, ("person", "bicycle", "car"), lacking, lacking, coco_photos(setup, "train", ()), "")


def _find(setup: Setup) -> list[BoxData]:
    own, chosen = setup.sets_in("coco"), setup.scale.det_data
    if chosen == "scenes":
        return [embedded(setup)]
    if chosen in NOD_SETS:
        return [_nod(setup, chosen)]
    if chosen is not None:
        if (root := own.get(chosen) or setup.folders.get(chosen.lower())) is None:
            raise unknown("detection set", chosen, ["scenes", *NOD_SETS, *own, *setup.folders])
        return [_real(setup, chosen, root)]
    found = [_real(setup, name, root) for name, root in own.items()]
    if "nod" in setup.data or (setup.scale_name == "paper" and not found):
        try:
            found.insert(0, _nod(setup, "nod-sony"))
        except NoImages as error:
            if setup.scale_name == "paper":
                raise
            say(f"{error} A stand-in serves.")
    return found or [embedded(setup)]


def box_data(setup: Setup) -> list[BoxData]:
    return setup.once("box data", lambda: _find(setup))


def footage_at(photos: Stage[Photos], side: int | None) -> Stage[list[Footage]]:
    def footage() -> list[Footage]:
        return [photo.footage(side) for photo in photos.value.photos]

    return photos.cache.view("frames", photos.label, {"side": side}, [photos], footage)
