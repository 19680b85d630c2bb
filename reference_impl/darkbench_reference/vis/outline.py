"""What the divisors of the VIS losses follow from. This module does not import PyTorch."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

STRIDE = 32


class ClipOutline(NamedTuple):
    """A training clip without its pixels, small enough to send to every process."""

    visible: NDArray[np.bool_]  # (frames, instances)
    labels: NDArray[np.int64]  # (instances,)
    padded_size: tuple[int, int]


def padded_size(height: int, width: int) -> tuple[int, int]:
    """Round a frame's size up to a multiple of the backbone's stride."""
    return -(-height // STRIDE) * STRIDE, -(-width // STRIDE) * STRIDE


def visible_counts(batch: Sequence[ClipOutline]) -> NDArray[np.int64]:
    """Count the instances that show in each frame: (clips, frames)."""
    return np.array([clip.visible.sum(1) for clip in batch])


def instance_counts(batch: Sequence[ClipOutline]) -> NDArray[np.int64]:
    """Count each clip's instances in each of its frames, hidden or not: (clips, frames)."""
    return np.array([[len(clip.labels)] * len(clip.visible) for clip in batch])
