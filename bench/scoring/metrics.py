"""The metrics: what each column of a table means, and which way is better."""

import math
import re
from typing import Literal, NamedTuple

from bench.runtime.extensions import with_extensions
from darkbench_adapters.errors import unknown
from darkbench_adapters.weights.pretrained import DINOV2_SMALL, FID_INCEPTION, VGG16

type Direction = Literal[-1, 0, 1]

HIGHER: Direction = 1
LOWER: Direction = -1
NEITHER: Direction = 0

PERCENT = (0.0, 100.0)
POSITIVE = (0.0, math.inf)
UNBOUNDED = (-math.inf, math.inf)


class Metric(NamedTuple):
    """One kind of score. A column is its name, perhaps with a qualifier, as in `AP_clean` or `AP on lv`."""

    name: str
    better: Direction
    meaning: str
    unit: str = ""
    bounds: tuple[float, float] = UNBOUNDED
    decimals: int = 3
    weights: tuple[str, ...] = ()  # the pretrained weights that it needs; without them it shows as unavailable


def _percentage(name: str, meaning: str) -> Metric:
    return Metric(name, HIGHER, meaning, "%", PERCENT, decimals=1)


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
    _percentage("AR", "Average recall, given as many predictions in each image or video as the number after it"),
    *(_percentage(f"AR{letter}", f"Average recall of {size} objects") for letter, size in _SIZES.items()),
    # Neither way is better, since a model that finds nothing has no gap.
    *(
        Metric(f"{name}_gap", NEITHER, f"{name} on lit objects less {name} on extreme ones", "%", decimals=1)
        for name in _PRECISIONS
    ),
    Metric("kept", NEITHER, "The share of a model's own clean AP that it keeps", "%", POSITIVE, decimals=1),
    Metric("PSNR", HIGHER, "Peak signal-to-noise ratio against the reference", "dB", POSITIVE, decimals=2),
    Metric("SSIM", HIGHER, "Structural similarity to the reference", bounds=(-1.0, 1.0)),
    Metric("LPIPS", LOWER, "Perceptual distance from the reference, on VGG-16", bounds=POSITIVE, weights=(VGG16,)),
    Metric("KLD", LOWER, "Divergence between real and synthetic pixel levels", "nats", POSITIVE),
    Metric("noise_KLD", LOWER, "Divergence between real and synthetic noise", "nats", POSITIVE),
    Metric("FID", LOWER, "Fréchet distance of Inception features", "", POSITIVE, 1, (FID_INCEPTION,)),
    Metric("KID", LOWER, "Kernel distance of Inception features", "", POSITIVE, 3, (FID_INCEPTION,)),
    Metric("FD_DINOv2", LOWER, "Fréchet distance of DINOv2 features", "", POSITIVE, 1, (DINOV2_SMALL,)),
    Metric("KD_DINOv2", LOWER, "Kernel distance of DINOv2 features", "", POSITIVE, 3, (DINOV2_SMALL,)),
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
