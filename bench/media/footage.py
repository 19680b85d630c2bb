"""Footage: a named run of frames, whether an image, a folder of them or a video file."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from threading import Lock
from typing import Literal

import numpy as np
from cachetools import LRUCache, cached

from bench.media import headers, images, stacks, video
from bench.media.bilinear import resize_bilinear
from bench.media.images import Size, images_in, read_image, resize, write_image
from bench.runtime.progress import say, track
from bench.runtime.threads import in_parallel
from darkbench_adapters.errors import InputError
from darkbench_adapters.protocols import Clip, Frame

Resizing = Literal["area", "bilinear", "antialiased bilinear"]

MAX_CLIP_BYTES = 4 << 30
_LOSSLESS_NOTICE = (
    "Video is written as lossless RGB, which many players refuse. For viewing, add --crf 18 to `bench synth`, "
    "or run `ffmpeg -i OUTPUT -pix_fmt yuv420p view.mp4`."
)

_image_cache: LRUCache[object, Frame] = LRUCache(1 << 30, getsizeof=lambda frame: frame.nbytes)


@dataclass(frozen=True)
class Footage:
    """A run of frames, and how to read them."""

    name: str
    files: tuple[Path, ...]  # images in order, or one video, TIFF stack or animation
    size: Size | None = None  # resize to this when reading
    resizing: Resizing = "area"
    annotated: Size | None = None  # an image's size in its annotation, which lets a JPEG be decoded smaller
    upright: bool = True  # False reads an image's pixels as stored, whatever its EXIF orientation
    white_level: int | None = None  # the value of white in 16-bit images, by default 65535

    @cached_property
    def is_stack(self) -> bool:
        """Tell whether this is one image file of several frames: a TIFF stack or an animation."""
        if len(self.files) != 1 or self.files[0].suffix.lower() not in images.SUFFIXES:
            return False
        try:
            return images.frame_count(self.files[0]) > 1
        except InputError:  # a missing or damaged file is reported when it is read
            return False

    @property
    def is_video(self) -> bool:
        """Tell whether one file holds all the frames: a video, a TIFF stack or an animation."""
        return self.files[0].suffix.lower() in video.SUFFIXES or self.is_stack

    @cached_property
    def timing(self) -> video.Timing:
        """Return the number of frames and their rate. Stills get the default rate."""
        if self.is_stack:
            return stacks.timing(self.files[0])
        if self.is_video:
            return video.timing(self.files[0])
        return video.Timing(len(self.files), video.DEFAULT_RATE, 1 / video.DEFAULT_RATE)

    @property
    def length(self) -> int:
        """Return the number of frames."""
        return self.timing.frames

    def _read_image(self, path: Path) -> Frame:
        frame = read_image(path, self.annotated, self.size, upright=self.upright, white_level=self.white_level)
        if self.size and self.annotated and frame.shape[0] < min(self.annotated[0], 2 * self.size[0]):
            return resize(frame, self.size, antialias=False)  # the reduced decode has averaged already
        return self._resized(frame)

    def _cache_key(self, path: Path) -> Hashable:
        status = path.stat()
        version = (status.st_ctime_ns, status.st_size)
        return path, version, self.size, self.resizing, self.annotated, self.upright, self.white_level

    def frame_identity(self, index: int) -> Hashable:
        """Return all that decides the pixels of one frame."""
        if self.is_video:
            return self._cache_key(self.files[0].absolute()), index
        return self._cache_key(self.files[index].absolute())

    @cached(_image_cache, _cache_key, Lock())
    def _read_image_cached(self, path: Path) -> Frame:
        return self._read_image(path)

    def _read_video(self, indices: Sequence[int]) -> Iterator[video.Timed]:
        """Stream the frames of a video or stack at some rising indices, resized and with their times."""
        path = self.files[0]
        only = indices if isinstance(indices, range) else set(indices)
        timed = stacks.read_stack(path, only, upright=self.upright) if self.is_stack else video.read_video(path, only)
        for index in indices:
            decoded = next(timed, None)
            if decoded is None:
                raise InputError(f"{path}: only {index} of its {self.length} frames can be decoded.")
            frame = images.to_8_bits(path, decoded.frame, self.white_level)
            yield video.Timed(self._resized(frame), decoded.seconds)

    def deep_frames(self) -> Iterator[np.ndarray]:
        """Stream the frames at their files' own size and depth: uint8, or uint16 for 16-bit images."""
        if self.is_stack:
            return (timed.frame for timed in stacks.read_stack(self.files[0], upright=self.upright))
        if self.is_video:
            return replace(self, size=None).frames()
        return (images.read_deep(file, self.annotated, upright=self.upright) for file in self.files)

    def unused_range(self) -> str | None:
        """Describe 16-bit images whose values all fit in 14 bits or fewer, unless their white level is given."""
        first = self.files[0]
        if self.white_level or first.suffix.lower() not in (".png", ".apng", *images.STACK_SUFFIXES):
            return None
        if not headers.stores_16_bits(first):
            return None
        brightest = 0
        for frame in self.deep_frames():
            brightest = max(brightest, int(frame.max()))
            if frame.dtype != np.uint16 or brightest >= 1 << 14:
                return None
        if not brightest:  # black at any white level
            return None
        bits = next(bits for bits in (8, 10, 12, 14) if brightest < 1 << bits)
        place = first if len(self.files) == 1 else first.parent
        return f"{place}: its 16-bit values reach only {brightest} of 65535, as {bits}-bit values would."

    def say_unused_range(self) -> None:
        """Say so if dark footage may be 10-bit, 12-bit or 14-bit values. Its own values cannot settle that."""
        if finding := self.unused_range():
            say(f"{finding} It is read with 65535 as white; if that is wrong, scale the values to 16 bits first.")

    def check_bright(self) -> None:
        """Refuse footage that should be bright, but whose 16-bit files would be read as almost black."""
        if finding := self.unused_range():
            raise InputError(
                f"{finding} Give the value of white with --white-level: 1023 for 10 bits, 4095 for 12, 16383 for 14, "
                "or 65535 if it really is this dark."
            )

    def chosen(self, indices: Sequence[int]) -> Iterator[Frame]:
        """Stream the frames at some rising indices, keeping none."""
        if self.is_video:
            return (timed.frame for timed in self._read_video(indices))
        return (self._read_image(self.files[index]) for index in indices)

    def frames(self, start: int = 0) -> Iterator[Frame]:
        """Stream the frames from `start` on."""
        return self.chosen(range(start, self.length))

    def read(self, indices: Sequence[int]) -> list[Frame]:
        """Return frames in any order. Images stay decoded while memory allows, since training returns to them."""
        if not self.is_video:
            return [self._read_image_cached(self.files[index]) for index in indices]
        rising = sorted(set(indices))
        decoded = dict(zip(rising, self.chosen(rising), strict=True))
        return [decoded[index] for index in indices]

    def read_all(self) -> Clip:
        """Return all frames in one array, for a plug-in that cannot stream."""
        first = next(self.frames())
        size = first.nbytes * self.length
        if size > MAX_CLIP_BYTES:
            raise InputError(
                f"{self.files[0]}: this plug-in takes a clip whole, and {size:,} bytes of frames are over "
                f"the limit of {MAX_CLIP_BYTES:,}. Cut the clip into parts."
            )
        clip = np.empty((self.length, *first.shape), np.uint8)
        for index, frame in enumerate(self.frames()):
            if frame.shape != first.shape:
                raise InputError(
                    f"{self.files[0]}: this plug-in takes a clip whole, but frame {index} has another size."
                )
            clip[index] = frame
        return clip

    def transformed(self, transform: Callable[[int, Frame], Frame]) -> Iterator[video.Timed]:
        """Run `transform` on every frame, on all cores, with each frame's time. Image files are decoded there too."""

        def transform_one(numbered: tuple[int, video.Timed | Path]) -> video.Timed:
            index, source = numbered
            if isinstance(source, Path):
                source = video.Timed(self._read_image(source), index / self.timing.rate)
            return video.Timed(transform(index, source.frame), source.seconds)

        sources: Iterable[video.Timed | Path] = self._read_video(range(self.length)) if self.is_video else self.files
        return in_parallel(transform_one, enumerate(sources))

    def frame_name(self, index: int) -> str:
        """Return the name that a frame gets in an output folder."""
        return f"{index:06d}.png" if self.is_video else f"{self.files[index].stem}.png"

    def write(
        self, transform: Callable[[int, Frame], Frame], target: Path, *, as_file: bool, crf: int | None = None
    ) -> None:
        """Apply `transform` to every frame, and save the results as `save` does."""
        self.save(track(self.transformed(transform), self.name, self.length), target, as_file=as_file, crf=crf)

    def save(self, frames: Iterable[video.Timed], target: Path, *, as_file: bool, crf: int | None = None) -> None:
        """Write new versions of the frames as one image, TIFF stack or video, or as a folder of PNG files.

        This footage's alpha channel and sound go with them where the target holds them.
        """
        suffix = target.suffix.lower()
        if as_file and suffix in video.SUFFIXES:
            self._save_video(frames, target, crf)
        elif as_file and self.length > 1:
            if suffix not in images.STACK_SUFFIXES:
                raise InputError(f"{self.files[0]}: its {self.length} frames need a video, a .tif stack or a folder.")
            stacks.write_stack(target, (timed.frame for timed in self._with_alpha(frames)), self.length)
        else:
            self._save_images(frames, target, as_file)

    def _save_video(self, frames: Iterable[video.Timed], target: Path, crf: int | None) -> None:
        if video.holds_alpha(target, crf):
            frames = self._with_alpha(frames)
        sound_from = self.files[0] if self.is_video and not self.is_stack else None
        video.write_video(target, frames, self.timing, crf, sound_from)
        if crf is None:
            say_once(_LOSSLESS_NOTICE)

    def _save_images(self, frames: Iterable[video.Timed], target: Path, as_file: bool) -> None:
        def save_one(numbered: tuple[int, video.Timed]) -> None:
            index, (frame, _) = numbered
            if not self.is_video:  # decoded here, on all cores
                frame = _join_alpha(frame, self._still_alpha(self.files[index]))
            write_image(target if as_file else target / self.frame_name(index), frame)

        if self.is_video:
            frames = self._with_alpha(frames)
        for _ in in_parallel(save_one, enumerate(frames)):
            pass

    def _still_alpha(self, path: Path) -> np.ndarray | None:
        return images.read_alpha(path, self.annotated, upright=self.upright)

    def _with_alpha(self, frames: Iterable[video.Timed]) -> Iterator[video.Timed]:
        """Give each new frame the alpha channel of the frame that it was made from, if that has one."""
        alphas: Iterator[np.ndarray | None]
        if self.is_stack:
            alphas = stacks.read_alphas(self.files[0], upright=self.upright)
        elif self.is_video:
            alphas = video.read_alphas(self.files[0])
        else:
            alphas = map(self._still_alpha, self.files)
        for frame, seconds in frames:
            yield video.Timed(_join_alpha(frame, next(alphas, None)), seconds)

    def by_stem(self) -> dict[str, Path]:
        """Return the files by their lower-case names without suffix, or raise InputError if two share one."""
        files_by_stem = {file.stem.lower(): file for file in self.files}
        for file in self.files:
            namesake = files_by_stem[file.stem.lower()]
            if namesake != file:
                raise InputError(f"{file} and {namesake.name} have the same name; keep one.")
        return files_by_stem

    def first(self, count: int | None) -> Footage:
        """Return the first `count` images. A video stays whole."""
        return self if self.is_video else replace(self, files=self.files[:count])

    def _resized(self, frame: Frame) -> Frame:
        if self.size is None:
            return frame
        if self.resizing == "antialiased bilinear":
            return resize_bilinear(frame, self.size)
        return resize(frame, self.size, antialias=self.resizing == "area")


@cache
def say_once(message: str) -> None:
    """Print a notice the first time only, so that a tree of many videos does not repeat it."""
    say(message)


def _join_alpha(frame: Frame, alpha: np.ndarray | None) -> Frame:
    return frame if alpha is None else np.dstack([frame, resize(alpha, frame.shape[:2])])


def forget_large_frames() -> None:
    """Empty the cache of decoded images if it is large enough to crowd out the next model."""
    if _image_cache.currsize > _image_cache.maxsize / 3:
        _image_cache.clear()


def save_frames(folder: Path, frames: Iterable[Frame]) -> None:
    """Write frames into a folder as numbered PNG files."""

    def save_one(numbered: tuple[int, Frame]) -> None:
        index, frame = numbered
        write_image(folder / f"{index:06d}.png", frame)

    for _ in in_parallel(save_one, enumerate(frames)):
        pass


def saved_frames(name: str, folder: Path) -> Footage:
    """Return a folder's images as footage."""
    return Footage(name, tuple(images_in(folder)))
