"""A gain, a gamma curve and CLAHE as enhancers. Their settings are the customary ones, and fit no data set."""

from typing import TYPE_CHECKING, Any, ClassVar

from msgspec import Struct

from darkbench_adapters.method import RecipeOptions
from darkbench_adapters.protocols import Clip, Frame, Recipe
from darkbench_reference.enhancers import plain

if TYPE_CHECKING:
    from torch.nn import Module


class _WithoutNetwork(Struct, frozen=True):
    version: ClassVar[int] = 1
    window: ClassVar[int] = 1

    def build(self, classes: int) -> Module:
        """Return an empty module."""
        from torch import nn

        return nn.Module()


class Gain(_WithoutNetwork, frozen=True):
    """One gain for each frame."""

    kind: ClassVar[str] = "gain"
    target_mean: float = 118  # 18% grey in sRGB, which a camera's meter aims at

    def enhance(self, module: Module, frames: Clip) -> Frame:
        """Return the window's one frame, brought to the target mean."""
        return plain.gained(frames[0], self.target_mean)


class Gamma(_WithoutNetwork, frozen=True):
    """One fixed gamma curve."""

    kind: ClassVar[str] = "gamma"
    gamma: float = 2.2

    def enhance(self, module: Module, frames: Clip) -> Frame:
        """Return the window's one frame after the curve."""
        return plain.gamma_corrected(frames[0], self.gamma)


class Clahe(_WithoutNetwork, frozen=True):
    """Contrast-limited adaptive histogram equalisation."""

    kind: ClassVar[str] = "clahe"
    clip_limit: float = 2.0
    tiles: int = 8  # along each side

    def enhance(self, module: Module, frames: Clip) -> Frame:
        """Return the window's one frame with its lightness equalised."""
        return plain.clahe(frames[0], self.clip_limit, self.tiles)


def recipe(name: str, options: RecipeOptions) -> Recipe[Any]:
    """Return the plain enhancer of that name."""
    adapters = {adapter.kind: adapter for adapter in (Gain(), Gamma(), Clahe())}
    return Recipe(ready=adapters[name])
