"""The images with boxes that a run uses: dark ones to train and test on, and bright ones to start from."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bench.data import catalogue
from bench.data.catalogue import EMBEDDED, DataSet, Layout, Use
from bench.data.checking import checked
from bench.data.coverage import Coverage
from bench.data.embedded import camera, night_scenes, scenes
from bench.data.locations import added_sets, missing_stage, root_folders, set_folders, sets_with_role
from bench.data.photos import Photos
from bench.data.readers.layout import NoImages
from bench.data.selection import evenly_spaced, held_out
from bench.media.footage import Footage
from bench.runtime.progress import say
from bench.stages.cache import Stage
from bench.stages.run import Run
from darkbench_adapters.errors import InputError, unknown


class BoxData(NamedTuple):
    """One detection benchmark."""

    name: str
    names: tuple[str, ...]  # of the classes
    train: Stage[Photos] | None
    test: Stage[Photos]
    bright: Stage[Photos] | None  # training images by day, of the same classes
    about: str  # the note under its table
    is_embedded: bool = False
    test_unit: str = "images"

    def coverage(self) -> Coverage:
        """Return how much of the test set is scored."""
        return self.test.value.coverage(self.name, self.test_unit)


class _PartsInUse(NamedTuple):
    train: Photos | None
    test: Photos


def _read_parts(run: Run, layout: Layout, root: Path, benchmark: str | None = None) -> _PartsInUse:
    """Return the images that the run trains and tests on, by its scale and --validation."""
    options: dict[str, Any] = {}
    if layout.has_val_part:
        options["validation"] = run.validation
    if benchmark:
        options["benchmark"] = benchmark
    train: Photos | None
    test: Photos | None
    train, test = layout.read(root, **options)
    if test is None or (run.validation and not layout.has_val_part):
        if train is None:
            raise InputError("--validation needs a detection set with a training or a val part.")
        split = held_out(train.photos, lambda photo: photo.name)
        test = train._replace(photos=split.test)
        train = train._replace(photos=split.train)
    if train is not None:
        train = train._replace(photos=evenly_spaced(train.photos, run.settings.train_images))
    scored = evenly_spaced(test.photos, run.settings.test_images)
    return _PartsInUse(train, test._replace(photos=scored, uncut=test.photos))


def embedded(run: Run) -> BoxData:
    """Return the embedded night scenes, which are generated on first use."""
    counts = (run.settings.train_images or 600, run.settings.test_images or 200)
    generated = run.cache.stage(
        "scenes",
        "the embedded night scenes",
        {"night": night_scenes.VERSION, "camera": camera.VERSION, "counts": counts},
        [],
        lambda folder: night_scenes.write_night_scenes(folder, *counts),
        lambda folder: {light: _read_parts(run, catalogue.COCO_BOXES, folder / light) for light in ("dark", "bright")},
    )

    def view(light: str, part: str) -> Stage[Photos]:
        def photos() -> Photos:
            parts = generated.value[light]
            return parts.test if part == "test" else parts.train or Photos([], [])

        name = f"{light} scenes, {part}"
        return run.cache.view("data", name, {"name": name, "validation": run.validation}, [generated], photos)

    about = (
        "Stand-in for NOD: stills of the embedded scenes through a simulated camera, partly in shadow. An object is "
        f"extreme if it gets less than {night_scenes.EXTREME_BELOW:.0%} of the light."
    )
    return BoxData(
        name="scenes-night",
        names=scenes.CLASSES,
        train=view("dark", "training"),
        test=view("dark", "test"),
        bright=view("bright", "training"),
        about=about,
        is_embedded=True,
    )


def _with_classes(photos: Photos, names: tuple[str, ...]) -> Photos | None:
    """Return the images that show these classes, with only their boxes; or None if the set lacks one of them."""
    wanted = [name.strip().lower() for name in names]
    if not set(wanted) <= set(photos.names):
        return None
    new_labels = np.array([wanted.index(name) if name in wanted else -1 for name in photos.names])
    kept = []
    for photo in photos.photos:
        labels = new_labels[photo.labels]
        keep = labels >= 0
        if keep.any():
            kept.append(
                photo._replace(
                    boxes=photo.boxes[keep], labels=labels[keep], areas=photo.areas[keep], crowd=photo.crowd[keep]
                )
            )
    return Photos(kept, [photos.categories[photos.names.index(name)] for name in wanted])


def coco_photos(run: Run, split: str, names: tuple[str, ...] | None = None) -> Stage[Photos] | None:
    """Return the bright images of COCO's "train" or "val" part, with only the classes of those names.

    The result is None if there are no such images, or if COCO lacks one of the classes.
    """
    present = [data_set for data_set in catalogue.declared_for(catalogue.BRIGHT_BOXES) if _is_present(run, data_set)]
    if not present:
        return None if run.scale.has_stand_ins else missing_stage(run, *catalogue.required_for(catalogue.BRIGHT_BOXES))
    data_set = present[0]
    read_labels = data_set.layout.role_readers[catalogue.BRIGHT_BOXES]
    labels = run.once(f"bright boxes, {split}", lambda: read_labels(set_folders(run)[data_set.name], split))
    if labels is None:
        return None
    photos = labels.photos if names is None else _with_classes(labels.photos, names)
    if photos is None:
        return None
    chosen = evenly_spaced(photos.photos, run.settings.train_images if split == "train" else run.settings.test_images)
    if not chosen:
        return None
    located: Photos = labels.find_images(photos._replace(photos=chosen, uncut=photos.photos))
    return checked(run.cache, f"{data_set.name}/{split}", located)


def _is_present(run: Run, data_set: DataSet) -> bool:
    return data_set.name in set_folders(run)


def _from_folder(run: Run, data_set: DataSet, root: Path, benchmark: str | None = None) -> BoxData:
    name = benchmark or data_set.name
    parts = _read_parts(run, data_set.layout, root, benchmark)
    train = checked(run.cache, f"{name}/train", parts.train) if parts.train else None
    test = checked(run.cache, f"{name}/test", parts.test)
    bright = coco_photos(run, "train", parts.test.names) if parts.train else None
    about = data_set.about or f"The images and boxes of {name}, scored at full size."
    return BoxData(name, parts.test.names, train, test, bright, about, test_unit=data_set.test_unit or "images")


def _benchmark(run: Run, data_set: DataSet, name: str | None = None) -> BoxData:
    """Return a benchmark of a data set, by default its first. If the set is missing, its stages say where to get it."""
    benchmarks = data_set.layout.benchmarks
    name = name or (benchmarks[0] if benchmarks else data_set.name)
    if _is_present(run, data_set):
        return _from_folder(run, data_set, set_folders(run)[data_set.name], name if benchmarks else None)
    lacking = missing_stage(run, data_set)
    return BoxData(name, data_set.classes, lacking, lacking, coco_photos(run, "train", ()), "")


def _named(run: Run, name: str) -> BoxData:
    """Return what --set det_data names: the embedded scenes, a benchmark, or any COCO-format folder in --data."""
    if name == EMBEDDED:
        return embedded(run)
    set_of_benchmark: dict[str, DataSet] = {}
    for data_set in (*catalogue.declared_for(catalogue.DETECTION), *added_sets(run, catalogue.DETECTION)):
        set_of_benchmark |= dict.fromkeys(data_set.layout.benchmarks or [data_set.name], data_set)
    if name in set_of_benchmark:
        return _benchmark(run, set_of_benchmark[name], name)
    folders = root_folders(run)
    if name.lower() not in folders:
        raise unknown("detection set", name, [EMBEDDED, *set_of_benchmark, *folders])
    return _from_folder(run, DataSet(name, catalogue.COCO_BOXES, {catalogue.DETECTION}), folders[name.lower()])


def _find(run: Run) -> list[BoxData]:
    if run.settings.det_data is not None:
        return [_named(run, run.settings.det_data)]
    data_sets = sets_with_role(run, catalogue.DETECTION)
    if not data_sets and not run.scale.has_stand_ins:
        data_sets = catalogue.required_for(catalogue.DETECTION)
    benchmarks = []
    for data_set in data_sets:
        try:
            benchmarks.append(_benchmark(run, data_set))
        except NoImages as error:
            if data_set.use is not Use.REQUIRED or not run.scale.has_stand_ins:
                raise
            say(f"{error} A stand-in serves.")
    return benchmarks or [embedded(run)]


def box_data(run: Run) -> list[BoxData]:
    """Return the detection benchmarks: the one that --set names, else all that are present, else the embedded one."""
    return run.once("box data", lambda: _find(run))


def footage_at(photos: Stage[Photos], side: int | None) -> Stage[list[Footage]]:
    """Return the images without their boxes, to be read with a short side of `side`."""

    def footage() -> list[Footage]:
        return [photo.footage(side) for photo in photos.value.photos]

    return photos.cache.view("frames", photos.label, {"side": side}, [photos], footage)
