"""Pixel masks as COCO's compressed run lengths."""

import cv2
import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as coco_mask


def counts(mask: NDArray[np.bool_], size: tuple[int, int] | None = None) -> str | None:
    """Return the run lengths of a mask, (H, W), or None if it is empty. With `size` (height, width), resize first."""
    if size is not None and size != mask.shape:
        height, width = size
        mask = cv2.resize(np.ascontiguousarray(mask, np.float32), (width, height), interpolation=cv2.INTER_LINEAR) > 0.5
    if not mask.any():
        return None
    return str(coco_mask.encode(np.asfortranarray(mask, np.uint8))["counts"].decode())
