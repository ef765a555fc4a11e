"""Several float32 numbers as one value, which kernels keep in vector registers.

On rows of a few dozen numbers, a plain loop spends longer deciding how to vectorise than computing,
and longer still compiling. Lanes take +, -, * and / with lanes of their width and with numbers.
Arrays must be padded to whole blocks. A running sum is quickest when WIDE, since that takes
several registers, which need not wait for each other.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from nas_gym.kernels.jit import Array

LANES = 16
WIDE = 64
_FAST = ("fast",)
_CACHE_LINE = 64  # Bytes.
_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic


class _Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"Lanes{width}")


@register_model(_Lanes)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, ir.VectorType(ir.FloatType(), kind.width))


def padded(count: int, block: int = LANES) -> int:
    return -(-count // block) * block


def aligned(*shape: int, make: Callable[..., Array] = np.zeros) -> Array:
    """Return a float32 array that starts at a cache line.

    A block that lies across two lines takes twice as long to load.
    """
    size = math.prod(shape)
    room = make(size + LANES, np.float32)
    start = -room.ctypes.data % _CACHE_LINE // room.itemsize
    return room[start : start + size].reshape(shape)


def as_lanes(context: Any, builder: Any, kind: Any, value: Any, width: int) -> Any:
    if isinstance(kind, _Lanes):
        return value
    number = context.cast(builder, value, kind, types.float32)
    empty = ir.VectorType(ir.FloatType(), width)(None)
    first = builder.insert_element(empty, number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), width)(None))


def address_of(context: Any, builder: Any, kind: Any, array: Any, index: Any, width: int) -> Any:
    first = builder.gep(context.make_array(kind)(context, builder, array).data, [index])
    return builder.bitcast(first, ir.VectorType(ir.FloatType(), width).as_pointer())


def _loader(width: int) -> Callable[..., Any]:
    @_intrinsic
    def load(_: Any, array: Any, index: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
            return builder.load(
                address_of(context, builder, array, given[0], given[1], width), align=4
            )

        return _Lanes(width)(array, types.intp), generate

    return load


def _spreader(width: int) -> Callable[..., Any]:
    @_intrinsic
    def spread(_: Any, number: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
            return as_lanes(context, builder, number, given[0], width)

        return _Lanes(width)(number), generate

    return spread


# load(array, index) is the block that starts so many numbers after the array's first.
load = _loader(LANES)
load_wide = _loader(WIDE)
# spread(number) has that number in every lane.
spread = _spreader(LANES)
spread_wide = _spreader(WIDE)


@_intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Write lanes, or one number LANES times, where `load` would read."""
    width = getattr(value, "width", LANES)

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> None:
        address = address_of(context, builder, array, given[0], given[1], width)
        builder.store(as_lanes(context, builder, value, given[2], width), address, align=4)

    return types.void(array, types.intp, value), generate


def _elementwise(build: Callable[..., Any]) -> Callable[..., Any]:
    @_intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        (kind,) = {each for each in (a, b) if isinstance(each, _Lanes)}

        def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
            pairs = zip((a, b), given, strict=True)
            return build(builder, *(as_lanes(context, builder, *p, kind.width) for p in pairs))

        return kind(a, b), generate

    return apply


def _llvm(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    name = f"llvm.{name}.v{arguments[-1].type.count}f32"
    function = cgutils.get_or_insert_function(builder.module, kind, name)
    return builder.call(function, arguments, fastmath=_FAST)


minimum = _elementwise(lambda builder, a, b: _llvm(builder, "minnum", a.type, a, b))
maximum = _elementwise(lambda builder, a, b: _llvm(builder, "maxnum", a.type, a, b))
# 1 where a is above b, and otherwise 0.
above = _elementwise(lambda builder, a, b: builder.uitofp(builder.fcmp_ordered(">", a, b), a.type))


@_intrinsic
def sqrt(_: Any, value: Any) -> Any:
    return value(value), lambda _, builder, __, given: _llvm(builder, "sqrt", given[0].type, *given)


@_intrinsic
def exp(_: Any, value: Any) -> Any:
    """Return e**x to seven digits, for x held between -60 and 60.

    It is 2**n * e**r, where n is the integer nearest to x / log 2, and e**r comes from its series.
    """

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        (x,) = given
        floats = x.type
        integers = ir.VectorType(ir.IntType(32), value.width)

        def times(a: Any, factor: Any, plus: Any) -> Any:
            return builder.fadd(builder.fmul(a, factor, flags=_FAST), plus, flags=_FAST)

        x = _llvm(builder, "maxnum", floats, x, floats(-60.0))
        x = _llvm(builder, "minnum", floats, x, floats(60.0))
        n = _llvm(builder, "floor", floats, times(x, floats(1 / math.log(2)), floats(0.5)))
        r = times(n, floats(-math.log(2)), x)
        series = floats(1 / 720)
        for order in range(5, -1, -1):
            series = times(series, r, floats(1 / math.factorial(order)))
        exponent = builder.shl(
            builder.add(builder.fptosi(n, integers), integers(127)), integers(23)
        )
        return builder.fmul(series, builder.bitcast(exponent, floats), flags=_FAST)

    return value(value), generate


@_intrinsic
def total(_: Any, value: Any) -> Any:
    """Return the sum of the lanes."""
    zero = ir.FloatType()(0)
    return types.float32(value), lambda _, builder, __, given: _llvm(
        builder, "vector.reduce.fadd", zero.type, zero, *given
    )


@_intrinsic
def highest(_: Any, value: Any) -> Any:
    """Return the highest of the lanes."""
    return types.float32(value), lambda _, builder, __, given: _llvm(
        builder, "vector.reduce.fmax", ir.FloatType(), *given
    )


def _define(instruction: str, *operators: Callable[..., Any]) -> None:
    """Each use becomes one instruction in place. An overload would compile a function for it."""

    def result(a: Any, b: Any) -> Any:
        kind, other = (a, b) if isinstance(a, _Lanes) else (b, a)
        fits = isinstance(kind, _Lanes) and (other == kind or isinstance(other, types.Number))
        return kind if fits else None

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        width = signature.return_type.width
        pairs = zip(signature.args, given, strict=True)
        a, b = (as_lanes(context, builder, kind, value, width) for kind, value in pairs)
        return getattr(builder, instruction)(a, b, flags=_FAST)

    for each in operators:
        type_callable(each)(lambda _: result)
        for kinds in ((_Lanes, _Lanes), (_Lanes, types.Number), (types.Number, _Lanes)):
            lower_builtin(each, *kinds)(generate)


_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub, operator.isub)
_define("fmul", operator.mul, operator.imul)
_define("fdiv", operator.truediv)
