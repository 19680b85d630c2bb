"""SDSD-Net as an enhancer, with its recipes."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from msgspec import Struct

from darkbench_adapters.errors import InputError
from darkbench_adapters.method import RecipeOptions
from darkbench_adapters.phases import Phase
from darkbench_adapters.protocols import Clip, Enhancer, EnhanceSample, Frame, MeteredSample, Recipe, Step
from darkbench_adapters.sizes import ModelSize
from darkbench_adapters.tensors import to_float_tensor, to_frame, to_images

if TYPE_CHECKING:
    from torch import Tensor
    from torch.nn import Module


def _stacked(batch: Sequence[EnhanceSample | MeteredSample], module: Module) -> tuple[Tensor, Tensor]:
    """Return the samples' clips, (B, frames, 3, H, W), and their bright centre frames, (B, 3, H, W)."""
    clips = np.stack(np.broadcast_arrays(*(sample.frames for sample in batch)))
    return to_images(clips, module), to_images(np.stack([sample.truth for sample in batch]), module)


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

        return losses(module, *_stacked(batch, module))

    def enhance(self, module: Any, frames: Clip) -> Frame:
        """Return the enhanced centre frame of a window."""
        from darkbench_reference.sdsd.network import enhance

        return to_frame(enhance(module, to_images(frames[None], module))[0])


class NarrowSdsd(Struct, frozen=True):
    """Our SDSD-Net for short schedules, which has one tone curve in place of the illumination head."""

    kind: ClassVar[str] = "narrow-sdsd-net"
    version: ClassVar[int] = 1
    window: ClassVar[int] = Sdsd.window
    pretrained: ClassVar[str | None] = None
    meters_frames: ClassVar[bool] = True
    width: int
    groups: int
    head_width: int

    def build(self, classes: int) -> Module:
        """Return the network as it starts: a blur and a fixed curve."""
        from darkbench_reference.sdsd.narrow import NarrowSdsdNet

        return NarrowSdsdNet(self.width, self.groups, self.head_width)

    def initialise(self, module: Module) -> None:
        """Keep the weights that it was built with."""

    def import_weights(self, module: Module, file: Path, *, whole: bool) -> None:
        """Raise InputError, since the authors' checkpoints are for the published network."""
        raise InputError(f"{file}: the narrow SDSD-Net has no importer.")

    def outline(self, sample: MeteredSample) -> None:
        """Return nothing: the losses are sums, so the parts of a batch add up without knowing of each other."""

    def losses(
        self, module: Any, batch: Sequence[MeteredSample], progress: float, outlines: Sequence[None] | None = None
    ) -> dict[str, Tensor]:
        """Return the errors of the denoised frames and of the results, summed over the pixels of these samples."""
        from darkbench_reference.sdsd.narrow import losses

        levels = to_float_tensor(np.array([sample.level / 255 for sample in batch]), module)
        clips, truth = _stacked(batch, module)
        return losses(module, clips, levels, truth)

    def enhance(self, module: Any, frames: Clip) -> Frame:
        """Return the enhanced centre frame of a window."""
        from darkbench_reference.sdsd.narrow import enhance

        return to_frame(enhance(module, to_images(frames[None], module))[0])


_COMMON: dict[str, Any] = {"betas": (0.9, 0.99), "frames": Sdsd.window}
# No schedule copies the authors' 50,000 steps in which only the fusion learns.
_STEPS: dict[ModelSize, Step[Any]] = {
    ModelSize.MINIMAL: Step(
        Sdsd(8, 2, 1, 1, 4, gentle_start=True, gain=4.0, shortcut=True),
        Phase("enhancer", 8, 2, 1e-3, crop=32, **_COMMON),
    ),
    ModelSize.NARROW: Step(
        NarrowSdsd(16, 2, 24),
        Phase("enhancer", 500, 12, 2e-3, crop=48, warmup=0.05, cosine_periods=(1.0,), clip_norm=1.0, **_COMMON),
    ),
    ModelSize.PUBLISHED: Step(
        Sdsd(), Phase("enhancer", 120_000, 32, 4e-4, cosine_periods=(50 / 120, 100 / 120), **_COMMON)
    ),
}


def recipe(options: RecipeOptions) -> Recipe[Enhancer]:
    """Return SDSD-Net's recipe."""
    return Recipe((_STEPS[options.size],))
