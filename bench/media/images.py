"""Single images."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from adapters.errors import InputError
from adapters.protocols import Frame
from bench.files import entries

SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm"})
MAX_PIXELS = 80_000_000

Size = tuple[int, int]  # height, width

cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)  # its failures are reported by name below


def images_in(folder: Path, suffixes: frozenset[str] = SUFFIXES) -> list[Path]:
    return [path for path in entries(folder) if path.suffix.lower() in suffixes and not path.is_dir()]


def check_size(path: Path, height: int, width: int) -> None:
    if height * width > MAX_PIXELS:
        raise InputError(f"{path}: {width}x{height} is over the limit of {MAX_PIXELS:,} pixels a frame.")


def read_image(path: Path) -> Frame:
    """Upright RGB. Grey is repeated, alpha is dropped, and 16 bits are rounded to 8."""
    try:
        pixels = _read_array(path) if path.suffix.lower() == ".npy" else _decode(path)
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


def _decode(path: Path) -> np.ndarray:
    with Image.open(path) as header:
        check_size(path, header.height, header.width)
    pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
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
