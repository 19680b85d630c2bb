"""Reading other people's checkpoints without running code from them, and loading them strictly."""

import pickle
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from safetensors.torch import load_file
from torch import Tensor, nn

from darkbench_adapters.errors import InputError
from darkbench_adapters.weights.unpickling import as_tensor, unpickle

Tensors = dict[str, Tensor]

_CONTAINERS = ("model", "model_state_dict", "state_dict")  # the keys under which training scripts save the weights
_BATCH_COUNTER = "num_batches_tracked"  # a batch norm's counter, which a checkpoint may have or lack
_EXAMPLES = 4  # tensors named in a message, for each kind of fault


def _load_object(file: Path) -> Any:
    try:
        return load_file(file) if file.suffix.lower() == ".safetensors" else unpickle(file)
    except pickle.UnpicklingError as error:
        refused = re.search(r"it refers to \S+|GLOBAL \S+", str(error))
        cause = "it is damaged"
        if refused:
            cause = f"it holds more than tensors ({refused[0]}), and loading it could run code"
        raise InputError(f"{file}: not loaded: {cause}.") from None
    except Exception as error:  # a damaged file can fail in any of the readers' ways
        raise InputError(f"{file}: not a readable checkpoint ({type(error).__name__}).") from None


def _state_dict(stored: Any) -> Mapping[Any, Any]:
    """Return the dictionary of weights within what a file holds, or an empty one if it holds no dictionary."""
    if not isinstance(stored, Mapping):
        return {}
    for key in _CONTAINERS:
        inner = stored.get(key)
        if isinstance(inner, Mapping):
            return inner
    return stored


def read(file: Path) -> Tensors:
    """Return the tensors of a .pth, .pkl or .safetensors file, out of whatever dictionary wraps them."""
    stored = _state_dict(_load_object(file))
    tensors = {str(key).removeprefix("module."): as_tensor(value) for key, value in stored.items()}
    if not tensors or not all(isinstance(value, Tensor) for value in tensors.values()):
        raise InputError(f"{file}: expected a dictionary of tensors, alone or under one of {', '.join(_CONTAINERS)}.")
    return tensors


def _describe(fault: str, keys: list[str]) -> str:
    examples = keys if len(keys) <= _EXAMPLES else [*keys[:_EXAMPLES], "..."]
    return f"{len(keys)} {fault} ({'; '.join(examples)})"


def load_strictly(module: nn.Module, tensors: Tensors, source: Path | str, new: Collection[str] = ()) -> None:
    """Load the tensors into the module, or raise InputError if any is missing, left over, misshapen or not finite.

    Only the keys in `new` may be absent. They keep the values that they have.
    """
    state = module.state_dict()
    faults = {
        "missing": [key for key in state if key not in tensors and key not in new and not key.endswith(_BATCH_COUNTER)],
        "left over": [key for key in tensors if key not in state and not key.endswith(_BATCH_COUNTER)],
        "of the wrong shape": [
            f"{key} is {tuple(value.shape)}, not {tuple(state[key].shape)}"
            for key, value in tensors.items()
            if key in state and value.shape != state[key].shape
        ],
        "not finite": [key for key, value in tensors.items() if not value.isfinite().all()],
    }
    descriptions = [_describe(fault, keys) for fault, keys in faults.items() if keys]
    if descriptions:
        raise InputError(f"{source} does not fit this model. Tensors: {', '.join(descriptions)}.")
    module.load_state_dict({key: tensors.get(key, value) for key, value in state.items()})


def import_vdpnet(module: nn.Module, file: Path) -> None:
    """Load the authors' VDP-Net checkpoint, without the layer `stem2d`, which their network never uses."""
    tensors = {key: value for key, value in read(file).items() if not key.startswith("stem2d.")}
    load_strictly(module, tensors, file)
