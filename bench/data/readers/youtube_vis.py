"""YouTube-VIS 2019 and 2021, OVIS, and what we write in their format: LMOT-S and the embedded scenes."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from bench.data.readers.layout import NoImages, child, folders_where
from bench.data.types import LabelledVideo, Splits, Videos
from bench.media.footage import Footage
from bench.runtime.files import first_few
from bench.scoring import coco_json
from bench.scoring.coco_json import Id, TrueTrack, VideoTruth
from darkbench_adapters.errors import InputError

_SPELLINGS = {"train": ("train",), "valid": ("valid", "val")}
_ANNOTATION_PATTERNS = (
    "{}.json",
    "{}/instances.json",
    "annotations/{}.json",
    "annotations_{}.json",
    "annotations/instances_{}_sub.json",
)
_FRAME_FOLDER_PATTERNS = ("{}", "{}_images", "{}_all_frames")
_PROBED_VIDEOS = 20  # a folder holds the frames if it has the first frame of any of these


def _filled(patterns: Sequence[str], spellings: Sequence[str]) -> list[str]:
    return [pattern.format(spelling) for pattern in patterns for spelling in spellings]


def _annotation_names(split: str) -> list[str]:
    names = _filled(_ANNOTATION_PATTERNS, _SPELLINGS[split])
    if split == "valid":
        # The labelled validation file comes first, since the classic valid.json has no annotations.
        labelled = [f"{place}instances_val_sub_GT.json" for place in ("", "annotations/", "valid/", "val/")]
        names = labelled + names
    return names


def has_split(root: Path, split: str) -> bool:
    """Return whether the set has an annotation file for "train" or "valid"."""
    return bool(folders_where(root, lambda folder: child(folder, *_annotation_names(split))))


def _find_annotations(root: Path, split: str) -> tuple[Path, Path]:
    """Return the data set's own folder, inside any wrappers, and the annotation file of a split."""
    names = _annotation_names(split)
    homes = folders_where(root, lambda folder: child(folder, *names))
    file = child(homes[0], *names) if homes else None
    if file is None:
        raise InputError(f"{root}: found no annotations for {split}, such as {split}.json.")
    return homes[0], file


def _read_truth(file: Path, split: str) -> VideoTruth[TrueTrack]:
    truth: VideoTruth[TrueTrack] = coco_json.read_json(file, VideoTruth[TrueTrack], "vis", results=False)
    if not truth.videos or not all(video.file_names for video in truth.videos):
        raise InputError(f"{file}: it lists no videos, or a video without file_names.")
    annotations = truth.annotations or []
    # These raise if an id is repeated, or if a track names one that is not listed.
    coco_json.places(file, annotations, "video", coco_json.index_by_id(file, truth.videos, "video"))
    coco_json.places(file, annotations, "category", coco_json.index_by_id(file, truth.categories, "category"))
    if split == "train" and not annotations:
        raise InputError(f"{file}: it has no annotations to train on.")
    return truth


def _relative_path(file: Path, file_name: str) -> PurePosixPath:
    path = PurePosixPath(file_name.replace("\\", "/"))
    if path.is_absolute() or ".." in path.parts:
        raise InputError(f"{file}: the file name {path} points outside the data set.")
    return path


def _frame_folder(home: Path, spellings: Sequence[str], first_frames: Sequence[PurePosixPath]) -> Path:
    """Return the folder that the annotations' file names are relative to."""

    def holds_frames(folder: Path) -> bool:
        return any((folder / frame).exists() for frame in first_frames[:_PROBED_VIDEOS])

    for name in _filled(_FRAME_FOLDER_PATTERNS, spellings):
        top = child(home, name)
        folders = folders_where(top, holds_frames, depth=3) if top else []
        if folders:
            return folders[0]
    raise NoImages(f"{home}: it has annotations, but no frames such as {spellings[0]}/JPEGImages/{first_frames[0]}.")


def read_split(root: Path, split: str, images: str | None = None) -> Videos:
    """Return the videos of "train" or "valid". `images` names the frames' folder, where it is not the split's."""
    home, file = _find_annotations(root, split)
    truth = _read_truth(file, split)
    frames: dict[Id, list[PurePosixPath]] = {}
    for video in truth.videos:
        frames[video.id] = [_relative_path(file, name) for name in video.file_names]
    first_frames = [paths[0] for paths in frames.values()]
    folder = _frame_folder(home, (images,) if images else _SPELLINGS[split], first_frames)
    missing = [frame.parent for frame in first_frames if not (folder / frame.parent).is_dir()]
    if missing:
        raise InputError(f"{folder}: these videos of {file.name} are missing: {first_few(missing)}.")

    tracks = defaultdict(list)
    for track in truth.annotations or []:
        tracks[track.video_id].append(track)
    videos = []
    for video in truth.videos:
        paths = frames[video.id]
        footage = Footage(str(paths[0].parent), tuple(folder / path for path in paths))
        videos.append(LabelledVideo(footage, video.id, (video.height, video.width), tracks[video.id]))
    return Videos(videos, sorted(truth.categories, key=lambda category: (isinstance(category.id, str), category.id)))


def read_set(root: Path) -> Splits[Videos]:
    """Return the training videos, and the validation videos as the test part."""
    return Splits(read_split(root, "train"), read_split(root, "valid"))


def read_test_only(root: Path) -> Splits[Videos | None]:
    """Return a set that has only validation videos."""
    return Splits(None, read_split(root, "valid"))


def read_dark_and_bright(root: Path) -> dict[str, Videos]:
    """Return the dark and then the bright validation videos, which share their labels, by their folders' names."""
    return {folder: read_split(root, "valid", folder) for folder in ("valid", "valid_light")}
