"""LMOT, either as its three archives unpack or merged as its README asks."""

import csv
import math
from pathlib import Path
from typing import NamedTuple

from bench.data.readers.layout import child, folders_where
from bench.data.types import Splits
from bench.media.footage import Footage
from bench.media.images import images_in
from bench.runtime.files import read_bytes, subfolders
from darkbench_adapters.errors import InputError


class Sequence(NamedTuple):
    name: str
    dark: tuple[Path, ...]
    bright: tuple[Path, ...]
    labels: Path | None


class Box(NamedTuple):
    frame: int  # from 1
    track: int
    left: float
    top: float
    width: float
    height: float
    category: int


def read_split(root: Path, split: str) -> list[Sequence]:
    """`split` is train or val. The RAW folders, img_dark and img_light, are not pictures and are passed over."""
    parts: dict[str, dict[str, Path]] = {}
    for home in folders_where(root, lambda folder: folder.name.lower() == split):
        for sequence in subfolders(home):
            for part in ("img_dark_rgb", "img_light_rgb", "gt/gt.txt"):
                if found := child(sequence, part):
                    parts.setdefault(sequence.name, {})[part] = found
    if not parts:
        raise InputError(
            f"{root}: expected {split}/LMOT-nn/img_dark_rgb. Join and unpack the parts of each archive first."
        )
    sequences = []
    for name, own in sorted(parts.items()):
        dark, bright = (
            tuple(images_in(own[part])) if part in own else () for part in ("img_dark_rgb", "img_light_rgb")
        )
        if not dark:
            raise InputError(f"{root}: the sequence {split}/{name} has no frames in img_dark_rgb.")
        sequences.append(Sequence(name, dark, bright, own.get("gt/gt.txt")))
    return sequences


def read_boxes(path: Path) -> list[Box]:
    boxes = []
    lines = read_bytes(path, 1 << 30).decode("utf-8-sig", "replace").splitlines()
    for number, row in enumerate(csv.reader(lines), start=1):
        if not "".join(row).strip():
            continue
        try:
            frame, track, left, top, width, height, evaluated, category = values = [float(cell) for cell in row[:8]]
            if not math.isfinite(sum(values)):
                raise ValueError
        except ValueError:
            raise InputError(f"{path}, line {number}: expected nine numbers with commas between them.") from None
        if evaluated:  # the README calls this column "ignore", but 1 means "evaluate", as in MOT17
            boxes.append(Box(int(frame), int(track), left, top, width, height, int(category)))
    if not boxes:
        raise InputError(f"{path}: it holds no boxes.")
    return boxes


def _dark_footage(sequences: list[Sequence]) -> list[Footage]:
    return [Footage(sequence.name, sequence.dark) for sequence in sequences]


def read_training_part(root: Path) -> Splits[list[Footage] | None]:
    """Return the dark training footage. The validation sequences need not be downloaded."""
    return Splits(_dark_footage(read_split(root, "train")), None)


def read_set(root: Path) -> Splits[list[Footage]]:
    """Return the dark training and validation footage, after checking that the validation boxes can be read."""
    train = read_split(root, "train")
    test = read_split(root, "val")
    for sequence in test:
        if sequence.labels:
            read_boxes(sequence.labels)
    return Splits(_dark_footage(train), _dark_footage(test))
