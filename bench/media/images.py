"""Reading and writing single images."""

from functools import cache
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image

from bench.media import headers
from bench.media.headers import Size as Size
from bench.runtime.files import entries, limit_bytes
from darkbench_adapters.errors import InputError
from darkbench_adapters.protocols import Frame

_JPEG = (".jpg", ".jpeg", ".jpe", ".jfif", ".jif", ".jfi", ".pjpeg")
STACK_SUFFIXES = frozenset({".tif", ".tiff"})  # the format in which several frames are written as one image file
ALPHA_SUFFIXES = STACK_SUFFIXES | {".png", ".apng", ".webp"}  # the formats that are written with alpha
WRITABLE = ALPHA_SUFFIXES | {*_JPEG, ".bmp", ".ppm", ".pnm"}
SUFFIXES = WRITABLE | {
    *(".gif", ".avif", ".avifs", ".mpo", ".pgm", ".pbm", ".dib", ".tga", ".qoi", ".pcx", ".sgi", ".ras"),
    *(".jp2", ".j2k", ".j2c", ".jpf", ".jpx"),
}
MAX_PIXELS = 80_000_000
MAX_BYTES = 1 << 30
DEEP_RGB = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
_REDUCED = {8: cv2.IMREAD_REDUCED_COLOR_8, 4: cv2.IMREAD_REDUCED_COLOR_4, 2: cv2.IMREAD_REDUCED_COLOR_2}
_OPENCV_FORMATS = ("JPEG", "MPO", "PNG", "TIFF", "WEBP", "BMP", "PPM", "JPEG2000")  # Pillow decodes the others
# For each EXIF orientation: whether to swap rows and columns, and then the code of the flip for OpenCV.
_TURNS = {2: (False, 1), 3: (False, -1), 4: (False, 0), 5: (True, None), 6: (True, 1), 7: (True, -1), 8: (True, 0)}


@cache
def _silence_opencv() -> None:
    """Turn OpenCV's log off before its first use on a file. Its failures are reported here, with the file's name."""
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)


def images_in(folder: Path, suffixes: frozenset[str] = SUFFIXES) -> list[Path]:
    """List a folder's files that have one of `suffixes`, in natural order."""
    return [
        path
        for path in entries(folder)
        if path.suffix.lower() in suffixes and not path.is_dir() and not is_typescript(path)
    ]


def is_typescript(path: Path) -> bool:
    """Tell whether a `.ts` or `.mts` file is program text. A video stream of that name soon has a zero byte."""
    if path.suffix.lower() not in (".ts", ".mts"):
        return False
    with headers.naming_damage(path), path.open("rb") as file:
        return b"\0" not in file.read(1 << 16)


def check_size(path: Path, height: int, width: int) -> None:
    """Refuse a frame that is too large to decode."""
    if height * width > MAX_PIXELS:
        raise InputError(f"{path}: {width}x{height} is over the limit of {MAX_PIXELS:,} pixels a frame.")


def frame_count(path: Path) -> int:
    """Count the frames of an image file without decoding any: more than one in a TIFF stack or an animation."""
    if path.suffix.lower() in (*_JPEG, ".npy"):
        return 1
    with headers.opened(path) as header:
        return len(headers.pages_of(path, header))


def stored_size(path: Path) -> Size:
    """Return an image's height and width as stored, before any EXIF turn."""
    with headers.opened(path) as header:
        return headers.pages_of(path, header)[0].size


def exif_orientation(path: Path) -> int:
    """Return an image's EXIF orientation: 1 is upright as stored, and 5 to 8 swap its height and width."""
    with headers.opened(path) as header:
        return headers.pages_of(path, header)[0].orientation


def read_image(
    path: Path,
    annotated: Size | None = None,
    at_least: Size | None = None,
    *,
    upright: bool = True,
    white_level: int | None = None,
) -> Frame:
    """Read a still as uint8 RGB. Grey is repeated, alpha is dropped, and a file of several frames is refused.

    The image must have the size that it was `annotated` at, and is not turned if that is its size as stored.
    A JPEG may then come at a half, a quarter or an eighth of it, but no smaller than `at_least`.
    Without `upright`, EXIF orientation is ignored. In a 16-bit file, `white_level` (by default 65535) becomes 255.
    """
    return to_8_bits(path, read_deep(path, annotated, at_least, upright=upright), white_level)


def read_deep(
    path: Path, annotated: Size | None = None, at_least: Size | None = None, *, upright: bool = True
) -> np.ndarray:
    """Read a still as `read_image` does, but at the file's own depth: uint8 or uint16.

    Where the format states its white level, as PNM and JPEG 2000 do, that becomes the largest value of the type.
    """
    limit_bytes(path, MAX_BYTES)
    if path.suffix.lower() == ".npy":
        return check_depth(path, _read_array(path))
    with headers.opened(path) as header:
        pages = headers.pages_of(path, header)
        if len(pages) > 1:
            raise InputError(
                f"{path}: it holds {len(pages)} frames, but one still image is expected here. "
                "Give it by itself, as you would a video."
            )
        page = pages[0]
        check_size(path, *page.size)
        turn = _should_turn(path, page, annotated, upright)
        flags = DEEP_RGB
        if annotated and at_least and header.format in ("JPEG", "MPO"):
            largest_factor = min(annotated[0] // at_least[0], annotated[1] // at_least[1])
            flags |= next((reduced for factor, reduced in _REDUCED.items() if factor <= largest_factor), 0)
        pixels = _decode(path, header, page.number, flags)
        return check_depth(path, oriented(pixels, header.format, page.orientation, turn=turn))


def read_alpha(path: Path, annotated: Size | None = None, *, upright: bool = True) -> np.ndarray | None:
    """Read a still's alpha channel as uint8 (H, W), turned as `read_image` turns it. Return None if it has none."""
    if path.suffix.lower() in (*_JPEG, ".npy"):
        return None
    with headers.opened(path) as header:
        if not header.has_transparency_data:
            return None
        page = headers.pages_of(path, header)[0]
        header.seek(page.number)
        turn = _should_turn(path, page, annotated, upright)
        return oriented(alpha_of(header), header.format, page.orientation, turn=turn)


def alpha_of(image: Image.Image) -> np.ndarray:
    """Decode the alpha channel of Pillow's current frame."""
    return np.array(image.convert("RGBA").getchannel("A"))


def rgb_of(image: Image.Image) -> np.ndarray:
    """Decode Pillow's current frame as RGB, keeping the depth of 16-bit grey, which Pillow's conversion clips."""
    if image.mode.startswith("I;16"):
        return np.repeat(np.asarray(image).astype(np.uint16)[..., None], 3, axis=2)
    if image.has_transparency_data:
        image = image.convert("RGBA")
    return np.array(image.convert("RGB"))


def _should_turn(path: Path, page: headers.Page, annotated: Size | None, upright: bool) -> bool:
    """Tell whether to apply the EXIF orientation, and check the size that results against the annotation."""
    turned = page.size[::-1] if upright and page.orientation >= 5 else page.size
    if annotated == page.size:  # where both fit, labels are taken to lie on the pixels as stored, as COCO's do
        return False
    if annotated is None or annotated == turned:
        return upright
    raise InputError(f"{path}: it is {turned[1]}x{turned[0]}, but its annotation says {annotated[1]}x{annotated[0]}.")


def _decode(path: Path, header: Image.Image, page: int, flags: int) -> np.ndarray:
    """Decode one page as RGB at its own depth: with OpenCV, which is faster, unless only Pillow reads it right."""
    if header.mode == "F":
        raise InputError(f"{path}: its pixels are floats; only 8-bit and 16-bit integers have a known range.")
    white_level = headers.stated_white_level(path, header.format)
    is_under_8_bits = white_level is not None and white_level < 255
    is_later_animation_frame = page > 0 and header.format != "TIFF"
    if header.format not in _OPENCV_FORMATS or is_under_8_bits or needs_pillow(header) or is_later_animation_frame:
        header.seek(page)
        return rgb_of(header)
    content = np.fromfile(path, np.uint8)
    if page:
        return decode_tiff_pages(content, page, page + 1)[0]
    _silence_opencv()
    pixels = cv2.imdecode(content, flags)
    if pixels is None:
        raise ValueError("damaged or cut off")
    if white_level not in (None, 255, 65535) and pixels.dtype == np.uint16:
        pixels = np.rint(np.minimum(pixels * (65535 / white_level), 65535)).astype(np.uint16)
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)


def needs_pillow(header: Image.Image) -> bool:
    """Tell whether this is an 8-bit TIFF with alpha, whose colours OpenCV would multiply by it."""
    if header.format != "TIFF" or not header.has_transparency_data:
        return False
    return 16 not in header.getexif().get(ExifTags.Base.BitsPerSample, ())


def decode_tiff_pages(content: np.ndarray, start: int, stop: int) -> list[np.ndarray]:
    """Decode a run of pages from a TIFF file's bytes, as RGB at their own depth."""
    _silence_opencv()
    _, pages = cv2.imdecodemulti(content, DEEP_RGB, None, (start, stop))
    if len(pages) != stop - start:
        raise ValueError("damaged or cut off")
    return [cv2.cvtColor(page, cv2.COLOR_BGR2RGB) for page in pages]


def oriented(pixels: np.ndarray, file_format: str | None, orientation: int, *, turn: bool) -> np.ndarray:
    """Return freshly decoded pixels upright if `turn`, and otherwise as the file stores them."""
    if file_format == "TIFF":  # both decoders turn a TIFF whatever they are told, so it may need turning back
        orientation = 1 if turn else {6: 8, 8: 6}.get(orientation, orientation)
    elif not turn:
        orientation = 1
    swap, flip = _TURNS.get(orientation, (False, None))
    if swap:
        pixels = cv2.transpose(pixels)
    return pixels if flip is None else cv2.flip(pixels, flip)


def _read_array(path: Path) -> np.ndarray:
    """Read one of SDSD's arrays, which are BGR."""
    with headers.naming_damage(path):
        pixels: np.ndarray = np.load(path, allow_pickle=False)
        if pixels.ndim != 3 or pixels.shape[2] != 3:
            raise ValueError(f"its shape is {pixels.shape}, not height x width x 3")
    return np.ascontiguousarray(pixels[..., ::-1])


def check_depth(path: Path, pixels: np.ndarray) -> np.ndarray:
    """Return `pixels` if they are uint8 or uint16, and otherwise refuse their file."""
    if pixels.dtype not in (np.uint8, np.uint16):
        raise InputError(f"{path}: its pixels are {pixels.dtype}; only 8-bit and 16-bit integers have a known range.")
    return pixels


def to_8_bits(path: Path, pixels: np.ndarray, white_level: int | None = None) -> Frame:
    """Round the 16-bit pixels of a file so that `white_level`, by default 65535, becomes 255. 8 bits pass as is."""
    if pixels.dtype == np.uint8:
        return pixels
    if white_level is None:
        white_level = 65535
    elif not 1 <= white_level <= 65535:
        raise InputError(f"The white level must be from 1 to 65535, not {white_level}.")
    elif (brightest := int(pixels.max())) > white_level:
        raise InputError(f"{path}: it holds the value {brightest}, which is above the white level of {white_level}.")
    return np.asarray(cv2.convertScaleAbs(pixels, alpha=255 / white_level), np.uint8)


def check_writable(path: Path) -> None:
    """Refuse a name whose suffix is not an image format that can be written."""
    suffix = path.suffix.lower()
    if suffix not in WRITABLE:
        raise InputError(f"{path}: an image cannot be written as {suffix or 'a name without a suffix'}. Use .png.")


def write_image(path: Path, frame: Frame) -> None:
    """Write RGB or RGBA in the format that the suffix names, at its best quality, so that the noise survives."""
    check_writable(path)
    suffix = path.suffix.lower()
    path.parent.mkdir(parents=True, exist_ok=True)
    if frame.shape[-1] == 4 and suffix in ALPHA_SUFFIXES - {".png"}:
        # OpenCV would not mark a TIFF's fourth channel as alpha, and would blank WebP's colours under it.
        Image.fromarray(frame).save(path, lossless=True, exact=True)
        return
    keeps_alpha = frame.shape[-1] == 4 and suffix == ".png"
    pixels = cv2.cvtColor(frame, cv2.COLOR_RGBA2BGRA if keeps_alpha else cv2.COLOR_RGB2BGR)
    _silence_opencv()
    if suffix in _JPEG:
        best = [cv2.IMWRITE_JPEG_QUALITY, 100, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]
        succeeded, encoded = cv2.imencode(".jpg", pixels, best)
    else:
        succeeded, encoded = cv2.imencode(".png" if suffix == ".apng" else suffix, pixels)
    if not succeeded:
        raise InputError(f"A frame of {frame.shape[1]}x{frame.shape[0]} cannot be written as {suffix}. Use .png.")
    path.write_bytes(encoded.data)


def resize(frame: Frame, size: Size, *, antialias: bool = True) -> Frame:
    """Resize a frame: by averaging when it shrinks and `antialias` is set, and otherwise bilinearly."""
    if frame.shape[:2] == size:
        return frame
    method = cv2.INTER_AREA if antialias and size[0] < frame.shape[0] else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(frame, size[::-1], interpolation=method), np.uint8)


def with_short_side(size: Size, short: int, longest: int = 1333) -> Size:
    """Scale a size so that its short side is `short`, or less if its long side would pass `longest`."""
    factor = min(short / min(size), longest / max(size))
    return max(1, round(size[0] * factor)), max(1, round(size[1] * factor))
