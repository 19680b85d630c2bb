"""DAVIS 2016 and 2017, as videos with the one class "object"."""

from pathlib import Path

import numpy as np
from PIL import Image

from adapters.errors import InputError
from bench.data import masks
from bench.data.layout import NoImages, child, folder_holding
from bench.data.types import Labelled, Videos
from bench.files import read_bytes, some
from bench.media.footage import Footage
from bench.media.images import Size, images_in
from bench.scoring.coco_json import Category, Rle, TrueTrack
from bench.threads import in_parallel

_VOID = 255  # in 2017's palette images; in 2016's grey ones it is the object


def _objects(path: Path) -> tuple[Size, dict[int, Rle | None]]:
    try:
        with Image.open(path) as image:
            indexed = image.mode == "P"
            labels = np.asarray(image if indexed else image.convert("L"))
    except OSError as error:
        raise InputError(f"{path}: not a readable mask ({error.strerror or error}).") from None
    present = np.flatnonzero(np.bincount(labels.ravel())[1:]) + 1
    if not indexed and present.size and present[-1] > 127:
        labels, present = (labels > 127).view(np.uint8), np.array([1])
    return (labels.shape[0], labels.shape[1]), {int(k): masks.encode(labels == k) for k in present if k != _VOID}


def _names(listing: Path) -> list[str]:
    """One video a line; the 2016 download instead has a frame's path and its mask's."""
    lines = [
        line.split()[0]
        for line in read_bytes(listing, 1 << 24).decode("utf-8-sig", "replace").splitlines()
        if line.strip()
    ]
    if not lines:
        raise InputError(f"{listing}: it lists no videos.")
    return list(dict.fromkeys(line.split("/")[-2] if "/" in line else line for line in lines))


def read_split(root: Path, split: str) -> Videos:
    home = folder_holding(root, "ImageSets")
    listing = child(home, *(f"ImageSets/{edition}/{split}.txt" for edition in ("2017", "2016", "480p")))
    annotations, frames = child(home, "Annotations/480p"), child(home, "JPEGImages/480p")
    if listing is None or annotations is None:
        raise InputError(f"{home}: expected ImageSets/2016/{split}.txt (or 2017) and Annotations/480p.")
    if frames is None:
        raise NoImages(f"{home}: it has annotations, but no JPEGImages/480p.")
    videos = []
    for number, name in enumerate(_names(listing), start=1):
        folder, labels = child(frames, name), child(annotations, name)
        if folder is None or labels is None or not (files := images_in(folder)):
            raise InputError(f"{home}: the video {name!r} of {listing.name} has no frames or no masks.")
        by_stem = {path.stem: path for path in images_in(labels)}
        if unmatched := sorted(by_stem.keys() ^ {file.stem for file in files}):
            raise InputError(f"{folder}: these frames lack their image or their mask: {some(unmatched)}.")
        sizes, objects = zip(*in_parallel(_objects, [by_stem[file.stem] for file in files]), strict=True)
        tracks = [TrueTrack(number, 1, [frame.get(key) for frame in objects]) for key in sorted(set().union(*objects))]
        videos.append(Labelled(Footage(folder.name, tuple(files)), number, sizes[0], tracks))
    return Videos(videos, [Category(1, "object")])
