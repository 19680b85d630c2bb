"""Overlays: labelled boxes and masks on a frame that is brightened for display."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from bench.media import images, video
from bench.media.footage import Footage
from darkbench_adapters.errors import InputError
from darkbench_adapters.protocols import Frame

_QUALITY = 20  # of an overlay video, as H.264's rate factor
_DISPLAY_LEVEL = 0.33  # a frame's typical level is raised to this share of white
_LEAST_GAIN = 1.05  # a smaller one cannot be seen, and is left out
_MOST_GAIN = 40
_MASK_OPACITY = 0.4
_LINES_OF_TEXT = 32  # this many would fill a frame's short side
_SMALLEST_TEXT = 8  # pixels
_FONT = cv2.FONT_HERSHEY_SIMPLEX
_BLACK = (0, 0, 0)
_WHITE = (255, 255, 255)

type Colour = tuple[int, ...]


class Mark(NamedTuple):
    """One object to draw."""

    box: Sequence[float]  # left, top, width and height
    labels: Sequence[str]  # the first that finds room is drawn, so the shorter ones come last
    colour: Colour
    mask: NDArray[np.bool_] | None = None  # if given, it is drawn in place of the box


class Tag(NamedTuple):
    """A line of text on a filled rectangle."""

    text: str
    left: int
    top: int
    width: int
    height: int

    def overlaps(self, other: Tag) -> bool:
        """Return whether the two rectangles share a pixel."""
        across = self.left < other.left + other.width and other.left < self.left + self.width
        down = self.top < other.top + other.height and other.top < self.top + self.height
        return across and down


def require_folder_name(output: Path) -> None:
    """Refuse an output that is named like a file, for a model that writes results and an overlay."""
    if output.suffix.lower() in {*video.SUFFIXES, *images.SUFFIXES, ".json"}:
        raise InputError(f"{output}: the output is a folder, which gets results.json and an overlay.")


def colour_of(number: int) -> Colour:
    """Return a light RGB colour on which black text can be read, far in hue from those of the neighbouring numbers."""
    hue = np.array([[[(30 + number * 67) % 180, 160, 255]]], np.uint8)
    return tuple(cv2.cvtColor(hue, cv2.COLOR_HSV2RGB)[0, 0].tolist())


def box_around(mask: NDArray[np.bool_]) -> Sequence[int]:
    """Return the left, top, width and height of a mask's pixels."""
    return cv2.boundingRect(np.ascontiguousarray(mask, np.uint8))


def display_gain(frame: Frame) -> float:
    """Return the gain at which a dark frame can be read, or 1 for a frame that needs none."""
    # Roots keep a few lamps from deciding the level. A median would too, but it moves in steps, so video flickers.
    level = max(float(np.sqrt(frame[::4, ::4] / 255).mean()) ** 2, 1e-6)
    gain = _DISPLAY_LEVEL * (1 - level) / (level * (1 - _DISPLAY_LEVEL))
    return min(gain, _MOST_GAIN) if gain >= _LEAST_GAIN else 1.0


def with_gain(frame: Frame, gain: float) -> Frame:
    """Return the frame with its shadows multiplied by the gain. The curve flattens towards white, so nothing clips."""
    levels = np.arange(256) / 255
    curve = np.rint(255 * gain * levels / (1 + (gain - 1) * levels)).astype(np.uint8)
    return np.asarray(cv2.LUT(frame, curve), np.uint8)


def _font_scale(tag_height: int) -> float:
    return cv2.getFontScaleFromHeight(_FONT, round(0.75 * tag_height))


def _tag_width(text: str, tag_height: int) -> int:
    (width, _), _ = cv2.getTextSize(text, _FONT, _font_scale(tag_height), 1)
    return width + tag_height // 3


def _possible_tags(mark: Mark, size: images.Size, tag_height: int) -> Iterator[Tag]:
    """Yield the places for a mark's label, the best first. Each touches its box and lies within the frame."""
    frame_height, frame_width = size
    left, top, width, height = map(round, mark.box)
    upper_left = lower_left = left
    if mark.mask is not None:  # its box may have empty corners, so labels go by its highest and lowest pixels
        upper_left = int(mark.mask.argmax()) % frame_width
        lower_left = int(mark.mask[::-1].argmax()) % frame_width
    for text in mark.labels:
        tag_width = _tag_width(text, tag_height)
        if tag_width > frame_width:
            continue
        corners = [(upper_left, top - tag_height), (lower_left, top + height)]
        if height >= 3 * tag_height and width >= tag_width:  # inside a smaller box, a label would hide the object
            corners[1:1] = [(upper_left, top), (lower_left, top + height - tag_height)]
        for x, y in corners:
            tag_left = min(max(x, 0), frame_width - tag_width)
            tag_top = min(max(y, 0), frame_height - tag_height)
            yield Tag(text, tag_left, tag_top, tag_width, tag_height)


def placed_tags(marks: Sequence[Mark], size: images.Size, tag_height: int, taken: Sequence[Tag]) -> list[Tag | None]:
    """Return each mark's tag, clear of those before it and of `taken`, or None where there is no room."""
    placed = list(taken)
    tags = []
    for mark in marks:
        free = (tag for tag in _possible_tags(mark, size, tag_height) if not any(map(tag.overlaps, placed)))
        tags.append(tag := next(free, None))
        if tag:
            placed.append(tag)
    return tags


def _corner_tag(text: str, size: images.Size, tag_height: int) -> Tag:
    """Return a tag in the lower left corner, made smaller if the frame is too narrow for it."""
    frame_height, frame_width = size
    while tag_height > _SMALLEST_TEXT and _tag_width(text, tag_height) > frame_width:
        tag_height -= 1
    return Tag(text, 0, frame_height - tag_height, _tag_width(text, tag_height), tag_height)


def _draw_tag(picture: Frame, tag: Tag, colour: Colour, text_colour: Colour) -> None:
    cv2.rectangle(picture, (tag.left, tag.top, tag.width, tag.height), colour, cv2.FILLED)
    start = (tag.left + tag.height // 6, tag.top + round(0.78 * tag.height))
    cv2.putText(picture, tag.text, start, _FONT, _font_scale(tag.height), text_colour, 1, cv2.LINE_AA)


def _draw_shape(picture: Frame, mark: Mark, thickness: int) -> None:
    if mark.mask is None:
        cv2.rectangle(picture, [round(length) for length in mark.box], mark.colour, thickness)
        return
    picture[mark.mask] = (1 - _MASK_OPACITY) * picture[mark.mask] + _MASK_OPACITY * np.array(mark.colour)
    outlines, _ = cv2.findContours(np.ascontiguousarray(mark.mask, np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    cv2.drawContours(picture, outlines, -1, mark.colour, thickness)


def overlay(
    frame: Frame, marks: Sequence[Mark], gain: float, note: str = "", lines_of_text: int = _LINES_OF_TEXT
) -> Frame:
    """Return a copy of the frame with the gain and the marks, of which the first get their labels first.

    A corner says that the frame was brightened, and holds the note.
    """
    picture = with_gain(frame, gain)
    size = (frame.shape[0], frame.shape[1])
    tag_height = max(round(min(size) / lines_of_text * 4 / 3), _SMALLEST_TEXT + 3)
    for mark in reversed(marks):
        _draw_shape(picture, mark, max(1, round(tag_height / 12)))
    notice = ", ".join(filter(None, ["brightened for display" if gain > 1 else "", note]))
    corners = [_corner_tag(notice, size, tag_height)] if notice else []
    for mark, tag in zip(marks, placed_tags(marks, size, tag_height, corners), strict=True):
        if tag:
            _draw_tag(picture, tag, mark.colour, _BLACK)
    for corner in corners:
        _draw_tag(picture, corner, _BLACK, _WHITE)
    return picture


def write_overlay(
    footage: Footage, marks_at: Callable[[int], Sequence[Mark]], least_score: float, target: Path
) -> None:
    """Write the footage with each frame's marks, as a video if `target` has a suffix, or else as a folder."""
    is_video = bool(target.suffix)

    def draw(index: int, frame: Frame) -> Frame:
        picture = overlay(frame, marks_at(index), display_gain(frame), f"scores from {100 * least_score:g}%")
        if not is_video:
            return picture
        # Browsers agree only on H.264 in 4:2:0, which needs even sides.
        height, width = picture.shape[:2]
        return np.pad(picture, [(0, height % 2), (0, width % 2), (0, 0)], mode="edge")

    footage.write(draw, target, as_file=is_video, crf=_QUALITY)
