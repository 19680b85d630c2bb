"""A simulated camera at night, which stands in where no real dark test set is at hand.

It shares no code and no model with any competing synthesizer, or that one would win by construction.
Its blur is a streak, its read noise has heavy tails, its pixels have fixed faults, and like a real
camera it denoises over time and in colour, sharpens, and compresses.
"""

from collections.abc import Iterable, Iterator

import cv2
import numpy as np
from numpy.typing import NDArray

from darkbench_adapters.protocols import Frame

VERSION = 1

_FULL_WELL = 3000.0  # electrons in a white pixel by day
_READ_NOISE = 2.0  # electrons
_GAIN = 6.0
_LAMP = np.array([1.15, 1.0, 0.7])  # warm street light, which the white balance leaves as it is
_DISPLAY_TO_LIGHT = np.where(
    (_levels := np.arange(256) / 255) <= 0.04045, _levels / 12.92, ((_levels + 0.055) / 1.055) ** 2.4
).astype(np.float32)


def _streak(length: float, heading: float) -> NDArray[np.float32]:
    """Hand shake: an even line, centred so that the masks still fit."""
    reach = int(np.ceil(length / 2)) + 1
    y, x = np.mgrid[-reach : reach + 1, -reach : reach + 1]
    spots = np.linspace(-length / 2, length / 2, 32)[:, None, None]
    weights = np.maximum(1 - abs(x - spots * np.cos(heading)), 0) * np.maximum(1 - abs(y - spots * np.sin(heading)), 0)
    return np.asarray(weights.sum(0) / weights.sum(), np.float32)


def _lighting(height: int, width: int, rng: np.random.Generator) -> NDArray[np.float64]:
    """The share of daylight at each pixel: one lamp off to a side, through a lens that vignettes."""
    y, x = np.meshgrid(np.linspace(-1, 1, height), np.linspace(-1, 1, width), indexing="ij")
    lamp_y, lamp_x = rng.uniform(-1, 1, 2)
    pool = 0.5 + 1 / (1 + (x - lamp_x) ** 2 + (y - lamp_y) ** 2)
    lens = np.cos(0.45 * np.hypot(x, y)) ** 4
    share: NDArray[np.float64] = 2 ** rng.uniform(-6.5, -4.5) * (pool * lens)[..., None] * _LAMP
    return share


def _develop(light: NDArray[np.float32], quality: int) -> Frame:
    """The camera's own processing: a logarithmic curve, colour smoothing, sharpening and JPEG."""
    toned = np.log1p(12 * np.clip(light, 0, 1)) / np.float32(np.log1p(12))
    luma, *colour = cv2.split(cv2.cvtColor(toned, cv2.COLOR_RGB2YCrCb))
    luma = luma + 0.5 * (luma - cv2.blur(luma, (3, 3)))
    merged = cv2.cvtColor(cv2.merge([luma, *(cv2.medianBlur(plane, 3) for plane in colour)]), cv2.COLOR_YCrCb2BGR)
    _, packed = cv2.imencode(
        ".jpg", np.clip(255 * merged + 0.5, 0, 255).astype(np.uint8), [cv2.IMWRITE_JPEG_QUALITY, quality]
    )
    return np.asarray(cv2.imdecode(packed, cv2.IMREAD_COLOR_RGB), np.uint8)


def film(
    frames: Iterable[Frame], rng: np.random.Generator, shade: NDArray[np.float64] | None = None
) -> Iterator[Frame]:
    """One bright video as this camera would have recorded it at night. `shade` is the share of light at each pixel."""
    previous = None
    for frame in frames:
        if previous is None:
            lighting, quality = _lighting(frame.shape[0], frame.shape[1], rng), int(rng.integers(80, 96))
            lighting = lighting if shade is None else lighting * shade[..., None]
            sensor = np.random.default_rng(0)  # one camera, so the same faults in every video
            response, hot = (sensor.gamma(2500, 1 / 2500, frame.shape), 40.0 * (sensor.random(frame.shape) < 3e-4))
            shake = rng.uniform(0, 0.02) * min(frame.shape[:2])
        light = cv2.filter2D(
            _DISPLAY_TO_LIGHT[frame], -1, _streak(shake * rng.uniform(0.5, 1.5), rng.uniform(0, np.pi))
        )
        electrons = rng.poisson(np.maximum(light, 0) * lighting * response * _FULL_WELL + hot)
        signal = ((electrons + _READ_NOISE * rng.standard_t(4, frame.shape)) * _GAIN / _FULL_WELL).astype(np.float32)
        previous = signal if previous is None else 0.85 * signal + 0.15 * previous
        yield _develop(previous, quality)
