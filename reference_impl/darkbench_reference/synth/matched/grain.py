"""Measuring noise by simulated moments: the model's noise is adjusted until it shows what the footage shows.

Clipping, rounding and compression distort any direct estimate in dark footage. Here the simulation suffers the
same clipping and rounding, so they cancel.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares

from darkbench_reference.synth.matched.model import PATCH, Noise, add_noise, tables
from darkbench_reference.synth.noise import Floats, Pixels, frame_noise

Numbers = NDArray[np.float64]

BLOCK = 2 * PATCH
_BAND_EDGES = (1.0, 3.0, 7.0, 15.0, 31.0, 63.0, 127.0)
_BLOCKS_A_BAND, _FEWEST_BLOCKS = 64, 6
_FLOOR = 0.01  # levels: activity below this is as good as none
# The smooth signal is stored in 8 bits on a square-root scale, which is fine where it is dark.
_SIGNAL_LEVELS = np.tile(np.arange(256) ** 2 / 255, (3, 1))
# Red and blue gains as logarithms, grey share, three grains and patchiness: their starts, then their limits.
_SHAPE = np.array([[0, 0, 0.6, 0.2, 0.2, 0.2, 0.1], [-1, -1, 0, -0.4, -0.4, -0.4, 0], [1, 1, 1, 0.9, 0.9, 0.95, 0.6]])


class _Blocks(NamedTuple):
    pixels: Pixels  # (blocks, BLOCK, BLOCK, 3)
    following: Pixels  # the same places a frame later
    smooth: Floats
    band: NDArray[np.int64]  # of brightness, from 0
    weight: Numbers  # each band's share of the footage


def _as_blocks(image: NDArray[np.generic]) -> NDArray[np.generic]:
    down, across = image.shape[0] // BLOCK, image.shape[1] // BLOCK
    return image[: down * BLOCK, : across * BLOCK].reshape(down, BLOCK, across, BLOCK, 3).swapaxes(1, 2)


def _flat_blocks(windows: Sequence[Pixels]) -> _Blocks:
    """From each band of brightness, blocks that vary little at a scale coarser than the noise."""
    places, levels, variations = [], [], []
    for number, window in enumerate(windows):
        down, across = _as_blocks(window[0]).shape[:2]
        whole = window[0, : down * BLOCK, : across * BLOCK].astype(np.float32)
        cells = cv2.resize(whole, (4 * across, 4 * down), interpolation=cv2.INTER_AREA) @ np.full(3, 1 / 3, np.float32)
        cells = cells.reshape(down, 4, across, 4).swapaxes(1, 2).reshape(-1, 16)
        places.append(np.column_stack([np.full(len(cells), number), *np.divmod(np.arange(len(cells)), across)]))
        levels.append(cells.mean(1))
        variations.append(cells.std(1))
    place, level = np.vstack(places), np.hstack(levels)
    band, variation = np.digitize(level, _BAND_EDGES), np.hstack(variations) / np.sqrt(level + 4)
    # A band that holds only edges, such as that of the lamps, says nothing about noise.
    usable = variation <= 1.5 * np.median(variation) + 0.05
    counts, chosen = np.bincount(band[usable]), []
    kept = np.flatnonzero(counts >= min(_FEWEST_BLOCKS, int(counts.max())))
    for number in kept.tolist():
        flatter = np.flatnonzero(usable & (band == number) & (variation <= np.median(variation[band == number])))
        flatter = flatter[np.argsort(variation[flatter], kind="stable")]
        chosen.append(flatter[np.linspace(0, len(flatter) - 1, min(len(flatter), _BLOCKS_A_BAND)).astype(int)])
    pixels, following = (
        np.stack([_as_blocks(windows[number][step])[y, x] for number, y, x in place[np.hstack(chosen)]]).astype(
            np.uint8
        )
        for step in (0, -1)
    )
    smooth = np.stack([cv2.GaussianBlur(block, (0, 0), 2.5) for block in pixels.astype(np.float32)])
    bands = np.repeat(np.arange(len(kept)), list(map(len, chosen)))
    return _Blocks(pixels, following, smooth, bands, counts[kept] / counts[kept].sum())


def _curvature(values: Floats, axis: int, lag: int = 1) -> Floats:
    """Second differences, which a smooth signal hardly has."""
    length = values.shape[axis] - 2 * lag
    before, here, after = (values[(slice(None),) * axis + (slice(k * lag, k * lag + length),)] for k in range(3))
    return before + after - 2 * here


# Red, green and blue; grey; and two colour differences.
_PLANES = np.array([[3, 0, 0], [0, 3, 0], [0, 0, 3], [1, 1, 1], [3, -3, 0], [0, -3, 3]], np.float32) / 3


def _activities(pixels: Pixels) -> Floats:
    """The mean size of second differences across, down, and at a longer lag; the share of 0: (4, planes, blocks)."""
    # Blocks come last in memory, so that every step works on long rows.
    planes = np.asarray(np.tensordot(_PLANES, pixels.astype(np.float32).transpose(3, 1, 2, 0), 1), np.float32)
    across, down = (np.abs(_curvature(planes, axis)) for axis in (2, 1))
    far = sum(np.abs(_curvature(planes, axis, 3)).mean((1, 2)) for axis in (2, 1)) / 2
    return np.stack([across.mean((1, 2)), down.mean((1, 2)), far, (across < 0.1).mean((1, 2), np.float32)])


def _moments(activities: Floats, blocks: _Blocks, scale: Numbers) -> Numbers:
    """Logarithms of the activity in each band, and of its make-up over all bands."""
    counts, fine = np.bincount(blocks.band), activities[:2].mean(0)
    own = fine[:3].mean(0)
    by_band = np.bincount(blocks.band, own) / counts + _FLOOR
    weights = (blocks.weight / counts)[blocks.band]
    parts = np.vstack([fine[:3], activities[:, 3], fine[4:].mean(0), activities[2, 4:].mean(0)])
    make_up = np.log((parts + _FLOOR) / scale[blocks.band] @ weights)
    # Texture only adds activity, so how far the quieter blocks fall short shows the noise's own patchiness.
    shortfall = np.maximum(1 - (own + _FLOOR) / by_band[blocks.band], 0) ** 2 @ weights
    return np.hstack(
        [
            np.log(by_band) * blocks.weight**0.25,
            make_up - make_up[:3].mean(),
            2 * np.sqrt(shortfall),
            3 * activities[3, 3] @ weights,
        ]
    )


def _bands(windows: Sequence[Pixels], axis: int) -> float:
    """What the two halves of each line have in common. Medians over lines keep the scene's edges out."""
    halves = []
    for window in windows:
        grey = window[0] @ np.full(3, 1 / 3, np.float32)
        lines = _curvature(grey if axis == 0 else grey.T, 0)
        reach = 3 * np.abs(lines[::4, ::4]).mean()
        halves.append([part.mean(1) for part in np.array_split(np.clip(lines, -reach, reach), 2, axis=1)])
    first, second = np.hstack(halves)
    together, apart = ((1.4826 * np.median(np.abs(values))) ** 2 for values in (first + second, first - second))
    # Three standard errors of the two medians are taken as chance.
    return float(np.sqrt((together - apart) / 24)) if together > apart * (1 + 10 / np.sqrt(len(first))) else 0.0


def _lasting_share(blocks: _Blocks) -> float:
    now, later = (
        _curvature(own.astype(np.float32), 2).reshape(len(own), -1) for own in (blocks.pixels, blocks.following)
    )
    power = (now**2 + later**2).sum(1) / 2
    return float(np.clip(np.median((now * later).sum(1)[power > 0] / power[power > 0]), 0, 1)) if power.any() else 0.0


def measure_noise(windows: Sequence[Pixels]) -> Noise:
    """Each window is one frame, or two that follow each other, of at least BLOCK pixels a side."""
    blocks = _flat_blocks(windows)
    counts, seen = np.bincount(blocks.band), _activities(blocks.pixels)
    levels = tuple((np.bincount(blocks.band, blocks.smooth.mean((1, 2, 3))) / counts).tolist())
    scale = np.bincount(blocks.band, seen[:2, :3].mean((0, 1))) / counts + _FLOOR
    bands = {"row_bands": _bands(windows, 0), "column_bands": _bands(windows, 1)}
    signal = np.rint(np.sqrt(255 * blocks.smooth)).astype(np.uint8).reshape(-1, BLOCK, 3)
    wanted, source, simulated = _moments(seen, blocks, scale), frame_noise(0, 0), np.empty_like(signal)

    def noise_of(values: Numbers, lasting_share: float = 0.0) -> Noise:
        red, blue, *texture = values[: _SHAPE.shape[1]].tolist()
        sigmas = tuple(np.exp(values[_SHAPE.shape[1] :]).tolist())
        gains = (float(np.exp(red)), 1.0, float(np.exp(blue)))
        return Noise(levels, sigmas, gains, *texture, lasting_share=lasting_share, **bands)  # type: ignore[misc]

    # White noise of deviation 1 has an activity of about 2.
    sigmas = np.log([np.clip(scale / 2 + 0.1, 0.1, 50), np.full(len(scale), 0.01), np.full(len(scale), 100)])
    start, least, most = np.hstack([_SHAPE, sigmas])

    def errors(values: Numbers) -> Numbers:
        noise = noise_of(values)
        add_noise(signal, *tables(_SIGNAL_LEVELS, noise), noise, source, simulated)
        found = _moments(_activities(simulated.reshape(blocks.pixels.shape)), blocks, scale)
        # What the footage cannot tell stays near its start, and the noise of a rare band near its neighbours'.
        return np.hstack([found - wanted, 0.02 * (values - start), 0.15 * np.diff(values[_SHAPE.shape[1] :])])

    def slopes(values: Numbers) -> Numbers:
        """Over wide steps, since rounding makes the errors a staircase."""
        steps, here = np.where(values + 0.08 < most, 0.08, -0.08), errors(values)
        return np.column_stack([errors(values + step) - here for step in np.diag(steps)]) / steps

    fit = least_squares(errors, start, slopes, (least, most), max_nfev=8, ftol=0.02)
    return noise_of(fit.x, _lasting_share(blocks) if len(windows[0]) > 1 else 0.0)
