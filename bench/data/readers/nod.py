"""NOD: COCO-format annotations for a Sony camera, a Nikon camera, and both together."""

from pathlib import Path

from bench.data.photos import Photos
from bench.data.readers import coco_boxes
from bench.data.readers.listing import SPLITS
from bench.data.types import Splits
from darkbench_adapters.errors import InputError

_COMBINED = "nod-combined"
_FILE_STEMS = {"nod-sony": "nod_sony_rx100m7", "nod-nikon": "nod_nikon750", _COMBINED: "nod_sony_nikon"}


def annotation_files(root: Path, benchmark: str) -> dict[str, Path | None]:
    """Return the annotation file of each split of a benchmark, or None where there is none."""
    stem = _FILE_STEMS[benchmark]
    by_stem = {file.stem.lower(): file for file in coco_boxes.json_files(root)}
    files = {split: by_stem.get(f"{stem}_{split}") for split in SPLITS}
    files["test"] = by_stem.get(f"{stem}_test_extreme_nonextreme", files["test"])
    return files


def read_benchmark(root: Path, benchmark: str, *, validation: bool = False) -> Splits[Photos | None]:
    """Return the training and the test images of one benchmark, such as "nod-sony"."""
    example = f"{_FILE_STEMS[benchmark]}_test.json"
    return coco_boxes.read_files(root, annotation_files(root, benchmark), example, validation=validation)


def read_set(
    root: Path, *, benchmark: str | None = None, validation: bool = False
) -> Splits[Photos | None] | dict[str, Splits[Photos | None]]:
    """Return one benchmark, which must have its training part; or, by name, each camera's that is downloaded."""
    if benchmark is not None:
        splits = read_benchmark(root, benchmark, validation=validation)
        if splits.train is None:
            raise InputError(f"{root}: found no {_FILE_STEMS[benchmark]}_train.json in it.")
        return splits
    downloaded = [name for name in _FILE_STEMS if annotation_files(root, name)["test"]]
    if not downloaded:
        return coco_boxes.read_set(root, validation=validation)
    cameras = [name for name in downloaded if name != _COMBINED]
    return {name: read_benchmark(root, name, validation=validation) for name in cameras or downloaded}
