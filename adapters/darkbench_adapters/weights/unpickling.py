"""Reading pickled checkpoints without running code from them.

A pickle names functions to call. Here each name that a checkpoint needs leads to an inert stand-in, and any other name
is refused.
"""

import codecs
import pickle
import re
import struct
from collections import OrderedDict
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import torch
from torch import Tensor

_ZIP_START = b"PK\x03\x04"
_STORAGE_TYPES = {
    "DoubleStorage": torch.float64,
    "FloatStorage": torch.float32,
    "HalfStorage": torch.float16,
    "BFloat16Storage": torch.bfloat16,
    "LongStorage": torch.int64,
    "IntStorage": torch.int32,
    "ShortStorage": torch.int16,
    "CharStorage": torch.int8,
    "ByteStorage": torch.uint8,
    "BoolStorage": torch.bool,
}


class _Dtype:
    """Stands in for NumPy's dtype, which must never be handed state from a file."""

    def __init__(self, code: str, *_: Any) -> None:
        if not re.fullmatch(r"[fiubcUS]\d+", code):
            raise pickle.UnpicklingError(f"it refers to numpy.dtype({code!r})")
        self.code = code

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        byte_order = ">" if state[1] == ">" else "<"
        self.code = byte_order + self.code


class _Array:
    """Stands in for NumPy's ndarray."""

    def __init__(self, *_: Any) -> None:
        self.values = np.empty(0)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, dtype, is_fortran, content = state
        if isinstance(content, str):  # as Python 2 saved it
            content = content.encode("latin1")
        values = np.frombuffer(content, dtype.code)
        values = values.reshape(shape, order="F" if is_fortran else "C")
        self.values = values.astype(values.dtype.newbyteorder("="))


def _array_from_buffer(content: bytes, dtype: _Dtype, shape: tuple[int, ...], order: str) -> _Array:
    array = _Array()
    array.__setstate__((1, shape, dtype, order == "F", content))
    return array


def _scalar(dtype: _Dtype, content: bytes) -> Any:
    return _array_from_buffer(content, dtype, (), "C").values.item()


def _tensor(storage: Tensor, offset: int, shape: tuple[int, ...], strides: tuple[int, ...], *_: Any) -> Tensor:
    # as_strided refuses a view that reaches outside the storage.
    return storage.as_strided(shape, strides, storage.storage_offset() + offset)


def _numpy_stand_ins() -> dict[str, Any]:
    """Return the stand-in for each of NumPy's names that a checkpoint may refer to."""
    stand_ins: dict[str, Any] = {"numpy.ndarray": _Array, "numpy.dtype": _Dtype}
    for package in ("numpy.core", "numpy._core"):  # NumPy 1, and NumPy 2
        stand_ins[f"{package}.multiarray._reconstruct"] = _Array
        stand_ins[f"{package}.multiarray.scalar"] = _scalar
        stand_ins[f"{package}.numeric._frombuffer"] = _array_from_buffer
    return stand_ins


class _Unpickler(pickle.Unpickler):
    """Reads dictionaries of NumPy arrays, as detectron2 saves them, and of tensors, as PyTorch did before 1.6."""

    def __init__(self, file: BinaryIO, max_bytes: int) -> None:
        super().__init__(file, encoding="latin1")
        self.bytes_left = max_bytes
        self.storages: dict[str, Tensor] = {}
        self.stand_ins = {
            **_numpy_stand_ins(),
            **{f"torch.{name}": dtype for name, dtype in _STORAGE_TYPES.items()},
            "torch.Size": tuple,
            "torch._utils._rebuild_tensor": _tensor,
            "torch._utils._rebuild_tensor_v2": _tensor,
            "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
            "collections.OrderedDict": OrderedDict,
            "_codecs.encode": lambda text, _: codecs.encode(text, "latin1"),
        }

    def find_class(self, module: str, name: str) -> Any:
        """Return the stand-in for a name in the pickle, or raise UnpicklingError if there is none."""
        full_name = f"{module}.{name}".replace("torch.cuda.", "torch.")
        if full_name not in self.stand_ins:
            raise pickle.UnpicklingError(f"it refers to {module}.{name}")
        return self.stand_ins[full_name]

    def persistent_load(self, reference: Any) -> Tensor:
        """Return a storage as a flat tensor. Its values follow the pickle, and are filled in later."""
        _, dtype, key, _, length, view = reference
        if key not in self.storages:
            self.bytes_left -= length * dtype.itemsize
            if self.bytes_left < 0:
                raise pickle.UnpicklingError("its tensors are larger than the file")
            self.storages[key] = torch.empty(length, dtype=dtype)
        if view is None:
            return self.storages[key]
        _, view_start, view_length = view[:3]
        return self.storages[key].narrow(0, view_start, view_length)


def _load_unzipped(file: BinaryIO, size: int) -> Any:
    """Read a plain pickle, or PyTorch's old format: three headers, the object, its storages' keys, and their bytes."""

    def next_object() -> Any:
        return _Unpickler(file, size).load()

    first = next_object()
    if not isinstance(first, int) or first != torch.serialization.MAGIC_NUMBER:
        return first
    next_object()  # the protocol's version
    next_object()  # the writer's system
    unpickler = _Unpickler(file, size)
    stored = unpickler.load()
    for key in next_object():
        storage = unpickler.storages.pop(key)
        (length,) = struct.unpack("<q", file.read(8))
        content = storage.view(torch.uint8).numpy()
        if length != len(storage) or file.readinto(content) != len(content):  # type: ignore[attr-defined]
            raise pickle.UnpicklingError("it is cut off")
    if unpickler.storages:
        raise pickle.UnpicklingError("some of its tensors have no values")
    return stored


def unpickle(path: Path) -> Any:
    """Return the object in a .pth or .pkl file of any age. Raises UnpicklingError if loading it would run code."""
    with path.open("rb") as file:
        is_zipped = file.read(4) == _ZIP_START
        file.seek(0)
        if not is_zipped:
            return _load_unzipped(file, path.stat().st_size)
        allowed: list[Any] = [(stand_in, name) for name, stand_in in _numpy_stand_ins().items()]
        with torch.serialization.safe_globals(allowed):
            return torch.load(file, map_location="cpu", weights_only=True)


def as_tensor(value: Any) -> Any:
    """Return an unpickled NumPy array of numbers as a tensor, and anything else as it is."""
    if isinstance(value, _Array) and value.values.dtype.kind in "fiub":
        return torch.tensor(value.values)
    return value
