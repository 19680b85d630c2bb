"""What an image's pixels say: whether it looks like a photograph or like a map of ids."""

from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bench.media import headers, images
from bench.media.images import Size
from darkbench_adapters.protocols import Frame


class Look(Enum):
    """How an image's values are spread."""

    PHOTOGRAPH = auto()  # many colours, which change from pixel to pixel
    GREY_TONES = auto()  # the same in one channel: a grey photograph, or depth
    GREY_MAP = auto()  # flat regions of grey or of a palette's colours
    COLOUR_MAP = auto()  # flat regions of RGB colours: an id map, or a drawing
    FEW_VALUES = auto()  # scattered: a fine-grained mask, or a very dark picture
    MOSTLY_FLAT = auto()  # a soft mask, or an object on a plain background


class Header(NamedTuple):
    """What an image file says before it is decoded."""

    size: Size  # as stored
    orientation: int  # EXIF's number, where 1 is upright
    has_many_frames: bool
    is_deep: bool  # more than 8 bits a channel
    is_surely_photograph: bool  # unless the layout says otherwise, by its compression alone


_FEW_VALUES = 32
_MOST_IDS = 4096
_MOST_SAMPLED_ROWS = 128


def read_header(file: Path) -> Header:
    """Return an image's header, without decoding its pixels."""
    with headers.opened(file) as image, file.open("rb") as stream:
        height, width = headers.size_as_stored(image)
        images.check_size(file, height, width)
        orientation = headers.orientation_of(image)
        has_many_frames = len(headers.pages_of(file, image)) > 1
        start = stream.read(32)
        bytes_a_pixel = (file.stat().st_size - 1024) / (height * width)
    is_deep = image.mode[0] in "IF" or (image.format == "PNG" and start[24] == 16)
    is_lossy = image.format in ("JPEG", "MPO", "AVIF") or start[8:16] == b"WEBPVP8 "
    # Flat regions shrink to almost nothing, and 3 bytes a pixel means no compression at all.
    resists_compression = image.format in ("PNG", "WEBP") and image.mode == "RGB" and 0.6 < bytes_a_pixel < 2.9
    is_surely_photograph = (is_lossy or resists_compression) and image.mode != "L" and not is_deep
    return Header((height, width), orientation, has_many_frames, is_deep, is_surely_photograph)


def look_of_file(file: Path) -> Look:
    """Return how the first frame of an image file looks."""
    with headers.opened(file) as image:
        has_palette = image.mode == "P"
        has_one_channel = len(image.getbands()) == 1
        pixels = np.asarray(image) if has_one_channel and not has_palette else images.rgb_of(image)
    look = look_of(pixels)
    return Look.GREY_MAP if has_palette and look is Look.COLOUR_MAP else look


def look_of(pixels: Frame) -> Look:
    """Return how pixels of shape (H, W) or (H, W, 3) look, from how many values they have and how flat they lie."""
    rows = pixels[:: max(1, len(pixels) // _MOST_SAMPLED_ROWS)]
    is_grey = rows.ndim == 2 or bool((rows == rows[..., :1]).all())
    values: np.ndarray
    if rows.ndim == 2:
        values = rows
    elif is_grey:
        values = rows[..., 0]
    else:
        values = rows.astype(np.int32) @ np.array([1 << 16, 1 << 8, 1], np.int32)
    flat_look = Look.GREY_MAP if is_grey else Look.COLOUR_MAP
    distinct, counts = np.unique(values, return_counts=True)
    is_like_neighbour = values[:, 1:] == values[:, :-1]
    if len(distinct) <= _FEW_VALUES:
        return flat_look if is_like_neighbour.sum() >= 0.7 * is_like_neighbour.size else Look.FEW_VALUES
    is_foreground = values[:, 1:] != distinct[counts.argmax()]
    if len(distinct) <= _MOST_IDS and is_like_neighbour[is_foreground].sum() >= 0.75 * is_foreground.sum():
        return flat_look
    if is_grey and values.dtype == np.uint8:
        is_black = values < 16
        is_white = values > 239
        if (is_black | is_white).mean() >= 0.9 and is_white.sum() >= 0.25 * (~is_black).sum() > 0:
            return Look.GREY_MAP  # a binary mask with soft edges, or saved as JPEG
    if is_like_neighbour.mean() >= 0.7:
        return Look.MOSTLY_FLAT
    return Look.GREY_TONES if is_grey else Look.PHOTOGRAPH
