"""Two vector operations for compiled loops, on `n` consecutive channels of flat float32 arrays.

Numba unrolls a short loop into scalar instructions, so these functions emit the vector instructions themselves.
`n` is passed as the length of `channel_tuple`, because the compiler treats a tuple's length as a constant.
Neither function checks its bounds.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

# Retyped, because callers of an intrinsic leave out its first parameter, the compiler's typing context.
_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic


def _vector_pointer(context: Any, builder: Any, signature: Any, arguments: Any, array_argument: int) -> Any:
    """Return a pointer to `n` channels of the array that is argument `array_argument`. The next is their offset."""
    array = context.make_array(signature.args[array_argument])(context, builder, arguments[array_argument])
    vector_type = ir.VectorType(ir.FloatType(), len(signature.args[0]))
    first_channel = builder.gep(array.data, [arguments[array_argument + 1]])
    return builder.bitcast(first_channel, vector_type.as_pointer())


def _sum_elements(builder: Any, vector: Any) -> Any:
    """Return the sum of a vector's elements: one half plus the other while the length is even, then one by one."""
    # The order is written out so that the compiler cannot choose the rounding.
    int32 = ir.IntType(32)
    while vector.type.count % 2 == 0:
        half = vector.type.count // 2
        indices = ir.VectorType(int32, half)
        lower = builder.shuffle_vector(vector, vector, indices(list(range(half))))
        upper = builder.shuffle_vector(vector, vector, indices(list(range(half, 2 * half))))
        vector = builder.fadd(lower, upper)
    elements = (builder.extract_element(vector, int32(index)) for index in range(vector.type.count))
    return reduce(builder.fadd, elements)


@_intrinsic
def add_scaled(
    _: Any, channel_tuple: Any, target: Any, target_start: Any, source: Any, source_start: Any, factor: Any
) -> Any:
    """Add `factor * source[source_start:][:n]` to `target[target_start:][:n]`, in place."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        target_pointer = _vector_pointer(context, builder, signature, arguments, 1)
        source_pointer = _vector_pointer(context, builder, signature, arguments, 3)
        values = builder.load(source_pointer, align=4)
        # Broadcast the factor: put it in element 0, then shuffle with indices that are all 0.
        factor_first = builder.insert_element(values, arguments[5], ir.IntType(32)(0))
        zeros = ir.VectorType(ir.IntType(32), len(channel_tuple))(None)
        factors = builder.shuffle_vector(factor_first, factor_first, zeros)
        total = builder.fadd(builder.load(target_pointer, align=4), builder.fmul(factors, values))
        builder.store(total, target_pointer, align=4)

    return types.void(channel_tuple, target, types.intp, source, types.intp, types.float32), generate


@_intrinsic
def dot(_: Any, channel_tuple: Any, left: Any, left_start: Any, right: Any, right_start: Any) -> Any:
    """Return `left[left_start:][:n] @ right[right_start:][:n]`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        left_values = builder.load(_vector_pointer(context, builder, signature, arguments, 1), align=4)
        right_values = builder.load(_vector_pointer(context, builder, signature, arguments, 3), align=4)
        return _sum_elements(builder, builder.fmul(left_values, right_values))

    return types.float32(channel_tuple, left, types.intp, right, types.intp), generate
