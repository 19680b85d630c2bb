"""MSRS as its owners give it: street frames by day and by night, of which 80 have boxes in YOLO's format."""

from pathlib import Path

from bench.data.readers import yolo
from bench.data.readers.box_parts import Benchmark, Labels
from bench.data.readers.labelled_images import as_photos
from bench.data.readers.layout import child
from bench.data.readers.listing import Listing, name_of
from bench.data.recognition import MSRS_FRAME
from bench.data.types import Splits
from bench.media import images
from bench.media.footage import Footage
from darkbench_adapters.errors import InputError

CLASSES = ("person", "bicycle", "car")
_TIMES = {"d": "day", "n": "night"}


def _colour_frames(listing: Listing) -> list[tuple[Path, int, str]]:
    """Return each colour frame of train and test, with its number and its time of day."""
    frames = []
    for folder in listing.folders_named("vi"):
        for file in listing.files_in(folder, images.SUFFIXES):
            if name := MSRS_FRAME.fullmatch(file.stem.lower()):
                frames.append((file, int(name[1]), _TIMES[name[2]]))
    return frames


def open_set(root: Path) -> dict[str, Benchmark]:
    """Return the images of `detection` as a test set. Each is sliced by the time of day of the frame of its number."""
    listing = Listing(root)

    def read() -> Labels:
        homes = [folder.parent for folder in listing.folders_named("vi") if child(folder.parent, "labels")]
        if not homes:
            raise InputError(f"{root}: found no detection/vi with detection/labels, which are MSRS's only boxes.")
        pictures = [folder for folder in listing.folders_named("vi") if folder.parent == homes[0]]
        samples = yolo.with_labels(list(listing.files_in(pictures[0], images.SUFFIXES)), child(homes[0], "labels"))
        photos = as_photos([yolo.read_photo(sample, len(CLASSES)) for sample in samples], CLASSES)
        slices: dict[object, dict[str, str]] = {number: {"time": time} for _, number, time in _colour_frames(listing)}
        return Labels(photos._replace(photos=[photo._replace(slices=slices.get(photo.id)) for photo in photos.photos]))

    return {"msrs": Benchmark({"test": read})}


def read_night_frames(root: Path) -> Splits[list[Footage] | None]:
    """Return the colour frames by night of train and of test, each by itself."""
    parts: dict[bool, list[Footage]] = {False: [], True: []}
    for file, _, time in _colour_frames(Listing(root)):
        if time == "night":
            parts[name_of(file.parent / "..") == "test"].append(Footage(file.stem, (file,)))
    if not any(parts.values()):
        raise InputError(f"{root}: found no night frames, such as train/vi/00881N.png.")
    return Splits(parts[False] or None, parts[True] or None)
