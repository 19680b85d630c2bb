"""Running an enhancer along a video."""

from collections.abc import Iterator
from itertools import count, islice
from typing import TYPE_CHECKING

import numpy as np

from darkbench_adapters.protocols import Enhancer, Frame

if TYPE_CHECKING:
    from torch.nn import Module


def window(centre: int, length: int, size: int) -> list[int]:
    """SDSD's frames around a centre: one that would fall off an end is taken from beyond the other side."""
    half, last = size // 2, length - 1
    indices = range(centre - half, centre + half + 1)
    moved = [centre + half - i if i < 0 else centre - half - (i - last) if i > last else i for i in indices]
    return [centre] if length == 1 else [min(max(index, 0), last) for index in moved]


def enhanced_frames(model: Enhancer, module: Module, frames: Iterator[Frame]) -> Iterator[Frame]:
    """Streams, holding only the frames that a window may still need."""
    source = enumerate(frames)
    held = dict(islice(source, model.window))
    for centre in count():
        if centre not in held:
            return
        yield model.enhance(module, np.stack([held[index] for index in window(centre, max(held) + 1, model.window)]))
        held.update(islice(source, 1))
        held.pop(centre - model.window, None)
