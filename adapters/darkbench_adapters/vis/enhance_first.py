"""Enhance, then segment: the usual rival to training in the dark."""

from itertools import islice
from typing import TYPE_CHECKING, Any, ClassVar

from msgspec import Struct

from darkbench_adapters.enhancement.windows import enhanced_frames
from darkbench_adapters.protocols import Enhancer, FramesFrom, Segmenter, Track

if TYPE_CHECKING:
    from torch.nn import Module


class EnhanceFirst(Struct, frozen=True):
    kind: ClassVar[str] = "enhance-then-segment"
    version: ClassVar[int] = 1
    enhancer: Enhancer
    segmenter: Segmenter

    @property
    def as_written(self) -> bool:
        return getattr(self.segmenter, "as_written", False)

    def build(self, classes: int) -> Module:
        from torch import nn

        return nn.ModuleDict({"enhancer": self.enhancer.build(0), "segmenter": self.segmenter.build(classes)})

    def predict(self, module: Any, frames: FramesFrom, size: tuple[int, int], keep: int) -> list[Track]:
        def enhanced(start: int) -> Any:
            # Earlier frames are read too, so that the first window is the one that a whole pass would see.
            lead = min(start, self.enhancer.window)
            return islice(enhanced_frames(self.enhancer, module["enhancer"], frames(start - lead)), lead, None)

        return self.segmenter.predict(module["segmenter"], enhanced, size, keep)
