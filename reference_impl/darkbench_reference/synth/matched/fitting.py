"""From footage to profiles: what is measured on each dark source, and how it is fitted to the clean scenes.

No scenes are paired. So a statistic of the dark scenes is compared with that of the clean ones after darkening, and
only a difference that exceeds the scenes' own variety is put down to the camera.
"""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

import cv2
import numpy as np
from msgspec import Meta, Struct
from msgspec.structs import replace
from scipy.ndimage import gaussian_filter1d

from darkbench_reference.synth.aliases import Doubles, Floats, Pixels
from darkbench_reference.synth.matched import light, tone
from darkbench_reference.synth.matched.grain import BLOCK, measure_noise
from darkbench_reference.synth.matched.lamps import measure_lighting
from darkbench_reference.synth.matched.model import tone_table
from darkbench_reference.synth.matched.processing import DETAIL_FILTER, GREY_WEIGHTS, measure_quality
from darkbench_reference.synth.matched.profile import Gain, Level, Lighting, Noise, Processing, Profile, Quality, Width

_SAMPLE_GRID = (30, 40)
_SAMPLED_FRAMES = 3  # of a scene
_MOST_POOLED_SAMPLES = 20_000
_LAMP_LIT_SHARE = 0.5  # of the dark frames must show lamps; a window or a glint here and there makes no night
_DARK_SKY = 0.6  # a factor on the top of the frames, against their bottom
_LEAST_DETAIL_KEPT = 0.1
# Added before taking logarithms: less than this is as good as none.
_COLOURFULNESS_FLOOR = 0.002
_DETAIL_FLOOR = 0.02
_WIDTH_FLOOR = 0.1
# The deviation between scenes of a statistic's logarithm, as it is assumed before any scene is seen.
_USUAL_VARIETY = 0.8
_USUAL_WIDTH_VARIETY = 0.15
_MEASURING_ERROR = 0.2  # in a logarithm: so much do the edge widths of one scene differ between two exposures


class Look(Struct, frozen=True, forbid_unknown_fields=True):
    """What a dark source shows of its light and of its camera's processing."""

    lightings: Annotated[tuple[Lighting, ...], Meta(min_length=1, max_length=64)]  # of a few frames
    colourfulness: Gain
    detail: Level
    quality: Quality | None


class Measurement(Struct, frozen=True, forbid_unknown_fields=True):
    """What one source of dark footage shows. It becomes profiles once the clean footage is known."""

    quantiles: tuple[tone.Quantiles, tone.Quantiles, tone.Quantiles]  # of each channel's 4x4 means, at tone.SHARES
    edge_width: Width
    noise: Noise
    look: Look | None = None


class CleanScene(NamedTuple):
    """What is kept of a clean scene."""

    statistics: tone.SceneStatistics
    size: tuple[int, int]
    samples: Floats  # (2, *_SAMPLE_GRID, 3): see `_samples`
    reflectances: Floats  # the same with the daylight taken out


def _samples(frame: Pixels) -> Floats:
    """Return the frame's levels on a grid, (2, *_SAMPLE_GRID, 3): as means of 3x3 pixels, and without detail."""
    offsets = np.arange(len(DETAIL_FILTER)) - len(DETAIL_FILTER) // 2
    filters = np.stack([(np.abs(offsets) <= 1) / 3, DETAIL_FILTER]).astype(np.float32)
    rows, columns = (
        np.clip(((np.arange(count) + 0.5) * length / count).astype(int)[:, None] + offsets, 0, length - 1)
        for count, length in zip(_SAMPLE_GRID, frame.shape[:2], strict=True)
    )
    patches = frame[rows].take(columns, axis=2).astype(np.float32)  # (rows, 9, columns, 9, 3)
    return np.asarray(np.einsum("si,sj,yixjc->syxc", filters, filters, patches, optimize=True), np.float32)


def _colourfulness(samples: Floats) -> Doubles:
    """Return how far colours lie from their scene's tint, over its mean level. The samples are (scenes, 2, ..., 3)."""
    colours = samples[:, 1].reshape(len(samples), -1, 3)
    grey = (colours @ GREY_WEIGHTS)[..., None]
    level = grey.mean(1, keepdims=True) + 1e-6
    tint = (np.ones(colours.shape[1], np.float32) @ colours)[:, None] / colours.shape[1] / level
    return np.asarray((np.abs(colours - tint * grey) / level).mean((1, 2)), float)


def _detail(samples: Floats) -> Doubles:
    """Return each scene's median detail, in levels. The samples are (scenes, 2, ..., 3)."""
    details = np.abs((samples[:, 0] - samples[:, 1]) @ GREY_WEIGHTS)
    return np.asarray(np.median(details.reshape(len(samples), -1), axis=1), float)


def measure(windows: Sequence[Pixels]) -> Measurement:
    """Measure one source of dark footage. Each window is a few consecutive frames, (T, H, W, 3)."""
    pairs = [window[:2] for window in windows]
    padding = BLOCK - min(min(window.shape[1:3]) for window in windows)
    if padding > 0:
        pairs = [np.pad(pair, [(0, 0), (0, padding), (0, padding), (0, 0)], "symmetric") for pair in pairs]
    frames = [pair[0] for pair in pairs]
    statistics = tone.scene_statistics(frames)
    few_frames = frames[:: -(-len(frames) // _SAMPLED_FRAMES)]
    samples = np.stack([_samples(frame) for frame in few_frames])
    look = Look(
        lightings=tuple(map(measure_lighting, few_frames)),
        colourfulness=float(_colourfulness(samples).mean()),
        detail=float(_detail(samples).mean()),
        quality=measure_quality(few_frames),
    )
    return Measurement(tone.as_levels(list(statistics.quantiles)), statistics.edge_width, measure_noise(pairs), look)


def clean_scene(frames: Sequence[Pixels]) -> CleanScene:
    """Return what the fit needs of a clean scene, from a few of its frames, each (H, W, 3)."""
    frame = frames[len(frames) // 2]
    height, width = frame.shape[:2]
    samples = _samples(frame)
    day = light.daylight(frame, light.Window(0, 0, height, width))
    sky, gains = (np.asarray(cv2.resize(coarse, _SAMPLE_GRID[::-1]), np.float32) for coarse in day)
    reflectances = light.without_sky(samples, sky) * gains
    return CleanScene(tone.scene_statistics(frames), (height, width), samples, reflectances)


def _camera_factors(dark: Doubles, clean: Doubles, usual_variety: float) -> Doubles:
    """Return the factor by which each source's camera changes a statistic.

    `dark` holds each source's value, and `clean`, (sources, scenes), that of each clean scene as the source darkens it.
    """
    sources, scenes = clean.shape
    clean_logs = np.log(clean)
    differences = np.log(dark) - clean_logs.mean(1)
    variance = clean_logs.var(1).mean() + usual_variety**2 / scenes + _MEASURING_ERROR**2

    def beyond_chance(observed: float, by_chance: float) -> float:
        return max(1 - by_chance / observed, 0) if observed else 0.0

    # What all sources share, and what each adds, are shrunk by the share of their variance that chance explains.
    common = differences.mean()
    own = differences - common
    common *= beyond_chance(common**2, variance * (1 / sources + 1 / scenes))
    own *= beyond_chance((own**2).sum() / max(sources - 1, 1), variance)
    return np.asarray(np.exp(common + own))


def _shows_lamps(looks: Sequence[Look]) -> bool:
    shares = [np.mean([bool(lighting.lamps) for lighting in look.lightings]) for look in looks]
    return bool(np.mean(shares) >= _LAMP_LIT_SHARE)


def _has_dark_sky(looks: Sequence[Look], clean: Sequence[CleanScene]) -> bool:
    """Return whether the dark scenes are darkest at the top, where the clean ones are brightest."""

    def top_over_bottom(levels: Floats | Doubles) -> float:
        third = max(len(levels) // 3, 1)
        return float((levels[:third].mean() + 1) / (levels[-third:].mean() + 1))

    dark = np.array([np.mean([top_over_bottom(np.array(each.levels)) for each in look.lightings]) for look in looks])
    bright = np.array([top_over_bottom(scene.samples[1]) for scene in clean])
    factors = _camera_factors(dark, np.tile(bright, (len(dark), 1)), _USUAL_VARIETY)
    return bool(np.median(dark) < _DARK_SKY and np.median(bright) > 1 and np.median(factors) < _DARK_SKY)


def _with_curves(curves: Sequence[tone.Curve], noise: Noise) -> Profile:
    knots, values = zip(*curves, strict=True)
    return Profile(tone.as_levels(knots), tone.as_levels(values), noise)


def _evenly_lit(measurements: Sequence[Measurement], clean: Sequence[CleanScene]) -> list[Profile]:
    """Return each source's curves and noise, for light that falls as it does in the clean scenes."""
    dark_quantiles = np.array([measurement.quantiles for measurement in measurements])
    clean_quantiles = np.array([scene.statistics.quantiles for scene in clean])
    all_curves = tone.tone_curves(dark_quantiles, clean_quantiles)
    return [_with_curves(curves, source.noise) for curves, source in zip(all_curves, measurements, strict=True)]


def _relit(reflectances: Floats, lighting: Lighting) -> Floats:
    """Return samples in the lighting's light, as `light.relight` gives them."""
    levels = light.light_levels(lighting, light.Window(0, 0, *_SAMPLE_GRID), _SAMPLE_GRID, _SAMPLE_GRID)
    return np.asarray(np.sqrt(255 * np.minimum(reflectances * levels[..., None], 255)), np.float32)


def _night_lit(measurement: Measurement, lightings: Sequence[Lighting], reflectances: Floats) -> Profile:
    """Return the curves that give the clean scenes, in the source's light, its levels apart from the lamps."""
    relit = np.stack([_relit(reflectances[:, 0], lighting) for lighting in lightings]).reshape(-1, 3)
    if len(relit) > _MOST_POOLED_SAMPLES:
        relit = relit[np.random.default_rng(0).integers(len(relit), size=_MOST_POOLED_SAMPLES)]
    lamp_area = sum(np.pi * lamp.radius_across * lamp.radius_down for each in lightings for lamp in each.lamps)
    shares = tone.SHARES * max(1 - lamp_area / len(lightings), 0.5)
    target = np.array([np.interp(shares, tone.SHARES, channel) for channel in measurement.quantiles])
    source = np.quantile(relit, tone.SHARES, axis=0).T.astype(float)
    # The light is nearly right already. A gain that followed each channel's every bend would paint blotches of colour.
    levels = source**2 / 255
    log_gains = np.log((target + 1) / (levels + 1))
    common = log_gains.mean(0)
    log_gains = gaussian_filter1d(common, 1.0) + gaussian_filter1d(log_gains - common, 3.0)
    smoothed = np.maximum.accumulate((levels + 1) * np.exp(log_gains) - 1, axis=1)
    curves = tone.fit_curves(source, smoothed.clip(0, 255))
    return _with_curves(curves, measurement.noise)


def _through_curves(samples: Floats, profile: Profile) -> Floats:
    """Return samples, (..., 3), after the profile's curves. Their fractions of a level count."""
    table = tone_table(profile).astype(np.float32).ravel()
    whole = np.minimum(samples, 254).astype(np.int32)
    places = whole + np.array([0, 256, 512], np.int32)
    lower = table.take(places)
    return np.asarray(lower + (samples - whole) * (table.take(places + 1) - lower), np.float32)


def _blurs(measurements: Sequence[Measurement], clean: Sequence[CleanScene]) -> list[float]:
    """Return each source's blur: what widens the typical clean scene's edges by its camera's factor."""
    dark_widths = np.array([measurement.edge_width for measurement in measurements]) + _WIDTH_FLOOR
    clean_widths = np.array([scene.statistics.edge_width for scene in clean]) + _WIDTH_FLOOR
    factors = _camera_factors(dark_widths, np.tile(clean_widths, (len(dark_widths), 1)), _USUAL_WIDTH_VARIETY)
    blurs: list[float] = (np.exp(np.log(clean_widths).mean()) * np.sqrt(np.maximum(factors**2 - 1, 0))).tolist()
    return blurs


def _processings(looks: Sequence[Look], toned: Sequence[Profile], samples: Floats) -> list[Processing | None]:
    """Return each source's processing. `samples` are the clean scenes', as reflectances if the profiles relight."""
    colourfulness, details, tints = [], [], []
    for profile in toned:
        darkened = _through_curves(_relit(samples, profile.lighting) if profile.lighting else samples, profile)
        colourfulness.append(_colourfulness(darkened) + _COLOURFULNESS_FLOOR)
        details.append(_detail(darkened) + _DETAIL_FLOOR)
        colour = np.array(cv2.mean(darkened.reshape(-1, 1, 3))[:3]) + 1e-6
        tints.append(colour / colour.mean())
    dark_colourfulness = np.array([look.colourfulness for look in looks]) + _COLOURFULNESS_FLOOR
    dark_details = np.array([look.detail for look in looks]) + _DETAIL_FLOOR
    saturations = _camera_factors(dark_colourfulness, np.array(colourfulness), _USUAL_VARIETY).clip(0, 1)
    kept = _camera_factors(dark_details, np.array(details), _USUAL_VARIETY).clip(_LEAST_DETAIL_KEPT, 1)
    # Denoising at t keeps a share d² / (d² + t²) of detail d.
    thresholds = (np.median(details, axis=1) * np.sqrt(1 / kept - 1)).clip(0, 255)

    processings: list[Processing | None] = []
    for look, saturation, threshold, tint in zip(looks, saturations.tolist(), thresholds.tolist(), tints, strict=True):
        red, green, blue = tint.tolist()
        does_nothing = saturation == 1 and threshold == 0 and look.quality is None
        processings.append(
            None if does_nothing else Processing(saturation, (red, green, blue), threshold, look.quality)
        )
    return processings


def _profiles_without_looks(measurements: Sequence[Measurement], clean: Sequence[CleanScene]) -> list[list[Profile]]:
    """Return the profiles of measurements that hold no `look`. Edges wider than most clean scenes' count as blur."""
    usual_width = float(np.quantile([scene.statistics.edge_width for scene in clean], 0.8))
    return [
        [replace(profile, blur=max(measurement.edge_width**2 - usual_width**2, 0) ** 0.5)]
        for measurement, profile in zip(measurements, _evenly_lit(measurements, clean), strict=True)
    ]


def profiles(measurements: Sequence[Measurement], clean: Sequence[CleanScene]) -> list[list[Profile]]:
    """Return, for each measurement, the profiles that make footage like the clean scenes look like its source.

    If the footage shows night's light, a source has a profile for each of its lightings. Otherwise it has one.
    """
    looks = [measurement.look for measurement in measurements if measurement.look]
    if len(looks) < len(measurements):
        return _profiles_without_looks(measurements, clean)

    is_night = _shows_lamps(looks) or _has_dark_sky(looks, clean)
    if is_night:
        samples = np.stack([scene.reflectances for scene in clean])
        height, width = np.median([scene.size for scene in clean], axis=0).astype(int).tolist()
        toned = [
            replace(_night_lit(source, look.lightings, samples), lighting=look.lightings[0], frame_size=(height, width))
            for source, look in zip(measurements, looks, strict=True)
        ]
    else:
        samples = np.stack([scene.samples for scene in clean])
        toned = _evenly_lit(measurements, clean)

    parts = zip(toned, looks, _blurs(measurements, clean), _processings(looks, toned, samples), strict=True)
    return [
        [
            replace(profile, blur=blur, processing=processing, lighting=lighting)
            for lighting in (look.lightings if is_night else [None])
        ]
        for profile, look, blur, processing in parts
    ]
