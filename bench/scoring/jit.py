"""How scoring compiles its hot loops: without the GIL, so that ordinary threads share the work."""

from collections.abc import Callable
from typing import cast

import numba


def kernel[Function: Callable[..., object]](function: Function) -> Function:
    """Arithmetic stays exact, since an overlap right at a threshold must fall as in the official scorers."""
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))
