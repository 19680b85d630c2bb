"""DAVIS 2016 and 2017, as videos with the one class "object"."""

from pathlib import Path

from bench.data.readers.layout import NoImages, child, children, folder_holding
from bench.data.readers.mask_images import read_objects
from bench.data.types import LabelledVideo, Splits, Videos
from bench.media.footage import Footage
from bench.media.images import images_in
from bench.runtime.files import first_few, read_bytes
from bench.runtime.threads import in_parallel
from bench.scoring.coco_json import Category, TrueTrack
from darkbench_adapters.errors import InputError


def _video_names(listing: Path) -> list[str]:
    """Return the videos that a list names, one a line. The 2016 download instead has a frame's path and its mask's."""
    text = read_bytes(listing, 1 << 24).decode("utf-8-sig", "replace")
    entries = [line.split()[0] for line in text.splitlines() if line.strip()]
    if not entries:
        raise InputError(f"{listing}: it lists no videos.")
    names = [entry.split("/")[-2] if "/" in entry else entry for entry in entries]
    return list(dict.fromkeys(names))


def _listing(home: Path, split: str) -> Path | None:
    return child(home, *(f"ImageSets/{edition}/{split}.txt" for edition in ("2017", "2016", "480p")))


def has_split(root: Path, split: str) -> bool:
    """Return whether the set lists the videos of "train" or "val"."""
    return _listing(folder_holding(root, "ImageSets"), split) is not None


def read_split(root: Path, split: str) -> Videos:
    """Return the videos of "train" or "val" at 480p, by the 2017 list if there is one."""
    home = folder_holding(root, "ImageSets")
    listing = _listing(home, split)
    annotations = child(home, "Annotations/480p")
    frames = child(home, "JPEGImages/480p")
    if listing is None or annotations is None:
        raise InputError(f"{home}: expected ImageSets/2016/{split}.txt (or 2017) and Annotations/480p.")
    if frames is None:
        raise NoImages(f"{home}: it has annotations, but no JPEGImages/480p.")
    frame_folders = children(frames)
    mask_folders = children(annotations)

    def read_video(numbered: tuple[int, str]) -> LabelledVideo:
        number, name = numbered
        folder = frame_folders.get(name.lower())
        mask_folder = mask_folders.get(name.lower())
        files = images_in(folder) if folder else []
        if folder is None or mask_folder is None or not files:
            raise InputError(f"{home}: the video {name!r} of {listing.name} has no frames or no masks.")
        mask_files = {path.stem: path for path in images_in(mask_folder)}
        unmatched = sorted(mask_files.keys() ^ {file.stem for file in files})
        if unmatched:
            raise InputError(f"{folder}: these frames lack their image or their mask: {first_few(unmatched)}.")
        size, objects = read_objects([mask_files[file.stem] for file in files])
        tracks = [TrueTrack(number, 1, object_masks) for object_masks in objects]
        return LabelledVideo(Footage(folder.name, tuple(files)), number, size, tracks)

    videos = list(in_parallel(read_video, enumerate(_video_names(listing), start=1)))
    if split == "train" and not any(video.tracks for video in videos):
        raise InputError(f"{annotations}: the masks of {listing.name} are all empty, so there is nothing to train on.")
    return Videos(videos, [Category(1, "object")])


def read_set(root: Path) -> Splits[Videos]:
    """Return the training videos, and the validation videos as the test part."""
    return Splits(read_split(root, "train"), read_split(root, "val"))
