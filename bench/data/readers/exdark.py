"""ExDark: as its owners give it, or as the copies in VOC's format that YOLA and MAET train on."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from bench.data.readers import voc
from bench.data.readers.box_parts import Benchmark, Labels, Parts
from bench.data.readers.label_files import read_lines
from bench.data.readers.labelled_images import LabelledObject, as_photos, label_numbers, photo_of, with_sizes
from bench.data.readers.layout import NoImages
from bench.data.readers.listing import SPLITS, Listing, Namesakes, sample_key
from bench.data.recognition import exdark_copies, exdark_label_folders
from bench.media import images
from darkbench_adapters.errors import InputError

CLASSES = ("Bicycle", "Boat", "Bottle", "Bus", "Car", "Cat", "Chair", "Cup", "Dog", "Motorbike", "People", "Table")
LIGHTS = ("low", "ambient", "object", "single", "weak", "strong", "screen", "window", "shadow", "twilight")
PLACES = ("indoor", "outdoor")
_LIST = "imageclasslist.txt"
_LABELS = label_numbers(CLASSES)
_TOOL_HEADER = re.compile(r"%\s*bbGt\s+version=\d+", re.IGNORECASE)


class _Entry(NamedTuple):
    """One line of imageclasslist.txt."""

    name: str
    slices: dict[str, str]
    split: str


def read_objects(file: Path) -> list[LabelledObject]:
    """Return the objects of a label file, whose lines have a class, then left, top, width and height in pixels."""
    objects = []
    for line in read_lines(file):
        fields = _TOOL_HEADER.sub("", line.text).split()
        if not fields:
            continue
        if len(fields) < 5 or fields[0].lower() not in _LABELS:
            raise line.error(f"expected one of {', '.join(CLASSES)}, and then left, top, width and height")
        left, top, width, height = line.numbers(fields[1:5])
        if width < 0 or height < 0:
            raise line.error("its width or height is negative")
        objects.append(LabelledObject(_LABELS[fields[0].lower()], (left, top, width, height)))
    return objects


def _read_list(file: Path) -> dict[str, _Entry]:
    entries: dict[str, _Entry] = {}
    for line in read_lines(file):
        if "|" in line.text:  # the header
            continue
        name, *fields = line.text.rsplit(maxsplit=4)
        codes = line.numbers(fields)
        meanings = (CLASSES, LIGHTS, PLACES, SPLITS)
        in_range = [code in range(1, len(meaning) + 1) for code, meaning in zip(codes, meanings, strict=False)]
        if in_range != [True] * len(meanings):
            raise line.error("expected a name, a class to 12, a light to 10, a place to 2 and a split to 3")
        _, light, place, split = (meaning[int(code) - 1] for code, meaning in zip(codes, meanings, strict=True))
        entry = _Entry(name, {"light": light, "place": place}, split)
        if entries.setdefault(sample_key(name), entry) != entry:
            raise line.error("an earlier line says something else of this image")
    if not entries:
        raise InputError(f"{file}: it lists no image.")
    return entries


def _read_part(listing: Listing, label_folders: Sequence[Path], source: Path, names: Sequence[str]) -> Labels:
    # A copy in VOC's format may lie beside the original, and repeats its names.
    others = {folder for home in exdark_copies(listing) if home != listing.root for folder in Listing(home).folders}
    folders = [folder for folder in listing.folders if folder not in others]
    pictures = [file for folder in folders for file in listing.files_in(folder, images.SUFFIXES)]
    if not pictures:
        raise NoImages(f"{listing.root}: it has ExDark's labels, but not its images.")
    texts = [file for folder in label_folders for file in listing.files_in(folder, [".txt"])]
    references = [(name, source) for name in names]
    image_files = Namesakes(pictures).find_all(references, listing.root, "image")
    label_files = Namesakes(texts).find_all(references, listing.root, "label file")
    photos = [
        photo_of(image, (0, 0), read_objects(label)) for image, label in zip(image_files, label_files, strict=True)
    ]
    return Labels(as_photos(with_sizes(photos), CLASSES, "voc"))


def _official_parts(listing: Listing, label_folders: Sequence[Path], source: Path, entries: Sequence[_Entry]) -> Parts:
    names = {split: [entry.name for entry in entries if entry.split == split] for split in SPLITS}
    return {
        split: partial(_read_part, listing, label_folders, source, names[split]) for split in SPLITS if names[split]
    }


def _with_slices(read: Callable[[], Labels], entries: Mapping[str, _Entry]) -> Labels:
    labels = read()
    photos = []
    for photo in labels.photos.photos:
        entry = entries.get(sample_key(photo.name.rpartition("/")[2]))
        photos.append(photo._replace(slices=entry.slices) if entry else photo)
    return labels._replace(photos=labels.photos._replace(photos=photos))


def open_set(root: Path) -> dict[str, Benchmark]:
    """Return the official split, MAET's, or both. Images get their light and place from imageclasslist.txt."""
    listing = Listing(root)
    lists = listing.files_named(_LIST)
    entries = _read_list(lists[0]) if lists else {}
    found: dict[str, Parts] = {}
    for home in exdark_copies(listing):
        parts = voc.open_parts(Listing(home), "voc", CLASSES)
        if "train" not in parts:
            raise InputError(f"{home}: found no train.txt, so its split is unknown.")
        found.setdefault("exdark" if "test" in parts else "exdark-maet", parts)  # MAET tests on its val list
    label_folders = exdark_label_folders(listing)
    if label_folders and lists:
        found["exdark"] = _official_parts(listing, label_folders, lists[0], list(entries.values()))
    if not found:
        lacking = f"{_LIST}, from the Groundtruth folder of its repository" if label_folders else "ExDark_Annno"
        raise InputError(f"{root}: found no {lacking}. Put it in this folder, beside the images' folder.")
    return {
        name: Benchmark({split: partial(_with_slices, read, entries) for split, read in found[name].items()})
        for name in sorted(found)
    }
