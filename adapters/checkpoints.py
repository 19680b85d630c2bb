"""Reading other people's checkpoints without running code from them, and loading them strictly."""

import codecs
import pickle
import re
from collections import OrderedDict
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from adapters.errors import InputError

Tensors = dict[str, Tensor]

_CONTAINERS = ("model", "model_state_dict", "state_dict")


class _Dtype:
    """Stands in for NumPy's, which must never be handed state from a file."""

    def __init__(self, code: str, *_: Any) -> None:
        if not re.fullmatch(r"[fiub]\d", code):
            raise pickle.UnpicklingError(f"an array of type {code!r}")
        self.code = code

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.code = (">" if state[1] == ">" else "<") + self.code


class _Array:
    def __init__(self, *_: Any) -> None:
        self.tensor: Tensor | None = None

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, dtype, fortran, content = state
        values = np.frombuffer(content.encode("latin1") if isinstance(content, str) else content, dtype.code)
        self.tensor = torch.tensor(
            values.reshape(shape, order="F" if fortran else "C").astype(values.dtype.newbyteorder("="))
        )


def _from_buffer(content: bytes, dtype: _Dtype, shape: tuple[int, ...], order: str) -> _Array:
    array = _Array()
    array.__setstate__((1, shape, dtype, order == "F", content))
    return array


class _ArraysOnly(pickle.Unpickler):
    """For detectron2's .pkl files, which are dictionaries of NumPy arrays."""

    def find_class(self, module: str, name: str) -> Any:
        allowed = {
            "numpy": {"_reconstruct": _Array, "ndarray": _Array, "dtype": _Dtype, "_frombuffer": _from_buffer},
            "collections": {"OrderedDict": OrderedDict},
            "_codecs": {"encode": lambda text, _: codecs.encode(text, "latin1")},
        }
        found: Any = allowed.get(module.partition(".")[0], {})
        if name not in found:
            raise pickle.UnpicklingError(f"it refers to {module}.{name}")
        return found[name]


def read(file: Path) -> Tensors:
    """The tensors of a .pth, .pkl or .safetensors file, out of whatever dictionary wraps them."""
    try:
        if file.suffix.lower() == ".safetensors":
            stored: Any = load_file(file)
        elif file.suffix.lower() == ".pkl":
            with file.open("rb") as opened:
                stored = _ArraysOnly(opened, encoding="latin1").load()
        else:
            stored = torch.load(file, map_location="cpu", weights_only=True)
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
    tensors: dict[str, Any] = {
        str(key).removeprefix("module."): value.tensor if isinstance(value, _Array) else value for key, value in items
    }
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
