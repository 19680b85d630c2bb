"""The embedded data for detection: stills of the scenes, by day and through the simulated camera in uneven light.

Written in COCO's format. Dark and bright images show different scenes.
"""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bench.data.embedded import camera, scenes
from bench.data.photos import Photo, Photos
from bench.media.images import resize, write_image
from bench.runtime.seeds import rng_for
from bench.runtime.threads import in_parallel
from bench.scoring.coco_json import Category

VERSION = 1
SIZE = (144, 256)
SHADOW = 1 / 16  # of the light
EXTREME_BELOW = 1 / 4  # an object is extreme if its visible pixels get less than this share, on average


def _shade(rng: np.random.Generator) -> NDArray[np.float64]:
    """The soft edge of a shadow runs across the picture, at any angle."""
    y, x = np.mgrid[: SIZE[0], : SIZE[1]] / SIZE[1]
    heading, (edge_y, edge_x) = rng.uniform(0, 2 * np.pi), rng.uniform(0.3, 0.7, 2) * SIZE / SIZE[1]
    beyond = (x - edge_x) * np.cos(heading) + (y - edge_y) * np.sin(heading)
    shade: NDArray[np.float64] = SHADOW ** ((1 + np.tanh(beyond / 0.1)) / 2)
    return shade


def _photo(folder: Path, split: str, number: int, dark: bool) -> Photo:
    rng, file = rng_for("night scenes", folder.parent.name, split, number), folder / f"{number:04d}.png"
    frame, owner, corners, labels = scenes.still("train" if split == "train" else "valid", rng)
    frame, factor, extreme = resize(frame, SIZE), SIZE[0] / scenes.SIZE[0], None
    owner = owner[tuple(np.meshgrid(*(((np.arange(side) + 0.5) / factor).astype(int) for side in SIZE), indexing="ij"))]
    shown = [k for k in range(len(labels)) if (owner == k + 1).any()]
    if dark:
        shade = _shade(rng)
        frame = next(camera.film([frame], rng, shade))
        extreme = np.array([shade[owner == k + 1].mean() < EXTREME_BELOW for k in shown])
    write_image(file, frame)
    corners = np.clip(corners[shown] * factor, 0, SIZE[::-1] * 2)
    boxes = np.column_stack([corners[:, :2], corners[:, 2:] - corners[:, :2]]).round(1)
    areas, crowd = boxes[:, 2] * boxes[:, 3], np.zeros(len(shown), bool)
    return Photo(f"{split}/{file.name}", file, number, SIZE, boxes, labels[shown], areas, crowd, extreme)


def write_night_scenes(root: Path, train: int, test: int) -> None:
    """Two sets, `dark` and `bright`."""
    categories = [Category(number, name) for number, name in enumerate(scenes.CLASSES, start=1)]
    for light in ("dark", "bright"):
        for split, count in (("train", train), ("test", test)):
            jobs = [(root / light / split, split, number, light == "dark") for number in range(1, count + 1)]
            photos = list(in_parallel(lambda job: _photo(*job), jobs))
            (root / light / f"{split}.json").write_bytes(Photos(photos, categories).truth_json())
