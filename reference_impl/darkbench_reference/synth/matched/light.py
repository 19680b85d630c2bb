"""Night's light: taking the daylight out of a frame, and putting in the light and the lamps of a dark one."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from darkbench_reference.jit import kernel
from darkbench_reference.synth.aliases import Doubles, Floats, Pixels
from darkbench_reference.synth.matched.processing import GREY_WEIGHTS
from darkbench_reference.synth.matched.profile import Lamp, Lighting
from darkbench_reference.synth.noise import to_level

_MAP_ROWS = 96  # about as many rows of a whole frame serve to find its daylight
_MID_GREY = 110.0
_DAYLIGHT_WIDTH = 0.08  # of the height: brightness that varies more slowly than this is taken for light
_DAYLIGHT_SHARE = 0.75  # of that brightness's logarithm; the rest is the surfaces' own
_LARGEST_CAST = 1.2  # a stronger colour is the scene's own, such as that of grass or water
_SKY_LEVEL = np.float32(30)  # an unlit sky is like a dark surface
_SKY_DIMMING = np.float32(0.9)  # of what exceeds that level; the rest keeps things beside the sky in sight
_GLARE_REACH = 8.0  # in radii


class Window(NamedTuple):
    """The part of the lighting that a frame shows. All lengths are in the frame's pixels."""

    top: float
    left: float
    height: float  # of the whole lighting
    width: float
    mirrored: bool = False


class Daylight(NamedTuple):
    """Coarse maps of the light that a clean frame was filmed in."""

    sky: Floats  # (h, w): near 1 in and beside the sky, and 0 away from it
    gains: Floats  # (h, w, 3): they turn levels into reflectances, whose mean is about 1


def window_of(size: Sequence[int], frame_size: tuple[int, int], clip_key: np.uint64) -> Window:
    """Return a clip's window. The lighting is stretched over a whole frame, and a crop gets a part of it."""
    down, across, side = np.random.default_rng(int(clip_key)).random(3).tolist()
    height, width = max(size[0], frame_size[0]), max(size[1], frame_size[1])
    return Window(down * (height - size[0]), across * (width - size[1]), height, width, side < 0.5)


def _ramp(values: Floats, zero: float, one: float) -> Floats:
    return np.clip((values - zero) / (one - zero), 0, 1).astype(np.float32)


def _sky(small: Floats, rows: Floats) -> Floats:
    """Return how surely each pixel is in or beside the sky: white or blue, bright, smooth, and open to the top.

    `rows` holds each row's share of the way down. Every step is continuous, so that the map does not flicker.
    """
    red, blue = small[..., 0], small[..., 2]
    roughness = np.asarray(cv2.blur(np.abs(blue - cv2.blur(blue, (3, 3))), (3, 3)), np.float32)
    # Sky between leaves is not smooth, but it is often burnt out.
    is_plain = np.maximum(_ramp(roughness, 6, 3), _ramp(blue, 215, 240))
    sky = is_plain * _ramp(blue, 130, 190) * _ramp(blue - red, -30, -10) * _ramp(rows, 0.7, 0.5)[:, None]
    _keep_open_to_top(sky, _ramp(rows, 0.35, 0.2))
    widened = cv2.dilate(sky, np.ones((3, 3), np.uint8))
    # A long fade fills holes, and leaves no shape that could be taken for a thing.
    faded = np.maximum(cv2.blur(widened, (3, 3)), 0.8 * cv2.GaussianBlur(widened, (0, 0), 4))
    return np.asarray(np.minimum(2 * faded, 1), np.float32)


@kernel
def _keep_open_to_top(sky: Floats, is_high: Floats) -> None:
    """Lower each pixel to the best of the three above it, unless its row is high in the frame."""
    for y in range(1, sky.shape[0]):
        for x in range(sky.shape[1]):
            above = sky[y - 1, max(x - 1, 0) : x + 2].max()
            sky[y, x] = min(sky[y, x], max(above, is_high[y]))


def without_sky(levels: Floats, sky: Floats) -> Floats:
    """Return levels, (..., 3), capped where there is sky. A cap, unlike a mask, leaves no bright outlines."""
    return np.asarray(levels - sky[..., None] * np.maximum(levels - _SKY_LEVEL, 0), np.float32)


def daylight(frame: Pixels, window: Window) -> Daylight:
    """Return the sky and the broad light of a clean frame, (H, W, 3)."""
    height, width = frame.shape[:2]
    step = max(1, min(round(window.height / _MAP_ROWS), height, width))
    down, across = height // step, width // step
    whole_cells = frame[: down * step, : across * step]
    small = cv2.resize(whole_cells, (across, down), interpolation=cv2.INTER_AREA).astype(np.float32)
    rows = (window.top + step * (np.arange(down, dtype=np.float32) + 0.5)) / window.height
    sky = _sky(small, rows.astype(np.float32))
    # The sky says nothing of the light on the ground, and counts as mid-grey.
    grey = (1 - sky) * (small @ GREY_WEIGHTS) + sky * _MID_GREY
    broad = cv2.GaussianBlur(grey, (0, 0), min(_DAYLIGHT_WIDTH * window.height / step, _MAP_ROWS))
    gains = (_MID_GREY / np.maximum(broad, 16)) ** _DAYLIGHT_SHARE / _MID_GREY
    # Daylight has a colour too, such as the blue of shade. The mean colour of the ground shows it.
    cast = np.tensordot(1 - sky, small, 2) + 8 * sky.size
    balance = np.clip((cast.mean() / cast) ** _DAYLIGHT_SHARE, 1 / _LARGEST_CAST, _LARGEST_CAST)
    return Daylight(_SKY_DIMMING * sky, (gains[..., None] * balance).astype(np.float32))


def light_levels(lighting: Lighting, window: Window, size: Sequence[int], cells: Sequence[int]) -> Floats:
    """Return the lighting's level on a grid of `cells` that covers a frame of this size."""
    logs = np.log(np.array(lighting.levels, np.float32) + 1)
    if window.mirrored:
        logs = np.ascontiguousarray(logs[:, ::-1])
    rows = (window.top + (np.arange(cells[0]) + 0.5) * size[0] / cells[0]) / window.height
    columns = (window.left + (np.arange(cells[1]) + 0.5) * size[1] / cells[1]) / window.width

    def weights(places: Doubles, count: int) -> Doubles:
        # Gaussian weights leave no trace of the grid.
        distances = places[:, None] * count - 0.5 - np.arange(count)
        unscaled = np.exp(-2 * distances**2)
        return np.asarray(unscaled / unscaled.sum(1, keepdims=True))

    smooth = weights(rows, logs.shape[0]) @ logs.astype(float) @ weights(columns, logs.shape[1]).T
    return np.asarray(np.exp(smooth), np.float32)


def relight(frame: Pixels, lighting: Lighting, window: Window) -> Pixels:
    """Return the frame in the lighting's light, on the scale of `processing.SIGNAL_LEVELS`."""
    height, width = frame.shape[:2]
    day = daylight(frame, window)
    gains = day.gains * light_levels(lighting, window, (height, width), day.sky.shape)[..., None]
    # The maps are widened here, and heightened row by row, which spares two arrays of the frame's size.
    sky, gains = (
        np.asarray(cv2.resize(coarse, (width, len(coarse))), np.float32).reshape(len(coarse), -1)
        for coarse in (np.dstack([day.sky] * 3), gains)
    )
    return _relit(frame.reshape(height, -1), sky, gains).reshape(frame.shape)


@kernel
def _relit(rows: Pixels, sky: Floats, gains: Floats) -> Pixels:
    """Apply `without_sky` and the gains to a frame's rows, (H, 3 W). The maps have fewer rows."""
    out = np.empty_like(rows)
    for y in range(len(rows)):
        place = max((y + 0.5) * len(sky) / len(rows) - 0.5, 0.0)
        above = int(place)
        below = min(above + 1, len(sky) - 1)
        share = np.float32(place - above)
        for i in range(rows.shape[1]):
            level = np.float32(rows[y, i])
            in_sky = sky[above, i] + share * (sky[below, i] - sky[above, i])
            gain = gains[above, i] + share * (gains[below, i] - gains[above, i])
            level -= in_sky * max(level - _SKY_LEVEL, np.float32(0))
            out[y, i] = to_level(np.sqrt(np.float32(255) * max(gain * level, np.float32(0))))
    return out


def add_lamps(signal: Floats, lamps: Sequence[Lamp], window: Window) -> None:
    """Add the lamps and their glare to a frame's levels, (H, W, 3)."""
    for lamp in lamps:
        x = (1 - lamp.x if window.mirrored else lamp.x) * window.width - window.left
        y = lamp.y * window.height - window.top
        across, down = lamp.radius_across * window.height, lamp.radius_down * window.height
        _add_lamp(signal, x, y, across, down, np.array(lamp.colour, np.float32), np.array(lamp.glare, np.float32))


@kernel
def _add_lamp(signal: Floats, x: float, y: float, across: float, down: float, colour: Floats, glare: Floats) -> None:
    """Add one lamp: an ellipse with a soft rim, in round glare that falls with the cube of the distance."""
    radius = np.sqrt(across * down)
    reach = max(_GLARE_REACH * radius, 2 * across, 2 * down)
    for row in range(max(int(y - reach), 0), min(int(y + reach) + 1, signal.shape[0])):
        for column in range(max(int(x - reach), 0), min(int(x + reach) + 1, signal.shape[1])):
            dx = column + 0.5 - x
            dy = row + 0.5 - y
            core = 1 / (1 + ((dx / across) ** 2 + (dy / down) ** 2) ** 4)
            squared = (dx * dx + dy * dy) / (radius * radius)
            falloff = 6 / (2 + squared)  # 1 at two radii
            halo = falloff * np.sqrt(falloff) * max(1 - squared / _GLARE_REACH**2, 0.0)
            for channel in range(3):
                level = signal[row, column, channel]
                lit = core * max(colour[channel], level) + (1 - core) * (level + halo * glare[channel])
                signal[row, column, channel] = min(lit, 255.0)
