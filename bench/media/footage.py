"""Footage: a named run of frames, whether an image, a folder of them or a video file."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from threading import Lock

import numpy as np
from cachetools import LRUCache, cached

from adapters.errors import InputError
from adapters.protocols import Clip, Frame
from bench.media import video
from bench.media.images import Size, images_in, read_image, resize, write_image
from bench.progress import track
from bench.threads import in_parallel

MAX_WHOLE_BYTES = 4 << 30

_decoded: LRUCache[object, Frame] = LRUCache(1 << 30, getsizeof=lambda frame: frame.nbytes)


@dataclass(frozen=True)
class Footage:
    name: str
    files: tuple[Path, ...]  # images in order, or one video
    size: Size | None = None  # resize to this when reading
    antialias: bool = True
    annotated: Size | None = None  # a photograph's full size, which lets it be decoded at a reduced one

    @property
    def is_video(self) -> bool:
        return self.files[0].suffix.lower() in video.SUFFIXES

    @cached_property
    def timing(self) -> video.Timing:
        rate = video.DEFAULT_RATE
        return video.timing(self.files[0]) if self.is_video else video.Timing(len(self.files), rate, 1 / rate)

    @property
    def length(self) -> int:
        return self.timing.frames

    def _image(self, path: Path) -> Frame:
        frame = read_image(path, self.annotated, self.size)
        if self.size and self.annotated and frame.shape[0] < min(self.annotated[0], 2 * self.size[0]):
            return resize(frame, self.size, antialias=False)  # the reduced decode has averaged already
        return self._sized(frame)

    @cached(
        _decoded, lambda self, path: (path, path.stat().st_ctime_ns, self.size, self.antialias, self.annotated), Lock()
    )
    def _kept_image(self, path: Path) -> Frame:
        return self._image(path)

    def _video(self, indices: Sequence[int]) -> Iterator[video.Timed]:
        timed = video.read_video(self.files[0], indices if isinstance(indices, range) else set(indices))
        for index in indices:
            if (found := next(timed, None)) is None:
                raise InputError(f"{self.files[0]}: only {index} of its {self.length} frames can be decoded.")
            yield video.Timed(self._sized(found.frame), found.seconds)

    def chosen(self, indices: Sequence[int]) -> Iterator[Frame]:
        """Stream the frames at some rising indices, keeping none."""
        if self.is_video:
            return (timed.frame for timed in self._video(indices))
        return (self._image(self.files[index]) for index in indices)

    def frames(self, start: int = 0) -> Iterator[Frame]:
        return self.chosen(range(start, self.length))

    def read(self, indices: Sequence[int]) -> list[Frame]:
        """Frames in any order. Images stay decoded while memory allows, since training returns to them."""
        if not self.is_video:
            return [self._kept_image(self.files[index]) for index in indices]
        rising = sorted(set(indices))
        decoded = dict(zip(rising, self.chosen(rising), strict=True))
        return [decoded[index] for index in indices]

    def whole(self) -> Clip:
        """All frames in one array, for a plug-in that cannot stream."""
        first = next(self.frames())
        if (size := first.nbytes * self.length) > MAX_WHOLE_BYTES:
            raise InputError(
                f"{self.files[0]}: this plug-in takes a clip whole, and {size:,} bytes of frames are over "
                f"the limit of {MAX_WHOLE_BYTES:,}. Cut the clip into parts."
            )
        clip = np.empty((self.length, *first.shape), np.uint8)
        for index, frame in enumerate(self.frames()):
            if frame.shape != first.shape:
                raise InputError(
                    f"{self.files[0]}: this plug-in takes a clip whole, but frame {index} has another size."
                )
            clip[index] = frame
        return clip

    def transformed(self, work: Callable[[int, Frame], Frame]) -> Iterator[video.Timed]:
        """`work` on every frame, on all cores, with each frame's time. Image files are decoded there too."""

        def one(job: tuple[int, video.Timed | Path]) -> video.Timed:
            index, source = job
            frame, seconds = (
                source if isinstance(source, video.Timed) else (self._image(source), index / self.timing.rate)
            )
            return video.Timed(work(index, frame), seconds)

        sources: Iterable[video.Timed | Path] = self._video(range(self.length)) if self.is_video else self.files
        return in_parallel(one, enumerate(sources))

    def frame_name(self, index: int) -> str:
        return f"{index:06d}.png" if self.is_video else f"{self.files[index].stem}.png"

    def write(
        self, work: Callable[[int, Frame], Frame], target: Path, *, as_file: bool, crf: int | None = None
    ) -> None:
        """The transformed frames as one image or video, or as a folder of PNG files under their own names."""
        to_video = as_file and target.suffix.lower() in video.SUFFIXES

        def saving(index: int, frame: Frame) -> Frame:
            write_image(target if as_file else target / self.frame_name(index), done := work(index, frame))
            return done

        frames = track(self.transformed(work if to_video else saving), self.name, self.length)
        if to_video:
            video.write_video(target, frames, self.timing, crf)
        for _ in frames:
            pass

    def by_stem(self) -> dict[str, Path]:
        """The files by their names without suffix or letter case."""
        names = {file.stem.lower(): file for file in self.files}
        if twins := [file for file in self.files if names[file.stem.lower()] != file]:
            raise InputError(f"{twins[0]} and {names[twins[0].stem.lower()].name} have the same name; keep one.")
        return names

    def first(self, count: int | None) -> Footage:
        return self if self.is_video else replace(self, files=self.files[:count])

    def _sized(self, frame: Frame) -> Frame:
        return frame if self.size is None else resize(frame, self.size, antialias=self.antialias)


def forget_large_frames() -> None:
    """Reduced frames are worth keeping for the next training. Full-size ones would crowd out its model."""
    if _decoded.currsize > _decoded.maxsize / 3:
        _decoded.clear()


def save_frames(folder: Path, frames: Iterable[Frame]) -> None:
    for _ in in_parallel(lambda item: write_image(folder / f"{item[0]:06d}.png", item[1]), enumerate(frames)):
        pass


def saved_frames(name: str, folder: Path) -> Footage:
    return Footage(name, tuple(images_in(folder)))
