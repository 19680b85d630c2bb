"""How scoring compiles its hot loops: without the GIL, so that ordinary threads share the work."""

from collections.abc import Callable
from functools import partial
from typing import cast

import numba


def kernel[Function: Callable[..., object]](function: Function) -> Function:
    """Return the function compiled by Numba, and cached on disk where that is possible."""
    # There is no fastmath, since an overlap right at a threshold must fall as in the official scorers.
    jit = partial(numba.njit, nogil=True, error_model="numpy")
    try:
        return cast(Function, jit(function, cache=True))
    except RuntimeError:  # no folder for the cache can be written to, so each process compiles for itself
        return cast(Function, jit(function))
