"""The one way in which this package compiles a hot loop."""

import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import cast

import numba

_SOURCES = (path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
_EDITION = zlib.crc32(b"".join(source for source in _SOURCES if b"@kernel" in source or b"numba" in source))


def kernel[Function: Callable[..., object]](function: Function) -> Function:
    """Compile without the GIL, so that callers spread the work over ordinary threads.

    Numba's own thread pools do not survive the fork of a loader worker. There is no `fastmath`: with it, a kernel that
    calls another rounds one way when just compiled and another way when loaded, and training magnifies that.
    """
    # Numba's cache watches only a kernel's own file, and goes by this name. Kernels call those of other files.
    function.__qualname__ += f"_{_EDITION:08x}"
    jit = partial(numba.njit, nogil=True, error_model="numpy")
    try:
        return cast(Function, jit(function, cache=True))
    except RuntimeError:  # no folder for the cache can be written to, so each process compiles for itself
        return cast(Function, jit(function))
