"""The embedded data for detection: stills of the scenes, by day and through the simulated camera in uneven light.

Written in COCO's format. Dark and bright images show different scenes.
"""

from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bench.data.embedded import camera, scenes
from bench.data.photos import Photo, Photos
from bench.media.images import resize, write_image
from bench.runtime.seeds import rng_for
from bench.runtime.threads import in_parallel

VERSION = 1
SIZE = (144, 256)
SHADOW = 1 / 16  # of the light
EXTREME_BELOW = 1 / 4  # an object is extreme if its visible pixels get less than this share, on average
_SCALE = SIZE[0] / scenes.SIZE[0]


def _shade(rng: np.random.Generator) -> NDArray[np.float64]:
    """Return the share of light at each pixel. The soft edge of a shadow runs across the picture, at any angle."""
    y, x = np.mgrid[: SIZE[0], : SIZE[1]] / SIZE[1]
    heading = rng.uniform(0, 2 * np.pi)
    edge_y, edge_x = rng.uniform(0.3, 0.7, 2) * SIZE / SIZE[1]
    past_edge = (x - edge_x) * np.cos(heading) + (y - edge_y) * np.sin(heading)
    shade: NDArray[np.float64] = SHADOW ** ((1 + np.tanh(past_edge / 0.1)) / 2)
    return shade


def _reduced_ids(object_ids: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Return a still's id map at SIZE, by the id at the centre of each new pixel."""
    rows = ((np.arange(SIZE[0]) + 0.5) / _SCALE).astype(int)
    columns = ((np.arange(SIZE[1]) + 0.5) / _SCALE).astype(int)
    return object_ids[np.ix_(rows, columns)]


def _write_photo(root: Path, light: str, split: str, number: int) -> Photo:
    rng = rng_for("night scenes", light, split, number)
    still = scenes.still("train" if split == "train" else "valid", rng)
    frame = resize(still.frame, SIZE)
    object_ids = _reduced_ids(still.object_ids)
    visible = [index for index in range(len(still.labels)) if (object_ids == index + 1).any()]
    extreme = None
    if light == "dark":
        shade = _shade(rng)
        frame = next(camera.film([frame], rng, shade))
        extreme = np.array([shade[object_ids == index + 1].mean() < EXTREME_BELOW for index in visible])
    name = f"{split}/{number:04d}.png"
    file = root / light / name
    write_image(file, frame)
    height, width = SIZE
    corners = np.clip(still.corners[visible] * _SCALE, 0, (width, height, width, height))
    boxes = np.column_stack([corners[:, :2], corners[:, 2:] - corners[:, :2]]).round(1)
    areas = boxes[:, 2] * boxes[:, 3]
    crowd = np.zeros(len(visible), bool)
    return Photo(name, file, number, SIZE, boxes, still.labels[visible], areas, crowd, extreme)


def write_night_scenes(root: Path, train: int, test: int) -> None:
    """Write two sets, `dark` and `bright`, each with that many training and test images."""
    for light in ("dark", "bright"):
        for split, count in (("train", train), ("test", test)):
            photos = list(in_parallel(partial(_write_photo, root, light, split), range(1, count + 1)))
            (root / light / f"{split}.json").write_bytes(Photos(photos, scenes.categories()).truth_json())
