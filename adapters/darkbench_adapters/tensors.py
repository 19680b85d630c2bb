"""Devices, and arrays as tensors on the device of the module that will read them."""

from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from darkbench_adapters.errors import InputError
from darkbench_adapters.gpus import MPS_REFUSAL, find_gpus
from darkbench_adapters.protocols import Clip, Frame

if TYPE_CHECKING:
    import torch
    from torch import Tensor
    from torch.nn import Module


def check_device(name: str | None) -> None:
    """Raise InputError, with the cause, unless PyTorch can compute on the device of that name."""
    if name is None or name == "cpu":  # nothing to check, so PyTorch need not be imported
        return
    if name.lower().startswith("mps"):
        raise InputError(f"{MPS_REFUSAL} Use --device cpu.")
    import torch

    try:
        torch.zeros(1, device=name).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        problem = find_gpus().problem if name.startswith("cuda") else None
        raise InputError(f"The device {name!r} cannot be used. {problem or str(error).splitlines()[0]}") from None


def has_gpu() -> bool:
    import torch

    return torch.cuda.is_available()


def best_device(name: str | None) -> torch.device:
    import torch

    check_device(name)
    return torch.device(name or ("cuda" if has_gpu() else "cpu"))


def floats(array: NDArray[Any], module: Module) -> Tensor:
    import torch

    return torch.tensor(array, device=next(module.parameters()).device).float()


def unit_images(pixels: Clip, module: Module) -> Tensor:
    """(..., H, W, 3) levels as (..., 3, H, W) in [0, 1], still channels-last in memory."""
    return floats(pixels, module).div_(255).movedim(-1, -3)


def levels(image: Tensor) -> Frame:
    """(3, H, W) in [0, 1] as a frame."""
    return (255 * image.clamp(0, 1)).round().byte().permute(1, 2, 0).contiguous().cpu().numpy()
