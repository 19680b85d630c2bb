"""Counter-based noise, a row at a time.

A row's numbers depend only on its key, never on what was drawn before it. Frames can therefore be
darkened in any order, on any number of threads, with the same result.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from darkbench_reference.jit import kernel
from darkbench_reference.synth.aliases import Floats

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # SplitMix64's increment
_STREAMS_PER_ROW = 8
# The midpoints of 65,536 equally likely intervals: the standard deviation is 1 to within 1e-5, the largest value 4.3.
_NORMAL_QUANTILES = ndtri((np.arange(1 << 16) + 0.5) / (1 << 16)).astype(np.float32)
# Below this mean, photon counts come from the exact distribution function.
_FEW_PHOTONS = np.float32(4.0)
_TERM_PAIRS = 9  # more than 17 photons at a mean of 4 has a chance of 2e-7
_TERM_RATIOS = np.array([1 / ((k + 1) * (k + 2)) for k in range(2 * _TERM_PAIRS)], np.float32)


class FrameNoise(NamedTuple):
    """The source of randomness of one frame."""

    rng: np.random.Generator  # for what is drawn once a row or column
    key: np.uint64  # for what is drawn once a pixel
    clip_key: np.uint64  # the same in every frame, for noise that lasts


def frame_noise(seed: int, index: int) -> FrameNoise:
    """Return the source of randomness of frame number `index` of the clip with this seed."""
    rng = np.random.default_rng([seed, index])
    key = rng.integers(1 << 64, dtype=np.uint64)
    clip_key = np.uint64(seed * int(_GOLDEN) % (1 << 64)) ^ _GOLDEN
    return FrameNoise(rng, key, clip_key)


@kernel
def _mix(state: np.uint64) -> np.uint64:
    """Apply SplitMix64's output function (Steele, Lea and Flood, 2014)."""
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


@kernel
def _random_words(count: int, key: np.uint64, row: int, stream: int) -> NDArray[np.uint64]:
    start = _mix(key + np.uint64(row * _STREAMS_PER_ROW + stream) * _GOLDEN)
    words = np.empty(count, np.uint64)
    for i in range(count):
        words[i] = _mix(start + np.uint64(i) * _GOLDEN)
    return words


@kernel
def normals(count: int, key: np.uint64, row: int, stream: int) -> Floats:
    """Return `count` standard normal values. Each row has eight independent streams, numbered from 0."""
    indices = _random_words(count // 4 + 1, key, row, stream).view(np.uint16)
    values = np.empty(count, np.float32)
    for i in range(count):
        values[i] = _NORMAL_QUANTILES[indices[i]]
    return values


@kernel
def uniforms(count: int, key: np.uint64, row: int, stream: int) -> Floats:
    """Return `count` uniform values in [0, 1), from the same streams as `normals`."""
    bits = _random_words(count // 2 + 1, key, row, stream).view(np.uint32)
    values = np.empty(count, np.float32)
    for i in range(count):
        values[i] = np.float32(np.int32(bits[i] >> 8)) * np.float32(2.0**-24)
    return values


@kernel
def poisson(means: Floats, uniform: Floats, normal: Floats) -> Floats:
    """Return a Poisson count for each mean, by inversion, given one uniform and one normal value for each."""
    # Both cases are computed, since a branch would stop vectorising.
    counts = _few_photons(means, uniform)
    for i in range(means.size):
        # The asymptotic quantile of Giles, ACM TOMS 42(1), 2016.
        z = normal[i]
        root = np.sqrt(max(means[i], _FEW_PHOTONS))
        skew = np.float32(1 / 3) + z * z * np.float32(1 / 6)
        tail = z * (np.float32(2) + z * z) * np.float32(1 / 72) / root
        asymptotic = max(np.floor(means[i] + root * z + skew - tail), np.float32(0))
        counts[i] = counts[i] if means[i] < _FEW_PHOTONS else asymptotic
    return counts


@kernel
def _few_photons(means: Floats, uniform: Floats) -> Floats:
    """Count the partial sums of mean^k / k! that lie below uniform * exp(mean)."""
    counts = np.empty(means.size, np.float32)
    for i in range(means.size):
        mean = min(means[i], _FEW_PHOTONS)
        square = mean * mean

        # Even and odd terms run side by side, and their total serves as exp(mean).
        even = np.float32(1)
        odd = mean
        total = np.float32(0)
        for pair in range(_TERM_PAIRS):
            total += even + odd
            even *= square * _TERM_RATIOS[2 * pair]
            odd *= square * _TERM_RATIOS[2 * pair + 1]

        remainder = uniform[i] * total * np.float32(1 - 2.0**-21)  # rounding must not outrun the sum
        even = np.float32(1)
        odd = mean
        count = np.float32(0)
        for pair in range(_TERM_PAIRS):
            count += np.float32(remainder >= even) + np.float32(remainder >= even + odd)
            remainder -= even + odd
            even *= square * _TERM_RATIOS[2 * pair]
            odd *= square * _TERM_RATIOS[2 * pair + 1]
        counts[i] = count
    return counts


@kernel
def to_level(value: np.float32) -> np.uint8:
    """Return the value clipped to [0, 255] and rounded."""
    return np.uint8(np.int32(min(max(value, np.float32(0)), np.float32(255)) + np.float32(0.5)))
