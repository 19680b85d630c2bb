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

_DARK = "img_dark_rgb"
_BRIGHT = "img_light_rgb"
_LABELS = "gt/gt.txt"


class Sequence(NamedTuple):
    """The files of one video. Its bright frames and its labels may not be downloaded."""

    name: str
    dark: tuple[Path, ...]
    bright: tuple[Path, ...]
    labels: Path | None


class Box(NamedTuple):
    """One row of gt.txt, in pixels."""

    frame: int  # from 1
    track: int
    left: float
    top: float
    width: float
    height: float
    category: int


def read_split(root: Path, split: str) -> list[Sequence]:
    """Return the sequences of "train" or "val". The RAW folders, img_dark and img_light, are passed over."""
    parts_by_sequence: dict[str, dict[str, Path]] = {}
    for split_folder in folders_where(root, lambda folder: folder.name.lower() == split):
        for sequence_folder in subfolders(split_folder):
            for part in (_DARK, _BRIGHT, _LABELS):
                if path := child(sequence_folder, part):
                    parts_by_sequence.setdefault(sequence_folder.name, {})[part] = path
    if not parts_by_sequence:
        raise InputError(f"{root}: expected {split}/LMOT-nn/{_DARK}. Join and unpack the parts of each archive first.")
    sequences = []
    for name, parts in sorted(parts_by_sequence.items()):
        dark = images_in(parts[_DARK]) if _DARK in parts else []
        bright = images_in(parts[_BRIGHT]) if _BRIGHT in parts else []
        if not dark:
            raise InputError(f"{root}: the sequence {split}/{name} has no frames in {_DARK}.")
        sequences.append(Sequence(name, tuple(dark), tuple(bright), parts.get(_LABELS)))
    return sequences


def read_boxes(path: Path) -> list[Box]:
    """Return the boxes of a gt.txt that are to be evaluated."""
    boxes = []
    lines = read_bytes(path, 1 << 30).decode("utf-8-sig", "replace").splitlines()
    for number, row in enumerate(csv.reader(lines), start=1):
        if not "".join(row).strip():
            continue
        try:
            values = [float(cell) for cell in row[:8]]
        except ValueError:
            values = []
        if len(values) < 8 or not math.isfinite(sum(values)):
            raise InputError(f"{path}, line {number}: expected nine numbers with commas between them.")
        frame, track, left, top, width, height, evaluated, category = values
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
