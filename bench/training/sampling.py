"""Training samples: which frames of which video, and how they are cut. Darkening comes after."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from bench.data import masks
from bench.data.photos import Photo
from bench.data.types import LabelledVideo
from bench.media.footage import Footage
from bench.media.frame_store import FrameStore
from bench.media.images import with_short_side
from bench.runtime.seeds import rng_for
from bench.training.augmentation import draw_transform, rotate_progressively
from darkbench_adapters.phases import Phase
from darkbench_adapters.protocols import BoxSample, Clip

Masks = NDArray[np.bool_]


@lru_cache(maxsize=8)
def _epoch_order(count: int, seed: int, epoch: int) -> NDArray[np.int64]:
    return rng_for(seed, "order", epoch).permutation(count)


def item_for_sample[Item](items: Sequence[Item], seed: int, index: int) -> Item:
    """Return the item for sample number `index`. Every item comes once an epoch, in a new order each time."""
    epoch, position = divmod(index, len(items))
    order = _epoch_order(len(items), seed, epoch)
    return items[int(order[position])]


def choose_frames(length: int, phase: Phase, rng: np.random.Generator) -> list[int]:
    """Return the indices of a training clip's frames in a video of this length, in the order of playing."""
    count = phase.frames
    if phase.reach:  # a reference frame, and others near it
        reference = int(rng.integers(length))
        nearby = range(max(0, reference - phase.reach), min(length, reference + phase.reach + 1))
        neighbours = [index for index in nearby if index != reference] or [reference]
        may_repeat = phase.repeats or len(neighbours) < count - 1
        indices = [reference, *rng.choice(neighbours, count - 1, replace=may_repeat)]
    elif length < count:  # every frame, and some of them again
        indices = [*range(length), *rng.integers(length, size=count - length)]
    else:  # consecutive frames
        start = int(rng.integers(length - count + 1))
        indices = list(range(start, start + count))
    plays_backward = phase.reverse and rng.random() < 0.5
    return sorted(map(int, indices), reverse=plays_backward)


def square_crop(clip: Clip, side: int, where: tuple[float, float]) -> Clip:
    """Return a square crop of a clip (T, H, W, 3). Frames that are too small are first padded by mirroring.

    `where` places the crop: (0, 0) is the top left, and towards (1, 1) the bottom right.
    """
    padding = max(0, side - min(clip.shape[1:3]))
    if padding:
        clip = np.pad(clip, [(0, 0), (0, padding), (0, padding), (0, 0)], mode="symmetric")
    height, width = clip.shape[1:3]
    top = int(where[0] * (height - side + 1))
    left = int(where[1] * (width - side + 1))
    return clip[:, top : top + side, left : left + side]


def read_crop(
    footage: Footage, indices: Sequence[int], side: int, where: tuple[float, float], store: FrameStore | None = None
) -> Clip:
    """Return the `square_crop` of the footage's frames at these indices."""
    frames = store.read(footage, indices) if store else footage.read(indices)
    return np.concatenate([square_crop(frame[None], side, where) for frame in frames])


def labelled_clip(
    video: LabelledVideo, phase: Phase, rng: np.random.Generator, *, still: bool = False
) -> tuple[Clip, Masks, list[int]]:
    """Return an augmented clip (T, H, W, 3), its masks (T, objects, H, W), and each object's index in `video.tracks`.

    Crowds, and objects that the clip does not show, are left out. With `still`, the video is one photograph, which
    is turned a little more in each frame.
    """
    augmentation = phase.augmentation
    assert augmentation is not None
    indices = choose_frames(video.footage.length, phase, rng)
    transform = draw_transform(video.size, len(indices), augmentation, rng)

    footage = video.footage
    if not augmentation.zoom_sides:
        # Without a zoom, frames are kept in memory at the largest size that can be asked for.
        largest_side = min(max(augmentation.short_sides), min(video.size))
        footage = replace(footage, size=with_short_side(video.size, largest_side))
    frames = np.stack(
        [transform.apply_to_frame(frame, position) for position, frame in enumerate(footage.read(indices))]
    )

    clip_masks = np.zeros((len(indices), len(video.tracks), *frames.shape[1:3]), np.uint8)
    for position, frame_index in enumerate(indices):
        for track_index, track in enumerate(video.tracks):
            segmentation = track.segmentations[frame_index]
            if segmentation and not track.iscrowd:
                mask = masks.decode(segmentation, video.size).view(np.uint8)
                clip_masks[position, track_index] = transform.apply_to_mask(mask, position)

    if still:
        rotate_progressively(frames, clip_masks, rng)
    visible_tracks = np.flatnonzero(clip_masks.any((0, 2, 3)))
    return frames, clip_masks[:, visible_tracks].view(np.bool_), visible_tracks.tolist()


def boxed_image(photo: Photo, phase: Phase, rng: np.random.Generator) -> BoxSample:
    """Return an augmented image with its boxes. Crowds, and boxes that are mostly cropped away, are left out."""
    augmentation = phase.augmentation
    assert augmentation is not None
    transform = draw_transform(photo.size, 1, augmentation, rng)
    largest_side = min(max(augmentation.short_sides), min(photo.size))
    source = photo.footage(largest_side).read([0])[0]
    image = transform.apply_to_frame(source, 0)
    boxes, is_visible = transform.apply_to_boxes(photo.boxes, photo.size, (image.shape[0], image.shape[1]))
    is_kept = is_visible & ~photo.crowd
    return BoxSample(np.ascontiguousarray(image), boxes[is_kept].astype(np.float32), photo.labels[is_kept])
