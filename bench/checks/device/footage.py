"""Generated footage with the sizes and file formats of the real data sets, so that loading it costs about as much."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import cv2
import msgspec
import numpy as np
from PIL import Image

from bench.data import catalogue, masks
from bench.data.embedded import scenes
from bench.data.photos import Photo, Photos
from bench.data.readers.pairs import SDSD_SIZE
from bench.data.types import LabelledVideo, Pair, Videos
from bench.media.footage import Footage
from bench.media.images import Size, resize, write_image
from bench.runtime.seeds import rng_for
from bench.runtime.threads import in_parallel
from bench.scoring.coco_json import Mask, Rle
from darkbench_adapters.protocols import Frame

_VIDEOS = 4
_FRAMES = 24  # DVIS++'s refiner reads up to 21
_PAIR_FRAMES = 8
_ALIASES = 500  # of each file, so that a worker seldom finds a frame that it has decoded already
_GRAIN = 2  # in levels: an enlarged drawing would otherwise decode faster than a photograph


class Sizes(NamedTuple):
    """The frame sizes of the files, and the size that an enhancer's frames are read at."""

    video: Size
    photo: Size
    pair: Size
    enhanced: Size


REAL_SIZES = Sizes(video=(720, 1280), photo=(3648, 5472), pair=(1080, 1920), enhanced=SDSD_SIZE)  # YouTube-VIS, NOD
SMALL_SIZES = Sizes(video=scenes.SIZE, photo=scenes.SIZE, pair=(144, 256), enhanced=(144, 256))


class Footages(NamedTuple):
    """A training set for each task."""

    videos: Videos
    photos: Photos
    pairs: list[Pair]


def _enlarged(frame: Frame, size: Size) -> Frame:
    grain = rng_for("grain").integers(0, 2 * _GRAIN + 1, (*size, 3), np.uint8)
    return np.asarray(cv2.add(resize(frame, size), grain), np.uint8)


def _write_frames(folder: Path, source: Footage, size: Size, suffix: str) -> Footage:
    folder.mkdir()

    def write(numbered: tuple[int, Frame]) -> Path:
        index, frame = numbered
        file = folder / f"{index:05d}{suffix}"
        if suffix == ".jpg":
            Image.fromarray(_enlarged(frame, size)).save(file, quality=90)
        else:
            write_image(file, _enlarged(frame, size))
        return file

    return Footage(folder.name, tuple(in_parallel(write, enumerate(source.frames()))))


def _aliases(file: Path) -> list[Path]:
    """Return many spellings of the file's path, which the cache of decoded frames takes for different files."""
    spellings = []
    for number in range(_ALIASES):
        detour = file.parent.parent / f"alias{number}"
        detour.mkdir(exist_ok=True)
        spellings.append(detour / ".." / file.parent.name / file.name)
    return spellings


def _copies(footage: Footage) -> list[Footage]:
    folders = [alias.parent for alias in _aliases(footage.files[0])]
    return [replace(footage, files=tuple(folder / file.name for file in footage.files)) for folder in folders]


def _videos(folder: Path, video: LabelledVideo, size: Size) -> list[LabelledVideo]:
    def enlarged(mask: Mask | None) -> Rle | None:
        if not mask:
            return None
        return masks.encode(resize(masks.decode(mask, video.size).astype(np.uint8), size) > 0)

    tracks = [
        msgspec.structs.replace(track, segmentations=list(map(enlarged, track.segmentations))) for track in video.tracks
    ]
    footage = _write_frames(folder, video.footage, size, ".jpg")
    return [LabelledVideo(copy, video.id, size, tracks) for copy in _copies(footage)]


def _photos(folder: Path, size: Size) -> list[Photo]:
    still = scenes.still("train", rng_for("device check"))
    file = folder / "photo.jpg"
    folder.mkdir()
    Image.fromarray(_enlarged(still.frame, size)).save(file, quality=90)
    corners = still.corners.reshape(-1, 2, 2).clip(0, scenes.SIZE[::-1]) * np.divide(size, scenes.SIZE)[::-1]
    boxes = np.column_stack([corners[:, 0], corners[:, 1] - corners[:, 0]])
    areas = boxes[:, 2] * boxes[:, 3]
    crowd = np.zeros(len(boxes), bool)
    return [Photo(file.name, alias, 1, size, boxes, still.labels, areas, crowd, None) for alias in _aliases(file)]


def write_footages(root: Path, sizes: Sizes) -> Footages:
    """Write the footage into an empty folder, and return it with its labels."""
    scenes.write_scenes(root / "scenes", _VIDEOS, 1, _FRAMES)
    drawn = catalogue.YOUTUBE_VIS.read(root / "scenes").train.videos
    videos = [copy for video in drawn for copy in _videos(root / video.footage.name, video, sizes.video)]
    bright = _write_frames(root / "pair", drawn[0].footage.first(_PAIR_FRAMES), sizes.pair, ".png")
    pairs = [Pair(copy, copy) for copy in _copies(replace(bright, size=sizes.enhanced))]
    photos = _photos(root / "photo", sizes.photo)
    return Footages(Videos(videos, scenes.categories()), Photos(photos, scenes.categories()), pairs)
