"""What `matched` does to a frame: blur, a tone curve for each channel, and noise with a texture."""

from functools import lru_cache
from itertools import pairwise
from typing import Annotated

import cv2
import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray
from scipy.special import ndtr

from darkbench_reference.jit import kernel
from darkbench_reference.synth.noise import Floats, FrameNoise, Pixels, normals, to_level

Level = Annotated[float, Meta(ge=0, le=255)]
Levels = Annotated[tuple[Level, ...], Meta(min_length=1, max_length=256)]
Fraction = Annotated[float, Meta(ge=0, le=1)]
Grain = Annotated[float, Meta(ge=-0.5, le=1)]
Width = Annotated[float, Meta(ge=0, le=100)]
Gain = Annotated[float, Meta(ge=0, le=10)]

PATCH = 8  # pixels that share one strength of noise, as a codec's block does
_TAPS = np.arange(-3, 4) ** 2


class Noise(Struct, frozen=True, forbid_unknown_fields=True):
    """Deviations are in 8-bit levels, before clipping and rounding."""

    levels: Levels
    sigmas: Levels  # at each of those levels
    channel_gains: tuple[Gain, Gain, Gain] = (1.0, 1.0, 1.0)
    grey_share: Fraction = 1 / 3  # of the variance; a third makes the channels independent
    grain_across: Grain = 0.0  # the weight of a neighbour in the grey noise
    grain_down: Grain = 0.0
    colour_grain: Grain = 0.0
    patchiness: Annotated[float, Meta(ge=0, le=3)] = 0.0  # the spread of the logarithm of a patch's strength
    lasting_share: Fraction = 0.0  # of the variance: what stays from frame to frame
    row_bands: Level = 0.0
    column_bands: Level = 0.0

    def __post_init__(self) -> None:
        if len(self.levels) != len(self.sigmas) or not _rises(self.levels):
            raise ValueError("levels must rise, and each needs its sigma")


class Profile(Struct, frozen=True, forbid_unknown_fields=True):
    """In each channel, a clean level becomes on average the dark level at the same place."""

    clean_levels: tuple[Levels, Levels, Levels]
    dark_levels: tuple[Levels, Levels, Levels]
    noise: Noise
    blur: Width = 0.0

    def __post_init__(self) -> None:
        if list(map(len, self.clean_levels)) != list(map(len, self.dark_levels)):
            raise ValueError("clean_levels and dark_levels must be equally long")
        if not all(map(_rises, self.clean_levels)):
            raise ValueError("clean_levels must rise")


def _rises(values: Levels) -> bool:
    return all(a <= b for a, b in pairwise(values))


# The mean of max(0, t + z) for a standard normal z.
_OFFSETS = np.linspace(-4.5, 4.5, 181)
_CLIPPED_MEANS = _OFFSETS * ndtr(_OFFSETS) + np.exp(-0.5 * _OFFSETS**2) / np.sqrt(2 * np.pi)


def tables(means: NDArray[np.float64], noise: Noise) -> tuple[Floats, Floats]:
    """For (3, 256) mean levels: the centre and deviation of noise that has this mean once it is clipped at black."""
    sigmas = np.maximum(np.interp(means, noise.levels, noise.sigmas) * np.array(noise.channel_gains)[:, None], 1e-3)
    centres = np.where(
        means < _OFFSETS[-1] * sigmas, sigmas * np.interp(means / sigmas, _CLIPPED_MEANS, _OFFSETS), means
    )
    return centres.astype(np.float32), sigmas.astype(np.float32)


@lru_cache(maxsize=64)
def _profile_tables(profile: Profile) -> tuple[Floats, Floats]:
    curves = zip(profile.clean_levels, profile.dark_levels, strict=True)
    return tables(np.array([np.interp(np.arange(256), clean, dark) for clean, dark in curves]), profile.noise)


def darken(frame: Pixels, profile: Profile, index: int, noise: FrameNoise, out: Pixels) -> None:
    if profile.blur > 0.2:  # less than this moves no pixel
        frame = np.asarray(cv2.GaussianBlur(frame, (0, 0), profile.blur), np.uint8)
    add_noise(frame, *_profile_tables(profile), profile.noise, noise, out)


def _grained(plane: Floats, across: float, down: float) -> Floats:
    """Neighbours become alike, and the variance stays 1."""
    weights = [(grain**_TAPS / np.linalg.norm(grain**_TAPS)).astype(np.float32) for grain in (across, down)]
    return np.asarray(cv2.sepFilter2D(plane, -1, weights[0], weights[1]), np.float32)[3:-3, 3:-3]


def add_noise(frame: Pixels, centres: Floats, sigmas: Floats, noise: Noise, source: FrameNoise, out: Pixels) -> None:
    height, width = frame.shape[:2]
    shares = np.sqrt([1 - noise.lasting_share, noise.lasting_share]).astype(np.float32)

    def field(rows: int, columns: int, stream: int) -> Floats:
        return _field(rows, columns, source.key, source.clip_key, stream, shares)

    grey = _grained(field(height + 6, width + 6, 0), noise.grain_across, noise.grain_down)
    first, second = (_grained(field(height + 6, width + 6, k), noise.colour_grain, noise.colour_grain) for k in (1, 2))
    patches = np.exp(noise.patchiness * field(-(-height // PATCH), -(-width // PATCH), 3) - noise.patchiness**2 / 2)
    row_bands, column_bands = noise.row_bands * field(1, height, 4)[0], noise.column_bands * field(1, width, 5)[0]
    mix = np.sqrt([noise.grey_share, 1 - noise.grey_share]).astype(np.float32)
    _combine(frame, centres, sigmas, grey, first, second, mix, patches, row_bands, column_bands, out)


@kernel
def _field(rows: int, columns: int, key: np.uint64, clip_key: np.uint64, stream: int, shares: Floats) -> Floats:
    values = np.empty((rows, columns), np.float32)
    for y in range(rows):
        fresh, target = normals(columns, key, y, stream), values[y]
        lasting = normals(columns, clip_key, y, stream) if shares[1] > 0 else fresh
        for x in range(columns):
            target[x] = shares[0] * fresh[x] + shares[1] * lasting[x]
    return values


@kernel
def _combine(
    frame: Pixels,
    centres: Floats,
    sigmas: Floats,
    grey: Floats,
    first: Floats,
    second: Floats,
    mix: Floats,
    patches: Floats,
    row_bands: Floats,
    column_bands: Floats,
    out: Pixels,
) -> None:
    half, slant = np.float32(0.5), np.float32(np.sqrt(0.75))
    for y in range(frame.shape[0]):
        for x in range(frame.shape[1]):
            strength, band = patches[y // PATCH, x // PATCH], row_bands[y] + column_bands[x]
            shared, u, v = mix[0] * grey[y, x], mix[1] * first[y, x], mix[1] * second[y, x]
            # Three directions a third of a turn apart: colour noise that leaves the grey as it is.
            red, green, blue = shared - half * u + slant * v, shared + u, shared - half * u - slant * v
            for channel, value in enumerate((red, green, blue)):
                level = frame[y, x, channel]
                noisy = centres[channel, level] + sigmas[channel, level] * strength * value + band
                out[y, x, channel] = to_level(noisy)
