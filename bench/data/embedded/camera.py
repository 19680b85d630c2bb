"""A simulated camera at night, which stands in where no real dark test set is at hand.

It shares no code and no model with any competing synthesizer, or that one would win by construction.
Its blur is a streak, its read noise has heavy tails, its pixels have fixed faults, and like a real
camera it denoises over time and in colour, sharpens, and compresses.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from darkbench_adapters.protocols import Frame

VERSION = 1

_FULL_WELL = 3000.0  # electrons in a white pixel by day
_READ_NOISE = 2.0  # electrons
_GAIN = 6.0
_LAMP = np.array([1.15, 1.0, 0.7])  # warm street light, which the white balance leaves as it is
_LEVELS = np.arange(256) / 255
_SRGB_TO_LINEAR = np.where(_LEVELS <= 0.04045, _LEVELS / 12.92, ((_LEVELS + 0.055) / 1.055) ** 2.4).astype(np.float32)


class _Shot(NamedTuple):
    """What stays the same throughout one video. The arrays have the frames' shape."""

    lighting: NDArray[np.float64]  # the share of daylight
    pixel_gain: NDArray[np.float64]
    hot_pixels: NDArray[np.float64]  # electrons
    shake: float  # the mean length of the streak, in pixels
    jpeg_quality: int


def _streak(length: float, heading: float) -> NDArray[np.float32]:
    """Return the blur kernel of hand shake: an even line, centred so that the masks still fit."""
    radius = int(np.ceil(length / 2)) + 1
    y, x = np.mgrid[-radius : radius + 1, -radius : radius + 1]
    offsets = np.linspace(-length / 2, length / 2, 32)[:, None, None]
    x_weights = np.maximum(1 - abs(x - offsets * np.cos(heading)), 0)
    y_weights = np.maximum(1 - abs(y - offsets * np.sin(heading)), 0)
    weights = x_weights * y_weights
    return np.asarray(weights.sum(0) / weights.sum(), np.float32)


def _lighting(height: int, width: int, rng: np.random.Generator) -> NDArray[np.float64]:
    """Return the share of daylight at each pixel: one lamp off to a side, through a lens that vignettes."""
    y, x = np.meshgrid(np.linspace(-1, 1, height), np.linspace(-1, 1, width), indexing="ij")
    lamp_y, lamp_x = rng.uniform(-1, 1, 2)
    lamp_falloff = 0.5 + 1 / (1 + (x - lamp_x) ** 2 + (y - lamp_y) ** 2)
    vignetting = np.cos(0.45 * np.hypot(x, y)) ** 4
    share: NDArray[np.float64] = 2 ** rng.uniform(-6.5, -4.5) * (lamp_falloff * vignetting)[..., None] * _LAMP
    return share


def _draw_shot(shape: tuple[int, ...], rng: np.random.Generator, shade: NDArray[np.float64] | None) -> _Shot:
    lighting = _lighting(shape[0], shape[1], rng)
    if shade is not None:
        lighting = lighting * shade[..., None]
    jpeg_quality = int(rng.integers(80, 96))
    shake = rng.uniform(0, 0.02) * min(shape[:2])
    sensor_rng = np.random.default_rng(0)  # one camera, so the same faults in every video
    pixel_gain = sensor_rng.gamma(2500, 1 / 2500, shape)
    hot_pixels = np.where(sensor_rng.random(shape) < 3e-4, 40.0, 0.0)
    return _Shot(lighting, pixel_gain, hot_pixels, shake, jpeg_quality)


def _expose(frame: Frame, shot: _Shot, rng: np.random.Generator) -> NDArray[np.float32]:
    """Return the sensor's linear signal for one bright frame, with blur, photon noise and read noise."""
    kernel = _streak(shot.shake * rng.uniform(0.5, 1.5), rng.uniform(0, np.pi))
    light = cv2.filter2D(_SRGB_TO_LINEAR[frame], -1, kernel)
    electrons = rng.poisson(np.maximum(light, 0) * shot.lighting * shot.pixel_gain * _FULL_WELL + shot.hot_pixels)
    read_noise = _READ_NOISE * rng.standard_t(4, frame.shape)
    return np.asarray((electrons + read_noise) * _GAIN / _FULL_WELL, np.float32)


def _develop(signal: NDArray[np.float32], jpeg_quality: int) -> Frame:
    """Return the frame after the camera's processing: a logarithmic curve, colour smoothing, sharpening and JPEG."""
    toned = np.log1p(12 * np.clip(signal, 0, 1)) / np.float32(np.log1p(12))
    luma, *chroma = cv2.split(cv2.cvtColor(toned, cv2.COLOR_RGB2YCrCb))
    sharpened = luma + 0.5 * (luma - cv2.blur(luma, (3, 3)))
    smoothed = [cv2.medianBlur(plane, 3) for plane in chroma]
    bgr = cv2.cvtColor(cv2.merge([sharpened, *smoothed]), cv2.COLOR_YCrCb2BGR)
    pixels = np.clip(255 * bgr + 0.5, 0, 255).astype(np.uint8)
    _, jpeg = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, jpeg_quality])
    return np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR_RGB), np.uint8)


def film(
    frames: Iterable[Frame], rng: np.random.Generator, shade: NDArray[np.float64] | None = None
) -> Iterator[Frame]:
    """Yield a bright video as this camera would record it at night. `shade` is the share of light at each pixel."""
    shot = None
    denoised = None
    for frame in frames:
        if shot is None:
            shot = _draw_shot(frame.shape, rng, shade)
        signal = _expose(frame, shot, rng)
        denoised = signal if denoised is None else 0.85 * signal + 0.15 * denoised
        yield _develop(denoised, shot.jpeg_quality)
