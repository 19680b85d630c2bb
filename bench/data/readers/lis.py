"""LIS: each scene in normal light and in the dark, as a camera's JPEG and as RAW, with COCO-format masks."""

from functools import partial
from pathlib import Path

from bench.data.readers import coco_boxes
from bench.data.readers.box_parts import WHOLE, Benchmark, Labels, Parts
from bench.data.readers.layout import NoImages
from bench.data.readers.listing import Listing, name_of
from darkbench_adapters.errors import InputError

_SPLIT = {"train": "train", "test": "test"}
# For each benchmark: its kind of image, that kind's word in the dark files' names, and each part's word.
_BENCHMARKS = {
    "lis": ("rgb", "jpg", _SPLIT),
    "lis-raw": ("raw", "png", _SPLIT),
    f"lis{WHOLE}": ("rgb", "jpg", {"test": "traintest"}),
}


def open_set(root: Path) -> dict[str, Benchmark]:
    """Return the benchmarks whose annotations are there. Their bright side is the same scenes in normal light."""
    listing = Listing(root)
    files = {file.name.lower(): file for file in listing.files([".json"])}
    # The four folders repeat each other's file names.
    folders = {name_of(folder).replace("_", "-"): folder for folder in reversed(listing.folders)}

    def read(file: Path, side: str) -> Labels:
        if side not in folders:
            raise NoImages(f"{root}: it has annotations, but no folder {side}.")
        find_images = partial(coco_boxes.with_images, root=folders[side], file=file)
        return Labels(coco_boxes.read_annotations(file), find_images, file)

    def files_of(pattern: str, words: dict[str, str]) -> dict[str, Path]:
        return {split: files[pattern.format(word)] for split, word in words.items() if pattern.format(word) in files}

    def parts_of(part_files: dict[str, Path], side: str) -> Parts:
        return {split: partial(read, file, side) for split, file in part_files.items()}

    benchmarks = {}
    for name, (kind, suffix, words) in _BENCHMARKS.items():
        dark = files_of(f"lis_coco_{suffix}_{{}}+1.json", words)
        bright = files_of("lis_coco_png_{}.json", words) if f"{kind}-normal" in folders else {}
        is_downloaded = kind == "rgb" or f"{kind}-dark" in folders  # scoring needs the annotations alone
        if "test" in dark and is_downloaded:
            benchmarks[name] = Benchmark(parts_of(dark, f"{kind}-dark"), parts_of(bright, f"{kind}-normal"), dark)
    if not benchmarks:
        raise InputError(f"{root}: found no lis_coco_JPG_test+1.json, which labels the dark test images.")
    return benchmarks
