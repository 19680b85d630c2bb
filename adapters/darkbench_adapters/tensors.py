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
    """Return whether PyTorch sees a CUDA GPU."""
    import torch

    return torch.cuda.is_available()


def best_device(name: str | None) -> torch.device:
    """Return the named device, once checked. With no name, return the GPU if there is one, or else the CPU."""
    import torch

    check_device(name)
    return torch.device(name or ("cuda" if has_gpu() else "cpu"))


def to_float_tensor(array: NDArray[Any], module: Module) -> Tensor:
    """Return a copy of the array as a float32 tensor on the module's device."""
    import torch

    return torch.tensor(array, device=next(module.parameters()).device).float()


def to_images(pixels: Clip, module: Module) -> Tensor:
    """Convert uint8 pixels, (..., H, W, 3), to (..., 3, H, W) in [0, 1], still channels-last in memory."""
    return to_float_tensor(pixels, module).div_(255).movedim(-1, -3)


def to_frame(image: Tensor) -> Frame:
    """Convert an image, (3, H, W) in [0, 1], to a uint8 frame, (H, W, 3), by clipping and rounding."""
    return (255 * image.clamp(0, 1)).round().byte().permute(1, 2, 0).contiguous().cpu().numpy()
