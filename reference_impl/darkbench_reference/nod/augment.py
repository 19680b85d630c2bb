"""NOD's corruption for pre-training, and its two augmentations. The ranges are the paper's; the formulas are ours.

Each function takes an image, (H, W, 3), and returns a new one of the same shape.
"""

import numpy as np
from numpy.typing import NDArray

from darkbench_reference.synth.aliases import Pixels
from darkbench_reference.synth.noise import normals, poisson, uniforms

LEVELS = (2, 8)  # the fewest and the most that posterising leaves in a channel
PHOTONS = (20.0, 500.0)  # in a white pixel; our choice, uniform in the logarithm
LIGHT_LIMIT = 0.3  # of alpha and delta
LIGHT_CHANCE = 0.5  # that an image gets patch-wise light; our choice
PATCH_SHARES = (0.04, 0.2)  # of each side of the image
BLOCK = 16  # the side of a shuffled block


def _to_uint8(values: NDArray[np.floating]) -> Pixels:
    return np.asarray(np.clip(values + 0.5, 0, 255), np.uint8)


def posterise(image: Pixels, levels: int) -> Pixels:
    """Cut each colour axis into `levels` equal segments, and replace each value by the centre of its segment."""
    segments = np.arange(256) * levels // 256
    centres = _to_uint8((segments + 0.5) * 256 / levels - 0.5)
    return centres[image]


def corrupt(image: Pixels, rng: np.random.Generator) -> Pixels:
    """Return the U-Net's input in pre-training: the image posterised, with shot noise."""
    posterised = posterise(image, int(rng.integers(LEVELS[0], LEVELS[1] + 1)))
    photons_per_level = np.float32(np.exp(rng.uniform(*np.log(PHOTONS))) / 255)
    means = (posterised * photons_per_level).ravel()
    key = rng.integers(1 << 64, dtype=np.uint64)
    photons = poisson(means, uniforms(means.size, key, 0, 0), normals(means.size, key, 0, 1))
    return _to_uint8(photons / photons_per_level).reshape(image.shape)


def patch_light(image: Pixels, rng: np.random.Generator) -> Pixels:
    """Apply patch-wise light augmentation: (1 + alpha) (x - m) + (1 + delta) m, in each cell of a grid.

    m is the cell's mean. A shift by a share of white instead would be several times a dark cell's whole signal.
    """
    height, width = image.shape[:2]
    share = rng.uniform(*PATCH_SHARES)
    tops = np.arange(0, height, max(1, round(share * height)))
    lefts = np.arange(0, width, max(1, round(share * width)))
    cell_heights = np.diff(tops, append=height)
    cell_widths = np.diff(lefts, append=width)
    sums = np.add.reduceat(np.add.reduceat(image, tops, dtype=np.int64), lefts, axis=1).sum(2)
    means = sums / (3 * np.outer(cell_heights, cell_widths))  # the channels share their values
    alpha, delta = rng.uniform(-LIGHT_LIMIT, LIGHT_LIMIT, (2, *means.shape))
    of_cells = np.array([1 + alpha, (delta - alpha) * means], np.float32)
    gain, offset = of_cells.repeat(cell_widths, axis=2).repeat(cell_heights, axis=1)[..., None]
    return _to_uint8(gain * image + offset)


def block_shuffle(image: Pixels, boxes: NDArray[np.float32], rng: np.random.Generator, chance: float) -> Pixels:
    """Apply block shuffle: for each box, with this chance, permute the blocks in a random part of it.

    `boxes` is (N, 4): left, top, right and bottom, in pixels.
    """
    shuffled = image.copy()
    for box in boxes[rng.random(len(boxes)) < chance]:
        # The pairs below are (y, x).
        start = np.ceil(np.maximum(box[[1, 0]], 0)).astype(int)
        size = np.minimum(box[[3, 2]], image.shape[:2]).astype(int) - start
        if size.min() < BLOCK:
            continue
        block_counts = rng.integers(1, size // BLOCK + 1)
        top, left = start + rng.integers(0, size - BLOCK * block_counts + 1)
        down, across = block_counts
        region = shuffled[top : top + BLOCK * down, left : left + BLOCK * across]
        blocks = region.reshape(down, BLOCK, across, BLOCK, 3).swapaxes(1, 2).reshape(-1, BLOCK, BLOCK, 3)
        permuted = rng.permutation(blocks).reshape(down, across, BLOCK, BLOCK, 3)
        region[:] = permuted.swapaxes(1, 2).reshape(region.shape)
    return shuffled
