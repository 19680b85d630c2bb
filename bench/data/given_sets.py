"""Sets that a command is handed as folders, whose layouts are recognised by their files.

A bright set gives a training part, and a part to test on by day if it has one. A test set gives only its test part,
so that its training labels are never read.
"""

from pathlib import Path

from bench.data.photos import Photos
from bench.data.readers import coco_boxes, davis, pairs, youtube_vis
from bench.data.readers.layout import child, folders_where
from bench.data.types import Pair, Videos
from bench.media.finding import scenes_under
from darkbench_adapters.errors import InputError

type BrightParts[Data] = tuple[Data, Data | None]


def _holds(root: Path, *names: str) -> bool:
    return bool(folders_where(root, lambda folder: child(folder, *names)))


def _boxes(root: Path, *splits: str) -> Photos | None:
    """Return the first of these splits that has an annotation file."""
    for split in splits:
        if labels := coco_boxes.read_labels(root, split):
            return labels.find_images(labels.photos)
    return None


def bright_boxes(root: Path) -> BrightParts[Photos]:
    """Return a set in COCO's format. A lone annotation file is its training part."""
    train = _boxes(root, "train")
    other = _boxes(root, "test", "val")
    if train is None:
        train, other = other, None
    if train is None or not any(len(photo.boxes) for photo in train.photos):
        raise InputError(f"{root}: found no boxes to train on. Expected a COCO file such as train.json.")
    return train, other if other and any(len(photo.boxes) for photo in other.photos) else None


def test_boxes(root: Path) -> Photos:
    """Return the test part of a set in COCO's format."""
    photos = _boxes(root, "test", "val")
    if photos is None:
        raise InputError(f"{root}: found no annotations to test on, such as test.json.")
    return photos


def _test_videos(root: Path) -> Videos | None:
    if _holds(root, "ImageSets"):
        return davis.read_split(root, "val") if davis.has_split(root, "val") else None
    videos = youtube_vis.read_split(root, "valid") if youtube_vis.has_split(root, "valid") else None
    return videos if videos and videos.has_labels else None


def bright_videos(root: Path) -> BrightParts[Videos]:
    """Return a set in YouTube-VIS's or DAVIS's layout."""
    reader = davis if _holds(root, "ImageSets") else youtube_vis
    return reader.read_split(root, "train"), _test_videos(root)


def test_videos(root: Path) -> Videos:
    """Return the validation videos of a set in YouTube-VIS's or DAVIS's layout."""
    videos = _test_videos(root)
    if videos is None:
        raise InputError(f"{root}: found no labelled videos to test on, such as valid.json or DAVIS's val.txt.")
    return videos


def bright_frames(root: Path) -> BrightParts[list[Pair]]:
    """Return any bright images and videos, or the bright training side of a paired set, each paired with itself."""
    sides = folders_where(root, lambda folder: child(folder, *pairs.BRIGHT_TRAINING_SIDES))
    folder = child(sides[0], *pairs.BRIGHT_TRAINING_SIDES) if sides else None
    return [Pair(scene, scene) for scene in scenes_under(folder or root)], None


def test_pairs(root: Path) -> list[Pair]:
    """Return the test pairs of a set in LOL's layout, or with test/dark and test/bright."""
    return pairs.read_test_pairs(root)
