"""The embedded data: textured shapes that move, hide each other and leave the frame, over photographs.

Written in YouTube-VIS's layout, so that it takes the same way through the harness as real data.
"""

from functools import cache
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
_TEXTURE = 128

Points = NDArray[np.float64]


class _Shape(NamedTuple):
    label: int
    texture: Frame
    radius: float
    centres: Points
    angles: Points


@cache
def _photograph(name: str) -> Frame:
    from skimage import data

    loaded = getattr(data, name)()
    return np.asarray(Image.fromarray(loaded[0] if isinstance(loaded, tuple) else loaded).convert("RGB"))


def _outline(label: int) -> Points:
    corners, inner = ((48, 1.0), (4, 1.0), (3, 1.0), (10, 0.5))[label]
    angles = 2 * np.pi * np.arange(corners) / corners
    radii = np.where(np.arange(corners) % 2, inner, 1.0) * (0.8 if label == 0 else 1.0)
    return np.stack([radii * np.cos(angles), radii * np.sin(angles)], axis=1)


def _texture(label: int, rng: np.random.Generator) -> Frame:
    """Rings, checks, stripes or spots, in two colours of any hue."""
    y, x = (np.mgrid[:_TEXTURE, :_TEXTURE] - _TEXTURE / 2) * rng.uniform(0.16, 0.24)
    pattern = (np.sin(np.hypot(x, y)), 2 * np.sin(x) * np.sin(y), np.sin(x), np.cos(x) + np.cos(y) - 0.8)[label]
    shades = [(rng.integers(180), rng.integers(120, 256), rng.integers(*values)) for values in ((170, 256), (50, 130))]
    light, dark = cv2.cvtColor(np.array([shades], np.uint8), cv2.COLOR_HSV2RGB)[0].astype(float)
    blend = np.clip(0.5 + 2 * pattern, 0, 1)[..., None]
    result: Frame = (blend * dark + (1 - blend) * light).astype(np.uint8)
    return result


def _shape(rng: np.random.Generator, frames: int) -> _Shape:
    label, extent = int(rng.integers(len(CLASSES))), np.array(SIZE[::-1])
    time = np.linspace(-0.5, 0.5, frames)[:, None]
    heading = rng.uniform(0, 2 * np.pi)
    travel = rng.uniform(0.1, 0.7) * extent * [np.cos(heading), np.sin(heading)]
    centres = rng.uniform(0.1, 0.9, 2) * extent + time * travel + 10 * np.sin(6 * time + rng.uniform(0, 6, 2))
    angles = rng.uniform(0, 2 * np.pi) + rng.uniform(-1, 1) * time[:, 0]
    return _Shape(label, _texture(label, rng), 55 * 3.8 ** rng.random(), centres, angles)


def _background(split: str, rng: np.random.Generator, frames: int) -> list[Frame]:
    """A slow pan over part of a photograph."""
    photograph = _photograph(str(rng.choice(_PHOTOGRAPHS[split])))[:, :: rng.choice([1, -1])]
    tinted = cv2.multiply(np.ascontiguousarray(photograph), np.array([*rng.uniform(0.8, 1.15, 3), 0]))
    zoom = max(SIZE[0] / tinted.shape[0], SIZE[1] / tinted.shape[1]) * rng.uniform(1.1, 1.5)
    slack = np.array(tinted.shape[1::-1]) * zoom - SIZE[::-1]
    start = rng.random(2) * slack
    path = np.linspace(start, np.clip(start + rng.uniform(-40, 40, 2), 0, slack), frames)
    views = (np.array([[zoom, 0, -x], [0, zoom, -y]]) for x, y in path)
    return [
        np.asarray(cv2.warpAffine(tinted, view, SIZE[::-1], borderMode=cv2.BORDER_REFLECT), np.uint8) for view in views
    ]


def _turn(shape: _Shape, index: int) -> Points:
    cos, sin = np.cos(shape.angles[index]), np.sin(shape.angles[index])
    return np.asarray(shape.radius * np.array([[cos, -sin], [sin, cos]]), np.float64)


def _paint(frame: Frame, shapes: list[_Shape], index: int) -> NDArray[np.uint8]:
    """Draw the shapes, small ones in front, and return which one shows at each pixel."""
    owner = np.zeros(SIZE, np.uint8)
    for number, shape in enumerate(shapes, start=1):
        turn = _turn(shape, index)
        cv2.fillPoly(owner, [np.rint(_outline(shape.label) @ turn.T + shape.centres[index]).astype(np.int32)], number)
        placement = np.column_stack([turn * 2 / _TEXTURE, shape.centres[index] - turn.sum(1)])
        skin = cv2.warpAffine(shape.texture, placement, SIZE[::-1], borderMode=cv2.BORDER_REPLICATE)
        cv2.copyTo(skin, (owner == number).view(np.uint8), frame)
    return owner


def _video(root: Path, split: str, number: int, length: int) -> LabelledVideo:
    rng, name = rng_for("scenes", split, number), f"{split}{number:03d}"
    shapes = sorted((_shape(rng, length) for _ in range(rng.integers(1, 4))), key=lambda shape: -shape.radius)
    folder, files, owners = root / split / "JPEGImages" / name, [], []
    folder.mkdir(parents=True)
    for index, frame in enumerate(_background(split, rng, length)):
        owners.append(_paint(frame, shapes, index))
        files.append(folder / f"{index:05d}.jpg")
        Image.fromarray(frame).save(files[-1], quality=95, subsampling=0)
    tracks = [
        TrueTrack(number, shape.label + 1, [masks.encode(owner == k) for owner in owners], id=10 * number + k)
        for k, shape in enumerate(shapes, start=1)
    ]
    return LabelledVideo(
        Footage(name, tuple(files)), number, SIZE, [track for track in tracks if any(track.segmentations)]
    )


def still(split: str, rng: np.random.Generator) -> tuple[Frame, NDArray[np.uint8], Points, NDArray[np.int64]]:
    """A frame with more and smaller shapes; which shows at each pixel; each whole shape's corners; and its label."""
    drawn = [_shape(rng, 3) for _ in range(rng.integers(2, 6))]
    shapes = sorted(
        (shape._replace(radius=25 + 0.5 * shape.radius) for shape in drawn), key=lambda shape: -shape.radius
    )
    (frame,) = _background(split, rng, 1)
    owner = _paint(frame, shapes, 1)
    outlines = [_outline(shape.label) @ _turn(shape, 1).T + shape.centres[1] for shape in shapes]
    corners = np.array([[*outline.min(0), *outline.max(0)] for outline in outlines]) + 0.5
    return frame, owner, corners, np.array([shape.label for shape in shapes])


def write_scenes(root: Path, train_videos: int, test_videos: int, frames: int) -> None:
    categories = [Category(number, name) for number, name in enumerate(CLASSES, start=1)]
    for split, count in (("train", train_videos), ("valid", test_videos)):
        jobs = [(root, split, number, frames) for number in range(1, count + 1)]
        videos = list(in_parallel(lambda job: _video(*job), jobs))
        (root / f"{split}.json").write_bytes(Videos(videos, categories).truth_json())
