"""Operations on whole vector registers, for float32 arrays that are padded to blocks.

On rows this short, a plain loop spends longer deciding how to vectorise than computing.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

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
from nas_gym.kernels.simd import pick

BLOCK = 32
_LANES = ir.VectorType(ir.IntType(32), BLOCK)


@intrinsic  # type: ignore[untyped-decorator]
def _eight_differ(_: Any, a: Any, b: Any, place: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        both = (
            address_of(context, builder, signature.args[k], given[k], given[2], 8) for k in (0, 1)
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
            address_of(context, builder, signature.args[0], given[0], given[1], BLOCK), align=4
        )
        for shift in (1, 2, 4, 8, 16):
            lanes = _LANES([k - shift if k >= shift else BLOCK for k in range(BLOCK)])
            sums = builder.fadd(sums, builder.shuffle_vector(sums, sums.type(None), lanes))
        bounds = (as_lanes(context, builder, types.float32, x, BLOCK) for x in given[2:])
        below = (builder.fcmp_ordered("<=", sums, bound) for bound in bounds)
        counts = [builder.ctpop(builder.bitcast(flags, ir.IntType(BLOCK))) for flags in below]
        total = builder.extract_element(sums, ir.IntType(32)(BLOCK - 1))
        return context.make_tuple(builder, result, [total, *counts])

    return result(array, types.intp, types.float32, types.float32), generate


@intrinsic  # type: ignore[untyped-decorator]
def lowest_bit(_: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return builder.cttz(given[0], cgutils.true_bit)

    return types.int64(types.int64), generate


@inlined
def add_blocks(scale: np.float32, source: Array, target: Array) -> None:
    for place in range(0, len(target), LANES):
        store(target, place, load(target, place) + scale * load(source, place))


@inlined
def copy_blocks(source: Array, target: Array) -> None:
    for place in range(0, len(target), LANES):
        store(target, place, load(source, place))


@inlined
def softmax_in_blocks(logits: Array, probabilities: Array) -> None:
    """A logit that is more than 60 below the highest has probability 0."""
    tops = load(logits, 0)
    for place in range(LANES, len(logits), LANES):
        tops = maximum(tops, load(logits, place))
    top = highest(tops)
    sums = spread(0)
    for place in range(0, len(logits), LANES):
        gap = load(logits, place) - top
        weight = exp(gap) * above(gap, -60)
        store(probabilities, place, weight)
        sums += weight
    scale = np.float32(1) / total(sums)
    for place in range(0, len(logits), LANES):
        store(probabilities, place, scale * load(probabilities, place))


@simd_inner
def pick_in_blocks(probabilities: Array, uniform: float) -> int:
    """What `pick` gives. That is asked only if the draw is within rounding of a boundary."""
    left = np.float32(uniform)
    margin = np.float32(2e-7 * len(probabilities))
    first = last = 0
    for block in range(len(probabilities) // BLOCK):
        mass, low, high = _running_sums(probabilities, block * BLOCK, left - margin, left + margin)
        left -= mass
        first += low
        last += high
    return first if first == last < len(probabilities) else pick(probabilities, uniform)


@simd_inner
def differences(a: Array, b: Array, start: int) -> int:
    """A bit for each of the next 64 places at which the arrays differ. These need no padding."""
    count, bits = min(64, len(a) - start), 0
    for eighth in range(count // 8):
        bits |= _eight_differ(a, b, start + 8 * eighth) << 8 * eighth
    for k in range(count // 8 * 8, count):
        bits |= int(a[start + k] != b[start + k]) << k
    return bits
