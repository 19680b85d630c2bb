"""The one way in which this package compiles a hot loop."""

from collections.abc import Callable
from typing import TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., object])


def kernel(function: Function) -> Function:
    """Compile without the GIL, so that callers spread the work over ordinary threads.

    Numba's own thread pools do not survive the fork of a loader worker.
    """
    compiler = numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
    return cast(Function, compiler(function))
