"""Footage: a named run of frames, whether an image, a folder of them or a video file."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from threading import Lock

import cv2
import numpy as np
from cachetools import LRUCache, cached
from numpy.typing import NDArray

from adapters.errors import InputError
from adapters.protocols import Frame
from bench.files import walk
from bench.media import images, video
from bench.media.images import Size, images_in, read_image, resize, write_image
from bench.threads import in_parallel

_decoded: LRUCache[object, Frame] = LRUCache(1 << 30, getsizeof=lambda frame: frame.nbytes)


@cached(_decoded, key=lambda path, *how: (path, path.stat().st_ctime_ns, *how), lock=Lock())
def _kept_frame(path: Path, size: Size | None, antialias: bool) -> Frame:
    frame = read_image(path)
    return frame if size is None else resize(frame, size, antialias=antialias)


@dataclass(frozen=True)
class Footage:
    name: str
    files: tuple[Path, ...]  # images in order, or one video
    size: Size | None = None  # resize to this when reading
    antialias: bool = True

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

    def frames(self, start: int = 0) -> Iterator[Frame]:
        """Stream the frames, keeping none."""
        if self.is_video:
            return (self._sized(timed.frame) for timed in islice(video.read_video(self.files[0]), start, None))
        return (self._sized(read_image(path)) for path in self.files[start:])

    def transformed(self, work: Callable[[int, Frame], Frame]) -> Iterator[video.Timed]:
        """`work` on every frame, on all cores, with each frame's time. Image files are decoded there too."""

        def one(job: tuple[int, video.Timed | Path]) -> video.Timed:
            index, source = job
            frame, seconds = (
                source if isinstance(source, video.Timed) else (read_image(source), index / self.timing.rate)
            )
            return video.Timed(work(index, self._sized(frame)), seconds)

        sources: Iterable[video.Timed | Path] = video.read_video(self.files[0]) if self.is_video else self.files
        count = 0
        for timed in in_parallel(one, enumerate(sources)):
            count += 1
            yield timed
        if count < self.length:
            raise InputError(f"{self.files[0]}: only {count} of its {self.length} frames can be decoded.")

    def chosen(self, indices: Sequence[int]) -> Iterator[Frame]:
        """Stream the frames at some rising indices."""
        if not self.is_video:
            yield from replace(self, files=tuple(self.files[index] for index in indices)).frames()
            return
        frames = enumerate(self.frames())
        for wanted in indices:
            if (frame := next((frame for index, frame in frames if index == wanted), None)) is None:
                raise InputError(f"{self.files[0]}: frame {wanted} of {self.length} cannot be decoded.")
            yield frame

    def read(self, indices: Sequence[int]) -> list[Frame]:
        """Frames in any order. Images stay decoded while memory allows, since training returns to them."""
        if not self.is_video:
            return [_kept_frame(self.files[index], self.size, self.antialias) for index in indices]
        rising = sorted(set(indices))
        decoded = dict(zip(rising, self.chosen(rising), strict=True))
        return [decoded[index] for index in indices]

    def by_stem(self) -> dict[str, Path]:
        """The files by their names without suffix or letter case."""
        names = {file.stem.lower(): file for file in self.files}
        if twins := [file for file in self.files if names[file.stem.lower()] != file]:
            raise InputError(f"{twins[0]} and {names[twins[0].stem.lower()].name} have the same name; keep one.")
        return names

    def first(self, count: int | None) -> "Footage":
        return self if self.is_video else replace(self, files=self.files[:count])

    def _sized(self, frame: Frame) -> Frame:
        return frame if self.size is None else resize(frame, self.size, antialias=self.antialias)


def save_frames(folder: Path, frames: Iterable[Frame]) -> None:
    for _ in in_parallel(lambda item: write_image(folder / f"{item[0]:06d}.png", item[1]), enumerate(frames)):
        pass


def saved_frames(name: str, folder: Path) -> Footage:
    return Footage(name, tuple(images_in(folder)))


def footage_under(root: Path) -> list[Footage]:
    """Each video file, and each folder's images, named by their path below `root`."""
    if not root.exists():
        raise InputError(f"{root}: no such file or folder.")
    if root.is_file():
        return [Footage(root.name, (root,))]
    found = []
    for folder in walk(root):
        if stills := images_in(folder):
            found.append(Footage(folder.relative_to(root).as_posix(), tuple(stills)))
        found += [Footage(file.relative_to(root).as_posix(), (file,)) for file in images_in(folder, video.SUFFIXES)]
    if not found:
        raise InputError(
            f"{root}: it holds no images or videos ({', '.join(sorted(images.SUFFIXES | video.SUFFIXES))})."
        )
    return found


def scenes_under(root: Path) -> list[Footage]:
    """Like `footage_under`, but a folder of unrelated stills gives one scene for each."""
    scenes = []
    for footage in footage_under(root):
        if footage.is_video or _is_one_scene(footage.files):
            scenes.append(footage)
        else:
            scenes += [Footage((Path(footage.name) / file.name).as_posix(), (file,)) for file in footage.files]
    return scenes


def _is_one_scene(files: Sequence[Path]) -> bool:
    """Neighbouring frames of a video have one size, and most look alike."""
    alike = []
    for index in np.unique(np.linspace(0, len(files) - 2, 5).astype(int)) if len(files) > 1 else ():
        first, second = read_image(files[index]), read_image(files[index + 1])
        if first.shape != second.shape:
            return False
        alike.append(float(thumbnail(first) @ thumbnail(second)) >= 0.8)
    return 2 * sum(alike) >= len(alike)


def thumbnail(frame: Frame) -> NDArray[np.float32]:
    """A unit vector whose product with another is the correlation of the two frames at 16x16."""
    small = cv2.resize(frame.mean(2, np.float32), (16, 16), interpolation=cv2.INTER_AREA).ravel()
    centred = small - small.mean()
    return np.asarray(centred / max(float(np.linalg.norm(centred)), 1e-6), np.float32)
