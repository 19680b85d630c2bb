"""Pascal VOC's format: an XML file an image, and text files that list the splits."""

import unicodedata
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

from bench.data.photos import Photos
from bench.data.readers.box_parts import Benchmark, Labels
from bench.data.readers.label_files import finite_numbers, read_lines, read_xml
from bench.data.readers.labelled_images import LabelledObject, Rectangle, as_photos, label_numbers, photo_of, with_sizes
from bench.data.readers.layout import NoImages
from bench.data.readers.listing import Listing, Namesakes, name_of, split_of
from bench.data.recognition import voc_folders
from bench.media import images
from bench.media.images import Size
from bench.runtime.files import first_few
from bench.runtime.progress import say
from bench.scoring.metrics import BoxProtocol
from darkbench_adapters.errors import InputError

_LISTS_OF_SPLIT = {"train": ("train.txt", "trainval.txt"), "val": ("val.txt", "valid.txt"), "test": ("test.txt",)}
_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_FLAGS = {"": False, "0": False, "false": False, "unspecified": False, "1": True, "true": True}


class NamedObject(NamedTuple):
    """One `object` of an XML file."""

    name: str
    box: Rectangle
    is_difficult: bool


class Annotation(NamedTuple):
    """One XML file."""

    file: Path
    size: Size  # (0, 0) where the file states none
    objects: list[NamedObject]


def _text(element: Element, path: str) -> str:
    return (element.findtext(path) or "").strip()


def _object(file: Path, number: int, element: Element) -> NamedObject:
    name = unicodedata.normalize("NFC", _text(element, "name"))
    corners = finite_numbers([_text(element, f"bndbox/{corner}") for corner in _CORNERS])
    if not name or corners is None:
        raise InputError(f"{file}: object {number} needs a name, and a bndbox with the numbers {', '.join(_CORNERS)}.")
    left, top, right, bottom = corners
    # Pixels count from 1, and both corners lie inside the box.
    box = (left - 1, top - 1, right - left + 1, bottom - top + 1)
    if min(box[2:]) < 0:
        raise InputError(f"{file}: in object {number}, xmax or ymax is less than xmin or ymin.")
    difficult = _text(element, "difficult").lower()
    if difficult not in _FLAGS:
        raise InputError(f"{file}: in object {number}, difficult must be 0 or 1, not {difficult!r}.")
    return NamedObject(name, box, _FLAGS[difficult])


def read_annotation(file: Path) -> Annotation:
    """Return an XML file's objects. Their parts, such as a person's hands, are left out."""
    root = read_xml(file)
    if root.tag != "annotation":
        raise InputError(f"{file}: it is not a VOC annotation, since it starts with <{root.tag}>.")
    height, width = finite_numbers([_text(root, "size/height"), _text(root, "size/width")]) or (0, 0)
    size = (round(height), round(width)) if min(height, width) >= 1 else (0, 0)
    objects = [_object(file, number, element) for number, element in enumerate(root.findall("object"), start=1)]
    return Annotation(file, size, objects)


def read_objects(file: Path) -> list[NamedObject]:
    """Return an XML file's objects alone."""
    return read_annotation(file).objects


def _list_files(listing: Listing) -> dict[str, Path]:
    """Return the file that lists each split. Those in a folder named Main win over VOC's other tasks' lists."""
    files = listing.files_named(*(name for names in _LISTS_OF_SPLIT.values() for name in names))
    files = [file for file in files if name_of(file.parent) == "main"] or [
        file for file in files if name_of(file.parent) not in ("segmentation", "layout", "action")
    ]
    folders = list(dict.fromkeys(file.parent for file in files))
    if len(folders) > 1:
        raise InputError(f"{listing.root}: several folders list its splits: {first_few(folders)}. Name one set.")
    by_name = {file.name.lower(): file for file in files}
    lists = {split: [by_name[name] for name in names if name in by_name] for split, names in _LISTS_OF_SPLIT.items()}
    return {split: listed[0] for split, listed in lists.items() if listed}


def _files_by_split(listing: Listing) -> dict[str, list[Path]]:
    """Return the XML files of each split: by its list, or else by their folders. Without either they are a test set."""
    by_folder = {folder: list(listing.files_in(folder, [".xml"])) for folder in voc_folders(listing)}
    every_file = [file for files in by_folder.values() for file in files]
    if not every_file:
        raise InputError(f"{listing.root}: found no VOC annotations, such as Annotations/a.xml.")
    lists = _list_files(listing)
    by_split: dict[str, list[Path]] = {}
    if not lists:
        for folder, files in by_folder.items():
            if split := split_of(folder.relative_to(listing.root)):
                by_split.setdefault(split, []).extend(files)
        return by_split or {"test": every_file}
    annotations = Namesakes(every_file)
    for split, file in lists.items():
        names = dict.fromkeys(line.text.replace("\\", "/").rpartition("/")[2] for line in read_lines(file))
        has_labels = any(annotations.find(name, file) for name in names)  # VOC 2012 withholds those of its test list
        if names and (has_labels or split != "test"):
            found = annotations.find_all(((name, file) for name in names), file, "XML file")
            by_split[split] = list(dict.fromkeys(found))
        else:
            say(f"{file}: it lists no image with an XML file, and is left out.")
    return by_split


def _images(listing: Listing) -> list[Path]:
    """Return the set's images, without VOC's masks and the enhanced copies that MAET keeps in IMGS_*."""
    folders = [folder for folder in listing.folders if not name_of(folder).startswith(("segmentation", "imgs_"))]
    return [file for folder in folders for file in listing.files_in(folder, images.SUFFIXES)]


def _classes_in(annotations: Mapping[str, Sequence[Annotation]]) -> list[str]:
    """Return the names in alphabetical order, which is VOC's own. Letter case does not make two classes."""
    names = {entry.name for part in annotations.values() for annotation in part for entry in annotation.objects}
    spellings = {name.lower(): name for name in sorted(names)}
    return [spellings[name] for name in sorted(spellings)]


def _photos(
    listing: Listing, annotations: Sequence[Annotation], classes: Sequence[str], protocol: BoxProtocol
) -> Photos:
    pictures = _images(listing)
    if not pictures:
        raise NoImages(f"{listing.root}: it has annotations, but none of their images.")
    references = ((annotation.file.name, annotation.file) for annotation in annotations)
    files = Namesakes(pictures).find_all(references, listing.root, "image")
    labels = label_numbers(classes)
    photos = []
    for annotation, file in zip(annotations, files, strict=True):
        objects = []
        for name, box, is_difficult in annotation.objects:
            if name.lower() not in labels:
                raise InputError(f"{annotation.file}: its class {name!r} is none of {', '.join(classes)}.")
            objects.append(LabelledObject(labels[name.lower()], box, is_difficult=is_difficult))
        photos.append(photo_of(file, annotation.size, objects))
    return as_photos(with_sizes(photos), classes, protocol)


def open_parts(
    listing: Listing, protocol: BoxProtocol, classes: Sequence[str] | None = None
) -> dict[str, Callable[[], Labels]]:
    """Return a reader for each part. Without `classes`, the set's classes are those that any of its parts names."""
    files = _files_by_split(listing)

    @cache
    def annotations_of(split: str) -> list[Annotation]:
        return list(map(read_annotation, files[split]))

    def read(split: str) -> Labels:
        names = classes or _classes_in({part: annotations_of(part) for part in files})
        return Labels(_photos(listing, annotations_of(split), names, protocol))

    return {split: partial(read, split) for split in files}


def open_set(root: Path) -> dict[str, Benchmark]:
    """Return the set in a folder. One in a folder named VOC2007 is scored at 11 recalls, as that year's was."""
    listing = Listing(root)
    return {"voc": Benchmark(open_parts(listing, "voc07" if listing.folders_named("voc2007") else "voc"))}
