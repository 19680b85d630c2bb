"""YouTube-VIS 2019 and 2021, OVIS, and what we write in their format: LMOT-S and the embedded scenes."""

from collections import defaultdict
from pathlib import Path, PurePosixPath

from bench.data.readers.layout import NoImages, child, folders_where
from bench.data.types import LabelledVideo, Splits, Videos
from bench.media.footage import Footage
from bench.runtime.files import first_few
from bench.scoring import coco_json as coco
from darkbench_adapters.errors import InputError

_SPELLINGS = {"train": ("train",), "valid": ("valid", "val")}


def _annotation_names(split: str) -> list[str]:
    names = _SPELLINGS[split]
    # The labelled validation file comes first, since the classic valid.json has no annotations.
    labelled = [f"{place}instances_val_sub_GT.json" for place in ("", "annotations/", "valid/", "val/")]
    patterns = (
        "{}.json",
        "{}/instances.json",
        "annotations/{}.json",
        "annotations_{}.json",
        "annotations/instances_{}_sub.json",
    )
    return (labelled if split == "valid" else []) + [pattern.format(name) for pattern in patterns for name in names]


def read_split(root: Path, split: str, images: str | None = None) -> Videos:
    """`images` names the frames' folder where it is not the split's."""
    names = _annotation_names(split)
    homes = folders_where(root, lambda folder: child(folder, *names))
    if not homes or (file := child(homes[0], *names)) is None:
        raise InputError(f"{root}: found no annotations for {split}, such as {split}.json.")
    truth = coco.read_json(file, coco.VideoTruth[coco.TrueTrack], "vis", results=False)
    if not truth.videos or not all(video.file_names for video in truth.videos):
        raise InputError(f"{file}: it lists no videos, or a video without file_names.")
    annotations = truth.annotations or []
    coco.places(file, annotations, "video", coco.index_by_id(file, truth.videos, "video"))
    coco.places(file, annotations, "category", coco.index_by_id(file, truth.categories, "category"))
    if split == "train" and not annotations:
        raise InputError(f"{file}: it has no annotations to train on.")

    frames = {video.id: [PurePosixPath(name.replace("\\", "/")) for name in video.file_names] for video in truth.videos}
    if outside := [name for names in frames.values() for name in names if name.is_absolute() or ".." in name.parts]:
        raise InputError(f"{file}: the file name {outside[0]} points outside the data set.")
    folder = _frame_folder(
        homes[0], (images,) if images else _SPELLINGS[split], [names[0] for names in frames.values()]
    )
    if absent := [
        video_names[0].parent for video_names in frames.values() if not (folder / video_names[0].parent).is_dir()
    ]:
        raise InputError(f"{folder}: these videos of {file.name} are missing: {first_few(absent)}.")
    tracks = defaultdict(list)
    for track in annotations:
        tracks[track.video_id].append(track)
    videos = [
        LabelledVideo(
            Footage(str(frames[video.id][0].parent), tuple(folder / name for name in frames[video.id])),
            video.id,
            (video.height, video.width),
            tracks[video.id],
        )
        for video in truth.videos
    ]
    return Videos(videos, sorted(truth.categories, key=lambda category: (isinstance(category.id, str), category.id)))


def _frame_folder(home: Path, splits: tuple[str, ...], samples: list[PurePosixPath]) -> Path:
    for name in (pattern.format(split) for pattern in ("{}", "{}_images", "{}_all_frames") for split in splits):
        top = child(home, name)
        fitting = top and folders_where(
            top, lambda folder: any((folder / sample).exists() for sample in samples[:20]), 3
        )
        if fitting:
            return fitting[0]
    raise NoImages(f"{home}: it has annotations, but no frames such as {splits[0]}/JPEGImages/{samples[0]}.")


def read_set(root: Path) -> Splits[Videos]:
    """Return the training videos, and the validation videos as the test part."""
    return Splits(read_split(root, "train"), read_split(root, "valid"))


def read_test_only(root: Path) -> Splits[Videos | None]:
    """Return a set that has only validation videos."""
    return Splits(None, read_split(root, "valid"))


def read_dark_and_bright(root: Path) -> dict[str, Videos]:
    """Return the dark and then the bright validation videos, which share their labels, by their folders' names."""
    return {folder: read_split(root, "valid", folder) for folder in ("valid", "valid_light")}
