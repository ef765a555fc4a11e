"""Operations on whole vector registers, for float32 arrays that are padded to blocks.

On rows this short, a plain loop spends longer deciding how to vectorise than computing.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from nas_gym.kernels import simd
from nas_gym.kernels.jit import Array, inlined, simd_inner
from nas_gym.kernels.lanes import (
    LANES,
    above,
    address_of,
    as_lanes,
    exp,
    highest,
    load,
    maximum,
    spread,
    store,
    total,
)

SIZE = 32
_INDICES = ir.VectorType(ir.IntType(32), SIZE)


@intrinsic  # type: ignore[untyped-decorator]
def _eight_differ(_: Any, a: Any, b: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        both = (
            address_of(context, builder, signature.args[k], given[k], given[2], 8) for k in (0, 1)
        )
        differ = builder.fcmp_unordered("!=", *(builder.load(each, align=4) for each in both))
        return builder.zext(builder.bitcast(differ, ir.IntType(8)), ir.IntType(64))

    return types.int64(a, b, types.intp), generate


@intrinsic  # type: ignore[untyped-decorator]
def _running_sums(_: Any, array: Any, index: Any, low: Any, high: Any) -> Any:
    """Return a block's sum, and how many of its running sums are at most `low`, and `high`."""
    result = types.Tuple([types.float32, types.int32, types.int32])

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        sums = builder.load(
            address_of(context, builder, signature.args[0], given[0], given[1], SIZE), align=4
        )
        for shift in (1, 2, 4, 8, 16):
            lanes = _INDICES([k - shift if k >= shift else SIZE for k in range(SIZE)])
            sums = builder.fadd(sums, builder.shuffle_vector(sums, sums.type(None), lanes))
        bounds = (as_lanes(context, builder, types.float32, x, SIZE) for x in given[2:])
        below = (builder.fcmp_ordered("<=", sums, bound) for bound in bounds)
        counts = [builder.ctpop(builder.bitcast(mask, ir.IntType(SIZE))) for mask in below]
        total = builder.extract_element(sums, ir.IntType(32)(SIZE - 1))
        return context.make_tuple(builder, result, [total, *counts])

    return result(array, types.intp, types.float32, types.float32), generate


@intrinsic  # type: ignore[untyped-decorator]
def lowest_bit(_: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return builder.cttz(given[0], cgutils.true_bit)

    return types.int64(types.int64), generate


@inlined
def add_scaled(scale: np.float32, source: Array, target: Array) -> None:
    for index in range(0, len(target), LANES):
        store(target, index, load(target, index) + scale * load(source, index))


@inlined
def copy(source: Array, target: Array) -> None:
    for index in range(0, len(target), LANES):
        store(target, index, load(source, index))


@inlined
def softmax(logits: Array, probs: Array) -> None:
    """A logit that is more than 60 below the highest has probability 0."""
    tops = load(logits, 0)
    for index in range(LANES, len(logits), LANES):
        tops = maximum(tops, load(logits, index))
    top = highest(tops)
    sums = spread(0)
    for index in range(0, len(logits), LANES):
        gap = load(logits, index) - top
        weight = exp(gap) * above(gap, -60)
        store(probs, index, weight)
        sums += weight
    scale = np.float32(1) / total(sums)
    for index in range(0, len(logits), LANES):
        store(probs, index, scale * load(probs, index))


@simd_inner
def pick(probs: Array, uniform: float) -> int:
    """Return what `simd.pick` does. Only a draw within rounding of a boundary needs that."""
    left = np.float32(uniform)
    margin = np.float32(2e-7 * len(probs))
    first = last = 0
    for block in range(len(probs) // SIZE):
        mass, low, high = _running_sums(probs, block * SIZE, left - margin, left + margin)
        left -= mass
        first += low
        last += high
    return first if first == last < len(probs) else simd.pick(probs, uniform)


@simd_inner
def differences(a: Array, b: Array, start: int) -> int:
    """Return a bit for each of 64 indices at which the arrays differ. They need no padding."""
    count = min(64, len(a) - start)
    bits = 0
    for eighth in range(count // 8):
        bits |= _eight_differ(a, b, start + 8 * eighth) << 8 * eighth
    for k in range(count // 8 * 8, count):
        bits |= int(a[start + k] != b[start + k]) << k
    return bits
