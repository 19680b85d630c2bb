"""What an image file says of itself before any pixel is decoded: its size, orientation, depth and frames."""

import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import cv2
from PIL import ExifTags, Image
from PIL.TiffImagePlugin import TiffImageFile

from darkbench_adapters.errors import InputError

Size = tuple[int, int]  # height, width

# Pillow goes by a file's content. Left to itself, it would hand PostScript named `a.png` to Ghostscript.
_FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "BMP", "DIB", "GIF", "PPM", "AVIF", "JPEG2000")
_RARE_FORMATS = ("QOI", "PCX", "SGI", "SUN", "TGA")
_ANIMATED_FORMATS = ("GIF", "PNG", "WEBP", "AVIF")
_REDUCED_OR_MASK = 0b101  # bits of TIFF's NewSubfileType
# Pillow reports a damaged header or page as any of these.
_DAMAGE = (OSError, ValueError, EOFError, SyntaxError, TypeError, IndexError, RuntimeError, struct.error)


class Page(NamedTuple):
    """One frame of an image file: its place among the file's pages, its size as stored, and its EXIF orientation."""

    number: int
    size: Size
    orientation: int


@contextmanager
def naming_damage(path: Path) -> Iterator[None]:
    """Re-raise a decoder's error as an InputError that names the file."""
    try:
        yield
    except InputError:
        raise
    except (*_DAMAGE, Image.DecompressionBombError, cv2.error) as error:
        cause = getattr(error, "strerror", None) or f"not a readable image ({error})"
        raise InputError(f"{path}: {cause}.") from None


@contextmanager
def opened(path: Path) -> Iterator[Image.Image]:
    """Open an image without decoding it. A decoder's error inside the block names the file."""
    with naming_damage(path), Image.open(path, formats=_FORMATS + _RARE_FORMATS) as header:
        yield header


def size_as_stored(header: Image.Image) -> Size:
    """Return the height and width before any EXIF turn."""
    if isinstance(header, TiffImageFile):  # Pillow gives a TIFF's upright size
        return header.tag_v2[ExifTags.Base.ImageLength], header.tag_v2[ExifTags.Base.ImageWidth]
    return header.height, header.width


def orientation_of(header: Image.Image) -> int:
    """Return the EXIF orientation from 1 to 8, which is 1 where the tag is missing or damaged."""
    try:
        # PNG's own method would decode the whole picture in search of a misplaced tag.
        orientation = Image.Image.getexif(header).get(ExifTags.Base.Orientation, 1)
    except _DAMAGE:
        return 1
    return int(orientation) if orientation in range(1, 9) else 1


def pages_of(path: Path, header: Image.Image) -> list[Page]:
    """List the pages that are frames. Previews, as in a camera's JPEG or a pyramid, are not."""
    numbers = range(1)
    if isinstance(header, TiffImageFile):
        promised = re.match(r"ImageJ=.*?\bimages=(\d+)", str(header.tag_v2.get(ExifTags.Base.ImageDescription)), re.S)
        if promised and int(promised[1]) > header.n_frames:
            raise ValueError(f"it lists {header.n_frames} of its {promised[1]} pages")
        if header.is_animated:
            return _tiff_pages(path, header.n_frames)
    elif header.format in _ANIMATED_FORMATS:
        count = getattr(header, "n_frames", 1)
        has_poster = header.info.get("default_image")  # an APNG's picture for viewers that cannot animate
        if count > 1:
            numbers = range(1 if has_poster else 0, count)
    size = size_as_stored(header)
    orientation = orientation_of(header)
    return [Page(number, size, orientation) for number in numbers]


def _tiff_pages(path: Path, count: int) -> list[Page]:
    """List the frames among a TIFF's `count` pages. Pillow would take time quadratic in their number."""
    import tifffile

    pages = []
    with tifffile.TiffFile(path) as file:
        if len(file.pages) != count:
            raise ValueError("damaged or cut off")
        for number in range(count):
            page = file.pages[number].aspage()
            if not page.subfiletype & _REDUCED_OR_MASK:
                orientation = int(page.tags.valueof(ExifTags.Base.Orientation, 1))
                pages.append(Page(number, (page.imagelength, page.imagewidth), orientation))
    if not pages:
        raise ValueError("it holds only previews")
    return [page for page in pages if not _is_reduction(page.size, pages[0].size)]


def _is_reduction(size: Size, full_size: Size) -> bool:
    """Tell whether a page is a smaller one of the same shape, since many writers do not flag a pyramid's levels."""
    height, width = size
    full_height, full_width = full_size
    return width < 0.75 * full_width and abs(height * full_width - width * full_height) <= full_height + full_width


def stated_white_level(path: Path, file_format: str | None) -> int | None:
    """Return the value of white in a PNM or JPEG 2000 file, the formats that state one and store values unscaled."""
    if file_format not in ("PPM", "JPEG2000"):
        return None
    with path.open("rb") as file:
        start = file.read(1 << 16)
    if file_format == "PPM":
        fields = re.match(rb"P[2356]\s+\d+\s+\d+\s+(\d+)", re.sub(rb"#[^\r\n]*", b"", start[:4096]))
        return int(fields[1]) if fields else None
    precision = re.search(rb"\xff\x4f\xff\x51.{38}(.)", start, re.S)  # the first component in the SIZ segment
    return (2 << (precision[1][0] & 0x7F)) - 1 if precision else None


def stores_16_bits(path: Path) -> bool:
    """Tell whether a file has 16 bits a value and does not say how many of them it uses, as PNG and TIFF do not."""
    with opened(path) as header:
        if isinstance(header, TiffImageFile):
            return 16 in header.tag_v2.get(ExifTags.Base.BitsPerSample, ())
        return header.format == "PNG" and any(";16" in str(tile.args) for tile in getattr(header, "tile", ()))
