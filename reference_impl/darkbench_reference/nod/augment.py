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
    """Apply patch-wise light augmentation: (1 + alpha) x + delta, drawn once for each cell of a grid."""
    height, width = image.shape[:2]
    share = rng.uniform(*PATCH_SHARES)
    cell_rows = np.arange(height) // max(1, round(share * height))
    cell_columns = np.arange(width) // max(1, round(share * width))
    shape = (2, cell_rows[-1] + 1, cell_columns[-1] + 1, 1)  # the channels share their values
    cells = rng.uniform(-LIGHT_LIMIT, LIGHT_LIMIT, shape).astype(np.float32)
    alpha, delta = cells[:, :, cell_columns][:, cell_rows]
    return _to_uint8((1 + alpha) * image + 255 * delta)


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
