"""Training samples: which frames of which video, and how they are cut. Darkening comes after."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from bench.data import masks
from bench.data.photos import Photo
from bench.data.types import LabelledVideo
from bench.media.footage import Footage
from bench.media.images import Size, resize, with_short_side
from bench.runtime.seeds import rng_for
from darkbench_adapters.phases import Augmentation, Phase
from darkbench_adapters.protocols import BoxSample, Clip

Masks = NDArray[np.bool_]

_MAX_TILT = 15.0  # degrees, for pseudo-videos
_LEAST_SHOWN = 0.25  # of a box that a cut goes through


@lru_cache(maxsize=8)
def _shuffled(count: int, seed: int, epoch: int) -> NDArray[np.int64]:
    return rng_for(seed, "order", epoch).permutation(count)


def in_turn[Item](items: Sequence[Item], seed: int, index: int) -> Item:
    """Every item once an epoch, in a new order each time."""
    epoch, place = divmod(index, len(items))
    return items[int(_shuffled(len(items), seed, epoch)[place])]


def choose_frames(length: int, phase: Phase, rng: np.random.Generator) -> list[int]:
    count = phase.frames
    if phase.reach:
        reference = int(rng.integers(length))
        near = range(max(0, reference - phase.reach), min(length, reference + phase.reach + 1))
        others = [index for index in near if index != reference] or [reference]
        chosen = [reference, *rng.choice(others, count - 1, replace=phase.repeats or len(others) < count - 1)]
    elif length < count:
        chosen = [*range(length), *rng.integers(length, size=count - length)]
    else:
        chosen = list(range(start := int(rng.integers(length - count + 1)), start + count))
    return sorted(map(int, chosen), reverse=phase.reverse and rng.random() < 0.5)


def square_crop(clip: Clip, side: int, where: tuple[float, float]) -> Clip:
    """A crop at fractions `where` of the free room. Frames that are too small are mirrored out first."""
    if short := max(0, side - min(clip.shape[1:3])):
        clip = np.pad(clip, [(0, 0), (0, short), (0, short), (0, 0)], mode="symmetric")
    top, left = (int(share * (length - side + 1)) for share, length in zip(where, clip.shape[1:3], strict=True))
    return clip[:, top : top + side, left : left + side]


def read_crop(footage: Footage, indices: Sequence[int], side: int, where: tuple[float, float]) -> Clip:
    return np.concatenate([square_crop(frame[None], side, where) for frame in footage.read(indices)])


class _Cut(NamedTuple):
    boxes: NDArray[np.float64]  # (frames, 4): top, left, bottom and right, as fractions of the source
    size: Size
    corner: tuple[int, int]  # of the canvas within that size
    flip: bool


def _draw_cut(source: Size, frames: int, geometry: Augmentation, rng: np.random.Generator) -> _Cut:
    boxes, content = np.tile([0.0, 0.0, 1.0, 1.0], (frames, 1)), source
    if geometry.zoom_sides and rng.random() < 0.5:
        zoomed = np.array(with_short_side(source, int(rng.choice(geometry.zoom_sides))))
        sides = rng.integers(np.minimum(zoomed, geometry.zoom_crop[0]), np.minimum(zoomed, geometry.zoom_crop[1]) + 1)
        start, end = rng.integers(0, zoomed - sides + 1, (2, 2))
        corners = np.linspace(start, end if geometry.drift else start, frames)
        boxes, content = (np.hstack([corners / zoomed, (corners + sides) / zoomed]), (int(sides[0]), int(sides[1])))
    size = with_short_side(content, int(rng.choice(geometry.short_sides)), geometry.longest)
    top, left = rng.integers(0, np.maximum(np.subtract(size, geometry.canvas or size), 0) + 1)
    return _Cut(boxes, size, (int(top), int(left)), rng.random() < 0.5)


def _apply(cut: _Cut, canvas: Size | None, index: int, picture: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Cut one frame, or one mask, which has no channels and takes its nearest pixel."""
    top, left, bottom, right = (cut.boxes[index] * (picture.shape[:2] * 2)).round().astype(int)
    picture = picture[top : max(bottom, top + 1), left : max(right, left + 1)]
    if picture.ndim == 3:
        picture = resize(picture, cut.size)
    else:
        rows, columns = (
            ((np.arange(new) + 0.5) * old / new).astype(int) for old, new in zip(picture.shape, cut.size, strict=True)
        )
        picture = picture[:, columns][rows]
    (top, left), (height, width) = cut.corner, canvas or cut.size
    return picture[top : top + height, left : left + width][:, :: -1 if cut.flip else 1]


def labelled_clip(
    video: LabelledVideo, phase: Phase, rng: np.random.Generator, *, still: bool = False
) -> tuple[Clip, Masks, list[int]]:
    """Frames, masks, and which of the video's tracks they are. A still is turned a little more in each frame."""
    geometry = phase.augmentation
    assert geometry is not None
    indices = choose_frames(video.footage.length, phase, rng)
    cut = _draw_cut(video.size, len(indices), geometry, rng)
    # Without a zoom, frames are kept in memory at the largest size that can be asked for.
    largest = with_short_side(video.size, min(max(geometry.short_sides), min(video.size)))
    footage = video.footage if geometry.zoom_sides else replace(video.footage, size=largest)
    frames = np.stack([_apply(cut, geometry.canvas, place, frame) for place, frame in enumerate(footage.read(indices))])
    shapes = np.zeros((len(indices), len(video.tracks), *frames.shape[1:3]), np.uint8)
    for place, index in enumerate(indices):
        for slot, track in enumerate(video.tracks):
            if track.segmentations[index] and not track.iscrowd:
                mask = masks.decode(track.segmentations[index], video.size).view(np.uint8)
                shapes[place, slot] = _apply(cut, geometry.canvas, place, mask)
    if still:
        angles = np.sort(rng.uniform(-_MAX_TILT, _MAX_TILT, len(indices)))[:: rng.choice([1, -1])]
        extent = frames.shape[2], frames.shape[1]
        centre = tuple(rng.uniform(0.4, 0.6, 2) * extent)
        for place, angle in enumerate(angles):
            turn = cv2.getRotationMatrix2D(centre, angle, 1.0)
            frames[place] = cv2.warpAffine(frames[place], turn, extent)
            for shape in shapes[place]:
                shape[:] = cv2.warpAffine(shape, turn, extent, flags=cv2.INTER_NEAREST)
    shown = np.flatnonzero(shapes.any((0, 2, 3)))
    return frames, shapes[:, shown].view(np.bool_), shown.tolist()


def boxed_image(photo: Photo, phase: Phase, rng: np.random.Generator) -> BoxSample:
    """The same geometry as a clip's, for one image and its boxes."""
    geometry = phase.augmentation
    assert geometry is not None
    cut = _draw_cut(photo.size, 1, geometry, rng)
    image = _apply(cut, geometry.canvas, 0, photo.footage(min(max(geometry.short_sides), *photo.size)).read([0])[0])
    start, end = cut.boxes[0].reshape(2, 2)[:, ::-1] * photo.size[::-1]
    corners = np.stack([photo.boxes[:, :2], photo.boxes[:, :2] + photo.boxes[:, 2:]], axis=1)
    corners = (corners - start) / (end - start) * cut.size[::-1] - cut.corner[::-1]
    inside = np.clip(corners, 0, image.shape[1::-1])
    sides, whole = (own[:, 1] - own[:, 0] for own in (inside, corners))
    kept = (sides >= 1).all(1) & (sides.prod(1) >= _LEAST_SHOWN * whole.prod(1)) & ~photo.crowd
    if cut.flip:
        inside[:, :, 0] = image.shape[1] - inside[:, ::-1, 0]
    return BoxSample(np.ascontiguousarray(image), inside[kept].reshape(-1, 4).astype(np.float32), photo.labels[kept])
