"""What `matched` does to a frame: blur, new light, tone curves, lamps, the camera's processing, and noise."""

from functools import lru_cache

import cv2
import numpy as np
from scipy.special import ndtr

from darkbench_reference.jit import kernel
from darkbench_reference.synth.aliases import Doubles, Floats, Pixels
from darkbench_reference.synth.matched import light, processing
from darkbench_reference.synth.matched.profile import Noise, Processing, Profile
from darkbench_reference.synth.noise import FrameNoise, normals, to_level

PATCH = 8  # the side of a square of pixels that share one strength of noise, as a codec's block does
_GRAIN_RADIUS = 3
_SQUARED_DISTANCES = np.arange(-_GRAIN_RADIUS, _GRAIN_RADIUS + 1) ** 2

# For each offset t, the mean of max(0, t + z) for a standard normal z.
_OFFSETS = np.linspace(-4.5, 4.5, 181)
_CLIPPED_MEANS = _OFFSETS * ndtr(_OFFSETS) + np.exp(-0.5 * _OFFSETS**2) / np.sqrt(2 * np.pi)


def noise_tables(means: Doubles, noise: Noise) -> tuple[Floats, Floats]:
    """Return the centres and standard deviations of noise that has these means once it is clipped at black.

    All three arrays are (3, 256): one entry for each channel and input level.
    """
    gains = np.array(noise.channel_gains)[:, None]
    sigmas = np.maximum(np.interp(means, noise.levels, noise.sigmas) * gains, 1e-3)
    is_clipped = means < _OFFSETS[-1] * sigmas
    centres = np.where(is_clipped, sigmas * np.interp(means / sigmas, _CLIPPED_MEANS, _OFFSETS), means)
    return centres.astype(np.float32), sigmas.astype(np.float32)


def tone_table(profile: Profile) -> Doubles:
    """Return the mean dark level, (3, 256), of each channel and clean level."""
    curves = zip(profile.clean_levels, profile.dark_levels, strict=True)
    return np.array([np.interp(np.arange(256), clean, dark) for clean, dark in curves])


@lru_cache(maxsize=64)
def _profile_tables(profile: Profile) -> tuple[Floats, Floats]:
    return noise_tables(tone_table(profile), profile.noise)


def darken(frame: Pixels, profile: Profile, index: int, noise: FrameNoise, out: Pixels) -> None:
    """Write the darkened frame, (H, W, 3), into `out`."""
    if profile.blur > 0.2:  # less than this moves no pixel
        frame = np.asarray(cv2.GaussianBlur(frame, (0, 0), profile.blur), np.uint8)
    if profile.lighting is None and profile.processing is None:
        centres, sigmas = _profile_tables(profile)  # the curves and the noise are then one look-up
    else:
        frame = _dark_signal(frame, profile, noise.clip_key)
        centres, sigmas = noise_tables(processing.SIGNAL_LEVELS, profile.noise)
    add_noise(frame, centres, sigmas, profile.noise, noise, out)


def _dark_signal(frame: Pixels, profile: Profile, clip_key: np.uint64) -> Pixels:
    """Return the dark frame before its noise, on the scale of `processing.SIGNAL_LEVELS`."""
    table = np.ascontiguousarray(tone_table(profile).T[None], np.float32)
    if profile.lighting is None:
        signal = np.asarray(cv2.LUT(frame, table), np.float32)
    else:
        window = light.window_of(frame.shape[:2], profile.frame_size, clip_key)
        signal = np.asarray(cv2.LUT(light.relight(frame, profile.lighting, window), table), np.float32)
        light.add_lamps(signal, profile.lighting.lamps, window)
    return processing.process(signal, profile.processing or Processing())


def _grain_filter(grain: float) -> Floats:
    """Return a 1-D filter, (7,), that correlates neighbours and keeps the variance at 1."""
    weights = grain**_SQUARED_DISTANCES
    normalised: Floats = (weights / np.linalg.norm(weights)).astype(np.float32)
    return normalised


def add_noise(frame: Pixels, centres: Floats, sigmas: Floats, noise: Noise, source: FrameNoise, out: Pixels) -> None:
    """Map the frame, (H, W, 3), through the result of `noise_tables`, and write it with its noise into `out`."""
    height, width = frame.shape[:2]
    time_weights = np.sqrt([1 - noise.lasting_share, noise.lasting_share]).astype(np.float32)

    def white_noise(rows: int, columns: int, stream: int) -> Floats:
        return _white_noise(rows, columns, source.key, source.clip_key, stream, time_weights)

    def grainy_noise(across: float, down: float, stream: int) -> Floats:
        margin = _GRAIN_RADIUS
        white = white_noise(height + 2 * margin, width + 2 * margin, stream)
        filtered = cv2.sepFilter2D(white, -1, _grain_filter(across), _grain_filter(down))
        return np.asarray(filtered, np.float32)[margin:-margin, margin:-margin]

    grey = grainy_noise(noise.grain_across, noise.grain_down, stream=0)
    colour_u = grainy_noise(noise.colour_grain, noise.colour_grain, stream=1)
    colour_v = grainy_noise(noise.colour_grain, noise.colour_grain, stream=2)
    patch_noise = white_noise(-(-height // PATCH), -(-width // PATCH), stream=3)
    patch_gains = np.exp(noise.patchiness * patch_noise - noise.patchiness**2 / 2)  # log-normal, with mean 1
    row_bands = noise.row_bands * white_noise(1, height, stream=4)[0]
    column_bands = noise.column_bands * white_noise(1, width, stream=5)[0]
    weights = np.sqrt([noise.grey_share, 1 - noise.grey_share]).astype(np.float32)
    _combine(frame, centres, sigmas, grey, colour_u, colour_v, weights, patch_gains, row_bands, column_bands, out)


@kernel
def _white_noise(rows: int, columns: int, key: np.uint64, clip_key: np.uint64, stream: int, weights: Floats) -> Floats:
    """Return a weighted sum, (rows, columns), of this frame's normal noise and that which all frames share."""
    values = np.empty((rows, columns), np.float32)
    for y in range(rows):
        fresh = normals(columns, key, y, stream)
        lasting = normals(columns, clip_key, y, stream) if weights[1] > 0 else fresh
        target = values[y]
        for x in range(columns):
            target[x] = weights[0] * fresh[x] + weights[1] * lasting[x]
    return values


@kernel
def _combine(
    frame: Pixels,
    centres: Floats,
    sigmas: Floats,
    grey: Floats,
    colour_u: Floats,
    colour_v: Floats,
    weights: Floats,
    patch_gains: Floats,
    row_bands: Floats,
    column_bands: Floats,
    out: Pixels,
) -> None:
    """Write the noisy frame into `out`. `weights` are those of the grey noise and of the colour noise."""
    cos_60 = np.float32(0.5)
    sin_60 = np.float32(np.sqrt(0.75))
    for y in range(frame.shape[0]):
        for x in range(frame.shape[1]):
            gain = patch_gains[y // PATCH, x // PATCH]
            band = row_bands[y] + column_bands[x]
            shared = weights[0] * grey[y, x]
            u = weights[1] * colour_u[y, x]
            v = weights[1] * colour_v[y, x]
            # Three directions a third of a turn apart: colour noise that leaves the grey as it is.
            red = shared - cos_60 * u + sin_60 * v
            green = shared + u
            blue = shared - cos_60 * u - sin_60 * v
            for channel, value in enumerate((red, green, blue)):
                level = frame[y, x, channel]
                noisy = centres[channel, level] + sigmas[channel, level] * gain * value + band
                out[y, x, channel] = to_level(noisy)
