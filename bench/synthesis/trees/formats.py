"""Telling a file's format from its first bytes and its name, and finding pictures inside other files."""

import codecs
import mmap
import re
import zipfile
from enum import Enum, auto
from pathlib import Path, PurePosixPath

import numpy as np

from bench.media import images, video
from darkbench_adapters.errors import InputError


class Format(Enum):
    """What a file holds, as far as darkening is concerned."""

    IMAGE = auto()
    VIDEO = auto()
    MISNAMED_VIDEO = auto()
    UNDECODABLE = auto()  # a picture format that darkbench cannot read
    PIXEL_ARRAY = auto()  # a NumPy file of 8-bit colour pixels, height x width x 3
    PICTURE_SHAPED_ARRAY = auto()  # one that may as well hold pictures as normals or flow
    HOLDS_PICTURES = auto()  # an archive, a database or a document with pictures inside
    SEALED = auto()  # an archive that we do not look into
    TEXT = auto()
    BINARY = auto()


_UNDECODABLE_SUFFIXES = frozenset(
    ".heic .heif .hif .jxl .exr .hdr .pfm .psd .dcm .dng .cr2 .cr3 .crw .nef .nrw .arw .sr2 .raf .orf .rw2 .pef .srw "  # noqa: SIM905
    ".x3f .3fr .iiq .raw .yuv .dds .dpx .fits .jxr .braw .r3d".split()
)
_SEALED_SUFFIXES = frozenset({".7z", ".rar", ".tgz", ".gz", ".bz2", ".xz", ".zst", ".h5", ".hdf5"})
_COMPRESSED_TEXT = (".json.gz", ".jsonl.gz", ".txt.gz", ".csv.gz", ".xml.gz")
_IMAGE_START = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|II[*+]\0|MM\0[*+]|RIFF....WEBP|BM....\0\0\0\0|....ftypavi[fs]|\0\0\0\x0cjP  "
    rb"|\xff\x4f\xff\x51|qoif|P[1-6]\s+(#[^\n]*\n\s*)*\d+\s+\d+\s",
    re.DOTALL,
)
_UNDECODABLE_START = re.compile(
    rb"....ftyp(hei[cxms]|hev[cx]|mif1|msf1|crx )|\xff\x0a|\0\0\0\x0cJXL |v/1\x01|#\?RADIANCE|8BPS|.{128}DICM|FUJIFILM",
    re.DOTALL,
)
_VIDEO_START = re.compile(
    rb"....ftyp(?!M4A)|\x1aE\xdf\xa3|RIFF....AVI |FLV\x01|\0\0\x01[\xba\xb3]|\0\0\0\x01[\x67\x40]|YUV4MPEG2|0&\xb2u"
    rb"|OggS.{24}\x80theora|(....)?(G.{187}){3}G",
    re.DOTALL,
)
_STORED_PICTURES = (b"\xff\xd8\xff\xe0\x00\x10JFIF", b"\xff\xd8\xff\xdb\x00\x43", b"Exif\0\0", b"\x89PNG\r\n\x1a\n")
_UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_SMALLEST_SIDE = 16  # of an array that could be a picture


def format_of(file: Path) -> Format:
    """Return the file's format. One with an image's suffix is not opened here; decoding it shows any fault."""
    suffix = file.suffix.lower()
    if suffix in _UNDECODABLE_SUFFIXES:
        return Format.UNDECODABLE
    if suffix in images.SUFFIXES:
        return Format.IMAGE
    try:
        return _format_from_bytes(file, suffix)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{file}: {getattr(error, 'strerror', None) or error}.") from None


def _format_from_bytes(file: Path, suffix: str) -> Format:
    with file.open("rb") as stream:
        start = stream.read(1024)
    is_text = b"\0" not in start or start.startswith(_UTF16_MARKS)
    if _IMAGE_START.match(start):
        return Format.IMAGE
    if _UNDECODABLE_START.match(start):
        return Format.UNDECODABLE
    if suffix in video.SUFFIXES and not images.is_typescript(file):
        return Format.VIDEO
    if _VIDEO_START.match(start) and not (is_text and start.isascii()):
        return Format.MISNAMED_VIDEO
    if start.startswith(b"\x93NUMPY"):
        return _array_format(file)
    if start.startswith(b"PK\x03\x04"):
        return _zip_format(file)
    if suffix in _SEALED_SUFFIXES and not file.name.lower().endswith(_COMPRESSED_TEXT):
        return Format.SEALED
    if is_text and not start.startswith(b"%PDF"):
        return Format.TEXT
    with file.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
        holds_pictures = any(content.find(signature) >= 0 for signature in _STORED_PICTURES)
    return Format.HOLDS_PICTURES if holds_pictures else Format.BINARY


def _could_be_pictures(shape: tuple[int, ...]) -> bool:
    """Return whether an array has three channels, first or last, and two sides of a picture's length."""
    if len(shape) < 3:
        return False
    channels_last = shape[-1] == 3 and min(shape[-3:-1]) >= _SMALLEST_SIDE
    channels_first = shape[-3] == 3 and min(shape[-2:]) >= _SMALLEST_SIDE
    return channels_last or channels_first


def _array_format(file: Path) -> Format:
    try:
        array = np.load(file, mmap_mode="r", allow_pickle=False)
    except ValueError:  # pickled objects, which are never loaded
        return Format.BINARY
    if not _could_be_pictures(array.shape):
        return Format.BINARY
    if array.dtype == np.uint8 and array.shape[2:] == (3,) and file.suffix.lower() == ".npy":
        return Format.PIXEL_ARRAY
    return Format.PICTURE_SHAPED_ARRAY


def _zip_format(file: Path) -> Format:
    picture_suffixes = images.SUFFIXES | video.SUFFIXES | _UNDECODABLE_SUFFIXES
    with zipfile.ZipFile(file) as archive:
        for name in archive.namelist():
            suffix = PurePosixPath(name).suffix.lower()
            if suffix in picture_suffixes:
                return Format.HOLDS_PICTURES
            if suffix == ".npy":
                with archive.open(name) as member:
                    shape = re.search(rb"'shape': \(([\d, ]*)\)", member.read(1024))
                if shape and _could_be_pictures(tuple(map(int, re.findall(rb"\d+", shape[1])))):
                    return Format.PICTURE_SHAPED_ARRAY
    return Format.BINARY


def read_text(file: Path) -> tuple[str, str]:
    """Return a file's text, and the encoding with which `surrogateescape` gives the same bytes back."""
    try:
        content = file.read_bytes()
        encoding = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}.get(content[:2], "utf-8")
        return content.decode(encoding, "surrogateescape"), encoding
    except (OSError, UnicodeError) as error:
        raise InputError(f"{file}: {getattr(error, 'strerror', None) or error}.") from None
