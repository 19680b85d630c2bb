"""Lv et al. (arXiv 1908.00682): gamma darkening, then noise on a Bayer mosaic in linear light."""

from functools import lru_cache
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from darkbench_reference.jit import kernel
from darkbench_reference.synth.curves import LEVELS, encode, response_table
from darkbench_reference.synth.noise import Floats, FrameNoise, Pixels, normals

Fraction = Annotated[float, Meta(ge=0, le=1)]
Positive = Annotated[float, Meta(ge=0.001, le=100)]


class Profile(Struct, frozen=True, forbid_unknown_fields=True):
    """y = beta (alpha x)^gamma, with noise of variance shot_sigma^2 L + read_sigma^2 in linear light L."""

    alpha: Fraction
    beta: Fraction
    gamma: Positive
    shot_sigma: Fraction
    read_sigma: Fraction
    response_exponent: Positive
    response_knee: Positive


def random_profile(rng: np.random.Generator) -> Profile:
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


def response(light: NDArray[np.float64], exponent: float, knee: float) -> NDArray[np.float64]:
    """A two-parameter camera response through (0, 0) and (1, 1)."""
    return (1 + knee) * light**exponent / (light**exponent + knee)


@lru_cache(maxsize=8)
def _tables(profile: Profile) -> tuple[Floats, Floats, Pixels]:
    exponent, knee = profile.response_exponent, profile.response_knee
    dark = profile.beta * (profile.alpha * LEVELS) ** profile.gamma
    light = (knee * dark / (1 + knee - dark)) ** (1 / exponent)
    sigma = np.sqrt(profile.shot_sigma**2 * light + profile.read_sigma**2)
    encoding = response_table(lambda values: response(values, exponent, knee))
    return light.astype(np.float32), sigma.astype(np.float32), encoding


def darken(frame: Pixels, profile: Profile, index: int, noise: FrameNoise, out: Pixels) -> None:
    light, sigma, encoding = _tables(profile)
    # Mirroring about the edge pixel keeps the Bayer phase.
    mosaic = np.pad(_noisy_mosaic(frame, light, sigma, noise.key), 1, mode="reflect")
    _demosaic(mosaic, encoding, out.reshape(len(out), -1))


@kernel
def _noisy_mosaic(frame: Pixels, light: Floats, sigma: Floats, key: np.uint64) -> Floats:
    height, width = frame.shape[:2]
    mosaic = np.empty((height, width), np.float32)
    for y in range(height):
        normal = normals(width, key, y, 0)
        for x in range(width):
            level = frame[y, x, (y & 1) + (x & 1)]  # RGGB
            mosaic[y, x] = min(max(light[level] + sigma[level] * normal[x], np.float32(0)), np.float32(1))
    return mosaic


@kernel
def _demosaic(mosaic: Floats, encoding: Pixels, out: Pixels) -> None:
    """Bilinear: each missing colour is the mean of its nearest two or four samples."""
    half, quarter = np.float32(0.5), np.float32(0.25)
    row = np.empty(out.shape[1], np.float32)
    for y in range(len(out)):
        above, here, below = mosaic[y], mosaic[y + 1], mosaic[y + 2]
        odd = y & 1
        for x in range(row.size // 3):
            beside, stacked = here[x] + here[x + 2], above[x + 1] + below[x + 1]
            corners = above[x] + above[x + 2] + below[x] + below[x + 2]
            is_green = (x & 1) != odd
            own = half * beside if is_green else here[x + 1]  # the colour that this row samples
            other = half * stacked if is_green else quarter * corners
            row[3 * x] = other if odd else own
            row[3 * x + 1] = here[x + 1] if is_green else quarter * (beside + stacked)
            row[3 * x + 2] = own if odd else other
        encode(row, encoding, out[y])
