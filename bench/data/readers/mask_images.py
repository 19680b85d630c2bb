"""Reading a video's mask images as objects, however their ids are stored: by palette, grey level or colour."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from bench.data import masks
from bench.media.images import Size
from bench.scoring.coco_json import Mask
from darkbench_adapters.errors import InputError

type IdMap = NDArray[np.unsignedinteger]  # (H, W): an index, a grey level, or a colour as 0x1RRGGBB

_WHITE = 255
_COLOUR = 1 << 24
_VOC_VOID = _COLOUR | 0xE0E0C0  # entry 255 of the palette that DAVIS shares with Pascal VOC
_LEAST_SHADE = 32  # ids count up from 1, while shades that are meant for the eye are spread up to white
_MOST_OBJECTS = 254
_LOSSY_SUFFIXES = (".jpg", ".jpeg")


def _read_ids(path: Path) -> IdMap:
    try:
        with Image.open(path) as image:
            if image.mode in ("P", "L", "I;16"):
                return np.asarray(image)
            red, green, blue = cv2.split(np.asarray(image.convert("RGB")))
    except OSError as error:
        raise InputError(f"{path}: not a readable mask ({error.strerror or error}).") from None
    colours = _COLOUR | red.astype(np.uint32) << 16 | green.astype(np.uint32) << 8 | blue.astype(np.uint32)
    return np.where((red == green) & (green == blue), red, colours).astype(np.uint32)


def _values_in(ids: IdMap) -> set[int]:
    values = np.flatnonzero(np.bincount(ids.ravel())) if ids.dtype == np.uint8 else np.unique(ids)
    return set(values.tolist()) - {0}


def _fills_an_area(value: int, id_maps: Sequence[IdMap]) -> bool:
    """Tell whether the value covers 3x3 pixels somewhere, as an object does and a soft edge does not."""
    square = np.ones((3, 3), np.uint8)
    return any(cv2.erode((ids == value).view(np.uint8), square, borderValue=0).any() for ids in id_maps)


def _is_one_soft_object(values: set[int], id_maps: Sequence[IdMap]) -> bool:
    """Tell whether these are a white object's masks, with grey only along its edge."""
    greys = values - {_WHITE}
    if max(values) != _WHITE or (greys and max(greys) < _LEAST_SHADE):
        return False
    return not any(_fills_an_area(grey, id_maps) for grey in greys)


def _object_values(values: set[int], id_maps: Sequence[IdMap]) -> list[int]:
    """Return the values that are objects. Beside ids or colours, white marks pixels that were left unlabelled."""
    others = values - {_WHITE, _VOC_VOID}
    white_is_an_object = _WHITE in values and min(others, default=_WHITE) >= _LEAST_SHADE
    if white_is_an_object and _fills_an_area(_WHITE, id_maps):
        others.add(_WHITE)
    return sorted(others)


def _are_mostly_blends(values: Sequence[int], id_maps: Sequence[IdMap]) -> bool:
    """Tell whether most of these shades or colours lie only along edges, as smoothing leaves them."""
    if len(values) <= 1 or max(values) < _LEAST_SHADE:
        return False
    if len(values) > _MOST_OBJECTS:
        return True
    solid_count = sum(_fills_an_area(value, id_maps) for value in values)
    return len(values) > 2 * solid_count


def _mask_track(masks_in_frames: Iterable[NDArray[np.bool_]]) -> list[Mask]:
    return [masks.encode(mask) for mask in masks_in_frames]


def read_objects(files: Sequence[Path]) -> tuple[Size, list[list[Mask]]]:
    """Return the size of one video's masks, and each object's mask in every frame.

    What a value means is decided over the whole video, since one frame may show only a void line.
    """
    id_maps = [_read_ids(file) for file in files]
    height, width = id_maps[0].shape
    for file, ids in zip(files, id_maps, strict=True):
        if ids.shape != (height, width):
            raise InputError(f"{file}: it is {ids.shape[1]}x{ids.shape[0]}, but {files[0].name} is {width}x{height}.")
    values = set[int]().union(*map(_values_in, id_maps))
    if not values:
        return (height, width), []
    is_lossy_grey = files[0].suffix.lower() in _LOSSY_SUFFIXES and _WHITE // 2 < max(values) <= _WHITE
    if is_lossy_grey or _is_one_soft_object(values, id_maps):
        return (height, width), [_mask_track(ids > _WHITE // 2 for ids in id_maps)]
    objects = _object_values(values, id_maps)
    if _are_mostly_blends(objects, id_maps):
        raise InputError(
            f"{files[0].parent}: its masks hold {len(objects):,} shades or colours, most of them only along edges. "
            "Save them with one value an object, without smoothing or lossy compression."
        )
    return (height, width), [_mask_track(ids == value for ids in id_maps) for value in objects]
