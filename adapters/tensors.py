"""Arrays to tensors, on the device of the module that will read them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from adapters.protocols import Clip

if TYPE_CHECKING:
    from torch import Tensor
    from torch.nn import Module


def floats(array: NDArray[Any], module: Module) -> Tensor:
    import torch

    return torch.tensor(array, device=next(module.parameters()).device).float()


def unit_images(pixels: Clip, module: Module) -> Tensor:
    """(..., H, W, 3) levels as (..., 3, H, W) in [0, 1], still channels-last in memory."""
    return floats(pixels, module).div_(255).movedim(-1, -3)
