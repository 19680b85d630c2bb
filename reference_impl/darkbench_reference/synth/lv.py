"""Lv et al. (arXiv 1908.00682): gamma darkening, then noise on a Bayer mosaic in linear light."""

from functools import lru_cache
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct

from darkbench_reference.jit import kernel
from darkbench_reference.synth.aliases import Doubles, Floats, Fraction, Pixels
from darkbench_reference.synth.curves import LEVELS, encode, response_table
from darkbench_reference.synth.noise import FrameNoise, normals

Positive = Annotated[float, Meta(ge=0.001, le=100)]


class Profile(Struct, frozen=True, forbid_unknown_fields=True):
    """The parameters of one clip.

    A value x becomes beta (alpha x)^gamma. Its linear light L gets noise of variance shot_sigma^2 L + read_sigma^2.
    """

    alpha: Fraction
    beta: Fraction
    gamma: Positive
    shot_sigma: Fraction
    read_sigma: Fraction
    response_exponent: Positive
    response_knee: Positive


def random_profile(rng: np.random.Generator) -> Profile:
    """Return a profile drawn from the ranges of ELVIS's release, with a random camera response."""
    return Profile(
        alpha=rng.uniform(0.9, 1),
        beta=rng.uniform(0.5, 1),
        gamma=rng.uniform(1.5, 5),
        shot_sigma=rng.uniform(0, 0.16),
        read_sigma=rng.uniform(0, 0.06),
        # These two ranges give the median of Grossberg and Nayar's 201 measured responses.
        response_exponent=rng.uniform(0.7, 1.2),
        response_knee=0.1 * 20 ** rng.random(),
    )


def response(light: Doubles, exponent: float, knee: float) -> Doubles:
    """Return the stored values for linear light, by a two-parameter camera response through (0, 0) and (1, 1)."""
    return (1 + knee) * light**exponent / (light**exponent + knee)


@lru_cache(maxsize=8)
def _tables(profile: Profile) -> tuple[Floats, Floats, Pixels]:
    """Return each level's darkened linear light and its noise's standard deviation, (256,), and the response."""
    exponent = profile.response_exponent
    knee = profile.response_knee
    dark = profile.beta * (profile.alpha * LEVELS) ** profile.gamma
    light = (knee * dark / (1 + knee - dark)) ** (1 / exponent)  # the inverse of `response`
    sigma = np.sqrt(profile.shot_sigma**2 * light + profile.read_sigma**2)
    encoding = response_table(lambda values: response(values, exponent, knee))
    return light.astype(np.float32), sigma.astype(np.float32), encoding


def darken(frame: Pixels, profile: Profile, index: int, noise: FrameNoise, out: Pixels) -> None:
    """Write the darkened frame, (H, W, 3), into `out`."""
    light, sigma, encoding = _tables(profile)
    mosaic = _noisy_mosaic(frame, light, sigma, noise.key)
    padded = np.pad(mosaic, 1, mode="reflect")  # mirroring about the edge pixel keeps the Bayer phase
    _demosaic(padded, encoding, out.reshape(len(out), -1))


@kernel
def _noisy_mosaic(frame: Pixels, light: Floats, sigma: Floats, key: np.uint64) -> Floats:
    """Return the RGGB mosaic, (H, W), in linear light, with noise and clipped to [0, 1]."""
    height, width = frame.shape[:2]
    mosaic = np.empty((height, width), np.float32)
    for y in range(height):
        normal = normals(width, key, y, 0)
        for x in range(width):
            channel = (y & 1) + (x & 1)
            level = frame[y, x, channel]
            mosaic[y, x] = min(max(light[level] + sigma[level] * normal[x], np.float32(0)), np.float32(1))
    return mosaic


@kernel
def _demosaic(mosaic: Floats, encoding: Pixels, out: Pixels) -> None:
    """Demosaic a padded mosaic, (H + 2, W + 2), and write its levels into `out`, (H, 3W).

    It is bilinear: each missing colour is the mean of its nearest two or four samples.
    """
    half = np.float32(0.5)
    quarter = np.float32(0.25)
    row = np.empty(out.shape[1], np.float32)
    for y in range(len(out)):
        above = mosaic[y]
        middle = mosaic[y + 1]
        below = mosaic[y + 2]
        is_blue_row = y & 1
        for x in range(row.size // 3):
            horizontal = middle[x] + middle[x + 2]
            vertical = above[x + 1] + below[x + 1]
            corners = above[x] + above[x + 2] + below[x] + below[x + 2]
            is_green = (x & 1) != is_blue_row
            # Of red and blue, a row samples one, and the rows next to it sample the other.
            row_colour = half * horizontal if is_green else middle[x + 1]
            other_colour = half * vertical if is_green else quarter * corners
            row[3 * x] = other_colour if is_blue_row else row_colour
            row[3 * x + 1] = middle[x + 1] if is_green else quarter * (horizontal + vertical)
            row[3 * x + 2] = row_colour if is_blue_row else other_colour
        encode(row, encoding, out[y])
