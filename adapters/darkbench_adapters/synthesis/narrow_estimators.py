"""The estimators for short schedules, which read a frame's plain statistics in place of its pixels."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from darkbench_adapters.errors import InputError
from darkbench_adapters.protocols import Clip, Frame
from darkbench_adapters.synthesis.estimators import (
    WINDOW,
    DenEstimator,
    Labels,
    VdpEstimator,
    VdpSample,
    darkened_by_labels,
    darkened_by_noise_labels,
    spread_patches,
)
from darkbench_adapters.tensors import to_float_tensor
from darkbench_reference.synth import elvis, lin

if TYPE_CHECKING:
    from torch import Tensor
    from torch.nn import Module

type Statistics = NDArray[np.float32]

PATCH = 256  # the largest side that statistics are taken over
_SMALLEST_TRAINING_SIDE = 96
_STILL_SHARE = 0.15  # of the training clips: a photograph is read as five copies of itself
# Real footage has far less noise and blur than a uniform label gives, so half of the samples lean that way.
_MILD_SHARE = 0.5
# In the dark a camera's tone curve is nearly straight, so highlights stand out further from the mean than by day.
_HARSH_SHARE = 0.5
_HARSHEST_POWER = 2.5


def _statistics(frames: Clip) -> Statistics:
    """Return the statistics of each frame, (frames, COUNT). They are computed on the CPU, where the pixels are."""
    import torch

    from darkbench_reference.frame_statistics import frame_statistics

    return frame_statistics(torch.tensor(frames).movedim(-1, 1) / 255).numpy()


def _patch_statistics(dark: Clip) -> Statistics:
    """Return the statistics of each patch of a clip, (patches, frames, COUNT)."""
    from darkbench_reference.frame_statistics import LEAST_SIDE

    return np.stack([_statistics(patch) for patch in spread_patches(dark, PATCH, LEAST_SIDE)])


def _of_any_size(clean: Clip, rng: np.random.Generator) -> Clip:
    """Return the crop as it is, or cut smaller, or shrunk, which makes it as sharp as a photograph."""
    if rng.random() < 0.5:
        factor = rng.uniform(_SMALLEST_TRAINING_SIDE / PATCH, 0.8)
        shrunk = [cv2.resize(frame, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA) for frame in clean]
        clean = np.array(shrunk, np.uint8)
    height, width = rng.integers(_SMALLEST_TRAINING_SIDE, PATCH + 1, 2)
    return clean if rng.random() < 0.5 else clean[:, :height, :width]


def _with_harsher_contrast(clean: Clip, rng: np.random.Generator) -> tuple[Clip, float]:
    """Return the crop raised to a random power, and the stops that bring its mean level back."""
    curve = 255 * np.linspace(0, 1, 256) ** rng.uniform(1, _HARSHEST_POWER)
    harsh = np.array([cv2.LUT(frame, curve.round().astype(np.uint8)) for frame in clean], np.uint8)
    return harsh, math.log2((clean[0].mean() + 1) / (harsh[0].mean() + 1))


class NarrowVdpNet(VdpEstimator, frozen=True):
    """VDP-Net's fusion, heads and loss, with each frame's statistics in place of the ResNet's features."""

    kind: ClassVar[str] = "narrow-vdp-net"
    version: ClassVar[int] = 2
    pretrained: ClassVar[str | None] = None
    width: int

    def build(self, classes: int) -> Module:
        """Return the network, with random weights."""
        from darkbench_reference import vdpnet

        return vdpnet.NarrowVdpNet(self.width, fusion=self.fusion)

    def initialise(self, module: Module) -> None:
        """Keep the random weights."""

    def import_weights(self, module: Module, file: Path, *, whole: bool) -> None:
        """Raise InputError, since the authors' checkpoint is for their own network."""
        raise InputError(f"{file}: the narrow VDP-Net has no importer. Use --weights vdpnet=FILE.")

    def sample(self, clean: Clip, rng: np.random.Generator) -> VdpSample:
        """Darken a clean crop at random, and return its frames' statistics with its labels."""
        frames = 1 if rng.random() < _STILL_SHARE else WINDOW
        clip_labels, frame_labels = elvis.random_labels(rng, frames)
        if rng.random() < _MILD_SHARE:
            clip_labels[1:5] **= 3  # the four kinds of noise
            frame_labels[:, :2] **= 2  # the blur's two widths
        crop = _of_any_size(clean[:frames], rng)
        applied_labels = clip_labels.copy()
        if rng.random() < _HARSH_SHARE:
            crop, stops = _with_harsher_contrast(crop, rng)
            applied_labels[0] += stops / elvis.DARKEST_EXPOSURE  # so the label still tells how far the mean has fallen
        dark = darkened_by_labels(crop, applied_labels, frame_labels, rng).dark
        copies = WINDOW // frames
        return VdpSample(_statistics(dark).repeat(copies, 0), clip_labels, frame_labels.repeat(copies, 0))

    def _as_input(self, dark: NDArray[Any], module: Module) -> Tensor:
        return to_float_tensor(dark, module)

    def _patch_inputs(self, window: Clip) -> Statistics:
        return _patch_statistics(window)


class _NarrowDenSample(NamedTuple):
    statistics: Statistics
    labels: Labels


class NarrowDen(DenEstimator, frozen=True):
    """Lin's eight labels from a frame's statistics."""

    kind: ClassVar[str] = "narrow-lin-estimator"
    version: ClassVar[int] = 1
    width: int

    def build(self, classes: int) -> Module:
        """Return the network, with random weights."""
        from darkbench_reference import den

        return den.NarrowDen(self.width)

    def sample(self, clean: Clip, rng: np.random.Generator) -> _NarrowDenSample:
        """Darken a clean crop at random, and return its statistics with its labels."""
        labels = rng.random(len(lin.NOISE_MAXIMA))
        if rng.random() < _MILD_SHARE:
            labels **= 3
        dark, _ = darkened_by_noise_labels(_of_any_size(clean, rng), labels, rng)
        return _NarrowDenSample(_statistics(dark)[0], labels)

    def losses(self, module: Module, batch: Sequence[_NarrowDenSample], progress: float) -> dict[str, Tensor]:
        """Return the labels' mean absolute error."""
        statistics, labels = (to_float_tensor(np.stack(column), module) for column in zip(*batch, strict=True))
        return {"labels": (module(statistics) - labels).abs().mean()}

    def _patch_labels(self, module: Module, frame: Frame) -> Tensor:
        labels: Tensor = module(to_float_tensor(_patch_statistics(frame[None])[:, 0], module))
        return labels
