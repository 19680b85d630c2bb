"""Converting between pixel masks and the run lengths that annotations hold."""

import msgspec
import numpy as np
from numpy.typing import NDArray

from bench.media.images import Size
from bench.scoring.coco_json import Mask, Rle
from bench.scoring.run_lengths import read_runs
from darkbench_adapters.masks import counts


def from_counts(text: str | None, size: Size) -> Rle | None:
    """Return COCO's compressed counts as a run-length mask of that size, or None for None."""
    return None if text is None else Rle(size, msgspec.Raw(msgspec.json.encode(text)))


def encode(mask: NDArray[np.bool_]) -> Rle | None:
    """Return an (H, W) mask as compressed run lengths, or None if it is empty."""
    return from_counts(counts(mask), (mask.shape[0], mask.shape[1]))


def decode(mask: Mask, size: Size) -> NDArray[np.bool_]:
    """Return a mask in any of COCO's forms as (H, W) pixels."""
    runs = read_runs([[mask]], 1, *size)
    lengths = np.diff(runs.edges[: runs.bounds[1]], prepend=0, append=size[0] * size[1])
    # Runs go down the columns, and begin with the background.
    is_object = np.arange(len(lengths)) % 2 == 1
    return np.repeat(is_object, lengths).reshape(size[::-1]).T
