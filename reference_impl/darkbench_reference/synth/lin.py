"""Lin et al.: gamma darkening, then the noise model of Monakhova et al.'s starlight camera."""

from typing import Annotated

import numpy as np
from msgspec import Meta, Struct

from darkbench_reference.jit import kernel
from darkbench_reference.synth.aliases import Doubles, Floats, Fraction, Pixels
from darkbench_reference.synth.curves import LEVELS, decode
from darkbench_reference.synth.noise import FrameNoise, normals, to_level, uniforms

# What a label of 1 stands for, in the order of the estimator's outputs.
NOISE_MAXIMA = {
    "shot": 0.5,
    "read": 0.1,
    "quant_range": 0.1,
    "band_sigma": 0.01,
    "grey_band_sigma": 0.01,
    "periodic_0": 0.5,
    "periodic_1": 0.5,
    "periodic_2": 0.5,
}


class Profile(Struct, frozen=True, forbid_unknown_fields=True):
    """The parameters of one clip: y = alpha x^(1 / gamma), with noise of standard deviation shot y + read."""

    alpha: Fraction
    gamma: Annotated[float, Meta(ge=0, le=100)]
    shot: Fraction
    read: Fraction
    quant_range: Fraction  # of uniform noise that starts at 0
    band_sigma: Fraction  # of one value for each column and channel
    grey_band_sigma: Fraction  # of one value for each column, which the channels share
    periodic_0: Fraction  # of the spectrum's constant term
    periodic_1: Fraction  # of its real part at a period of four pixels
    periodic_2: Fraction  # of its imaginary part there


def random_darkening(rng: np.random.Generator) -> dict[str, float]:
    """Return `alpha` and `gamma`, drawn as the authors do."""
    return {"alpha": round(rng.uniform(0.05, 0.3), 2), "gamma": round(rng.uniform(0.1, 1), 2)}


def released_darkening(rng: np.random.Generator) -> dict[str, float]:
    """Return `alpha` and `gamma`, drawn as by the copy in ELVIS's release."""
    # It rounds to whole numbers, so that most clips lose their content and the rest stay bright.
    return {"alpha": float(round(rng.uniform(0.1, 1))), "gamma": float(round(rng.uniform(0.1, 1)))}


def noise_from_labels(labels: Doubles) -> dict[str, float]:
    """Return a profile's noise parameters for the estimator's labels, (8,), in [0, 1]."""
    return {name: float(label * maximum) for (name, maximum), label in zip(NOISE_MAXIMA.items(), labels, strict=True)}


def dimmed_levels(profile: Profile) -> Floats:
    """Return what each 8-bit level becomes before the noise: (256,), in [0, 1]."""
    exponent = 1 / profile.gamma if profile.gamma else np.inf
    return (profile.alpha * LEVELS**exponent).astype(np.float32)


def _periodic_noise(profile: Profile, height: int, width: int, rng: np.random.Generator) -> Doubles:
    """Return one row of the periodic noise, (W, 3)."""
    # The spectrum has only its first row, so its 2-D transform is the same in every row.
    normal = rng.standard_normal((3, 3))
    wave = profile.periodic_1 * normal[1] + 1j * profile.periodic_2 * normal[2]
    spectrum = np.zeros((width, 3), complex)
    spectrum[0] = profile.periodic_0 * normal[0]
    spectrum[width // 4] = wave
    spectrum[3 * width // 4] = wave.conj()
    row: Doubles = np.abs(np.fft.ifft(spectrum, axis=0, norm="ortho")) / np.sqrt(height)
    return row


def darken(frame: Pixels, profile: Profile, index: int, noise: FrameNoise, out: Pixels, released: bool = False) -> None:
    """Write the darkened frame, (H, W, 3), into `out`. With `released`, truncate it, as ELVIS's release does."""
    height, width = frame.shape[:2]
    truncation = 0.5 / 255 if released else 0.0  # half a level less turns the final rounding into truncation
    column_noise = profile.band_sigma * noise.rng.standard_normal((width, 3))
    column_noise += profile.grey_band_sigma * noise.rng.standard_normal((width, 1))
    column_noise += _periodic_noise(profile, height, width, noise.rng) - truncation

    strengths = np.array([profile.shot, profile.read, profile.quant_range], np.float32)
    offsets = column_noise.astype(np.float32).ravel()
    _darken(frame.reshape(height, -1), dimmed_levels(profile), strengths, offsets, noise.key, out.reshape(height, -1))


@kernel
def _darken(rows: Pixels, dimmed: Floats, strengths: Floats, offsets: Floats, key: np.uint64, out: Pixels) -> None:
    shot, read, quant_range = strengths
    for y in range(len(rows)):
        values = decode(rows[y], dimmed)
        normal = normals(values.size, key, y, 0)
        uniform = uniforms(values.size, key, y, 1)
        target = out[y]
        for i in range(values.size):
            noise = (shot * values[i] + read) * normal[i] + quant_range * uniform[i] + offsets[i]
            target[i] = to_level(np.float32(255) * (values[i] + noise))
