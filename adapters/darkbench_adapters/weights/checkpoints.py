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

_CONTAINERS = ("model", "model_state_dict", "state_dict")


def read(file: Path) -> Tensors:
    """The tensors of a .pth, .pkl or .safetensors file, out of whatever dictionary wraps them."""
    try:
        stored = load_file(file) if file.suffix.lower() == ".safetensors" else unpickle(file)
    except pickle.UnpicklingError as error:
        detail = re.search(r"it refers to \S+|GLOBAL \S+", str(error))
        cause = (
            f"it holds more than tensors ({detail[0]}), and loading it could run code" if detail else "it is damaged"
        )
        raise InputError(f"{file}: not loaded: {cause}.") from None
    except Exception as error:  # a damaged file can fail in any of the readers' ways
        raise InputError(f"{file}: not a readable checkpoint ({type(error).__name__}).") from None
    if isinstance(stored, Mapping):
        stored = next((stored[key] for key in _CONTAINERS if isinstance(stored.get(key), Mapping)), stored)
    items = stored.items() if isinstance(stored, Mapping) else ()
    tensors: dict[str, Any] = {str(key).removeprefix("module."): as_tensor(value) for key, value in items}
    if not tensors or not all(isinstance(value, Tensor) for value in tensors.values()):
        raise InputError(f"{file}: expected a dictionary of tensors, alone or under one of {', '.join(_CONTAINERS)}.")
    return tensors


def load_strictly(module: nn.Module, tensors: Tensors, source: Path | str, new: Collection[str] = ()) -> None:
    """Every tensor must find its place and fit it. Only the keys in `new` may be absent."""
    own = module.state_dict()
    faults = {
        "missing": [
            key for key in own if key not in tensors and key not in new and not key.endswith("num_batches_tracked")
        ],
        "left over": [key for key in tensors if key not in own and not key.endswith("num_batches_tracked")],
        "of the wrong shape": [
            f"{key} is {tuple(value.shape)}, not {tuple(own[key].shape)}"
            for key, value in tensors.items()
            if key in own and value.shape != own[key].shape
        ],
        "not finite": [key for key, value in tensors.items() if not value.isfinite().all()],
    }
    if found := [
        f"{len(keys)} {kind} ({'; '.join(keys[:4])}{'; ...' * (len(keys) > 4)})"
        for kind, keys in faults.items()
        if keys
    ]:
        raise InputError(f"{source} does not fit this model. Tensors: {', '.join(found)}.")
    module.load_state_dict({key: tensors.get(key, value) for key, value in own.items()})


def import_vdpnet(module: nn.Module, file: Path) -> None:
    load_strictly(module, {key: value for key, value in read(file).items() if not key.startswith("stem2d.")}, file)
