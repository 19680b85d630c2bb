"""The bright images with boxes that go with a dark detection set: those of the set that it names, or else COCO's."""

from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from bench.data import catalogue
from bench.data.catalogue import BRIGHT_BOXES, DETECTION, DataSet, Use
from bench.data.checking import checked
from bench.data.locations import declaration_of, missing_stage, read_benchmarks, set_folders
from bench.data.photos import Photos
from bench.data.readers.box_parts import Benchmark, Labels
from bench.data.selection import evenly_spaced
from bench.data.types import Splits
from bench.runtime.config import FILE
from bench.runtime.files import first_few
from bench.scoring.coco_json import Category
from bench.stages.cache import Stage
from bench.stages.run import Run
from darkbench_adapters.class_names import join_classes, spelling_key
from darkbench_adapters.errors import InputError


def _lacking_classes(photos: Photos, names: Sequence[str], needed: Sequence[str]) -> list[str]:
    """Return those of the `needed` among the classes `names` that no class of the photos joins."""
    joined = {spelling_key(names[label]) for label in join_classes(photos.names, names) if label is not None}
    return [name for name in needed if spelling_key(name) not in joined]


def _with_classes(photos: Photos, names: Sequence[str]) -> Photos:
    """Return the images that show these classes, with only their boxes, which are labelled in the order of `names`."""
    joined = join_classes(photos.names, names)
    new_labels = np.array([-1 if label is None else label for label in joined])
    kept = []
    for photo in photos.photos:
        labels = new_labels[photo.labels]
        keep = labels >= 0
        if keep.any():
            kept.append(photo._replace(labels=labels).with_objects(keep))
    categories = [
        photos.categories[joined.index(label)] if label in joined else Category(name, name)
        for label, name in enumerate(map(spelling_key, names))
    ]
    return Photos(kept, categories)


def _read_labels(run: Run, data_set: DataSet, split: str) -> Labels | None:
    """Return the boxes of one part of a set, or None if it has no such part."""

    def read() -> Labels | None:
        if reader := data_set.layout.role_readers.get(BRIGHT_BOXES):
            labels: Labels | None = reader(set_folders(run)[data_set.name], split)
            return labels
        # A detection set in another layout comes with its images already found.
        splits = next(iter(read_benchmarks(run, data_set).values()))
        photos = splits.train if split == "train" else splits.test
        return Labels(photos) if photos else None

    return run.once(f"bright boxes of {data_set.name}, {split}", read)


def _in_use(run: Run, name: str, labels: Labels, photos: Photos, count: int | None) -> Stage[Photos]:
    """Return at most `count` of the photos with their files, checked."""
    chosen = photos._replace(photos=evenly_spaced(photos.photos, count), uncut=photos.photos)
    return checked(run.cache, name, labels.find_images(chosen))


def coco_photos(run: Run, split: str, names: tuple[str, ...] | None = None) -> Stage[Photos] | None:
    """Return the bright images of COCO's "train" or "val" part, with only the classes of those names.

    The result is None if there are no such images, or if COCO lacks one of the classes.
    """
    declared = [data_set for data_set in catalogue.declared_for(BRIGHT_BOXES) if data_set.use is not Use.ON_REQUEST]
    present = [data_set for data_set in declared if data_set.name in set_folders(run)]
    if not present:
        return None if run.scale.has_stand_ins else missing_stage(run, *catalogue.required_for(BRIGHT_BOXES))
    labels = _read_labels(run, present[0], split)
    if labels is None or _lacking_classes(labels.photos, names or (), names or ()):
        return None
    photos = labels.photos if names is None else _with_classes(labels.photos, names)
    if not photos.photos:
        return None
    # The limit on test images stays: `shelf` runs a full-size detector over them once for every row.
    count = run.settings.train_images if split == "train" else run.settings.test_images
    return _in_use(run, f"{present[0].name}/{split}", labels, photos, count)


def _named_bright_set(run: Run, dark_name: str, bright_name: str) -> DataSet:
    """Return the declaration of a dark set's bright side, or raise InputError if it cannot be one."""
    if bright_name == dark_name:
        raise InputError("A set cannot be its own bright side.")
    bright_set = declaration_of(run, bright_name)
    if BRIGHT_BOXES not in bright_set.roles and DETECTION not in bright_set.roles:
        raise InputError("It is not a set of images with boxes.")
    if bright_name not in set_folders(run):
        advice = [] if bright_name in run.config.sets else [catalogue.missing(bright_name)]
        if run.experiment:
            advice.append(f"If [experiments.{run.experiment}] in {FILE} has a `data` list, it must name this set too.")
        raise InputError(" ".join(advice))
    return bright_set


def _classes_with_boxes(parts: Sequence[Photos]) -> list[str]:
    labels = {label for part in parts for photo in part.uncut or part.photos for label in photo.labels.tolist()}
    return [parts[0].names[label] for label in sorted(labels)]


def _joined_by_name(run: Run, bright_set: DataSet, dark_parts: Sequence[Photos]) -> Stage[Photos]:
    """Return a bright set's training images, labelled with the classes of the dark set's parts."""
    labels = _read_labels(run, bright_set, "train")
    if labels is None:
        raise InputError(f"{set_folders(run)[bright_set.name]}: found no training annotations, such as train.json.")
    names = dark_parts[0].names
    if len(set(map(spelling_key, names))) < len(names):
        raise InputError(f"Classes are joined by name in any letter case, but two of {first_few(names)} are the same.")
    # A class without boxes needs no partner. Some exports have one as the root of the others.
    lacking = _lacking_classes(labels.photos, names, _classes_with_boxes(dark_parts))
    if lacking:
        raise InputError(
            f"Classes are joined by name, and it lacks {first_few(lacking)}. "
            f"Its classes are {first_few(labels.photos.names)}. Rename them in one set's annotations."
        )
    photos = _with_classes(labels.photos, names)
    if not photos.photos:
        raise InputError(f"None of its training images has a box of {first_few(names)}.")
    return _in_use(run, f"{bright_set.name}/train", labels, photos, run.settings.train_images)


def own_bright_side(
    run: Run, data_set: DataSet, root: Path, benchmark: str | None, names: Sequence[str]
) -> Stage[Photos] | None:
    """Return the bright training images that a benchmark has itself, or None if it has none or names another set."""
    layout = data_set.layout
    if not layout.has_bright_side or data_set.bright or benchmark is None or layout.open is None:
        return None
    opened: Benchmark = layout.open(root)[benchmark]
    if not opened.bright or "train" not in opened.bright:
        return None
    labels = opened.bright["train"]()
    photos = _with_classes(labels.photos, names)
    name = f"{catalogue.benchmark_name(data_set, benchmark)}-bright/train"
    return _in_use(run, name, labels, photos, run.settings.train_images) if photos.photos else None


def bright_side(run: Run, dark_set: DataSet, train: Photos, test: Photos) -> Stage[Photos] | None:
    """Return the bright training images for a dark set with these parts, or None if there are none of its classes.

    They are those of the set that it names, or else COCO's. COCO also stands in for a declared set's missing one.
    """
    name = dark_set.bright
    if name is None:
        return coco_photos(run, "train", test.names)
    is_missing = name in catalogue.all_data_sets() and name not in set_folders(run)
    if is_missing and run.scale.has_stand_ins and dark_set.name not in run.config.sets:
        return coco_photos(run, "train", test.names)
    try:
        return _joined_by_name(run, _named_bright_set(run, dark_set.name, name), [train, test])
    except InputError as error:
        raise InputError(f"{name!r} cannot serve as the bright set of {dark_set.name}. {error}") from None


def bright_only_sets(run: Run) -> Collection[str]:
    """Return the names of the sets that a present set names as its bright side, and that name none themselves."""
    declared = catalogue.all_data_sets()
    bright_of = {
        name: run.config.bright_of(name) if name in run.config.sets else declared[name].bright
        for name in set_folders(run)
        if name in run.config.sets or name in declared
    }
    return {name for name in bright_of.values() if name and not bright_of.get(name)}


def bright_parts(run: Run, bright_set: DataSet) -> Splits[Photos | None]:
    """Return the whole training and test part of a bright set. Unlike a dark set, it needs no test part."""
    train = _read_labels(run, bright_set, "train")
    test = _read_labels(run, bright_set, "test") or _read_labels(run, bright_set, "val")
    return Splits(train and train.with_images(), test and test.with_images())
