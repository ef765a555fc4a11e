"""What `meta-editor` and `climb` work out from the editor's observation."""

import numpy as np

from nas_gym.choices import INACTIVE
from nas_gym.kernels.jit import Array, inlined, simd_inner
from nas_gym.kernels.simd import f32
from nas_gym.meta.edits import (
    NO_STEP,
    Drafts,
    by_steps,
)
from nas_gym.meta.memory import Memory, remembered
from nas_gym.meta.shapes import Shapes


@inlined
def standing_of(slot: int, row: int, memory: Memory) -> np.float32:
    """Return a trial's rank, from -1 to 1."""
    return f32((2 * memory.ranks[row, slot] + 1) / remembered(row, memory) - 1)


@inlined
def lead_of(slot: int, row: int, memory: Memory) -> np.float32:
    """Return 2 for the best trial, 1 for the second, 2/3 for the third, and so on."""
    return f32(2 / (remembered(row, memory) - memory.ranks[row, slot]))


@inlined
def saturated(count: int, half: int) -> np.float32:
    """Return -1 for a count of 0, 0 for `half`, and nearly 1 for far more."""
    return f32((count - half) / (count + half))


@inlined
def distance(point: Array, other: Array, row: int, shapes: Shapes) -> np.float32:
    """Count the choices that differ. Along an order, a small difference counts for less."""
    count = f32(0)
    for c in range(shapes.lengths[row]):
        gap = f32(abs(point[c] - other[c]))
        if shapes.ordered[row, c]:
            gap *= f32(3) / f32(shapes.sizes[row, c] - 1)
        if point[c] != INACTIVE and other[c] != INACTIVE:
            count += min(gap, f32(1))
    return count


@simd_inner
def describe_search(row: int, shapes: Shapes, memory: Memory, out: Array) -> None:
    """Write five inputs."""
    length = shapes.lengths[row]
    ranges = 0
    for c in range(length):
        ranges += by_steps(c, row, shapes)
    out[0] = saturated(memory.trials[row], 5)
    out[1] = saturated(memory.trials[row], 30)
    out[2] = saturated(memory.trials[row] - memory.improved[row], 10)
    out[3] = 2 * saturated(length, 8)
    out[4] = 2 * ranges / length - 0.5


@inlined
def edit_nearest(value: int, c: int, row: int, shapes: Shapes, drafts: Drafts) -> int:
    """Return the edit of choice c whose value is that one, or else nearest to it."""
    first = drafts.offsets[row, c]
    if not by_steps(c, row, shapes):
        return int(first + value)
    values = drafts.values[row]
    edit = first + NO_STEP
    side = 1 if value > values[edit] else -1
    if value != values[edit]:
        for _ in range(NO_STEP):
            if abs(values[edit + side] - value) > abs(values[edit] - value):
                break
            edit += side
    return int(edit)
