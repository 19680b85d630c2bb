"""DARK FACE: night streets with a text file of face boxes an image."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from natsort import natsorted

from bench.data.readers.box_parts import WHOLE, Benchmark, Labels
from bench.data.readers.label_files import read_lines
from bench.data.readers.labelled_images import LabelledObject, as_photos, photo_of, with_sizes
from bench.data.readers.listing import Listing, Namesakes, split_of
from bench.data.recognition import darkface_label_folders
from bench.media import images
from darkbench_adapters.errors import InputError

CLASSES = ("face",)
_TEST_SHARE = 1 / 6  # 1,000 of the 6,000 labelled images, as in many papers


def read_objects(file: Path) -> list[LabelledObject]:
    """Return the faces of a label file, which has their number and then `x1 y1 x2 y2` in pixels for each."""
    lines = list(read_lines(file))
    if not lines:
        raise InputError(f"{file}: it is empty, but must start with the number of its faces.")
    first, *rest = lines
    if first.numbers(first.text.split()) != [len(rest)]:
        raise first.error(f"expected the number of faces, and {len(rest)} follow")
    objects = []
    for line in rest:
        corners = line.numbers(line.text.split())
        if len(corners) != 4:
            raise line.error("expected x1 y1 x2 y2. A file with scores holds results, not labels")
        left, top, right, bottom = corners
        if right < left or bottom < top:
            raise line.error("x2 or y2 is less than x1 or y1")
        objects.append(LabelledObject(0, (left, top, right - left, bottom - top)))
    return objects


def _read_part(listing: Listing, label_files: Sequence[Path]) -> Labels:
    # The unlabelled test images are numbered alike, but lie in another folder.
    pictures = Namesakes(listing.files(images.SUFFIXES))
    files = pictures.find_all(((label.name, label) for label in label_files), listing.root, "image")
    photos = [photo_of(file, (0, 0), read_objects(label)) for file, label in zip(files, label_files, strict=True)]
    return Labels(as_photos(with_sizes(photos), CLASSES, "voc"))


def open_set(root: Path) -> dict[str, Benchmark]:
    """Return the labelled images, split and whole.

    The owners' test labels are hidden. Unless the user's folders name a split, the last sixth by number is tested on.
    """
    listing = Listing(root)
    by_split: dict[str, list[Path]] = {}
    for folder in darkface_label_folders(listing):
        split = split_of(folder.relative_to(root)) or "train"
        by_split.setdefault(split, []).extend(listing.files_in(folder, [".txt"]))
    if not by_split:
        raise InputError(f"{root}: found no folder named label, with a text file for each image.")
    every_file = [file for files in by_split.values() for file in files]
    is_our_split = by_split.keys() == {"train"}
    if is_our_split:
        in_order = natsorted(every_file, key=lambda file: file.name)
        first_tested = len(in_order) - max(1, round(_TEST_SHARE * len(in_order)))
        by_split = {"train": in_order[:first_tested], "test": in_order[first_tested:]}
    parts = {split: partial(_read_part, listing, files) for split, files in by_split.items() if files}
    return {
        "darkface": Benchmark(parts, is_our_split=is_our_split),
        f"darkface{WHOLE}": Benchmark({"test": partial(_read_part, listing, every_file)}),
    }
