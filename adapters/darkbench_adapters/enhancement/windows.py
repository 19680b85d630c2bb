"""Running an enhancer along a video."""

from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from darkbench_adapters.protocols import Enhancer, Frame

if TYPE_CHECKING:
    from torch.nn import Module


def window(centre: int, length: int, size: int) -> list[int]:
    """Return the indices of the `size` frames around `centre`, in a video of `length` frames.

    As in SDSD, a frame that would fall off an end of the video is taken from beyond the window's other side.
    A video of one frame gives only that frame.
    """
    if length == 1:
        return [centre]
    start = centre - size // 2
    end = centre + size // 2
    last = length - 1
    indices = []
    for index in range(start, end + 1):
        if index < 0:
            index = end - index
        elif index > last:
            index = start - (index - last)
        indices.append(min(max(index, 0), last))
    return indices


def enhanced_frames(model: Enhancer, module: Module, frames: Iterator[Frame]) -> Iterator[Frame]:
    """Yield each frame of a video enhanced, holding in memory only the frames that a window may still need."""
    numbered = enumerate(frames)
    buffer = dict(islice(numbered, model.window))
    centre = 0
    while centre in buffer:
        indices = window(centre, max(buffer) + 1, model.window)
        yield model.enhance(module, np.stack([buffer[index] for index in indices]))
        buffer.update(islice(numbered, 1))
        buffer.pop(centre - model.window, None)
        centre += 1
