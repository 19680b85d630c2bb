"""Measuring noise by simulated moments: the model's noise is adjusted until it shows what the footage shows.

Clipping, rounding and compression distort any direct estimate in dark footage. Here the simulation suffers the
same clipping and rounding, so they cancel.

The moments are taken on flat blocks of the footage, grouped into bins of brightness. A block's "activity" is the
mean absolute second difference of its pixels.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares

from darkbench_reference.synth.aliases import Doubles, Floats, Pixels
from darkbench_reference.synth.matched.model import PATCH, add_noise, noise_tables
from darkbench_reference.synth.matched.processing import GREY_WEIGHTS, SIGNAL_LEVELS
from darkbench_reference.synth.matched.profile import Noise
from darkbench_reference.synth.noise import frame_noise

BLOCK = 2 * PATCH

_BIN_EDGES = (1.0, 3.0, 7.0, 15.0, 31.0, 63.0, 127.0)  # in levels
_MAX_BLOCKS_PER_BIN = 64
_MIN_BLOCKS_PER_BIN = 6
_ACTIVITY_FLOOR = 0.01  # in levels: activity below this is as good as none
_MAD_TO_SIGMA = 1.4826  # a normal distribution's standard deviation over its median absolute value
# The planes whose activity is measured: red, green and blue; grey; and two colour differences.
_PLANES = np.array([[3, 0, 0], [0, 3, 0], [0, 0, 3], [1, 1, 1], [3, -3, 0], [0, -3, 3]], np.float32) / 3

# The fitted parameters are these, followed by the logarithm of each bin's standard deviation.
_TEXTURE_PARAMETERS = np.array(
    [  # start, lower bound, upper bound
        [0, -1, 1],  # the logarithm of the red gain
        [0, -1, 1],  # the logarithm of the blue gain
        [0.6, 0, 1],  # grey_share
        [0.2, -0.4, 0.9],  # grain_across
        [0.2, -0.4, 0.9],  # grain_down
        [0.2, -0.4, 0.95],  # colour_grain
        [0.1, 0, 0.6],  # patchiness
    ]
)
_FIRST_SIGMA = len(_TEXTURE_PARAMETERS)
_JACOBIAN_STEP = 0.08  # wide, since rounding makes the residuals a staircase


class _Blocks(NamedTuple):
    """N flat blocks of the footage."""

    pixels: Pixels  # (N, BLOCK, BLOCK, 3)
    next_pixels: Pixels  # the same places a frame later
    smooth: Floats  # `pixels` with the noise blurred away
    bins: NDArray[np.int64]  # (N,): each block's bin of brightness, from 0
    bin_shares: Doubles  # (bins,): each bin's share of the footage

    def bin_means(self, values: NDArray[np.floating]) -> Doubles:
        """Return each bin's mean of one value a block."""
        return np.bincount(self.bins, values) / np.bincount(self.bins)


def _survey_blocks(windows: Sequence[Pixels]) -> tuple[NDArray[np.int64], Floats, Floats]:
    """Return the place, mean level and coarse variation of every block of each window's first frame.

    A place is a window's number, a top and a left. The variation is the standard deviation of a block's 4x4 cell means.
    """
    places = []
    levels = []
    variations = []
    for number, window in enumerate(windows):
        down = window.shape[1] // BLOCK
        across = window.shape[2] // BLOCK
        cropped = window[0, : down * BLOCK, : across * BLOCK].astype(np.float32)
        cells = cv2.resize(cropped, (4 * across, 4 * down), interpolation=cv2.INTER_AREA) @ GREY_WEIGHTS
        cells = cells.reshape(down, 4, across, 4).swapaxes(1, 2).reshape(-1, 16)
        rows, columns = np.divmod(np.arange(len(cells)), across)
        places.append(np.column_stack([np.full(len(cells), number), BLOCK * rows, BLOCK * columns]))
        levels.append(cells.mean(1))
        variations.append(cells.std(1))
    return np.vstack(places), np.hstack(levels), np.hstack(variations)


def _cut_blocks(windows: Sequence[Pixels], places: NDArray[np.int64], frame: int) -> Pixels:
    blocks = [windows[number][frame, top : top + BLOCK, left : left + BLOCK] for number, top, left in places]
    return np.stack(blocks).astype(np.uint8)


def _flat_blocks(windows: Sequence[Pixels]) -> _Blocks:
    """Return, from each bin of brightness, blocks that vary little at a scale coarser than the noise."""
    places, levels, spreads = _survey_blocks(windows)
    variations = spreads / np.sqrt(levels + 4)
    bins = np.digitize(levels, _BIN_EDGES)
    # A bin that holds only edges, such as that of the lamps, says nothing about noise.
    usable = variations <= 1.5 * np.median(variations) + 0.05
    counts = np.bincount(bins[usable])
    kept_bins = np.flatnonzero(counts >= min(_MIN_BLOCKS_PER_BIN, int(counts.max())))

    chosen = []
    for number in kept_bins.tolist():
        in_bin = bins == number
        flatter_half = np.flatnonzero(usable & in_bin & (variations <= np.median(variations[in_bin])))
        flatter_half = flatter_half[np.argsort(variations[flatter_half], kind="stable")]
        evenly_spaced = np.linspace(0, len(flatter_half) - 1, min(len(flatter_half), _MAX_BLOCKS_PER_BIN))
        chosen.append(flatter_half[evenly_spaced.astype(int)])

    chosen_places = places[np.hstack(chosen)]
    pixels = _cut_blocks(windows, chosen_places, frame=0)
    return _Blocks(
        pixels=pixels,
        next_pixels=_cut_blocks(windows, chosen_places, frame=-1),
        smooth=np.stack([cv2.GaussianBlur(block, (0, 0), 2.5) for block in pixels.astype(np.float32)]),
        bins=np.repeat(np.arange(len(kept_bins)), [len(indices) for indices in chosen]),
        bin_shares=counts[kept_bins] / counts[kept_bins].sum(),
    )


def _second_differences(values: Floats, axis: int, lag: int = 1) -> Floats:
    """Return the second differences along an axis, which a smooth signal hardly has."""
    length = values.shape[axis] - 2 * lag
    earlier_axes = (slice(None),) * axis

    def shifted(start: int) -> Floats:
        return values[(*earlier_axes, slice(start, start + length))]

    return shifted(0) + shifted(2 * lag) - 2 * shifted(lag)


class _Activities(NamedTuple):
    """Statistics of second differences. Each is (6, N): one for each of `_PLANES` and each block."""

    across: NDArray[np.floating]
    down: NDArray[np.floating]
    coarse: NDArray[np.floating]  # at a lag of three pixels, along both axes
    zero_share: NDArray[np.floating]  # the share of the differences across that are 0


def _activities(pixels: Pixels) -> _Activities:
    """Measure blocks, (N, BLOCK, BLOCK, 3)."""
    # Blocks come last in memory, so that every step works on long rows: (6, BLOCK, BLOCK, N).
    planes = np.asarray(np.tensordot(_PLANES, pixels.astype(np.float32).transpose(3, 1, 2, 0), 1), np.float32)
    across = np.abs(_second_differences(planes, axis=2))
    down = np.abs(_second_differences(planes, axis=1))
    coarse_across = np.abs(_second_differences(planes, axis=2, lag=3)).mean((1, 2))
    coarse_down = np.abs(_second_differences(planes, axis=1, lag=3)).mean((1, 2))
    return _Activities(
        across=across.mean((1, 2)),
        down=down.mean((1, 2)),
        coarse=(coarse_across + coarse_down) / 2,
        zero_share=np.asarray((across < 0.1).mean((1, 2), np.float32)),
    )


def _moments(activities: _Activities, blocks: _Blocks, bin_scales: Doubles) -> Doubles:
    """Return the vector that the simulation must match.

    It holds the logarithm of each bin's activity, the logarithms of the activity's make-up over all bins, a measure of
    patchiness, and the share of zero differences. `bin_scales` is the footage's activity in each bin.
    """
    rgb = slice(0, 3)
    grey = 3
    colour = slice(4, 6)
    fine = (activities.across + activities.down) / 2
    block_activity = fine[rgb].mean(0)
    bin_activity = blocks.bin_means(block_activity) + _ACTIVITY_FLOOR
    block_weights = (blocks.bin_shares / np.bincount(blocks.bins))[blocks.bins]

    parts = np.vstack(
        [
            fine[rgb],
            *(statistic[grey] for statistic in activities),
            fine[colour].mean(0),
            activities.coarse[colour].mean(0),
        ]
    )
    make_up = np.log((parts + _ACTIVITY_FLOOR) / bin_scales[blocks.bins] @ block_weights)
    # Texture only adds activity, so how far the quieter blocks fall short shows the patchiness of the noise itself.
    shortfall = np.maximum(1 - (block_activity + _ACTIVITY_FLOOR) / bin_activity[blocks.bins], 0) ** 2 @ block_weights
    return np.hstack(
        [
            np.log(bin_activity) * blocks.bin_shares**0.25,
            make_up - make_up[rgb].mean(),
            2 * np.sqrt(shortfall),
            3 * activities.zero_share[grey] @ block_weights,
        ]
    )


def _banding_sigma(windows: Sequence[Pixels], axis: int) -> float:
    """Return the standard deviation of the stripes: of rows for axis 0, of columns for axis 1.

    A stripe is what the two halves of a line have in common. Medians over lines keep the scene's edges out.
    """
    half_means = []
    for window in windows:
        grey = window[0] @ GREY_WEIGHTS
        lines = _second_differences(grey if axis == 0 else grey.T, 0)
        limit = 3 * np.abs(lines[::4, ::4]).mean()
        halves = np.array_split(np.clip(lines, -limit, limit), 2, axis=1)
        half_means.append([half.mean(1) for half in halves])
    first, second = np.hstack(half_means)
    sum_variance = (_MAD_TO_SIGMA * np.median(np.abs(first + second))) ** 2
    difference_variance = (_MAD_TO_SIGMA * np.median(np.abs(first - second))) ** 2
    # Three standard errors of the two medians are taken as chance.
    if sum_variance > difference_variance * (1 + 10 / np.sqrt(len(first))):
        # A second difference has 6 times a stripe's variance, and the sum of two halves 4 times that.
        return float(np.sqrt((sum_variance - difference_variance) / 24))
    return 0.0


def _lasting_share(blocks: _Blocks) -> float:
    """Return the median correlation, over blocks, between the noise of one frame and that of the next."""
    count = len(blocks.pixels)
    now = _second_differences(blocks.pixels.astype(np.float32), 2).reshape(count, -1)
    later = _second_differences(blocks.next_pixels.astype(np.float32), 2).reshape(count, -1)
    power = (now**2 + later**2).sum(1) / 2
    if not power.any():
        return 0.0
    correlations = (now * later).sum(1)[power > 0] / power[power > 0]
    return float(np.clip(np.median(correlations), 0, 1))


def measure_noise(windows: Sequence[Pixels]) -> Noise:
    """Return the noise model that fits the footage.

    Each window is (1, H, W, 3), or (2, H, W, 3) for consecutive frames, with at least BLOCK pixels a side.
    """
    blocks = _flat_blocks(windows)
    observed = _activities(blocks.pixels)
    bin_levels = tuple(blocks.bin_means(blocks.smooth.mean((1, 2, 3))).tolist())
    rgb_activity = np.stack([observed.across[:3], observed.down[:3]]).mean((0, 1))
    bin_scales = blocks.bin_means(rgb_activity) + _ACTIVITY_FLOOR
    target_moments = _moments(observed, blocks, bin_scales)
    row_bands = _banding_sigma(windows, axis=0)
    column_bands = _banding_sigma(windows, axis=1)

    # The simulation sees the smooth blocks as one tall frame, and always draws the same random numbers.
    signal = np.rint(np.sqrt(255 * blocks.smooth)).astype(np.uint8).reshape(-1, BLOCK, 3)
    simulated = np.empty_like(signal)
    source = frame_noise(0, 0)

    start_sigmas = np.clip(bin_scales / 2 + 0.1, 0.1, 50)  # white noise of deviation 1 has an activity of about 2
    log_sigmas = np.log([start_sigmas, np.full(len(bin_scales), 0.01), np.full(len(bin_scales), 100)])
    start, lower, upper = np.hstack([_TEXTURE_PARAMETERS.T, log_sigmas])

    def to_noise(parameters: Doubles, lasting_share: float = 0.0) -> Noise:
        log_red, log_blue, grey_share, across, down, colour_grain, patchiness = parameters[:_FIRST_SIGMA].tolist()
        return Noise(
            levels=bin_levels,
            sigmas=tuple(np.exp(parameters[_FIRST_SIGMA:]).tolist()),
            channel_gains=(float(np.exp(log_red)), 1.0, float(np.exp(log_blue))),
            grey_share=grey_share,
            grain_across=across,
            grain_down=down,
            colour_grain=colour_grain,
            patchiness=patchiness,
            lasting_share=lasting_share,
            row_bands=row_bands,
            column_bands=column_bands,
        )

    def residuals(parameters: Doubles) -> Doubles:
        noise = to_noise(parameters)
        centres, sigmas = noise_tables(SIGNAL_LEVELS, noise)
        add_noise(signal, centres, sigmas, noise, source, simulated)
        moments = _moments(_activities(simulated.reshape(blocks.pixels.shape)), blocks, bin_scales)
        # What the footage cannot tell stays near its start, and the noise of a rare bin near its neighbours'.
        prior = 0.02 * (parameters - start)
        smoothness = 0.15 * np.diff(parameters[_FIRST_SIGMA:])
        return np.hstack([moments - target_moments, prior, smoothness])

    def jacobian(parameters: Doubles) -> Doubles:
        steps = np.where(parameters + _JACOBIAN_STEP < upper, _JACOBIAN_STEP, -_JACOBIAN_STEP)
        current = residuals(parameters)
        return np.column_stack([residuals(parameters + step) - current for step in np.diag(steps)]) / steps

    fit = least_squares(residuals, start, jacobian, (lower, upper), max_nfev=8, ftol=0.02)
    return to_noise(fit.x, _lasting_share(blocks) if len(windows[0]) > 1 else 0.0)
