"""Resizing as Detectron2 does it, and so as the published VIS models were trained and tested."""

import numpy as np
from PIL import Image

from bench.media.images import Size
from darkbench_adapters.protocols import Frame


def resize_bilinear(frame: Frame, size: Size) -> Frame:
    """Resize to (height, width) with Pillow's antialiased bilinear filter."""
    if frame.shape[:2] == size:
        return frame
    return np.array(Image.fromarray(frame).resize(size[::-1], Image.Resampling.BILINEAR))
