"""The plain rivals: a model on automatically brightened input, and blur and gamma in place of an enhancer.

Each builds a ModuleDict whose `target` holds the mean to brighten to. That mean is measured on the bright training
data, so it is loaded as weights are.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from msgspec import Struct

from darkbench_adapters.protocols import Boxes, Clip, Frame, FramesFrom, Track
from darkbench_reference import brightening

if TYPE_CHECKING:
    from torch.nn import Module


class TargetMean(Struct, frozen=True):
    """The mean level of bright training frames, as a module with one number."""

    kind: ClassVar[str] = "target-mean"
    version: ClassVar[int] = 1

    def build(self, classes: int) -> Module:
        """Return a module whose buffer `mean` is still to be loaded."""
        import torch

        module = torch.nn.Module()
        module.register_buffer("mean", torch.zeros(1))
        return module

    def measure(self, frames: Iterable[Frame], file: Path) -> float:
        """Write the frames' mean level to a file as the module's weights, and return it."""
        from safetensors.numpy import save

        mean = brightening.mean_level(frames)
        file.write_bytes(save({"mean": np.array([mean], np.float32)}))
        return mean


def _target_mean(module: Any) -> float:
    return float(module["target"].mean)


class Brightened(Struct, frozen=True):
    """A segmenter or a detector that sees its input after one automatic gain."""

    kind: ClassVar[str] = "brightened"
    version: ClassVar[int] = 1
    model: Any  # a Segmenter or a Detector

    @property
    def is_third_party(self) -> bool:
        """Return whether the model must run in float32 and in its original memory layout."""
        return getattr(self.model, "is_third_party", False)

    @property
    def allows_mixed_precision(self) -> bool:
        """Return whether such a model may run in mixed precision all the same."""
        return getattr(self.model, "allows_mixed_precision", False)

    def build(self, classes: int) -> Module:
        """Return a ModuleDict of the `target` and the `model`."""
        from torch import nn

        return nn.ModuleDict({"target": TargetMean().build(0), "model": self.model.build(classes)})

    def predict(self, module: Any, frames: FramesFrom, size: tuple[int, int], keep: int) -> list[Track]:
        """Return the segmenter's tracks. The video is streamed once more beforehand, to find its one gain."""
        gain = brightening.automatic_gain(frames(0), _target_mean(module))

        def brightened_from(start: int) -> Iterator[Frame]:
            return (brightening.amplified(frame, gain) for frame in frames(start))

        tracks: list[Track] = self.model.predict(module["model"], brightened_from, size, keep)
        return tracks

    def detect(self, module: Any, frame: Frame) -> Boxes:
        """Return the detector's objects in one image, which has a gain of its own."""
        gain = brightening.automatic_gain([frame], _target_mean(module))
        boxes: Boxes = self.model.detect(module["model"], brightening.amplified(frame, gain))
        return boxes


class BlurAndGamma(Struct, frozen=True):
    """An enhancer with no network: a blur of one pixel, and a gamma curve for each frame."""

    kind: ClassVar[str] = "blur-and-gamma"
    version: ClassVar[int] = 1
    window: ClassVar[int] = 1

    def build(self, classes: int) -> Module:
        """Return a ModuleDict of the `target` alone."""
        from torch import nn

        return nn.ModuleDict({"target": TargetMean().build(0)})

    def enhance(self, module: Any, frames: Clip) -> Frame:
        """Return the window's one frame, blurred and brought to the target mean."""
        return brightening.blur_and_gamma(frames[0], _target_mean(module))
