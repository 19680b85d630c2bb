"""Pixel masks as COCO's compressed run lengths."""

import cv2
import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as coco_mask


def counts(mask: NDArray[np.bool_], size: tuple[int, int] | None = None) -> str | None:
    """None for an empty mask. With `size` (height, width), the mask is first resized."""
    if size is not None and size != mask.shape:
        mask = cv2.resize(np.ascontiguousarray(mask, np.float32), size[::-1], interpolation=cv2.INTER_LINEAR) > 0.5
    return str(coco_mask.encode(np.asfortranarray(mask, np.uint8))["counts"].decode()) if mask.any() else None
