"""Lin et al.: gamma darkening, then the noise model of Monakhova et al.'s starlight camera."""

from typing import Annotated

import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from darkbench_reference.jit import kernel
from darkbench_reference.synth.curves import LEVELS, decode
from darkbench_reference.synth.noise import Floats, FrameNoise, Pixels, normals, to_level, uniforms

Fraction = Annotated[float, Meta(ge=0, le=1)]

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
    """y = alpha x^(1 / gamma), with noise of standard deviation shot y + read."""

    alpha: Fraction
    gamma: Annotated[float, Meta(ge=0, le=100)]
    shot: Fraction
    read: Fraction
    quant_range: Fraction
    band_sigma: Fraction
    grey_band_sigma: Fraction
    periodic_0: Fraction
    periodic_1: Fraction
    periodic_2: Fraction


def random_darkening(rng: np.random.Generator) -> dict[str, float]:
    return {"alpha": round(rng.uniform(0.05, 0.3), 2), "gamma": round(rng.uniform(0.1, 1), 2)}


def released_darkening(rng: np.random.Generator) -> dict[str, float]:
    """ELVIS's copy rounds to whole numbers, so that most clips lose their content and the rest stay bright."""
    return {"alpha": float(round(rng.uniform(0.1, 1))), "gamma": float(round(rng.uniform(0.1, 1)))}


def noise_from_labels(labels: NDArray[np.float64]) -> dict[str, float]:
    return {name: float(label * most) for (name, most), label in zip(NOISE_MAXIMA.items(), labels, strict=True)}


def dimmed_levels(profile: Profile) -> Floats:
    """What each 8-bit level becomes before the noise, in [0, 1]."""
    return (profile.alpha * LEVELS ** (1 / profile.gamma if profile.gamma else np.inf)).astype(np.float32)


def darken(frame: Pixels, profile: Profile, index: int, noise: FrameNoise, out: Pixels, released: bool = False) -> None:
    """As `released` with ELVIS, the output is truncated."""
    height, width = frame.shape[:2]
    columns = profile.band_sigma * noise.rng.standard_normal((width, 3))
    columns += profile.grey_band_sigma * noise.rng.standard_normal((width, 1))
    # The periodic spectrum has only its first row, so its 2-D transform is the same in every row.
    z = noise.rng.standard_normal((3, 3))
    wave = profile.periodic_1 * z[1] + 1j * profile.periodic_2 * z[2]
    spectrum = np.zeros((width, 3), complex)
    spectrum[0], spectrum[width // 4], spectrum[3 * width // 4] = profile.periodic_0 * z[0], wave, wave.conj()
    columns += np.abs(np.fft.ifft(spectrum, axis=0, norm="ortho")) / np.sqrt(height) - released * 0.5 / 255
    levels = np.array([profile.shot, profile.read, profile.quant_range], np.float32)
    rows, offsets = frame.reshape(height, -1), columns.astype(np.float32).ravel()
    _darken(rows, dimmed_levels(profile), levels, offsets, noise.key, out.reshape(height, -1))


@kernel
def _darken(rows: Pixels, dimmed: Floats, levels: Floats, columns: Floats, key: np.uint64, out: Pixels) -> None:
    shot, read, quant_range = levels[0], levels[1], levels[2]
    for y in range(len(rows)):
        values, target = decode(rows[y], dimmed), out[y]
        normal, uniform = normals(values.size, key, y, 0), uniforms(values.size, key, y, 1)
        for i in range(values.size):
            noise = (shot * values[i] + read) * normal[i] + quant_range * uniform[i] + columns[i]
            target[i] = to_level(np.float32(255) * (values[i] + noise))
