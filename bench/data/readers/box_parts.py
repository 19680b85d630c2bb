"""What all readers of boxes return: a set's parts, each of which is read only when it is asked for."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from bench.data.photos import Photos
from bench.data.types import Splits
from bench.runtime.files import first_few
from darkbench_adapters.errors import InputError

WHOLE = "-whole"  # ends the name of a benchmark that tests on all of a set's labelled images


def _as_they_are(photos: Photos) -> Photos:
    return photos


class Labels(NamedTuple):
    """The boxes of one split before its images are looked for, so that only the images in use need be there."""

    photos: Photos
    find_images: Callable[[Photos], Photos] = _as_they_are  # returns some of those photos with their files
    source: Path | None = None  # the file that lists the split

    def with_images(self) -> Photos:
        """Return all the photos with their files."""
        return self.find_images(self.photos)


type Parts = Mapping[str, Callable[[], Labels]]  # by "train", "val" and "test"; a part that a set lacks is absent


class Benchmark(NamedTuple):
    """One way of splitting a set of images with boxes."""

    parts: Parts
    bright: Parts | None = None  # the set's own images by day, if it has a bright side
    coco_files: Mapping[str, Path] = {}  # of each part, where the set is in COCO's format
    is_our_split: bool = False  # the owners give none, so `bench score` takes the whole set


type OpenSet = Callable[[Path], Mapping[str, Benchmark]]  # returns the benchmarks in a folder, the usual one first


def test_split(parts: Parts) -> str | None:
    """Return which part is tested on: "test", or else "val", or None if there is neither."""
    return next((split for split in ("test", "val") if split in parts), None)


def _class_list(photos: Photos) -> list[tuple[object, str]]:
    return [(category.id, name) for category, name in zip(photos.categories, photos.names, strict=True)]


def read_splits(root: Path, parts: Parts, example: str, *, validation: bool) -> Splits[Photos | None]:
    """Return the training images, if any, and the test images. `example` names a test part, for when there is none.

    With `validation`, the test images are those of the val part, or None if it cannot serve.
    """
    tested = test_split(parts)
    if tested is None:
        raise InputError(f"{root}: found no annotations to test on, such as {example}.")
    if validation:
        # Without a test part, the val part is the test set, and must not be used to choose settings.
        tested = "val" if tested == "test" and "val" in parts else None
    train_labels = parts["train"]() if "train" in parts else None
    test_labels = parts[tested]() if tested else None
    for labels, use in ((train_labels, "train on"), (test_labels, "test on")):
        if labels and not labels.photos.has_boxes:
            raise InputError(f"{labels.source or root}: it has no annotations to {use}.")
    train = train_labels.with_images() if train_labels else None
    test = test_labels.with_images() if test_labels else None
    if train and test and train_labels and test_labels:
        if _class_list(train) != _class_list(test):
            raise InputError(f"{train_labels.source} and {test_labels.source} list different categories.")
        shared = {photo.file for photo in train.photos} & {photo.file for photo in test.photos}
        if shared:
            listed = first_few(sorted(map(str, shared)))
            raise InputError(f"{root}: these images are both trained and tested on: {listed}.")
    return Splits(train, test)


def read_set(
    open_set: OpenSet, root: Path, *, benchmark: str | None = None, validation: bool = False
) -> Splits[Photos | None] | dict[str, Splits[Photos | None]]:
    """Return one benchmark of a folder; or, by name, each that does not merely join the others' parts."""
    benchmarks = open_set(root)

    def read(name: str) -> Splits[Photos | None]:
        return read_splits(root, benchmarks[name].parts, "a part named test or val", validation=validation)

    if benchmark is None:
        names = [name for name in benchmarks if not name.endswith(WHOLE)]
        return {name: read(name) for name in names or benchmarks}
    if benchmark not in benchmarks:
        raise InputError(f"{root}: it lacks the files of {benchmark}. It has those of {first_few(benchmarks)}.")
    return read(benchmark)


def bright_parts_of(open_set: OpenSet, root: Path) -> Parts:
    """Return the parts with which a set serves as a bright set: its images by day, or else all of them."""
    benchmark = next(iter(open_set(root).values()))
    return benchmark.parts if benchmark.bright is None else benchmark.bright


def read_bright_labels(open_set: OpenSet, root: Path, split: str) -> Labels | None:
    """Return the boxes of one of those parts, or None if the set lacks it."""
    parts = bright_parts_of(open_set, root)
    return parts[split]() if split in parts else None
