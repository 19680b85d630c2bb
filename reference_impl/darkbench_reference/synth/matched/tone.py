"""Measuring levels and sharpness, and telling the camera's part in them from the scene's."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

import cv2
import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray
from scipy.special import ndtr

from darkbench_reference.synth.matched.grain import BLOCK, measure_noise
from darkbench_reference.synth.matched.model import Level, Noise, Profile, Width
from darkbench_reference.synth.noise import Pixels

Numbers = NDArray[np.float64]
Curve = tuple[Numbers, Numbers]  # knots, and the values there

# Evenly spaced for a normal distribution, so that shadows and lamps get as many as the middle.
SHARES = ndtr(np.linspace(-3, 3, 25))
Quantiles = Annotated[tuple[Level, ...], Meta(min_length=len(SHARES), max_length=len(SHARES))]

_OFFSET = 0.5  # levels, added before taking logarithms
_WIDEST_EDGE = 6.0


class Measurement(Struct, frozen=True, forbid_unknown_fields=True):
    """One source of dark footage. It becomes a profile once the clean footage is known."""

    quantiles: tuple[Quantiles, Quantiles, Quantiles]  # of each channel's 4x4 means, at SHARES
    edge_width: Width
    noise: Noise


class Look(NamedTuple):
    quantiles: Numbers  # (3, SHARES)
    edge_width: float


def _edge_width(frame: Pixels) -> float:
    """A step blurred by w has a slope of 1 / sqrt(w² + s²) after a further blur of s. Two values of s give w."""
    grey = frame @ np.full(3, 1 / 3, np.float32)
    slopes = []
    for blurred in (cv2.GaussianBlur(grey, (0, 0), sigma) for sigma in (1, 2)):
        slopes.append(cv2.magnitude(cv2.Sobel(blurred, -1, 1, 0), cv2.Sobel(blurred, -1, 0, 1)).ravel()[::3])
    strongest = np.argpartition(slopes[1], -max(1, len(slopes[1]) // 200))[-max(1, len(slopes[1]) // 200) :]
    fine, coarse = (float(own[strongest].mean()) ** 2 for own in slopes)
    return min(float(np.sqrt(max(4 * coarse - fine, 0) / max(fine - coarse, 1e-12))), _WIDEST_EDGE)


def look(frames: Sequence[Pixels]) -> Look:
    """Means of 4x4 pixels stand for the signal, in the dark footage and the clean alike."""
    small = [
        cv2.resize(
            frame.astype(np.float32), [max(1, side // 4) for side in frame.shape[1::-1]], None, 0, 0, cv2.INTER_AREA
        )
        for frame in frames
    ]
    quantiles = np.quantile(np.vstack([own.reshape(-1, 3) for own in small]), SHARES, axis=0).T
    return Look(np.clip(quantiles, 0, 255), float(np.median([_edge_width(frame) for frame in frames[::2]])))


def measure(windows: Sequence[Pixels]) -> Measurement:
    """Each window is a few frames that follow each other."""
    short = max(0, BLOCK - min(min(window.shape[1:3]) for window in windows))
    pairs = [
        np.pad(own[:2], [(0, 0), (0, short), (0, short), (0, 0)], "symmetric") if short else own[:2] for own in windows
    ]
    seen = look([pair[0] for pair in pairs])
    red, green, blue = map(tuple, seen.quantiles.tolist())
    return Measurement((red, green, blue), seen.edge_width, measure_noise(pairs))


def _curve(clean: Numbers, dark: Numbers) -> Curve:
    """Knots from level 0 to 255. Beyond what the clean footage holds, the curve goes on at its mean slope."""
    knots, place = np.unique(clean.round(1), return_inverse=True)
    values = np.bincount(place, dark) / np.bincount(place)
    slope = (values[-1] - values[0]) / np.ptp(knots) if np.ptp(knots) > 16 else values[-1] / max(knots[-1], 1)
    ends = np.clip([values[0] - slope * knots[0], values[-1] + slope * (255 - knots[-1])], 0, 255)
    return np.r_[0, knots, 255], np.r_[ends[0], values, ends[1]]


def _parts(logarithms: Numbers) -> list[Numbers]:
    """How scenes, (scenes, 3, SHARES), differ from their mean: in exposure, in colour, and in all else."""
    deviations, weights = logarithms - logarithms.mean(0), np.gradient(SHARES)
    by_channel = np.average(deviations, -1, weights, keepdims=True)
    exposure = by_channel.mean(1, keepdims=True)
    return [exposure, by_channel - exposure, deviations - by_channel]


def _excess(dark: Numbers, clean: Numbers) -> Numbers:
    """Clean scenes differ from each other too. Only the variance beyond theirs is the camera's."""
    of_dark, of_clean = ((own**2).sum(0).mean() / max(len(own) - 1, 1) for own in (dark, clean))
    return dark * float(np.sqrt(max(1 - of_clean / of_dark, 0))) if of_dark else dark


def _through(curves: Sequence[Curve], scenes: Numbers) -> Numbers:
    return np.stack([np.interp(scenes[:, channel], *curve) for channel, curve in enumerate(curves)], axis=1)


def _pooled(scenes: Numbers) -> Numbers:
    """The quantiles of all these scenes taken together."""
    evenly = (np.arange(500) + 0.5) / 500
    values = np.array([[np.interp(evenly, SHARES, channel) for channel in scene] for scene in scenes])
    return np.asarray(np.quantile(values, SHARES, axis=(0, 2)).T)


def _tone_curves(dark: Numbers, clean: Numbers) -> list[list[Curve]]:
    """For each dark scene and channel. Both arguments are (scenes, 3, SHARES), and no scene is paired with another."""
    dark_logs, typical_clean = np.log(dark + _OFFSET), np.exp(np.log(clean + _OFFSET).mean(0)) - _OFFSET

    def toward(logs: Numbers) -> list[Curve]:
        target = np.clip(np.maximum.accumulate(np.exp(logs) - _OFFSET, axis=-1), 0, 255)
        return list(map(_curve, typical_clean, target, strict=True))

    # The typical clean scene becomes the typical dark one, and each source adds what its camera did differently.
    alike = np.log(_through(toward(dark_logs.mean(0)), clean) + _OFFSET)
    curves = list(map(toward, dark_logs.mean(0) + sum(map(_excess, _parts(dark_logs), _parts(alike), strict=True))))
    if len(clean) == 1:  # each curve is then exact
        return curves
    # One more curve, the same for all, gives the darkened scenes together the levels of the dark ones together.
    mending = list(
        map(_curve, _pooled(np.vstack([_through(own, clean) for own in curves])), _pooled(dark), strict=True)
    )
    return [
        [(knots, np.interp(values, *mend)) for (knots, values), mend in zip(own, mending, strict=True)]
        for own in curves
    ]


def profiles(measurements: Sequence[Measurement], clean: Sequence[Look]) -> list[Profile]:
    curves = _tone_curves(*(np.array([own.quantiles for own in side]) for side in (measurements, clean)))
    # Scenes differ in sharpness by themselves, so only edges that are wider than most clean scenes' count as blur.
    usual_width, found = float(np.quantile([own.edge_width for own in clean], 0.8)), []
    for own, channels in zip(measurements, curves, strict=True):
        red, green, blue = ([tuple(side.tolist()) for side in curve] for curve in channels)
        blur = max(own.edge_width**2 - usual_width**2, 0) ** 0.5
        found.append(Profile((red[0], green[0], blue[0]), (red[1], green[1], blue[1]), own.noise, blur))
    return found
