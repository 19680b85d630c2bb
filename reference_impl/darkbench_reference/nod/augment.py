"""NOD's corruption for pre-training, and its two augmentations. The ranges are the paper's; the formulas are ours."""

import numpy as np
from numpy.typing import NDArray

from darkbench_reference.synth.noise import normals, poisson, uniforms

Pixels = NDArray[np.uint8]

LEVELS = (2, 8)
PHOTONS = (20.0, 500.0)  # in a white pixel; our choice, uniform in the logarithm
LIGHT_LIMIT = 0.3
PATCH_SHARES = (0.04, 0.2)  # of each side of the image
BLOCK = 16


def _levels(values: NDArray[np.floating]) -> Pixels:
    return np.asarray(np.clip(values + 0.5, 0, 255), np.uint8)


def posterise(image: Pixels, levels: int) -> Pixels:
    """Each colour axis is cut into equal segments, and a value becomes the centre of its own."""
    return _levels((np.arange(256) * levels // 256 + 0.5) * 256 / levels - 0.5)[image]


def corrupt(image: Pixels, rng: np.random.Generator) -> Pixels:
    coarse = posterise(image, int(rng.integers(LEVELS[0], LEVELS[1] + 1)))
    per_level = np.exp(rng.uniform(*np.log(PHOTONS))) / 255
    means, key = (coarse * np.float32(per_level)).ravel(), rng.integers(1 << 64, dtype=np.uint64)
    photons = poisson(means, uniforms(means.size, key, 0, 0), normals(means.size, key, 0, 1))
    return _levels(photons / np.float32(per_level)).reshape(image.shape)


def patch_light(image: Pixels, rng: np.random.Generator) -> Pixels:
    """(1 + alpha) x + delta, with one draw for all channels of each cell of a grid."""
    share = rng.uniform(*PATCH_SHARES)
    rows, columns = (np.arange(length) // max(1, round(share * length)) for length in image.shape[:2])
    cells = rng.uniform(-LIGHT_LIMIT, LIGHT_LIMIT, (2, rows[-1] + 1, columns[-1] + 1, 1)).astype(np.float32)
    alpha, delta = cells[:, :, columns][:, rows]
    return _levels((1 + alpha) * image + 255 * delta)


def block_shuffle(image: Pixels, boxes: NDArray[np.float32], rng: np.random.Generator, chance: float) -> Pixels:
    """For some boxes (left, top, right, bottom), permute the whole blocks in a part of the box."""
    shuffled = image.copy()
    for box in boxes[rng.random(len(boxes)) < chance]:
        start = np.ceil(np.maximum(box[1::-1], 0)).astype(int)
        room = np.minimum(box[:1:-1], image.shape[:2]).astype(int) - start
        if room.min() < BLOCK:
            continue
        down, across = counts = rng.integers(1, room // BLOCK + 1)
        top, left = start + rng.integers(0, room - BLOCK * counts + 1)
        region = shuffled[top : top + BLOCK * down, left : left + BLOCK * across]
        blocks = region.reshape(down, BLOCK, across, BLOCK, 3).swapaxes(1, 2).reshape(-1, BLOCK, BLOCK, 3)
        moved = rng.permutation(blocks).reshape(down, across, BLOCK, BLOCK, 3)
        region[:] = moved.swapaxes(1, 2).reshape(region.shape)
    return shuffled
