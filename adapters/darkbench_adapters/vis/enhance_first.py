"""Enhance, then segment: the usual rival to training in the dark."""

from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any, ClassVar

from msgspec import Struct

from darkbench_adapters.enhancement.windows import enhanced_frames
from darkbench_adapters.protocols import Enhancer, Frame, FramesFrom, Segmenter, Track

if TYPE_CHECKING:
    from torch.nn import Module


class EnhanceFirst(Struct, frozen=True):
    """A segmenter that sees the output of a low-light enhancer in place of the dark frames."""

    kind: ClassVar[str] = "enhance-then-segment"
    version: ClassVar[int] = 1
    enhancer: Enhancer
    segmenter: Segmenter

    @property
    def is_third_party(self) -> bool:
        """Return whether the segmenter must run in float32 and in its original memory layout."""
        return getattr(self.segmenter, "is_third_party", False)

    def build(self, classes: int) -> Module:
        """Return a ModuleDict of the `enhancer` and the `segmenter`."""
        from torch import nn

        return nn.ModuleDict({"enhancer": self.enhancer.build(0), "segmenter": self.segmenter.build(classes)})

    def predict(self, module: Any, frames: FramesFrom, size: tuple[int, int], keep: int) -> list[Track]:
        """Return the segmenter's tracks of the enhanced video."""

        def enhanced_from(start: int) -> Iterator[Frame]:
            # Earlier frames are read too, so that the first window is the one that a pass from frame 0 would see.
            context_frames = min(start, self.enhancer.window)
            enhanced = enhanced_frames(self.enhancer, module["enhancer"], frames(start - context_frames))
            return islice(enhanced, context_frames, None)

        return self.segmenter.predict(module["segmenter"], enhanced_from, size, keep)
