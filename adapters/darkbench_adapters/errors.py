"""The errors shown to users. Bad input gives exit status 2; a failing plug-in or a lack of memory gives 1."""

import errno
import re
from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A file, name or value from the user cannot be used. The message names it and the cause."""


class PluginError(RuntimeError):
    """A user's code failed, or gave something that its role does not allow."""


class OutOfMemory(RuntimeError):
    """The machine's memory or the GPU's ran out. The message says what to try."""


# PyTorch and OpenCV report a failed allocation with their general errors, so only the words tell.
_NO_GPU_MEMORY = re.compile(r"(CUDA|HIP)( error:)? out of memory|CU(BLAS|DNN)_STATUS_ALLOC_FAILED")
_NO_MEMORY = re.compile(r"DefaultCPUAllocator: |std::bad_alloc|Insufficient memory")
_AMOUNT = re.compile(r"allocate ([\d.]+ (?:bytes|[KMGTPE]iB))")


def as_out_of_memory(error: BaseException) -> OutOfMemory | None:
    """Return a one-line error with advice, if this error or its cause is a failed allocation of any library's."""
    if isinstance(error, OutOfMemory):
        return error
    amount = _AMOUNT.search(str(error))
    shortfall = f" when {amount[1]} more were needed" if amount else ""
    if _NO_GPU_MEMORY.search(str(error)):
        return OutOfMemory(
            f"The GPU's memory ran out{shortfall}. Stop other programs that use it, or choose a GPU with more. "
            "A training needs less with --set micro_batch=1."
        )
    is_enomem = isinstance(error, OSError) and error.errno == errno.ENOMEM
    if isinstance(error, MemoryError) or is_enomem or _NO_MEMORY.search(str(error)):
        return OutOfMemory(
            f"Memory ran out{shortfall}. Give a smaller input or smaller settings, or use a machine with more memory."
        )
    return as_out_of_memory(error.__cause__) if error.__cause__ else None


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """Return the error for an unknown name. It suggests the closest known name, and lists them all."""
    names = list(known)
    close = get_close_matches(name.lower(), names, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return InputError(f"Unknown {kind} {name!r}.{hint} Known: {', '.join(names)}.")
