"""Operations on whole vector registers, for float32 arrays that are padded to blocks.

On rows this short, a plain loop spends longer deciding how to vectorise than computing.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from nas_gym.kernels.jit import Array, simd_inner
from nas_gym.kernels.simd import pick

BLOCK = 32
_FAST = ("fast",)
_LANES = ir.VectorType(ir.IntType(32), BLOCK)


def padded(count: int) -> int:
    return -(-count // BLOCK) * BLOCK


def _spread(builder: Any, value: Any) -> Any:
    empty = ir.VectorType(ir.FloatType(), BLOCK)(None)
    lane = builder.insert_element(empty, value, ir.IntType(32)(0))
    return builder.shuffle_vector(lane, lane, _LANES(None))


def _address(context: Any, builder: Any, kind: Any, array: Any, place: Any, lanes: int) -> Any:
    first = builder.gep(context.make_array(kind)(context, builder, array).data, [place])
    return builder.bitcast(first, ir.VectorType(ir.FloatType(), lanes).as_pointer())


@intrinsic  # type: ignore[untyped-decorator]
def _add_block(_: Any, scale: Any, source: Any, target: Any, place: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, given: Any) -> None:
        origin, goal = (
            _address(context, builder, signature.args[k], given[k], given[3], BLOCK) for k in (1, 2)
        )
        values, totals = builder.load(origin, align=4), builder.load(goal, align=4)
        product = builder.fmul(_spread(builder, given[0]), values, flags=_FAST)
        builder.store(builder.fadd(totals, product, flags=_FAST), goal, align=4)

    return types.void(types.float32, source, target, types.intp), generate


@intrinsic  # type: ignore[untyped-decorator]
def _block_max(_: Any, array: Any, place: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        values = builder.load(
            _address(context, builder, signature.args[0], given[0], given[1], BLOCK), align=4
        )
        kind, name = ir.FunctionType(ir.FloatType(), [values.type]), f"v{BLOCK}f32"
        reduce = cgutils.get_or_insert_function(
            builder.module, kind, f"llvm.vector.reduce.fmax.{name}"
        )
        return builder.call(reduce, [values], fastmath=_FAST)

    return types.float32(array, types.intp), generate


@intrinsic  # type: ignore[untyped-decorator]
def _eight_differ(_: Any, a: Any, b: Any, place: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        both = (
            _address(context, builder, signature.args[k], given[k], given[2], 8) for k in (0, 1)
        )
        differ = builder.fcmp_unordered("!=", *(builder.load(each, align=4) for each in both))
        return builder.zext(builder.bitcast(differ, ir.IntType(8)), ir.IntType(64))

    return types.int64(a, b, types.intp), generate


@intrinsic  # type: ignore[untyped-decorator]
def _running_sums(_: Any, array: Any, place: Any, low: Any, high: Any) -> Any:
    """Of a block: its sum, and how many of its running sums are at most `low`, and `high`."""
    result = types.Tuple([types.float32, types.int32, types.int32])

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        sums = builder.load(
            _address(context, builder, signature.args[0], given[0], given[1], BLOCK), align=4
        )
        for shift in (1, 2, 4, 8, 16):
            lanes = _LANES([k - shift if k >= shift else BLOCK for k in range(BLOCK)])
            sums = builder.fadd(sums, builder.shuffle_vector(sums, sums.type(None), lanes))
        below = (builder.fcmp_ordered("<=", sums, _spread(builder, x)) for x in given[2:])
        counts = [builder.ctpop(builder.bitcast(flags, ir.IntType(BLOCK))) for flags in below]
        total = builder.extract_element(sums, ir.IntType(32)(BLOCK - 1))
        return context.make_tuple(builder, result, [total, *counts])

    return result(array, types.intp, types.float32, types.float32), generate


@intrinsic  # type: ignore[untyped-decorator]
def lowest_bit(_: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return builder.cttz(given[0], cgutils.true_bit)

    return types.int64(types.int64), generate


@simd_inner
def add_blocks(scale: np.float32, source: Array, target: Array) -> None:
    for block in range(len(target) // BLOCK):
        _add_block(scale, source, target, block * BLOCK)


@simd_inner
def largest(array: Array) -> np.float32:
    top: np.float32 = array[0]
    for block in range(len(array) // BLOCK):
        top = max(top, _block_max(array, block * BLOCK))
    return top


@simd_inner
def pick_in_blocks(probabilities: Array, uniform: float) -> int:
    """What `pick` gives. That is asked only if the draw is within rounding of a boundary."""
    left, margin, below, above = np.float32(uniform), np.float32(2e-7 * len(probabilities)), 0, 0
    for block in range(len(probabilities) // BLOCK):
        total, low, high = _running_sums(probabilities, block * BLOCK, left - margin, left + margin)
        left, below, above = left - total, below + low, above + high
    return below if below == above < len(probabilities) else pick(probabilities, uniform)


@simd_inner
def differences(a: Array, b: Array, start: int) -> int:
    """A bit for each of the next 64 places at which the arrays differ. These need no padding."""
    count, bits = min(64, len(a) - start), 0
    for eighth in range(count // 8):
        bits |= _eight_differ(a, b, start + 8 * eighth) << 8 * eighth
    for k in range(count // 8 * 8, count):
        bits |= int(a[start + k] != b[start + k]) << k
    return bits
