"""SDSD-Net as an enhancer, with its recipes."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from msgspec import Struct

from darkbench_adapters.method import RecipeOptions
from darkbench_adapters.phases import Phase
from darkbench_adapters.protocols import Clip, Enhancer, EnhanceSample, Frame, Recipe, Step
from darkbench_adapters.sizes import ModelSize
from darkbench_adapters.tensors import to_frame, to_images

if TYPE_CHECKING:
    from torch import Tensor
    from torch.nn import Module


class Sdsd(Struct, frozen=True):
    """SDSD-Net (Wang et al., 2021). The defaults are the published sizes."""

    kind: ClassVar[str] = "sdsd-net"
    version: ClassVar[int] = 4
    window: ClassVar[int] = 5
    pretrained: ClassVar[str | None] = None
    width: int = 64
    groups: int = 8
    feature_blocks: int = 5
    head_blocks: int = 10
    head_width: int = 64
    gentle_start: bool = False
    gain: float = 1.0
    shortcut: bool = False

    def build(self, classes: int) -> Module:
        """Return the network, with random weights."""
        from darkbench_reference.sdsd.network import SdsdNet

        return SdsdNet(
            self.width, self.groups, self.feature_blocks, self.head_blocks, self.head_width, self.gain, self.shortcut
        )

    def initialise(self, module: Any) -> None:
        """Start the network as a plain gain, if `gentle_start` says so."""
        if self.gentle_start:
            module.init_for_short_schedule()

    def import_weights(self, module: Module, file: Path, *, whole: bool) -> None:
        """Load the authors' checkpoint."""
        from darkbench_adapters.weights import checkpoints

        checkpoints.load_strictly(module, checkpoints.read(file), file)

    def outline(self, sample: EnhanceSample) -> None:
        """Return nothing: the losses are sums, so the parts of a batch add up without knowing of each other."""

    def losses(
        self, module: Any, batch: Sequence[EnhanceSample], progress: float, outlines: Sequence[None] | None = None
    ) -> dict[str, Tensor]:
        """Return the published terms, summed over the pixels of these samples."""
        from darkbench_reference.sdsd.network import losses

        clips = np.stack(np.broadcast_arrays(*(sample.frames for sample in batch)))
        truth = np.stack([sample.truth for sample in batch])
        return losses(module, to_images(clips, module), to_images(truth, module))

    def enhance(self, module: Any, frames: Clip) -> Frame:
        """Return the enhanced centre frame of a window."""
        from darkbench_reference.sdsd.network import enhance

        return to_frame(enhance(module, to_images(frames[None], module))[0])


_COMMON: dict[str, Any] = {"betas": (0.9, 0.99), "frames": Sdsd.window}
_NARROW: dict[str, Any] = {"gentle_start": True, "gain": 4.0, "shortcut": True}
# No schedule copies the authors' 50,000 steps in which only the fusion learns.
_STEPS = {
    ModelSize.MINIMAL: Step(Sdsd(8, 2, 1, 1, 4, **_NARROW), Phase("enhancer", 8, 2, 1e-3, crop=32, **_COMMON)),
    ModelSize.NARROW: Step(
        Sdsd(16, 2, 1, 1, 24, **_NARROW),
        Phase("enhancer", 500, 8, 4e-3, crop=48, warmup=0.05, cosine_periods=(1.0,), clip_norm=1.0, **_COMMON),
    ),
    ModelSize.PUBLISHED: Step(
        Sdsd(), Phase("enhancer", 120_000, 32, 4e-4, cosine_periods=(50 / 120, 100 / 120), **_COMMON)
    ),
}


def recipe(options: RecipeOptions) -> Recipe[Enhancer]:
    """Return SDSD-Net's recipe."""
    return Recipe((_STEPS[options.size],))
