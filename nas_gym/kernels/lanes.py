"""Sixteen float32 numbers as one value, which kernels keep in vector registers.

On rows of a few dozen numbers, a plain loop spends longer deciding how to vectorise than computing.
Lanes take +, -, * and / with each other and with numbers. Arrays must be padded to whole blocks.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LANES = 16
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_FAST = ("fast",)
_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic


class _Lanes(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("Lanes")


_lanes = _Lanes()


@register_model(_Lanes)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def padded(count: int) -> int:
    return -(-count // LANES) * LANES


def _as_lanes(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if kind == _lanes:
        return value
    number = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(_VECTOR(None), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


def _address(context: Any, builder: Any, kind: Any, array: Any, place: Any) -> Any:
    first = builder.gep(context.make_array(kind)(context, builder, array).data, [place])
    return builder.bitcast(first, _VECTOR.as_pointer())


@_intrinsic
def load(_: Any, row: Any, place: Any) -> Any:
    """Return `row[place : place + LANES]`."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return builder.load(_address(context, builder, row, *given), align=4)

    return _lanes(row, types.intp), generate


@_intrinsic
def store(_: Any, row: Any, place: Any, value: Any) -> Any:
    """Write lanes, or one number, to `row[place : place + LANES]`."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> None:
        address = _address(context, builder, row, *given[:2])
        builder.store(_as_lanes(context, builder, value, given[2]), address, align=4)

    return types.void(row, types.intp, value), generate


def _elementwise(build: Callable[..., Any]) -> Callable[..., Any]:
    @_intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
            pairs = zip((a, b), given, strict=True)
            return build(builder, *(_as_lanes(context, builder, *pair) for pair in pairs))

        return _lanes(a, b), generate

    return apply


def _llvm(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f32")
    return builder.call(function, arguments, fastmath=_FAST)


minimum = _elementwise(lambda builder, a, b: _llvm(builder, "minnum", _VECTOR, a, b))
maximum = _elementwise(lambda builder, a, b: _llvm(builder, "maxnum", _VECTOR, a, b))
# 1 where a is above b, and otherwise 0.
above = _elementwise(lambda builder, a, b: builder.uitofp(builder.fcmp_ordered(">", a, b), _VECTOR))


@_intrinsic
def spread(_: Any, number: Any) -> Any:
    """Return that number in every lane."""
    return _lanes(number), lambda context, builder, _, given: _as_lanes(
        context, builder, number, *given
    )


@_intrinsic
def sqrt(_: Any, value: Any) -> Any:
    return _lanes(value), lambda _, builder, __, given: _llvm(builder, "sqrt", _VECTOR, *given)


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
    apply = _elementwise(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=_FAST))
    for each in operators:
        overload(each, jit_options={"forceinline": True})(
            lambda a, b: (lambda a, b: apply(a, b)) if _lanes in (a, b) else None
        )


_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub, operator.isub)
_define("fmul", operator.mul, operator.imul)
_define("fdiv", operator.truediv)
