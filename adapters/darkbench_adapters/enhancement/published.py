"""SCI, Zero-DCE, Zero-DCE++ and RUAS as enhancers. They run with their authors' weights, and are not trained here."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from msgspec import Struct

from darkbench_adapters.method import RecipeOptions
from darkbench_adapters.protocols import Clip, Frame, Recipe
from darkbench_adapters.tensors import to_frame, to_images
from darkbench_adapters.weights import releases

if TYPE_CHECKING:
    from torch.nn import Module

_WITHOUT_DENOISER = ("ruas-fivek", "ruas-darkface")  # as their authors run them
_UNUSED_KEYS = ("calibrate.", "enhance.blocks.")  # in SCI's files: a part for training, and one block's second name


class PublishedEnhancer(Struct, frozen=True):
    """The network of one of `releases.RELEASES`."""

    kind: ClassVar[str] = "published-enhancer"
    version: ClassVar[int] = 1
    window: ClassVar[int] = 1
    release: str

    def build(self, classes: int) -> Module:
        """Return the network, with random weights."""
        from darkbench_reference.enhancers import ruas, sci, zero_dce

        networks: dict[releases.Source, Callable[[], Module]] = {
            releases.SCI: sci.Sci,
            releases.ZERO_DCE: zero_dce.ZeroDce,
            releases.ZERO_DCE_PLUS_PLUS: zero_dce.ZeroDcePlusPlus,
            releases.RUAS: partial(ruas.Ruas, denoises=self.release not in _WITHOUT_DENOISER),
        }
        return networks[releases.RELEASES[self.release].source]()

    def import_weights(self, module: Module, file: Path, *, whole: bool) -> None:
        """Load a checkpoint with the authors' keys."""
        from darkbench_adapters.weights import checkpoints

        tensors = {key: value for key, value in checkpoints.read(file).items() if not key.startswith(_UNUSED_KEYS)}
        checkpoints.load_strictly(module, tensors, file)

    def enhance(self, module: Any, frames: Clip) -> Frame:
        """Return the window's one frame, enhanced in float32 whatever the precision of a model behind it."""
        import torch

        images = to_images(frames[:1], module)
        with torch.autocast(images.device.type, enabled=False):
            return to_frame(module(images)[0])


def recipe(release: str, options: RecipeOptions) -> Recipe[PublishedEnhancer]:
    """Return the enhancer, which is the same at every scale. The harness gives it its weights."""
    return Recipe(ready=PublishedEnhancer(release))
