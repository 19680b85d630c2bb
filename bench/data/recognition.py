"""Recognising a folder's layout from its files' names and first bytes. The readers look for their files here too."""

import mmap
import re
from collections.abc import Callable
from itertools import islice
from pathlib import Path

from bench.data import catalogue
from bench.data.catalogue import Layout
from bench.data.readers.layout import child
from bench.data.readers.listing import SPLITS, Listing, name_of
from bench.media import images

type PairFolders = dict[str, dict[str, Path]]  # for each benchmark, the folder of its "train" and of its "test" pairs

YOLO_SETTINGS_SUFFIXES = (".yaml", ".yml")
MSRS_FRAME = re.compile(r"(\d+)([dn])")  # a stem in lower case: the frame's number, then day or night

_FILES_PROBED = 3  # of each folder
_START_BYTES = 1 << 16
_YOLO_CLASSES = re.compile(rb"""(^|[{,\r])\s?["']?(names|nc)["']?\s*:""", re.MULTILINE | re.IGNORECASE)
_YOLO_SPLIT = re.compile(rb"""\b(train|val|validation|test)["']?\s*:""", re.IGNORECASE)
_EXDARK_NAME = re.compile(r"2015_\d{5}\.")
FACE_COUNT = re.compile(rb"\s*\d+[ \t]*[\r\n]\s*[-\d.]+([ \t]+[-\d.]+){3}")
_BDD100K_FILES = (
    *("det_train.json", "det_val.json"),
    *("bdd100k_labels_images_train.json", "bdd100k_labels_images_val.json"),
)
_LOL_V2_BENCHMARKS = {"real_captured": "lol-v2-real", "synthetic": "lol-v2-synthetic"}
_LSRW_SPLITS = {"training data": "train", "training_data": "train", "train": "train", "eval": "test"}


def _start_of(file: Path) -> bytes:
    """Return a file's first bytes, without a byte-order mark or the zeros of UTF-16, which its reader reports."""
    if not file.is_file():
        return b""
    with file.open("rb") as stream:
        return stream.read(_START_BYTES).replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe")


def _folders_of(listing: Listing, suffix: str, fits: Callable[[bytes], object]) -> list[Path]:
    """Return the folders in which one of the first files with that suffix has a start that fits."""
    return [
        folder
        for folder in listing.folders
        if any(fits(_start_of(file)) for file in islice(listing.files_in(folder, [suffix]), _FILES_PROBED))
    ]


def _mentions(file: Path, *keys: bytes) -> bool:
    if not file.is_file() or file.stat().st_size == 0:
        return False
    with file.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return all(content.find(b'"%s"' % key) >= 0 for key in keys)


def _has_json_with(listing: Listing, *keys: bytes) -> bool:
    return any(_mentions(file, *keys) for file in listing.files([".json"]))


def yolo_settings_files(listing: Listing) -> list[Path]:
    """Return the topmost YAML files that name classes and a split. A trainer's other YAML files do not."""
    starts = {file: _start_of(file) for file in listing.files(YOLO_SETTINGS_SUFFIXES)}
    files = [file for file, start in starts.items() if _YOLO_CLASSES.search(start) and _YOLO_SPLIT.search(start)]
    depth = min((len(file.parts) for file in files), default=0)
    return [file for file in files if len(file.parts) == depth]


def yolo_names_files(listing: Listing) -> list[Path]:
    """Return the text files that list a set's classes, as LabelImg and Darknet write them."""
    return [*listing.files_named("classes.txt"), *listing.files([".names"])]


def _has_yolo_folders(listing: Listing) -> bool:
    has_labels = any(child(folder.parent, "images") for folder in listing.folders_named("labels"))
    return bool(listing.files([".txt"]) and (has_labels or yolo_names_files(listing)))


def voc_folders(listing: Listing) -> list[Path]:
    """Return the folders that hold VOC's XML files."""
    return _folders_of(listing, ".xml", re.compile(rb"<annotation[\s>/]").search)


def exdark_label_folders(listing: Listing) -> list[Path]:
    """Return the folders that hold ExDark's own label files."""
    return _folders_of(listing, ".txt", lambda start: start.lstrip().startswith(b"% bbGt"))


def exdark_copies(listing: Listing) -> list[Path]:
    """Return the folders that hold ExDark in VOC's format: MAET's, or YOLA's with its three lists."""
    homes = []
    for folder in listing.folders_named("annotations"):
        first = next(listing.files_in(folder, [".xml"]), None)
        has_lists = all(child(folder.parent, f"{split}.txt") for split in SPLITS)
        if child(folder, "LABLE") or (has_lists and first and _EXDARK_NAME.match(first.name)):
            homes.append(folder.parent)
    return homes


def darkface_label_folders(listing: Listing) -> list[Path]:
    """Return the folders named label whose files start with a count, and go on with boxes."""
    counted = set(_folders_of(listing, ".txt", FACE_COUNT.match))
    return [folder for folder in listing.folders_named("label", "labels") if folder in counted]


def bdd100k_files(listing: Listing) -> list[Path]:
    """Return BDD100K's files of boxes, the newest edition first. A copy in COCO's format may have such a name too."""
    files = [file for file in listing.files_named(*_BDD100K_FILES) if b'"images"' not in _start_of(file)]
    return sorted(files, key=lambda file: _BDD100K_FILES.index(file.name.lower()))


def _is_msrs(listing: Listing) -> bool:
    for folder in listing.folders_named("vi"):
        first = next(listing.files_in(folder, images.SUFFIXES), None)
        if first and (MSRS_FRAME.fullmatch(first.stem.lower()) or name_of(folder / "..") == "detection"):
            return True
    return False


def lol_v2_folders(listing: Listing) -> PairFolders:
    """Return the folders such as Real_captured/Train, which hold Low and Normal."""
    found: PairFolders = {}
    for folder in listing.folders_named("train", "test"):
        benchmark = _LOL_V2_BENCHMARKS.get(name_of(folder / ".."))
        if benchmark and child(folder, "low") and child(folder, "normal"):
            found.setdefault(benchmark, {})[name_of(folder)] = folder
    return found


def lsrw_folders(listing: Listing) -> PairFolders:
    """Return the folders such as Eval/Huawei, which hold low and high."""
    found: PairFolders = {}
    for folder in listing.folders_named("huawei", "nikon"):
        split = _LSRW_SPLITS.get(name_of(folder / ".."))
        if split and child(folder, "low") and child(folder, "high"):
            found.setdefault(f"lsrw-{name_of(folder)}", {})[split] = folder
    return found


def _has_pairs(listing: Listing) -> bool:
    return any(
        child(folder, "dark", "low") and child(folder, "bright", "high") for folder in listing.folders_named("train")
    )


# The published sets come first, since several of them are in one of the general formats.
_SIGNS: tuple[tuple[Layout, Callable[[Listing], object]], ...] = (
    (catalogue.LIS, lambda listing: [file for file in listing.files([".json"]) if "lis_coco_" in file.name.lower()]),
    (catalogue.BDD100K, bdd100k_files),
    (catalogue.EXDARK, lambda listing: exdark_label_folders(listing) or exdark_copies(listing)),
    (catalogue.DARKFACE, darkface_label_folders),
    (catalogue.MSRS, _is_msrs),
    (catalogue.LOL_V2, lol_v2_folders),
    (catalogue.LSRW, lsrw_folders),
    (catalogue.LOL, lambda listing: listing.folders_named("our485")),
    (catalogue.YOUTUBE_VIS, lambda listing: _has_json_with(listing, b"file_names", b"videos", b"categories")),
    (catalogue.COCO_BOXES, lambda listing: _has_json_with(listing, b"images", b"categories", b"file_name")),
    (catalogue.YOLO, yolo_settings_files),
    (catalogue.VOC, voc_folders),
    (catalogue.DAVIS, lambda listing: listing.folders_named("imagesets") and listing.folders_named("480p")),
    (catalogue.PAIRS, _has_pairs),
    (catalogue.YOLO, _has_yolo_folders),
)


def is_yolo_settings(path: Path) -> bool:
    """Tell whether a path is a YAML file, which may stand for a set's folder."""
    return path.suffix.lower() in YOLO_SETTINGS_SUFFIXES and path.is_file()


def recognise(path: Path) -> Layout | None:
    """Return the layout of a set's folder or YAML file, or None if it has none that darkbench knows."""
    if not path.is_dir():
        return catalogue.YOLO if is_yolo_settings(path) else None
    listing = Listing(path)
    return next((layout for layout, shows in _SIGNS if shows(listing)), None)
