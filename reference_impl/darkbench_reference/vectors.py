"""Two vector operations for compiled loops, on a run of channels within flat float32 arrays.

Numba unrolls a short loop into scalar instructions, so these name the vector instructions themselves.
The channel count travels as the length of the tuple `lanes`, which the compiler treats as a constant.
Neither checks its bounds.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

# Callers leave out the first parameter, which is the compiler's.
_instructions: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic


def _run(context: Any, builder: Any, signature: Any, arguments: Any, place: int) -> Any:
    """A pointer to the channels that start in the array at `place`, at the index that follows it."""
    array = context.make_array(signature.args[place])(context, builder, arguments[place])
    vector = ir.VectorType(ir.FloatType(), len(signature.args[0]))
    return builder.bitcast(builder.gep(array.data, [arguments[place + 1]]), vector.as_pointer())


def _total(builder: Any, vector: Any) -> Any:
    """Half plus half while the length is even. The order is ours, so that the compiler cannot choose the rounding."""
    index = ir.IntType(32)
    while (count := vector.type.count) % 2 == 0:
        halves = (ir.VectorType(index, count // 2)(list(range(at, at + count // 2))) for at in (0, count // 2))
        vector = builder.fadd(*(builder.shuffle_vector(vector, vector, half) for half in halves))
    return reduce(builder.fadd, (builder.extract_element(vector, index(lane)) for lane in range(count)))


@_instructions
def add_scaled(_: Any, lanes: Any, target: Any, at: Any, source: Any, start: Any, factor: Any) -> Any:
    """target[at : at + n] += factor * source[start : start + n]"""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        into, read = (_run(context, builder, signature, arguments, place) for place in (1, 3))
        values = builder.load(read, align=4)
        first = builder.insert_element(values, arguments[5], ir.IntType(32)(0))
        spread = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), len(lanes))(None))
        total = builder.fadd(builder.load(into, align=4), builder.fmul(spread, values))
        builder.store(total, into, align=4)

    return types.void(lanes, target, types.intp, source, types.intp, types.float32), generate


@_instructions
def dot(_: Any, lanes: Any, left: Any, at: Any, right: Any, start: Any) -> Any:
    """left[at : at + n] @ right[start : start + n]"""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        a, b = (builder.load(_run(context, builder, signature, arguments, place), align=4) for place in (1, 3))
        return _total(builder, builder.fmul(a, b))

    return types.float32(lanes, left, types.intp, right, types.intp), generate
