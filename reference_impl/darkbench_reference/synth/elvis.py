"""ELVIS's degradation model (section 3.1, Eq. 8): exposure, blur, then shot, read, quantisation and banding noise."""

import math
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta, Struct

from darkbench_reference.jit import kernel
from darkbench_reference.synth.aliases import Doubles, Floats, Fraction, Pixels
from darkbench_reference.synth.blur import blur, reflect_border, separate
from darkbench_reference.synth.noise import FrameNoise, normals, poisson, to_level, uniforms

Width = Annotated[float, Meta(ge=0, le=1000)]
Angle = Annotated[float, Meta(ge=-2 * math.pi, le=2 * math.pi)]

# VDP-Net predicts each parameter as a label in [0, 1]. These are what labels 0 and 1 stand for.
DARKEST_EXPOSURE = -3.5
SHOT_GAINS = (0.1, 30.0)  # uniform in the logarithm
MAX_READ_SIGMA = 0.1
MAX_QUANT_RANGE = 0.1
MAX_BAND_SIGMA = 0.03
BLUR_SIGMAS = (0.5, 10.0)
MAX_ANGLE = math.pi / 2

CLIP_LABELS = 6  # the first six fields of a profile, which hold for a whole clip
FRAME_LABELS = 3  # the blur, which may change from frame to frame

_STRIP = 48  # rows blurred at once: few enough to be still in the cache when the noise is added


class Profile(Struct, frozen=True, forbid_unknown_fields=True):
    """The nine parameters of Eq. 9. Each blur value is one number, or one number a frame."""

    exposure: Annotated[float, Meta(ge=-32, le=8)]  # epsilon of Eq. 1, in stops
    shot_gain: Annotated[float, Meta(ge=0, le=1000)]  # K of Eq. 5, in levels
    read_sigma: Fraction  # sigma_r of Eq. 4, as a fraction of full scale like the next two
    quant_range: Fraction  # lambda_q of Eq. 6
    band_sigma: Fraction  # sigma_b of Eq. 7
    band_axis: Literal["rows", "columns"]  # theta_b of Eq. 7; "rows" gives horizontal stripes
    blur_sigma_x: Width | tuple[Width, ...]  # sigma_Hx of Eq. 2, in pixels
    blur_sigma_y: Width | tuple[Width, ...]  # sigma_Hy
    blur_angle: Angle | tuple[Angle, ...]  # theta_H, in radians


def _number_or_tuple(values: Doubles) -> float | tuple[float, ...]:
    return float(values.item()) if values.size == 1 else tuple(values.tolist())


def profile_from_labels(clip: Doubles, frames: Doubles) -> Profile:
    """Return the profile for labels in [0, 1]: those of the clip, (6,), and those of its frames, (T, 3)."""
    exposure, shot, read, quant, band, axis = clip.tolist()
    sigmas = BLUR_SIGMAS[0] + frames[:, :2] * (BLUR_SIGMAS[1] - BLUR_SIGMAS[0])
    return Profile(
        exposure=exposure * DARKEST_EXPOSURE,
        shot_gain=SHOT_GAINS[0] * (SHOT_GAINS[1] / SHOT_GAINS[0]) ** shot,
        read_sigma=read * MAX_READ_SIGMA,
        quant_range=quant * MAX_QUANT_RANGE,
        band_sigma=band * MAX_BAND_SIGMA,
        band_axis="rows" if axis < 0.5 else "columns",
        blur_sigma_x=_number_or_tuple(sigmas[:, 0]),
        blur_sigma_y=_number_or_tuple(sigmas[:, 1]),
        blur_angle=_number_or_tuple(frames[:, 2] * MAX_ANGLE),
    )


def random_labels(rng: np.random.Generator, frames: int) -> tuple[Doubles, Doubles]:
    """Return uniform labels for a clip, (6,), and for its frames, (frames, 3)."""
    clip = rng.random(CLIP_LABELS)
    clip[-1] = round(clip[-1])  # the band axis is one of two
    return clip, rng.random((frames, FRAME_LABELS))


def _at_frame(value: float | tuple[float, ...], index: int) -> float:
    return value[index] if isinstance(value, tuple) else value


def darken(frame: Pixels, profile: Profile, index: int, noise: FrameNoise, out: Pixels) -> None:
    """Write the darkened frame number `index` of a clip, (H, W, 3), into `out`."""
    height, width = frame.shape[:2]
    # Eq. 1 is folded into the blur's weights. As in the authors' release, it scales stored values, not linear light.
    filters = separate(
        _at_frame(profile.blur_sigma_x, index),
        _at_frame(profile.blur_sigma_y, index),
        _at_frame(profile.blur_angle, index),
        gain=2.0**profile.exposure,
    )

    row_bands = np.zeros((height, 3), np.float32)
    column_bands = np.zeros((width, 3), np.float32)
    bands = row_bands if profile.band_axis == "rows" else column_bands
    bands += 255 * profile.band_sigma * noise.rng.standard_normal(bands.shape)  # Eq. 7

    strengths = np.array([profile.shot_gain, 255 * profile.read_sigma, 255 * profile.quant_range], np.float32)
    padded = reflect_border(frame)
    out_rows = out.reshape(height, -1)
    for top in range(0, height, _STRIP):
        signal = blur(padded, top, min(top + _STRIP, height), filters.down, filters.across)
        _add_noise(signal, top, strengths, row_bands, column_bands.ravel(), noise.key, out_rows)


@kernel
def _add_noise(
    signal: Floats, top: int, strengths: Floats, row_bands: Floats, column_bands: Floats, key: np.uint64, out: Pixels
) -> None:
    """Add the noise to a strip of rows, (rows, 3W), in levels, and write it into `out`, (H, 3W), from row `top`."""
    shot_gain, read_sigma, quant_range = strengths
    size = signal.shape[1]
    for y in range(top, top + len(signal)):
        values = signal[y - top]
        if shot_gain > 1e-6:  # Eq. 5; less than this is no noise at all
            for i in range(size):
                values[i] = max(values[i], np.float32(0)) / shot_gain
            photons = poisson(values, uniforms(size, key, y, 0), normals(size, key, y, 1))
            for i in range(size):
                values[i] = photons[i] * shot_gain

        red_band, green_band, blue_band = row_bands[y]
        for x in range(size // 3):
            values[3 * x] += red_band
            values[3 * x + 1] += green_band
            values[3 * x + 2] += blue_band

        read = normals(size, key, y, 2)  # Eq. 4
        quant = uniforms(size, key, y, 3)  # Eq. 6
        target = out[y]
        for i in range(size):
            target[i] = to_level(values[i] + column_bands[i] + read_sigma * read[i] + quant_range * quant[i])
