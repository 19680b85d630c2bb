"""Measuring a dark frame's lighting: its lamps, their glare, and where the light falls."""

import cv2
import numpy as np

from darkbench_reference.synth.aliases import Floats, Pixels
from darkbench_reference.synth.matched import light
from darkbench_reference.synth.matched.processing import GREY_WEIGHTS
from darkbench_reference.synth.matched.profile import Colour, Lamp, Lighting

_GRID = (9, 12)  # too coarse to hold the shape of anything in the footage
_MEASURED_SIDE = 480  # larger frames are reduced to this short side
_LAMP_LEVEL = 170  # in its brightest channel
_LEAST_CONTRAST = 3.0  # of a lamp's level over the frame's median, and half that over its surroundings
_LEAST_AREA = 4  # in pixels; a smaller spot may be a hot pixel
_LARGEST_RADIUS = 0.04  # of the height; anything larger is a lit surface, and would hide what it is drawn over
_MOST_LAMPS = 24


def _as_colour(levels: Floats) -> Colour:
    red, green, blue = np.clip(levels, 0, 255).round().tolist()
    return red, green, blue


def _lamp(frame: Pixels, rows: Floats, columns: Floats) -> Lamp | None:
    """Return the lamp that these bright pixels are, or None if they are too large or their surroundings bright."""
    height, width = frame.shape[:2]
    y, x = float(rows.mean()) + 0.5, float(columns.mean()) + 0.5
    # An ellipse's radius is twice the deviation of its points; a pixel's own variance is a twelfth.
    down, across = (2 * float(np.sqrt(places.var() + 1 / 12)) for places in (rows, columns))
    if max(down, across) > _LARGEST_RADIUS * height:
        return None
    # A ragged spot keeps its area.
    shrink = min(float(np.sqrt(len(rows) / (np.pi * down * across))), 1.0)
    down, across = shrink * down, shrink * across
    radius = float(np.sqrt(down * across))

    def ring(radii: float) -> Floats:
        angles = np.linspace(0, 2 * np.pi, 32, endpoint=False)
        ring_rows = np.clip(y + radii * radius * np.sin(angles), 0, height - 1).astype(int)
        ring_columns = np.clip(x + radii * radius * np.cos(angles), 0, width - 1).astype(int)
        return np.asarray(np.median(frame[ring_rows, ring_columns], axis=0), np.float32)

    colour = frame[rows.astype(int), columns.astype(int)].mean(0)
    surroundings = ring(6)
    if colour.max() < _LEAST_CONTRAST / 2 * surroundings.max():
        return None
    place = np.round([x / width, y / height, across / height, down / height], 4).clip(1e-4).tolist()
    return Lamp(place[0], place[1], place[2], place[3], _as_colour(colour), _as_colour(ring(2) - surroundings))


def _find_lamps(frame: Pixels) -> tuple[Lamp, ...]:
    """Return the frame's largest lamps: small spots that are nearly white in some channel, in a dark frame."""
    brightest = np.maximum(np.maximum(frame[..., 0], frame[..., 1]), frame[..., 2])
    if _LEAST_CONTRAST * np.median(brightest[::4, ::4]) > _LAMP_LEVEL:
        return ()
    _, labels, boxes, _ = cv2.connectedComponentsWithStats((brightest >= _LAMP_LEVEL).astype(np.uint8))
    lamps = []
    for label in 1 + np.argsort(-boxes[1:, cv2.CC_STAT_AREA], kind="stable")[: 2 * _MOST_LAMPS]:
        left, top, width, height, area = boxes[label]
        rows, columns = np.nonzero(labels[top : top + height, left : left + width] == label)
        if area >= _LEAST_AREA and (lamp := _lamp(frame, rows + top, columns + left)):
            lamps.append(lamp)
    return tuple(lamps[:_MOST_LAMPS])


def measure_lighting(frame: Pixels) -> Lighting:
    """Return the lighting of a dark frame, (H, W, 3)."""
    if (scale := _MEASURED_SIDE / min(frame.shape[:2])) < 1:
        frame = np.asarray(cv2.resize(frame, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), np.uint8)
    lamps = _find_lamps(frame)
    drawn = np.zeros(frame.shape, np.float32)
    light.add_lamps(drawn, lamps, light.Window(0, 0, *frame.shape[:2]))
    # A mean of square roots keeps one bright window from lighting its whole cell.
    roots = np.sqrt(np.maximum((frame - drawn) @ GREY_WEIGHTS, 0))
    cells = cv2.resize(roots, _GRID[::-1], interpolation=cv2.INTER_AREA)
    # A narrow dark place is a shadow or a dark thing, such as a person. So it is filled in halfway.
    levels = (cells * cv2.morphologyEx(cells, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))).astype(float)
    return Lighting(tuple(map(tuple, levels.round(1).clip(0, 255).tolist())), lamps)
