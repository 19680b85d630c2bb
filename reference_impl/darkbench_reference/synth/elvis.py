"""ELVIS's degradation model (Eq. 8): exposure, blur, then shot, read, quantisation and banding noise."""

import math
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from darkbench_reference.jit import kernel
from darkbench_reference.synth.blur import blur, reflect_border, separate
from darkbench_reference.synth.noise import Floats, FrameNoise, Pixels, normals, poisson, to_level, uniforms

Fraction = Annotated[float, Meta(ge=0, le=1)]
Width = Annotated[float, Meta(ge=0, le=1000)]
Angle = Annotated[float, Meta(ge=-2 * math.pi, le=2 * math.pi)]

# What labels 0 and 1 stand for. The shot gain is uniform in its logarithm.
DARKEST_EXPOSURE = -3.5
SHOT_GAINS = (0.1, 30.0)
MAX_READ_SIGMA = MAX_QUANT_RANGE = 0.1
MAX_BAND_SIGMA = 0.03
BLUR_SIGMAS = (0.5, 10.0)
MAX_ANGLE = math.pi / 2
CLIP_LABELS, FRAME_LABELS = 6, 3

_STRIP = 48  # rows blurred at once: few enough to be still in the cache when the noise is added


class Profile(Struct, frozen=True, forbid_unknown_fields=True):
    """The nine parameters of Eq. 9. Each blur value is one number, or one number a frame."""

    exposure: Annotated[float, Meta(ge=-32, le=8)]
    shot_gain: Annotated[float, Meta(ge=0, le=1000)]
    read_sigma: Fraction
    quant_range: Fraction
    band_sigma: Fraction
    band_axis: Literal["rows", "columns"]
    blur_sigma_x: Width | tuple[Width, ...]
    blur_sigma_y: Width | tuple[Width, ...]
    blur_angle: Angle | tuple[Angle, ...]


def profile_from_labels(clip: NDArray[np.float64], frames: NDArray[np.float64]) -> Profile:
    """Map labels in [0, 1], of shapes (6,) and (frames, 3), onto the parameters' ranges."""
    exposure, shot, read, quant, band, axis = clip.tolist()
    sigmas = BLUR_SIGMAS[0] + frames[:, :2] * (BLUR_SIGMAS[1] - BLUR_SIGMAS[0])
    sigma_x, sigma_y, angle = (
        values.item() if values.size == 1 else tuple(values.tolist())
        for values in (sigmas[:, 0], sigmas[:, 1], frames[:, 2] * MAX_ANGLE)
    )
    return Profile(
        exposure=exposure * DARKEST_EXPOSURE,
        shot_gain=SHOT_GAINS[0] * (SHOT_GAINS[1] / SHOT_GAINS[0]) ** shot,
        read_sigma=read * MAX_READ_SIGMA,
        quant_range=quant * MAX_QUANT_RANGE,
        band_sigma=band * MAX_BAND_SIGMA,
        band_axis="rows" if axis < 0.5 else "columns",
        blur_sigma_x=sigma_x,
        blur_sigma_y=sigma_y,
        blur_angle=angle,
    )


def random_labels(rng: np.random.Generator, frames: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    clip = rng.random(CLIP_LABELS)
    clip[-1] = round(clip[-1])  # the band axis is one of two
    return clip, rng.random((frames, FRAME_LABELS))


def darken(frame: Pixels, profile: Profile, index: int, noise: FrameNoise, out: Pixels) -> None:
    """Write the dark version of frame number `index` of a clip into `out`."""
    height, width = frame.shape[:2]
    sigma_x, sigma_y, angle = (
        value[index] if isinstance(value, tuple) else value
        for value in (profile.blur_sigma_x, profile.blur_sigma_y, profile.blur_angle)
    )
    filters = separate(sigma_x, sigma_y, angle, gain=2.0**profile.exposure)
    row_bands, column_bands = np.zeros((height, 3), np.float32), np.zeros((width, 3), np.float32)
    bands = row_bands if profile.band_axis == "rows" else column_bands
    bands += 255 * profile.band_sigma * noise.rng.standard_normal(bands.shape)  # Eq. 7
    levels = np.array([profile.shot_gain, 255 * profile.read_sigma, 255 * profile.quant_range], np.float32)
    padded, rows = reflect_border(frame), out.reshape(height, -1)
    for top in range(0, height, _STRIP):
        signal = blur(padded, top, min(top + _STRIP, height), *filters)
        _add_noise(signal, top, levels, row_bands, column_bands.ravel(), noise.key, rows)


@kernel
def _add_noise(
    signal: Floats, top: int, levels: Floats, row_bands: Floats, column_bands: Floats, key: np.uint64, out: Pixels
) -> None:
    shot_gain, read_sigma, quant_range = levels[0], levels[1], levels[2]
    size = signal.shape[1]
    for y in range(top, top + len(signal)):
        values, target = signal[y - top], out[y]
        if shot_gain > 1e-6:  # Eq. 5; less than this is no noise at all
            for i in range(size):
                values[i] = max(values[i], np.float32(0)) / shot_gain
            counts = poisson(values, uniforms(size, key, y, 0), normals(size, key, y, 1))
            for i in range(size):
                values[i] = counts[i] * shot_gain
        red, green, blue = row_bands[y, 0], row_bands[y, 1], row_bands[y, 2]
        for x in range(size // 3):
            values[3 * x] += red
            values[3 * x + 1] += green
            values[3 * x + 2] += blue
        read, quant = normals(size, key, y, 2), uniforms(size, key, y, 3)  # Eqs. 4 and 6
        for i in range(size):
            target[i] = to_level(values[i] + column_bands[i] + read_sigma * read[i] + quant_range * quant[i])
