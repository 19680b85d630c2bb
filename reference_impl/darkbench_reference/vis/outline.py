"""Summaries of training clips, from which the divisors of the losses are counted. PyTorch is not imported here."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

STRIDE = 32  # of the backbone's coarsest map


class ClipOutline(NamedTuple):
    """A training clip without its pixels, small enough to send to every process."""

    visible: NDArray[np.bool_]  # (frames, instances)
    labels: NDArray[np.int64]  # (instances,)
    padded_size: tuple[int, int]


def padded_size(height: int, width: int) -> tuple[int, int]:
    """Return a frame's size rounded up to a multiple of the backbone's stride."""
    return height + -height % STRIDE, width + -width % STRIDE


def visible_counts(batch: Sequence[ClipOutline]) -> NDArray[np.int64]:
    """Return the number of instances that are visible in each frame, (clips, frames)."""
    return np.array([clip.visible.sum(1) for clip in batch])


def instance_counts(batch: Sequence[ClipOutline]) -> NDArray[np.int64]:
    """Return each clip's number of instances, visible or not, repeated for each of its frames: (clips, frames)."""
    return np.array([[len(clip.labels)] * len(clip.visible) for clip in batch])
