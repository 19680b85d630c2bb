"""Geometric augmentation, drawn once for a clip and applied alike to its frames, masks and boxes."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from bench.media.images import Size, resize, with_short_side
from darkbench_adapters.phases import Augmentation
from darkbench_adapters.protocols import Clip, Frame

_MAX_TILT = 15.0  # degrees, for pseudo-videos
_LEAST_VISIBLE_SHARE = 0.25  # of a box's area, for it to be kept when a crop goes through it


class Transform(NamedTuple):
    """One draw of an augmentation. Its steps are in the order of its fields: crop, resize, cut to the canvas, flip."""

    crops: NDArray[np.float64]  # (frames, 4): top, left, bottom and right, as fractions of the source
    size: Size  # that a crop is resized to
    canvas_corner: tuple[int, int]  # top and left, within that size
    canvas_size: Size
    flip: bool

    def apply_to_frame(self, frame: Frame, position: int) -> Frame:
        """Return the transformed frame (H, W, 3) that has this position in the clip."""
        return self._cut_and_flip(resize(self._crop(frame, position), self.size))

    def apply_to_mask(self, mask: NDArray[np.uint8], position: int) -> NDArray[np.uint8]:
        """Return the transformed mask (H, W) of the frame at this position, resized by nearest neighbour."""
        cropped = self._crop(mask, position)
        rows = _nearest_indices(cropped.shape[0], self.size[0])
        columns = _nearest_indices(cropped.shape[1], self.size[1])
        return self._cut_and_flip(cropped[:, columns][rows])

    def apply_to_boxes(
        self, boxes: NDArray[np.float64], source_size: Size, output_size: Size
    ) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        """Return the first frame's boxes (N, 4) transformed and clipped, and which of them are still visible enough.

        Boxes come in as left, top, width and height, and go out as left, top, right and bottom.
        """
        # Points are (x, y) here, so sizes and corners are reversed.
        crop_start, crop_end = self.crops[0].reshape(2, 2)[:, ::-1] * source_size[::-1]
        corners = np.stack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]], axis=1)  # (N, 2, 2)
        corners = (corners - crop_start) / (crop_end - crop_start) * self.size[::-1] - self.canvas_corner[::-1]
        clipped = np.clip(corners, 0, output_size[::-1])
        full_sides = corners[:, 1] - corners[:, 0]
        clipped_sides = clipped[:, 1] - clipped[:, 0]
        covers_a_pixel = (clipped_sides >= 1).all(1)
        keeps_enough_area = clipped_sides.prod(1) >= _LEAST_VISIBLE_SHARE * full_sides.prod(1)
        if self.flip:
            clipped[:, :, 0] = output_size[1] - clipped[:, ::-1, 0]
        return clipped.reshape(-1, 4), covers_a_pixel & keeps_enough_area

    def _crop(self, pixels: NDArray[np.uint8], position: int) -> NDArray[np.uint8]:
        height, width = pixels.shape[:2]
        top, left, bottom, right = (self.crops[position] * (height, width, height, width)).round().astype(int)
        return pixels[top : max(bottom, top + 1), left : max(right, left + 1)]

    def _cut_and_flip(self, pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
        top, left = self.canvas_corner
        height, width = self.canvas_size
        canvas = pixels[top : top + height, left : left + width]
        return canvas[:, ::-1] if self.flip else canvas


def draw_transform(source_size: Size, frames: int, augmentation: Augmentation, rng: np.random.Generator) -> Transform:
    """Return a random transform for a clip of this size and number of frames."""
    if augmentation.zoom_sides and rng.random() < 0.5:
        crops, crop_size = _draw_zoom_crops(source_size, frames, augmentation, rng)
    else:
        crops = np.tile([0.0, 0.0, 1.0, 1.0], (frames, 1))
        crop_size = source_size
    size = with_short_side(crop_size, int(rng.choice(augmentation.short_sides)), augmentation.longest)
    canvas_size = augmentation.canvas or size
    free_room = np.maximum(np.subtract(size, canvas_size), 0)
    top, left = rng.integers(0, free_room + 1)
    return Transform(crops, size, (int(top), int(left)), canvas_size, flip=rng.random() < 0.5)


def _draw_zoom_crops(
    source_size: Size, frames: int, augmentation: Augmentation, rng: np.random.Generator
) -> tuple[NDArray[np.float64], Size]:
    """Return each frame's crop as fractions of the source, and the crops' size in pixels of the zoomed frame."""
    zoomed_size = np.array(with_short_side(source_size, int(rng.choice(augmentation.zoom_sides))))
    shortest, longest = augmentation.zoom_crop
    crop_size = rng.integers(np.minimum(zoomed_size, shortest), np.minimum(zoomed_size, longest) + 1)
    first_corner, last_corner = rng.integers(0, zoomed_size - crop_size + 1, (2, 2))
    corners = np.linspace(first_corner, last_corner if augmentation.drift else first_corner, frames)
    crops = np.hstack([corners / zoomed_size, (corners + crop_size) / zoomed_size])
    return crops, (int(crop_size[0]), int(crop_size[1]))


def _nearest_indices(old_length: int, new_length: int) -> NDArray[np.int64]:
    """Return, for each pixel along a resized side, the old pixel that lies under its centre."""
    return ((np.arange(new_length) + 0.5) * old_length / new_length).astype(int)


def rotate_progressively(frames: Clip, masks: NDArray[np.uint8], rng: np.random.Generator) -> None:
    """Make a pseudo-video of copies of one still, by turning each frame a little further than the last, in place.

    `frames` is (T, H, W, 3) and `masks` is (T, objects, H, W).
    """
    rising_angles = np.sort(rng.uniform(-_MAX_TILT, _MAX_TILT, len(frames)))
    direction = rng.choice([1, -1])
    width_and_height = (frames.shape[2], frames.shape[1])
    centre = tuple(rng.uniform(0.4, 0.6, 2) * width_and_height)
    for position, angle in enumerate(rising_angles[::direction]):
        rotation = cv2.getRotationMatrix2D(centre, angle, 1.0)
        frames[position] = cv2.warpAffine(frames[position], rotation, width_and_height)
        for mask in masks[position]:
            mask[:] = cv2.warpAffine(mask, rotation, width_and_height, flags=cv2.INTER_NEAREST)
