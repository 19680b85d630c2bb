"""Image files of several frames: TIFF stacks, and animated GIF, PNG, WebP and AVIF."""

import math
from collections.abc import Container, Iterable, Iterator
from fractions import Fraction
from itertools import chain
from pathlib import Path

import numpy as np
from PIL import Image

from bench.media import headers, images
from bench.media.video import DEFAULT_RATE, Timed, Timing
from bench.runtime.files import limit_bytes
from darkbench_adapters.protocols import Frame

_PIXELS_AT_ONCE = 32_000_000
_MILLISECOND = Fraction(1, 1000)


def _duration(image: Image.Image) -> Fraction:
    """Return how many seconds the current frame of an animation is shown."""
    image.load()  # WebP and AVIF tell only once the frame is decoded
    milliseconds = round(image.info.get("duration") or 0)
    return milliseconds * _MILLISECOND if milliseconds else 1 / DEFAULT_RATE


def timing(path: Path) -> Timing:
    """Return the number of frames, and the rate of the first. A TIFF stack has no rate, and gets the default."""
    limit_bytes(path, images.MAX_BYTES)
    with headers.opened(path) as image:
        pages = headers.pages_of(path, image)
        images.check_size(path, *max((page.size for page in pages), key=math.prod))
        if image.format == "TIFF":
            return Timing(len(pages), DEFAULT_RATE, 1 / DEFAULT_RATE)
        image.seek(pages[0].number)
        return Timing(len(pages), 1 / _duration(image), _MILLISECOND)


def read_stack(path: Path, only: Container[int] | None = None, *, upright: bool = True) -> Iterator[Timed]:
    """Stream RGB frames at the file's own depth, uint8 or uint16, with their times. `only` picks some by index."""
    limit_bytes(path, images.MAX_BYTES)
    with headers.opened(path) as image:
        pages = headers.pages_of(path, image)
        largest = max((page.size for page in pages), key=math.prod)
        images.check_size(path, *largest)
        by_opencv = image.format == "TIFF" and not images.needs_pillow(image)  # which keeps 16-bit colour
        pages_at_once = max(1, _PIXELS_AT_ONCE // math.prod(largest))  # OpenCV walks from page 1 at each call
        decoded: dict[int, np.ndarray] = {}
        seconds = Fraction(0)
        for index, page in enumerate(pages):
            if not by_opencv:
                image.seek(page.number)
            if only is None or index in only:
                if not by_opencv:
                    decoded = {page.number: images.rgb_of(image)}
                elif page.number not in decoded:
                    stop = min(page.number + pages_at_once, pages[-1].number + 1)
                    run = images.decode_tiff_pages(np.memmap(path, np.uint8, "r"), page.number, stop)
                    decoded = dict(enumerate(run, start=page.number))
                pixels = images.oriented(decoded[page.number], image.format, page.orientation, turn=upright)
                yield Timed(images.check_depth(path, pixels), seconds)
            seconds += 1 / DEFAULT_RATE if image.format == "TIFF" else _duration(image)


def read_alphas(path: Path, *, upright: bool = True) -> Iterator[np.ndarray]:
    """Stream each frame's alpha channel as uint8 (H, W), or nothing if the first frame has none."""
    with headers.opened(path) as image:
        if not image.has_transparency_data:
            return
        for page in headers.pages_of(path, image):
            image.seek(page.number)
            yield images.oriented(images.alpha_of(image), image.format, page.orientation, turn=upright)


def write_stack(path: Path, frames: Iterable[Frame], length: int) -> None:
    """Stream `length` RGB or RGBA frames into a TIFF stack, without loss."""
    import tifffile

    frames = iter(frames)
    first = next(frames)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tifffile.TiffWriter(path, bigtiff=first.nbytes * length > 1 << 31) as writer:
        for frame in chain([first], frames):
            alpha = ["unassalpha"] if frame.shape[-1] == 4 else None
            writer.write(
                frame,
                photometric="rgb",
                extrasamples=alpha,
                compression="zlib",
                compressionargs={"level": 1},
                metadata=None,
            )
