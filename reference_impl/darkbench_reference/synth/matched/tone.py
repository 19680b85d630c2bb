"""Measuring levels and sharpness, and telling the camera's part in them from the scene's.

A scene's levels are summarised as quantiles, (3, Q): one row a channel, and one column for each of `SHARES`.
"""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

import cv2
import numpy as np
from msgspec import Meta
from scipy.special import ndtr

from darkbench_reference.synth.aliases import Doubles, Floats, Pixels
from darkbench_reference.synth.matched.processing import GREY_WEIGHTS
from darkbench_reference.synth.matched.profile import Level, Levels

# Evenly spaced for a normal distribution, so that shadows and lamps get as many as the middle.
SHARES = ndtr(np.linspace(-3, 3, 25))
Quantiles = Annotated[tuple[Level, ...], Meta(min_length=len(SHARES), max_length=len(SHARES))]

_LOG_OFFSET = 0.5  # in levels, added before taking logarithms
_MAX_EDGE_WIDTH = 6.0


class SceneStatistics(NamedTuple):
    """The levels and sharpness of one scene, dark or clean."""

    quantiles: Doubles  # (3, Q)
    edge_width: float  # in pixels


class Curve(NamedTuple):
    """A piecewise linear tone curve of one channel."""

    knots: Doubles
    values: Doubles

    def __call__(self, levels: Doubles) -> Doubles:
        """Return the curve's values at these levels."""
        return np.asarray(np.interp(levels, self.knots, self.values))


def _gradient_magnitudes(grey: Floats, sigma: float) -> Floats:
    """Return the gradient's magnitude at every third pixel, after a Gaussian blur."""
    blurred = cv2.GaussianBlur(grey, (0, 0), sigma)
    magnitudes = cv2.magnitude(cv2.Sobel(blurred, -1, 1, 0), cv2.Sobel(blurred, -1, 0, 1))
    return np.asarray(magnitudes, np.float32).ravel()[::3]


def _edge_width(frame: Pixels) -> float:
    """Return the blur of the frame's strongest edges, as a Gaussian's standard deviation in pixels."""
    # A step blurred by w has a slope of 1 / sqrt(w² + s²) after a further blur of s. Two values of s give w.
    grey = frame @ GREY_WEIGHTS
    fine_slopes = _gradient_magnitudes(grey, sigma=1)
    coarse_slopes = _gradient_magnitudes(grey, sigma=2)
    count = max(1, len(coarse_slopes) // 200)
    strongest = np.argpartition(coarse_slopes, -count)[-count:]
    fine = float(fine_slopes[strongest].mean()) ** 2
    coarse = float(coarse_slopes[strongest].mean()) ** 2
    width = float(np.sqrt(max(4 * coarse - fine, 0) / max(fine - coarse, 1e-12)))
    return min(width, _MAX_EDGE_WIDTH)


def scene_statistics(frames: Sequence[Pixels]) -> SceneStatistics:
    """Return the levels and sharpness of a scene, from a few of its frames, each (H, W, 3)."""
    # Means of 4x4 pixels stand for the signal, in the dark footage and the clean alike.
    means = []
    for frame in frames:
        height, width = frame.shape[:2]
        size = (max(1, width // 4), max(1, height // 4))
        means.append(cv2.resize(frame.astype(np.float32), size, interpolation=cv2.INTER_AREA).reshape(-1, 3))
    quantiles = np.quantile(np.vstack(means), SHARES, axis=0).T
    edge_width = float(np.median([_edge_width(frame) for frame in frames[::2]]))
    return SceneStatistics(np.clip(quantiles, 0, 255), edge_width)


def _fit_curve(source: Doubles, target: Doubles) -> Curve:
    """Return the curve, from level 0 to 255, that takes one channel's quantiles, (Q,), to the target's."""
    knots, knot_indices = np.unique(source.round(1), return_inverse=True)
    values = np.bincount(knot_indices, target) / np.bincount(knot_indices)
    # Beyond the levels that the source holds, the curve goes on at its mean slope.
    span = np.ptp(knots)
    slope = (values[-1] - values[0]) / span if span > 16 else values[-1] / max(knots[-1], 1)
    at_black, at_white = np.clip([values[0] - slope * knots[0], values[-1] + slope * (255 - knots[-1])], 0, 255)
    return Curve(np.r_[0, knots, 255], np.r_[at_black, values, at_white])


def fit_curves(source: Doubles, target: Doubles) -> list[Curve]:
    """Return the curve of each channel, for quantiles of shape (3, Q)."""
    return list(map(_fit_curve, source, target, strict=True))


def _apply_curves(curves: Sequence[Curve], scenes: Doubles) -> Doubles:
    """Return the quantiles, (scenes, 3, Q), after each channel's curve."""
    return np.stack([curve(scenes[:, channel]) for channel, curve in enumerate(curves)], axis=1)


def _split_deviations(log_quantiles: Doubles) -> list[Doubles]:
    """Return how scenes, (scenes, 3, Q), differ from their mean: in exposure, in colour, and in all else."""
    deviations = log_quantiles - log_quantiles.mean(0)
    by_channel = np.average(deviations, -1, np.gradient(SHARES), keepdims=True)
    exposure = by_channel.mean(1, keepdims=True)
    return [exposure, by_channel - exposure, deviations - by_channel]


def _variance(deviations: Doubles) -> float:
    """Return the mean sample variance between scenes, which lie along the first axis."""
    return float((deviations**2).sum(0).mean() / max(len(deviations) - 1, 1))


def camera_part(dark: Doubles, clean: Doubles) -> Doubles:
    """Return the dark scenes' deviations, shrunk to the variance that the camera accounts for."""
    # Clean scenes differ from each other too. Only the variance beyond theirs is the camera's.
    dark_variance = _variance(dark)
    if not dark_variance:
        return dark
    return dark * float(np.sqrt(max(1 - _variance(clean) / dark_variance, 0)))


def _pooled(scenes: Doubles) -> Doubles:
    """Return the quantiles, (3, Q), of all these scenes, (scenes, 3, Q), taken together."""
    even_shares = (np.arange(500) + 0.5) / 500
    samples = np.apply_along_axis(lambda quantiles: np.interp(even_shares, SHARES, quantiles), -1, scenes)
    return np.asarray(np.quantile(samples, SHARES, axis=(0, 2)).T)


def tone_curves(dark: Doubles, clean: Doubles) -> list[list[Curve]]:
    """Return a curve for each dark scene and channel. Both arguments are (scenes, 3, Q), and no scenes are paired."""
    dark_logs = np.log(dark + _LOG_OFFSET)
    typical_dark_logs = dark_logs.mean(0)
    typical_clean = np.exp(np.log(clean + _LOG_OFFSET).mean(0)) - _LOG_OFFSET

    def curves_to(target_logs: Doubles) -> list[Curve]:
        rising = np.maximum.accumulate(np.exp(target_logs) - _LOG_OFFSET, axis=-1)
        return fit_curves(typical_clean, np.clip(rising, 0, 255))

    # The typical clean scene becomes the typical dark one, and each source adds what its camera did differently.
    darkened_logs = np.log(_apply_curves(curves_to(typical_dark_logs), clean) + _LOG_OFFSET)
    camera_parts = map(camera_part, _split_deviations(dark_logs), _split_deviations(darkened_logs), strict=True)
    scene_curves = [curves_to(target_logs) for target_logs in typical_dark_logs + sum(camera_parts)]
    if len(clean) == 1:  # each curve is then exact
        return scene_curves

    # One more curve, the same for all, gives the darkened scenes together the levels of the dark ones together.
    darkened = np.vstack([_apply_curves(curves, clean) for curves in scene_curves])
    corrections = fit_curves(_pooled(darkened), _pooled(dark))

    def corrected(curve: Curve, correction: Curve) -> Curve:
        return Curve(curve.knots, correction(curve.values))

    return [list(map(corrected, curves, corrections, strict=True)) for curves in scene_curves]


def as_levels(channels: Sequence[Doubles]) -> tuple[Levels, Levels, Levels]:
    """Return three channels' values as a profile holds them."""
    red, green, blue = (tuple(channel.tolist()) for channel in channels)
    return red, green, blue
