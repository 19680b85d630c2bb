"""Writing a module's weights, for the cache and for saved models alike."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch.nn import Module

WEIGHTS = "model.safetensors"


def write_weights(module: Module, folder: Path) -> None:
    """Write the module's state into the folder, as WEIGHTS."""
    from safetensors.torch import save

    tensors = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in module.state_dict().items()}
    # One key only: several are written in any order, and equal weights should have equal hashes.
    (folder / WEIGHTS).write_bytes(save(tensors, metadata={"darkbench_format": "1"}))
