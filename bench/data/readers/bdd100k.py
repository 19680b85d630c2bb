"""BDD100K's detection labels: its night frames as the dark set, and its daytime frames as the bright side."""

import json
import math
from functools import cache, partial
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from bench.data.photos import Photos
from bench.data.readers.box_parts import Benchmark, Labels
from bench.data.readers.labelled_images import LabelledObject, as_photos, label_numbers, photo_of, with_sizes
from bench.data.readers.layout import NoImages
from bench.data.readers.listing import Listing, Namesakes, name_of, split_of
from bench.data.recognition import bdd100k_files
from bench.media import images
from bench.runtime.files import first_few, read_bytes
from bench.scoring.coco_json import MAX_BYTES
from darkbench_adapters.errors import InputError

CLASSES = (
    *("pedestrian", "rider", "car", "truck", "bus", "train", "motorcycle", "bicycle"),
    *("traffic light", "traffic sign"),
)
_LABELS = label_numbers(CLASSES)
_OLD_NAMES = {"person": "pedestrian", "bike": "bicycle", "motor": "motorcycle", "van": "car", "caravan": "car"}
_IGNORED_AS = {"other person": "pedestrian", "other vehicle": "car", "trailer": "truck"}
_TIMES = ("daytime", "night", "dawn/dusk", "undefined")
_OTHER_TASKS = frozenset({"10k", "track", "seg_track_20", "labels"})  # folders whose images repeat the names


class _Corners(Struct, gc=False):
    x1: float
    y1: float
    x2: float
    y2: float


class _ObjectAttributes(Struct, gc=False):
    crowd: bool | None = False
    ignored: bool | None = False


class _Object(Struct, gc=False):
    category: str
    box2d: _Corners | None = None  # the labels of 2018 also hold lanes, which have none
    attributes: _ObjectAttributes | None = None


class _FrameAttributes(Struct, gc=False):
    timeofday: str | None = None


class _Frame(Struct, gc=False):
    name: str
    attributes: _FrameAttributes | None = None
    labels: list[_Object] | None = None


def _read_frames(file: Path) -> list[_Frame]:
    content = read_bytes(file, MAX_BYTES)
    try:
        try:
            return msgspec.json.decode(content, type=list[_Frame], strict=False)
        except msgspec.DecodeError:  # Python's own reader also takes a byte-order mark
            document: Any = json.loads(content)
            return msgspec.convert(document, list[_Frame], strict=False)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file}: not a list of BDD100K's frames: {error}.") from None


def _objects(file: Path, frame: _Frame) -> list[LabelledObject]:
    objects = []
    for entry in frame.labels or ():
        if entry.box2d is None:
            continue
        category = entry.category.strip().lower()
        name = _OLD_NAMES.get(category) or _IGNORED_AS.get(category, category)
        if name not in _LABELS:
            raise InputError(f"{file}: in {frame.name}, the class {entry.category!r} is none of {', '.join(CLASSES)}.")
        left, top, right, bottom = msgspec.structs.astuple(entry.box2d)
        box = (left, top, right - left + 1, bottom - top + 1)  # both corners lie inside the box
        if not math.isfinite(sum(box)) or min(box[2:]) < 0:
            raise InputError(f"{file}: in {frame.name}, a box is not finite, or ends before it starts.")
        flags = entry.attributes or _ObjectAttributes()
        objects.append(
            LabelledObject(_LABELS[name], box, bool(category in _IGNORED_AS or flags.crowd or flags.ignored))
        )
    return objects


def _with_images(listing: Listing, file: Path, chosen: Photos) -> Photos:
    folders = [folder for folder in listing.folders if _OTHER_TASKS.isdisjoint(folder.relative_to(listing.root).parts)]
    folders = [folder for folder in folders if name_of(folder) == split_of(Path(file.name))] or folders
    pictures = [picture for folder in folders for picture in listing.files_in(folder, images.SUFFIXES)]
    if not pictures:
        raise NoImages(f"{listing.root}: it has BDD100K's labels, but no images/100k.")
    files = Namesakes(pictures).find_all(((photo.name, file) for photo in chosen.photos), listing.root, "image")
    located = (photo._replace(file=picture) for photo, picture in zip(chosen.photos, files, strict=True))
    return chosen._replace(photos=with_sizes(located))


def _time_of(file: Path, frame: _Frame) -> str:
    stated = frame.attributes.timeofday if frame.attributes else None
    time = (stated or "undefined").strip().lower()
    if time not in _TIMES:
        raise InputError(f"{file}: in {frame.name}, the timeofday {stated!r} is none of {', '.join(_TIMES)}.")
    return time


def open_set(root: Path) -> dict[str, Benchmark]:
    """Return the night frames of train and of val, with the daytime frames as their bright side."""
    listing = Listing(root)
    files: dict[str, Path] = {}
    for file in bdd100k_files(listing):  # those of 2020 come first
        files.setdefault(split_of(Path(file.name)) or "val", file)
    if not files:
        raise InputError(f"{root}: found no det_train.json or det_val.json, which are its Detection 2020 labels.")
    frames_in = cache(_read_frames)

    def read(file: Path, time_of_day: str) -> Labels:
        frames = [frame for frame in frames_in(file) if _time_of(file, frame) == time_of_day]
        photos = as_photos([photo_of(Path(frame.name), (0, 0), _objects(file, frame)) for frame in frames], CLASSES)
        if len({photo.name for photo in photos.photos}) < len(frames):
            raise InputError(f"{file}: two frames have the same name, so results could not be told apart.")
        if not frames and time_of_day == "night":
            times = first_few(sorted({_time_of(file, frame) for frame in frames_in(file)}))
            raise InputError(f"{file}: no frame has the timeofday night. It has {times or 'no frames'}.")
        return Labels(photos, partial(_with_images, listing, file), file)

    night, day = ({split: partial(read, file, time) for split, file in files.items()} for time in ("night", "daytime"))
    return {"bdd100k": Benchmark(night, day)}
