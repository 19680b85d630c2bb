"""LOL-v2 and LSRW: paired dark and bright stills, each in two benchmarks."""

from collections.abc import Mapping
from pathlib import Path

from bench.data.readers.layout import child
from bench.data.readers.listing import Listing, sample_key
from bench.data.recognition import PairFolders, lol_v2_folders, lsrw_folders
from bench.data.types import Pair, Splits
from bench.media import images
from bench.media.footage import Footage
from bench.runtime.files import first_few
from darkbench_adapters.errors import InputError

type Benchmarks = dict[str, Splits[list[Pair] | None]]


def _by_scene(listing: Listing, folder: Path | None, prefix: str) -> dict[str, Path]:
    """Return a side's images by their names without the prefix: `00690` for `low00690.png`."""
    scenes: dict[str, Path] = {}
    for file in listing.files_in(folder, images.SUFFIXES) if folder else ():
        other = scenes.setdefault(sample_key(file.name).removeprefix(prefix), file)
        if other != file:
            raise InputError(f"{other} and {file.name} have the same name. Keep one.")
    return scenes


def _pairs(listing: Listing, home: Path, bright_name: str) -> list[Pair]:
    dark = _by_scene(listing, child(home, "low"), "low")
    bright = _by_scene(listing, child(home, bright_name), bright_name)
    unpaired = [(dark.get(scene) or bright[scene]).name for scene in sorted(dark.keys() ^ bright.keys())]
    if unpaired or not dark:
        cause = f"these lack their other half: {first_few(unpaired)}" if unpaired else "found none"
        raise InputError(f"{home}: expected the same images in low and {bright_name}; {cause}.")
    return [Pair(Footage(file.stem, (file,)), Footage(file.stem, (bright[scene],))) for scene, file in dark.items()]


def _benchmarks(listing: Listing, folders: PairFolders, bright_name: str, example: str) -> Benchmarks:
    if not folders:
        raise InputError(f"{listing.root}: found no pairs in it, such as those of {example}.")

    def part(homes: Mapping[str, Path], split: str) -> list[Pair] | None:
        return _pairs(listing, homes[split], bright_name) if split in homes else None

    return {name: Splits(part(folders[name], "train"), part(folders[name], "test")) for name in sorted(folders)}


def read_lol_v2(root: Path) -> Benchmarks:
    """Return lol-v2-real and lol-v2-synthetic, as far as they are downloaded."""
    listing = Listing(root)
    return _benchmarks(listing, lol_v2_folders(listing), "normal", "Real_captured/Test/Low and Normal")


def read_lsrw(root: Path) -> Benchmarks:
    """Return lsrw-huawei and lsrw-nikon, as far as they are downloaded."""
    listing = Listing(root)
    return _benchmarks(listing, lsrw_folders(listing), "high", "Eval/Huawei/low and high")
