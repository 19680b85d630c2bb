"""The embedded data: textured shapes that move, hide each other and leave the frame, over photographs.

Written in YouTube-VIS's layout, so that it takes the same way through the harness as real data.
"""

from collections.abc import Iterable
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from bench.data import masks
from bench.data.types import LabelledVideo, Videos
from bench.media.footage import Footage
from bench.runtime.seeds import rng_for
from bench.runtime.threads import in_parallel
from bench.scoring.coco_json import Category, TrueTrack
from darkbench_adapters.protocols import Frame

VERSION = 1
SIZE = (360, 640)
CLASSES = ("disc", "box", "triangle", "star")
# Bundled with scikit-image. No test video shares a photograph with a training video.
_PHOTOGRAPHS = {
    "train": ("astronaut", "coffee", "immunohistochemistry", "rocket", "camera", "brick"),
    "valid": ("chelsea", "stereo_motorcycle", "gravel"),
}
# For each class: its number of corners, and the radius of its even and of its odd corners.
_POLYGONS = ((48, 0.8, 0.8), (4, 1.0, 1.0), (3, 1.0, 1.0), (10, 1.0, 0.5))
_TEXTURE_SIDE = 128

Points = NDArray[np.float64]


class _Shape(NamedTuple):
    label: int
    texture: Frame
    radius: float
    centres: Points  # (frames, 2): x and y
    angles: Points  # (frames,)


class Still(NamedTuple):
    """One frame with its objects."""

    frame: Frame
    object_ids: NDArray[np.uint8]  # (H, W): the object that shows at each pixel, from 1
    corners: Points  # (objects, 4): left, top, right and bottom, hidden parts included
    labels: NDArray[np.int64]


def categories() -> list[Category]:
    """Return the classes, with ids from 1."""
    return [Category(number, name) for number, name in enumerate(CLASSES, start=1)]


@cache
def _photograph(name: str) -> Frame:
    from skimage import data

    loaded = getattr(data, name)()
    pixels = loaded[0] if isinstance(loaded, tuple) else loaded  # the left image of a stereo pair
    return np.asarray(Image.fromarray(pixels).convert("RGB"))


def _unit_outline(label: int) -> Points:
    corners, even_radius, odd_radius = _POLYGONS[label]
    angles = 2 * np.pi * np.arange(corners) / corners
    radii = np.where(np.arange(corners) % 2, odd_radius, even_radius)
    return np.stack([radii * np.cos(angles), radii * np.sin(angles)], axis=1)


def _draw_hsv(rng: np.random.Generator, least_value: int, value_limit: int) -> tuple[np.int64, np.int64, np.int64]:
    return rng.integers(180), rng.integers(120, 256), rng.integers(least_value, value_limit)


def _draw_texture(label: int, rng: np.random.Generator) -> Frame:
    """Return rings, checks, stripes or spots, by the class, in two colours of any hue."""
    y, x = (np.mgrid[:_TEXTURE_SIDE, :_TEXTURE_SIDE] - _TEXTURE_SIDE / 2) * rng.uniform(0.16, 0.24)
    patterns = (np.sin(np.hypot(x, y)), 2 * np.sin(x) * np.sin(y), np.sin(x), np.cos(x) + np.cos(y) - 0.8)
    colours = np.array([[_draw_hsv(rng, 170, 256), _draw_hsv(rng, 50, 130)]], np.uint8)
    light, dark = cv2.cvtColor(colours, cv2.COLOR_HSV2RGB)[0].astype(float)
    blend = np.clip(0.5 + 2 * patterns[label], 0, 1)[..., None]
    texture: Frame = (blend * dark + (1 - blend) * light).astype(np.uint8)
    return texture


def _draw_shape(rng: np.random.Generator, frames: int) -> _Shape:
    """Return a shape that crosses the frame in a wobbling line, turning as it goes."""
    label = int(rng.integers(len(CLASSES)))
    extent = np.array(SIZE[::-1])
    time = np.linspace(-0.5, 0.5, frames)[:, None]
    heading = rng.uniform(0, 2 * np.pi)
    travel = rng.uniform(0.1, 0.7) * extent * [np.cos(heading), np.sin(heading)]
    midpoint = rng.uniform(0.1, 0.9, 2) * extent
    wobble = 10 * np.sin(6 * time + rng.uniform(0, 6, 2))
    angles = rng.uniform(0, 2 * np.pi) + rng.uniform(-1, 1) * time[:, 0]
    texture = _draw_texture(label, rng)
    radius = 55 * 3.8 ** rng.random()
    return _Shape(label, texture, radius, midpoint + time * travel + wobble, angles)


def _largest_first(shapes: Iterable[_Shape]) -> list[_Shape]:
    return sorted(shapes, key=lambda shape: -shape.radius)


def _draw_background(split: str, rng: np.random.Generator, frames: int) -> list[Frame]:
    """Return a slow pan over part of a photograph, which is tinted and may be mirrored."""
    photograph = _photograph(str(rng.choice(_PHOTOGRAPHS[split])))
    mirrored = np.ascontiguousarray(photograph[:, :: rng.choice([1, -1])])
    tinted = cv2.multiply(mirrored, np.array([*rng.uniform(0.8, 1.15, 3), 0]))
    zoom = max(SIZE[0] / tinted.shape[0], SIZE[1] / tinted.shape[1]) * rng.uniform(1.1, 1.5)
    largest_offset = np.array(tinted.shape[1::-1]) * zoom - SIZE[::-1]
    start = rng.random(2) * largest_offset
    end = np.clip(start + rng.uniform(-40, 40, 2), 0, largest_offset)
    views = [np.array([[zoom, 0, -x], [0, zoom, -y]]) for x, y in np.linspace(start, end, frames)]
    return [
        np.asarray(cv2.warpAffine(tinted, view, SIZE[::-1], borderMode=cv2.BORDER_REFLECT), np.uint8) for view in views
    ]


def _scaled_rotation(shape: _Shape, index: int) -> Points:
    cos = np.cos(shape.angles[index])
    sin = np.sin(shape.angles[index])
    return np.asarray(shape.radius * np.array([[cos, -sin], [sin, cos]]), np.float64)


def _outline(shape: _Shape, index: int) -> Points:
    """Return a shape's corners in one frame, in pixels."""
    return np.asarray(_unit_outline(shape.label) @ _scaled_rotation(shape, index).T + shape.centres[index], np.float64)


def _paint(frame: Frame, shapes: list[_Shape], index: int) -> NDArray[np.uint8]:
    """Paint the shapes on the frame in order, and return which one shows at each pixel, counting from 1."""
    object_ids = np.zeros(SIZE, np.uint8)
    for number, shape in enumerate(shapes, start=1):
        cv2.fillPoly(object_ids, [np.rint(_outline(shape, index)).astype(np.int32)], number)
        rotation = _scaled_rotation(shape, index)
        placement = np.column_stack([rotation * 2 / _TEXTURE_SIDE, shape.centres[index] - rotation.sum(1)])
        texture = cv2.warpAffine(shape.texture, placement, SIZE[::-1], borderMode=cv2.BORDER_REPLICATE)
        cv2.copyTo(texture, (object_ids == number).view(np.uint8), frame)
    return object_ids


def _write_video(root: Path, split: str, length: int, kept: int, number: int) -> LabelledVideo:
    rng = rng_for("scenes", split, number)
    shapes = _largest_first(_draw_shape(rng, length) for _ in range(rng.integers(1, 4)))
    name = f"{split}{number:03d}"
    folder = root / split / "JPEGImages" / name
    folder.mkdir(parents=True)
    files = tuple(folder / f"{index:05d}.jpg" for index in range(kept))
    id_maps = []
    for index, frame in enumerate(_draw_background(split, rng, length)[:kept]):
        id_maps.append(_paint(frame, shapes, index))
        Image.fromarray(frame).save(files[index], quality=95, subsampling=0)
    tracks = []
    for object_id, shape in enumerate(shapes, start=1):
        track = TrueTrack(
            number, shape.label + 1, [masks.encode(ids == object_id) for ids in id_maps], id=10 * number + object_id
        )
        if any(track.segmentations):
            tracks.append(track)
    return LabelledVideo(Footage(name, files), number, SIZE, tracks)


def still(split: str, rng: np.random.Generator) -> Still:
    """Return one frame, with more and smaller shapes than a video has."""
    drawn = [_draw_shape(rng, 3) for _ in range(rng.integers(2, 6))]
    shapes = _largest_first(shape._replace(radius=25 + 0.5 * shape.radius) for shape in drawn)
    middle = 1  # of those three frames
    (frame,) = _draw_background(split, rng, 1)
    object_ids = _paint(frame, shapes, middle)
    outlines = [_outline(shape, middle) for shape in shapes]
    corners = np.array([[*outline.min(0), *outline.max(0)] for outline in outlines]) + 0.5
    return Still(frame, object_ids, corners, np.array([shape.label for shape in shapes]))


def write_scenes(root: Path, train_videos: int, test_videos: int, frames: int, test_frames: int | None = None) -> None:
    """Write that many training and test videos of `frames` frames, with their annotations.

    With `test_frames`, the test videos are cut off after that many.
    """
    for split, count, kept in (("train", train_videos, frames), ("valid", test_videos, test_frames or frames)):
        write = partial(_write_video, root, split, frames, min(kept, frames))
        videos = list(in_parallel(write, range(1, count + 1)))
        (root / f"{split}.json").write_bytes(Videos(videos, categories()).truth_json())
