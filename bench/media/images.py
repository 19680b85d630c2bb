"""Single images."""

from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image

from adapters.errors import InputError
from adapters.protocols import Frame
from bench.files import entries, limit_bytes

SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm"})
MAX_PIXELS = 80_000_000
MAX_BYTES = 1 << 30
_REDUCED = {8: cv2.IMREAD_REDUCED_COLOR_8, 4: cv2.IMREAD_REDUCED_COLOR_4, 2: cv2.IMREAD_REDUCED_COLOR_2}

Size = tuple[int, int]  # height, width

cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)  # its failures are reported by name below


def images_in(folder: Path, suffixes: frozenset[str] = SUFFIXES) -> list[Path]:
    return [path for path in entries(folder) if path.suffix.lower() in suffixes and not path.is_dir()]


def check_size(path: Path, height: int, width: int) -> None:
    if height * width > MAX_PIXELS:
        raise InputError(f"{path}: {width}x{height} is over the limit of {MAX_PIXELS:,} pixels a frame.")


def read_image(path: Path, annotated: Size | None = None, at_least: Size | None = None) -> Frame:
    """Upright RGB. Grey is repeated, alpha is dropped, and 16 bits are rounded to 8.

    The image must have the size that it was `annotated` at, and is not turned if that is its size as stored.
    A JPEG may then come at a half, a quarter or an eighth of it, but no smaller than `at_least`.
    """
    limit_bytes(path, MAX_BYTES)
    try:
        pixels = _read_array(path) if path.suffix.lower() == ".npy" else _decode(path, annotated, at_least)
    except InputError:
        raise
    except (OSError, ValueError, EOFError, Image.DecompressionBombError, cv2.error) as error:
        cause = getattr(error, "strerror", None) or f"not a readable image ({error})"
        raise InputError(f"{path}: {cause}.") from None
    if pixels.dtype == np.uint16:
        return np.asarray(cv2.convertScaleAbs(pixels, alpha=1 / 257), np.uint8)
    if pixels.dtype != np.uint8:
        raise InputError(f"{path}: its pixels are {pixels.dtype}; only 8-bit and 16-bit integers have a known range.")
    return pixels


def _decode(path: Path, annotated: Size | None, at_least: Size | None) -> np.ndarray:
    flags = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH
    with Image.open(path) as header:
        check_size(path, height := header.height, width := header.width)
        if annotated is not None:
            room = min(annotated[0] // at_least[0], annotated[1] // at_least[1]) if at_least else 1
            if header.format in ("JPEG", "MPO"):
                flags = next((reduced for factor, reduced in _REDUCED.items() if factor <= room), flags)
            sideways = header.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
            upright = (width, height) if sideways else (height, width)
            if annotated not in (upright, (height, width)):
                found, stated = (f"{size[1]}x{size[0]}" for size in (upright, annotated))
                raise InputError(f"{path}: it is {found}, but its annotation says {stated}.")
            flags |= cv2.IMREAD_IGNORE_ORIENTATION * (annotated != upright)
    pixels = cv2.imdecode(np.fromfile(path, np.uint8), flags)
    if pixels is None:
        raise ValueError("damaged or cut off")
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)


def _read_array(path: Path) -> np.ndarray:
    """SDSD's arrays, which are BGR."""
    pixels: np.ndarray = np.load(path, allow_pickle=False)
    if pixels.ndim != 3 or pixels.shape[2] != 3:
        raise ValueError(f"its shape is {pixels.shape}, not height x width x 3")
    return np.ascontiguousarray(pixels[..., ::-1])


def write_image(path: Path, frame: Frame) -> None:
    """In the format that the suffix names, at its best quality, so that noise is not compressed away."""
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES - {".pgm"}:
        raise InputError(f"{path}: an image cannot be written as {suffix or 'a name without a suffix'}. Use .png.")
    jpeg = [cv2.IMWRITE_JPEG_QUALITY, 100, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]
    _, encoded = cv2.imencode(suffix, cv2.cvtColor(frame, cv2.COLOR_RGB2BGR), jpeg if "jp" in suffix else [])
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encoded.data)


def resize(frame: Frame, size: Size, *, antialias: bool = True) -> Frame:
    if frame.shape[:2] == size:
        return frame
    method = cv2.INTER_AREA if antialias and size[0] < frame.shape[0] else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(frame, size[::-1], interpolation=method), np.uint8)


def with_short_side(size: Size, short: int, longest: int = 1333) -> Size:
    factor = min(short / min(size), longest / max(size))
    return max(1, round(size[0] * factor)), max(1, round(size[1] * factor))
