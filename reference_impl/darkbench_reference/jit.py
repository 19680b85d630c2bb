"""The `kernel` decorator, with which this package compiles its hot loops."""

import zlib
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import cast

import numba


def kernel[Function: Callable[..., object]](function: Function) -> Function:
    """Return the function compiled by Numba and cached on disk. It releases the GIL, so threads can share its work."""
    # Numba's cache watches only the file that defines a kernel, but kernels call those of other files. The cache is
    # keyed by the function's name, so a checksum in the name makes a change to any kernel recompile them all.
    function.__qualname__ += f"_{_kernel_sources_checksum():08x}"
    # No `parallel`: Numba's thread pools do not survive the fork of a loader worker.
    # No `fastmath`: with it, a kernel that calls another rounds one way when just compiled and another way when
    # loaded from the cache, and training magnifies the difference.
    jit = partial(numba.njit, nogil=True, error_model="numpy")
    try:
        return cast(Function, jit(function, cache=True))
    except RuntimeError:  # no cache folder is writable, so each process compiles for itself
        return cast(Function, jit(function))


@cache
def _kernel_sources_checksum() -> int:
    """Return a checksum of this package's source files that hold compiled code."""
    # This runs when the first kernel is defined, not when it is first called. If a file were edited between the two,
    # the old code would be cached under the checksum of the new.
    sources = (path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    return zlib.crc32(b"".join(source for source in sources if b"@kernel" in source or b"numba" in source))
