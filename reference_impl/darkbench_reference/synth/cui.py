"""Cui et al. (MAET, ICCV 2021): turn the image back into raw values, dim it, add sensor noise, and develop it again."""

import math
from functools import lru_cache
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct

from darkbench_reference.jit import kernel
from darkbench_reference.synth.aliases import Floats, Fraction, Pixels
from darkbench_reference.synth.curves import LEVELS, decode, encode, response_table
from darkbench_reference.synth.noise import FrameNoise, normals, uniforms

Positive = Annotated[float, Meta(ge=0.01, le=100)]

_EPSILON = 1e-8
_XYZ_TO_CAMERA = np.array(
    [
        [[1.0234, -0.2969, -0.2266], [-0.5625, 1.6328, -0.0469], [-0.0703, 0.2188, 0.6406]],
        [[0.4913, -0.0541, -0.0202], [-0.613, 1.3513, 0.2906], [-0.1564, 0.2151, 0.7183]],
        [[0.838, -0.263, -0.0639], [-0.2887, 1.0725, 0.2496], [-0.0627, 0.1427, 0.5438]],
        [[0.6596, -0.2079, -0.0562], [-0.4782, 1.3016, 0.1933], [-0.097, 0.1581, 0.5181]],
    ]
)
_SRGB_TO_XYZ = np.array(
    [[0.4124564, 0.3575761, 0.1804375], [0.2126729, 0.7151522, 0.0721750], [0.0193339, 0.1191920, 0.9503041]]
)


class Profile(Struct, frozen=True, forbid_unknown_fields=True):
    """The parameters of one clip. Raw values x get Gaussian noise of variance shot_variance x + read_variance."""

    gamma: Positive
    camera: Annotated[int, Meta(ge=0, lt=len(_XYZ_TO_CAMERA))]  # which colour matrix
    gain: Positive  # of all channels; developing does not undo it
    red_gain: Positive  # of the white balance
    blue_gain: Positive
    darkness: Fraction  # the share of the light that is left
    shot_variance: Fraction
    read_variance: Fraction
    bits: Annotated[int, Meta(ge=1, le=32)]  # sets the quantisation noise


def random_profile(rng: np.random.Generator) -> Profile:
    """Return a profile drawn from the authors' distributions."""
    darkness = rng.normal(0.1, 0.08)
    while not 0.01 <= darkness <= 1:  # truncated, not clipped
        darkness = rng.normal(0.1, 0.08)
    log_shot = rng.uniform(math.log(0.0001), math.log(0.012))
    return Profile(
        gamma=rng.uniform(2, 3.5),
        camera=int(rng.integers(len(_XYZ_TO_CAMERA))),
        gain=rng.normal(0.8, 0.1),
        red_gain=rng.uniform(1.9, 2.4),
        blue_gain=rng.uniform(1.5, 1.9),
        darkness=darkness,
        shot_variance=math.exp(log_shot),
        read_variance=math.exp(2.18 * log_shot + 1.20 + rng.normal(0, 0.26)),
        bits=int(rng.choice([12, 14, 16])),
    )


@lru_cache(maxsize=8)
def _tables(profile: Profile, released: bool) -> tuple[Floats, Floats, Floats, Pixels]:
    """Return each level's linear light, (256,); the matrices to dark raw values and back, (3, 3); and the response."""
    without_tone_curve = 0.5 - np.sin(np.arcsin(1 - 2 * LEVELS) / 3)
    light = np.maximum(without_tone_curve, _EPSILON) ** profile.gamma
    to_camera = _XYZ_TO_CAMERA[profile.camera] @ _SRGB_TO_XYZ
    to_camera = to_camera / to_camera.sum(axis=1)  # column j by the sum of row j, as the authors do
    without_white_balance = to_camera / np.array([[profile.red_gain], [1], [profile.blue_gain]])
    to_raw = without_white_balance * profile.gain * profile.darkness
    from_raw = np.linalg.inv(without_white_balance)
    encoding = response_table(lambda values: np.maximum(values, _EPSILON) ** (1 / profile.gamma), truncate=released)
    return light.astype(np.float32), to_raw.astype(np.float32), from_raw.astype(np.float32), encoding


def darken(frame: Pixels, profile: Profile, index: int, noise: FrameNoise, out: Pixels, released: bool = False) -> None:
    """Write the darkened frame, (H, W, 3), into `out`.

    With `released`, follow the copy in ELVIS's release: it uses the variance as the standard deviation, and truncates
    the output.
    """
    light, to_raw, from_raw, encoding = _tables(profile, released)
    quant_range = 1 / (255 * profile.bits)  # the authors divide by the number of bits, not by the number of levels
    strengths = np.array([profile.shot_variance, profile.read_variance, quant_range], np.float32)
    rows = frame.reshape(len(frame), -1)
    _darken(rows, light, to_raw, from_raw, encoding, strengths, released, noise.key, out.reshape(len(out), -1))


@kernel
def _mix_channels(row: Floats, matrix: Floats) -> Floats:
    """Return the row, (3W,), with each pixel multiplied by the matrix, (3, 3)."""
    mixed = np.empty(row.size, np.float32)
    (rr, rg, rb), (gr, gg, gb), (br, bg, bb) = matrix
    for x in range(row.size // 3):
        red = row[3 * x]
        green = row[3 * x + 1]
        blue = row[3 * x + 2]
        mixed[3 * x] = rr * red + rg * green + rb * blue
        mixed[3 * x + 1] = gr * red + gg * green + gb * blue
        mixed[3 * x + 2] = br * red + bg * green + bb * blue
    return mixed


@kernel
def _darken(
    rows: Pixels,
    light: Floats,
    to_raw: Floats,
    from_raw: Floats,
    encoding: Pixels,
    strengths: Floats,
    released: bool,
    key: np.uint64,
    out: Pixels,
) -> None:
    shot_variance, read_variance, quant_range = strengths
    for y in range(len(rows)):
        raw = _mix_channels(decode(rows[y], light), to_raw)
        normal = normals(raw.size, key, y, 0)
        uniform = uniforms(raw.size, key, y, 1)
        for i in range(raw.size):
            variance = max(shot_variance * raw[i] + read_variance, np.float32(_EPSILON))
            sigma = variance if released else np.sqrt(variance)
            quantisation = quant_range * (uniform[i] + uniform[i] - np.float32(1))  # U(-range, range)
            raw[i] += sigma * normal[i] + quantisation
        encode(_mix_channels(raw, from_raw), encoding, out[y])
