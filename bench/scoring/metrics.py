"""The metrics: what each column of a table means, which way is better, and how it is computed.

This module imports no NumPy, so that help and lists are instant. It names functions with `Lazy`.
"""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from bench.runtime.extensions import with_extensions
from darkbench_adapters.errors import unknown
from darkbench_adapters.lazy import Lazy
from darkbench_adapters.weights.pretrained import DINOV2_SMALL, FID_INCEPTION, VGG16

# Takes the reference, the output and the value of white. The frames are RGB arrays (height, width, 3) of one type,
# uint8 or uint16.
type CompareFrames = Callable[[Any, Any, int], float]
type MeasureFrame = Callable[[Any, int], float]  # takes one such frame and the value of white
type CompareChange = Callable[[Any, Any], float]  # takes two neighbouring frames, as float32 RGB from 0 to 1
type Direction = Literal[-1, 0, 1]
type BoxProtocol = Literal["coco", "voc", "voc07"]

# What each protocol scores besides COCO's figures. The first is the one that its papers report.
VOC_METRICS: dict[BoxProtocol, tuple[str, ...]] = {"coco": (), "voc": ("mAP", "mAP11"), "voc07": ("mAP11", "mAP")}

HIGHER: Direction = 1
LOWER: Direction = -1
NEITHER: Direction = 0

PERCENT = (0.0, 100.0)
POSITIVE = (0.0, math.inf)
UNBOUNDED = (-math.inf, math.inf)


class FrameFunction(NamedTuple):
    """A plain function that compares an output frame with its reference. Several threads call it at once."""

    compare: CompareFrames
    min_side: int = 1  # the least height and width of a frame, in pixels


class FrameNetwork(NamedTuple):
    """A network that compares an output frame with its reference. It is loaded first, and given a pair at a time."""

    load: Callable[..., CompareFrames]  # takes the device's name; may raise WeightsUnavailable
    min_side: int = 1
    variant: str = ""  # which form of the metric this is; reported beside the scores
    accepts_weights_file: bool = False  # if so, `load` first takes the path of a local copy, or None
    by_default: bool = True  # if not, only `bench score enhance` computes it, and only when it is named


class FrameChange(NamedTuple):
    """A measure of flicker, which is averaged over the pairs of neighbouring frames of a video."""

    given_reference: Callable[[Any, Any], CompareChange]  # takes the reference's pair; the result takes an output's
    variant: str = ""


class FrameQuality(NamedTuple):
    """A measure of a frame that needs no reference. Several threads call it at once; NaN leaves a frame out."""

    load: Callable[[Path | None], MeasureFrame]  # takes a local copy of its parameters; may raise WeightsUnavailable
    min_side: int = 1
    variant: str = ""


class Features(NamedTuple):
    """What a realism metric measures of each frame."""

    name: str
    # Takes the device's name, and returns a function from frames to an array (frames, features).
    # None for the histograms of `kld.py`, which need no network.
    load: Callable[..., Callable[[Any], Any]] | None = None
    accepts_weights_file: bool = False  # if so, `load` first takes the path of a local copy, or None


class FeatureDistance(NamedTuple):
    """A distance between two sets of frames, which need not show the same scenes."""

    features: Features
    distance: Callable[[Any, Any], float]  # takes the real frames' features, then the synthetic frames'


class Metric(NamedTuple):
    """One kind of score. A column is its name, perhaps with a qualifier, as in `AP_clean` or `AP on lv`."""

    name: str
    better: Direction
    meaning: str
    unit: str = ""
    bounds: tuple[float, float] = UNBOUNDED
    decimals: int = 3
    weights: tuple[str, ...] = ()  # the pretrained weights that it needs; without them it shows as unavailable
    # None if a task or a table computes it.
    computed_by: FrameFunction | FrameNetwork | FrameChange | FrameQuality | FeatureDistance | None = None


def _percentage(name: str, meaning: str) -> Metric:
    return Metric(name, HIGHER, meaning, "%", PERCENT, decimals=1)


def _realism(name: str, meaning: str, features: Features, distance: Lazy, **fields: Any) -> Metric:
    return Metric(name, LOWER, meaning, bounds=POSITIVE, computed_by=FeatureDistance(features, distance), **fields)


_INCEPTION = Features("inception", Lazy("bench.scoring.networks:inception"), accepts_weights_file=True)
_DINOV2 = Features("dinov2", Lazy("bench.scoring.networks:dinov2"))
_KLD = Lazy("bench.scoring.kld:pooled_divergence")
_FRECHET = Lazy("bench.scoring.distances:frechet")
_KERNEL = Lazy("bench.scoring.distances:kernel_distance")

_SIZES = {"s": "small", "m": "medium", "l": "large"}
_PRECISIONS = {
    "AP": "Average precision over the IoU thresholds 0.5 to 0.95",
    "AP50": "Average precision at IoU 0.5",
    "AP75": "Average precision at IoU 0.75",
}
# The labels of VDP-Net and of Lin's estimator.
_ESTIMATED = (
    "exposure",
    "shot_gain",
    "read_sigma",
    "quant_range",
    "band_sigma",
    "band_axis",
    "blur_sigma_x",
    "blur_sigma_y",
    "blur_angle",
    "shot",
    "read",
    "grey_band_sigma",
    "periodic_0",
    "periodic_1",
    "periodic_2",
)

BUILT_IN = (
    *(_percentage(name, meaning) for name, meaning in _PRECISIONS.items()),
    *(_percentage(f"AP{letter}", f"Average precision on {size} objects") for letter, size in _SIZES.items()),
    _percentage("mAP", "Pascal VOC's mean average precision at IoU 0.5, as the area under the precision envelope"),
    _percentage("mAP11", "Pascal VOC 2007's mean average precision at IoU 0.5, at 11 recalls"),
    _percentage("AR", "Average recall, given as many predictions in each image or video as the number after it"),
    *(_percentage(f"AR{letter}", f"Average recall of {size} objects") for letter, size in _SIZES.items()),
    # Neither way is better, since a model that finds nothing has no gap.
    *(
        Metric(f"{name}_gap", NEITHER, f"{name} on lit objects less {name} on extreme ones", "%", decimals=1)
        for name in _PRECISIONS
    ),
    Metric("kept", NEITHER, "The share of a model's own clean AP that it keeps", "%", POSITIVE, decimals=1),
    Metric(
        "PSNR",
        HIGHER,
        "Peak signal-to-noise ratio against the reference",
        unit="dB",
        bounds=POSITIVE,
        decimals=2,
        computed_by=FrameFunction(Lazy("bench.scoring.fidelity:psnr")),
    ),
    Metric(
        "SSIM",
        HIGHER,
        "Structural similarity to the reference",
        bounds=(-1.0, 1.0),
        computed_by=FrameFunction(Lazy("bench.scoring.fidelity:ssim"), min_side=11),
    ),
    Metric(
        "LPIPS",
        LOWER,
        "Perceptual distance from the reference, on VGG-16",
        bounds=POSITIVE,
        weights=(VGG16,),
        computed_by=FrameNetwork(Lazy("bench.scoring.networks:load_lpips"), min_side=16, variant="VGG-16, version 0.1"),
    ),
    Metric(
        "LPIPS_Alex",
        LOWER,
        "Perceptual distance from the reference, on AlexNet",
        bounds=POSITIVE,
        computed_by=FrameNetwork(
            Lazy("bench.scoring.networks:load_lpips_alex"),
            min_side=31,
            variant="AlexNet, version 0.1",
            accepts_weights_file=True,
            by_default=False,
        ),
    ),
    Metric(
        "MABD",
        LOWER,
        "Flicker: the squared error in the mean absolute change of brightness between frames",
        bounds=POSITIVE,
        computed_by=FrameChange(Lazy("bench.scoring.flicker:mabd"), "Rec. 709 brightness from 0 to 255"),
    ),
    Metric(
        "warp_error",
        LOWER,
        "Flicker: the mean squared change between frames along the motion",
        bounds=POSITIVE,
        decimals=5,
        computed_by=FrameChange(
            Lazy("bench.scoring.flicker:warp_error"),
            "RGB from 0 to 1 and the reference's flow by OpenCV's DIS; a dark or blurred output scores well",
        ),
    ),
    Metric(
        "NIQE",
        LOWER,
        "Distance from the statistics of pristine photographs, without a reference",
        bounds=POSITIVE,
        decimals=2,
        computed_by=FrameQuality(
            Lazy("bench.scoring.niqe:load"), min_side=96, variant="its authors' parameters, on the Y of YCbCr"
        ),
    ),
    _realism("KLD", "Divergence between real and synthetic pixel levels", Features("levels"), _KLD, unit="nats"),
    _realism("noise_KLD", "Divergence between real and synthetic noise", Features("residuals"), _KLD, unit="nats"),
    _realism(
        "FID", "Fréchet distance of Inception features", _INCEPTION, _FRECHET, decimals=1, weights=(FID_INCEPTION,)
    ),
    _realism("KID", "Kernel distance of Inception features", _INCEPTION, _KERNEL, weights=(FID_INCEPTION,)),
    _realism(
        "FD_DINOv2", "Fréchet distance of DINOv2 features", _DINOV2, _FRECHET, decimals=1, weights=(DINOV2_SMALL,)
    ),
    _realism("KD_DINOv2", "Kernel distance of DINOv2 features", _DINOV2, _KERNEL, weights=(DINOV2_SMALL,)),
    Metric("samples", NEITHER, "The frames that were compared on each side", "frames", POSITIVE, decimals=0),
    Metric("frames_per_s", HIGHER, "The speed of darkening 720p frames", "frames/s", POSITIVE, decimals=0),
    Metric("Min", NEITHER, "The fewest instances in a video", "instances", POSITIVE, decimals=0),
    Metric("Max", NEITHER, "The most instances in a video", "instances", POSITIVE, decimals=0),
    Metric("Mean", NEITHER, "The mean number of instances in a video", "instances", POSITIVE, decimals=1),
    *(
        Metric(name, LOWER, f"An estimator's mean absolute error in {name}", "share of the range", (0.0, 1.0))
        for name in _ESTIMATED
    ),
)


def all_metrics() -> dict[str, Metric]:
    """Return the built-in metrics and the extensions', by name."""
    return with_extensions(Metric, BUILT_IN)


def find_metric(column: str) -> Metric | None:
    """Return the metric behind a column: the longest declared name that it starts with, as a whole word."""
    metrics = all_metrics()
    name = re.sub(r"^AR\d+", "AR", column)
    while name and name not in metrics:
        name = re.sub(r"[ _]?[^ _]*$", "", name, count=1)
    return metrics.get(name)


def metric_of(column: str) -> Metric:
    """Return the metric behind a column, or raise InputError if none is declared."""
    metric = find_metric(column)
    if metric is None:
        raise unknown("metric", column, all_metrics())
    return metric


def frame_scorers(metrics: Iterable[Metric]) -> dict[str, FrameFunction | FrameNetwork]:
    """Return, by name, how those of the metrics that compare an output frame with its reference are computed."""
    kinds = (FrameFunction, FrameNetwork)
    return {metric.name: metric.computed_by for metric in metrics if isinstance(metric.computed_by, kinds)}


def flicker_scorers(metrics: Iterable[Metric]) -> dict[str, FrameChange]:
    """Return, by name, how those of the metrics that measure flicker are computed."""
    return {metric.name: metric.computed_by for metric in metrics if isinstance(metric.computed_by, FrameChange)}


def quality_scorers(metrics: Iterable[Metric]) -> dict[str, FrameQuality]:
    """Return, by name, how those of the metrics that need no reference are computed."""
    return {metric.name: metric.computed_by for metric in metrics if isinstance(metric.computed_by, FrameQuality)}


def feature_distances(metrics: Iterable[Metric]) -> dict[str, FeatureDistance]:
    """Return, by name, how those of the metrics that measure realism are computed."""
    return {metric.name: metric.computed_by for metric in metrics if isinstance(metric.computed_by, FeatureDistance)}


def frame_metrics() -> list[str]:
    """Return the names of the usual metrics that compare an output frame with its reference, the extensions' last."""
    scorers = frame_scorers(all_metrics().values())
    return [name for name, scorer in scorers.items() if isinstance(scorer, FrameFunction) or scorer.by_default]


def realism_metrics() -> list[str]:
    """Return the names of the metrics that compare synthetic footage with real, the extensions' last."""
    return list(feature_distances(all_metrics().values()))


def spelling(name: str) -> str:
    """Return a metric's name as `--metrics` lists it: in lower case, with underscores for hyphens."""
    return name.lower().replace("-", "_")


def choose_metrics(requested: Sequence[str] | None, choices: Sequence[str]) -> list[str]:
    """Return the declared names of the requested metrics, each once, or all the choices if `requested` is None."""
    if requested is None:
        return list(choices)
    if isinstance(requested, str):
        requested = [requested]
    by_spelling = {spelling(name): name for name in choices}
    for name in requested:
        if spelling(name) not in by_spelling:
            raise unknown("metric", name.lower(), by_spelling)
    return list(dict.fromkeys(by_spelling[spelling(name)] for name in requested))
