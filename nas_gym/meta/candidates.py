"""The architectures that a search is offered: mostly changes to its best ones so far.

The more promising half of the last offer stays. For the rest, drafts are drawn here, the space says
which are valid and which are the same, and the first that are new become candidates.
"""

from typing import NamedTuple

import numpy as np

from nas_gym.choices import FEW
from nas_gym.kernels.jit import Array, inlined, inner, kernel
from nas_gym.kernels.simd import copy
from nas_gym.meta.memory import Memory, remembered
from nas_gym.meta.shapes import Shapes
from nas_gym.meta.trials import is_seen, random_bits
from nas_gym.space import INVALID

_PARENTS = 5
_UNIFORM = 0.08  # The share of drafts that are uniform, after the first few trials.


class Drafts(NamedTuple):
    """Every array has a row per search."""

    streams: Array
    points: Array
    counts: Array
    keys: Array
    draft_streams: Array  # For a space that draws the drafts itself.
    marks: Array  # Scratch space: by a hash of a point, whether it may be taken.


class Candidates(NamedTuple):
    """Every array has a row per search."""

    counts: Array  # How many different ones there are.
    points: Array
    keys: Array
    promising: Array  # Their indices, from the one that the model likes most.

    @classmethod
    def empty(cls, rows: int, count: int, width: int) -> "Candidates":
        return cls(
            counts=np.zeros(rows, np.int64),
            points=np.zeros((rows, count, width), np.int16),
            keys=np.zeros((rows, count), np.int64),
            promising=np.zeros((rows, count), np.int64),
        )


@inlined
def _share(bits: int, part: int) -> float:
    """Return one of the five parts of `random_bits` as a number from 0 to 1."""
    return ((bits >> 12 * part & 4095) + 0.5) / 4096


@inlined
def _any_value(size: int, streams: Array, row: int) -> int:
    return (random_bits(streams, row) >> 30) * size >> 30


@inlined
def _change(point: Array, bits: int, row: int, shapes: Shapes) -> None:
    """Give one choice another value. An ordered one takes a step, of a size from tiny to large."""
    length = shapes.lengths[row]
    c = int(_share(bits, 0) * length)
    size = shapes.sizes[row, c]
    if shapes.ordered[row, c] and (size > FEW or _share(bits, 1) < 0.6):
        reach = 0.03 + 0.6 * _share(bits, 2) ** 2
        step = 1 + int(reach * _share(bits, 3) * size)
        step = step if bits & 1 << 12 else -step
        moved = min(max(point[c] + step, 0), size - 1)
        point[c] = moved if moved != point[c] else min(max(point[c] - step, 0), size - 1)
    elif size > 1:
        other = int(_share(bits, 2) * (size - 1))
        point[c] = other + (other >= point[c])


@inlined
def _mark(point: Array, length: int, marks: Array) -> bool:
    """Note a point, and say whether it may have been noted before."""
    code = 0
    for c in range(length):
        code = (code + point[c] + 1) * 0x2545F4914F6CDD1D
    slot = (code >> 40) & (len(marks) - 1)
    before: bool = marks[slot]
    marks[slot] = True
    return before


@kernel
def carry_over(rows: Array, kept: int, seen: Array, offered: Candidates, spare: Candidates) -> None:
    """Keep the most promising candidates that are still new, in that order."""
    for row in range(len(rows)):
        if not rows[row]:
            continue
        count = 0
        for k in offered.promising[row]:
            key = offered.keys[row, k]
            if count < kept and k < offered.counts[row] and not is_seen(seen, row, key):
                spare.keys[0, count] = key
                copy(offered.points[row, k], spare.points[0, count])
                count += 1
        for k in range(count):
            offered.keys[row, k] = spare.keys[0, k]
            copy(spare.points[0, k], offered.points[row, k])
        offered.counts[row] = count


@inner
def _chance_of_another_change(row: int, shapes: Shapes) -> float:
    """Long architectures, and those with ranges, change in more choices at once."""
    length = shapes.lengths[row]
    ranges = 0
    for c in range(length):
        ranges += shapes.ordered[row, c] and shapes.sizes[row, c] > FEW
    of_lists = max(0.4, 1 - 6 / length)
    return float(of_lists + (max(0.8, of_lists) - of_lists) * ranges / length)


@inlined
def _among_the_first(count: int, share: float) -> int:
    """Pick one of the best few, and the very best most often."""
    return int(share * share * min(count, _PARENTS))


@kernel
def draw(rows: Array, shapes: Shapes, memory: Memory, kept: Candidates, drafts: Drafts) -> None:
    """Fill in the drafts of the flagged searches.

    Some are uniform. The others are changes to a candidate that was kept, to a cross of two of the
    best trials, or to one of those, in equal numbers.
    """
    streams = drafts.streams
    marks = drafts.marks
    total = drafts.points.shape[1]
    for row in range(len(rows)):
        if not rows[row]:
            continue
        length = shapes.lengths[row]
        sizes = shapes.sizes[row]
        order = memory.order[row]
        count = remembered(row, memory)
        for k in range(len(marks)):
            marks[k] = False
        for k in range(count):
            _mark(memory.points[row, k], length, marks)
        for k in range(kept.counts[row]):
            _mark(kept.points[row, k], length, marks)
        another_change = _chance_of_another_change(row, shapes)
        uniform = int(total * (_UNIFORM + (1 - _UNIFORM) * 4 / (4 + count * count)) + 0.5)
        for draft in range(total):
            point = drafts.points[row, draft]
            bits = random_bits(streams, row)
            if draft < uniform:
                for c in range(length):
                    point[c] = _any_value(sizes[c], streams, row)
                continue
            parent = mate = memory.points[row, order[_among_the_first(count, _share(bits, 0))]]
            if draft % 3 == 0 and kept.counts[row]:
                index = _among_the_first(kept.counts[row], _share(bits, 0))
                parent = mate = kept.points[row, index]
            elif draft % 3 == 1:
                mate = memory.points[row, order[int(_share(bits, 1) * min(count, 2 * _PARENTS))]]
            coins = random_bits(streams, row)
            for c in range(length):
                point[c] = mate[c] if coins >> (c & 31) & 1 else parent[c]
                if point[c] < 0:  # It may become active.
                    point[c] = _any_value(sizes[c], streams, row)
            for _ in range(2 * length + 2):
                bits = random_bits(streams, row)
                _change(point, bits, row, shapes)
                if _share(bits, 4) >= another_change and not _mark(point, length, marks):
                    break


@kernel
def accept(rows: Array, drafts: Drafts, seen: Array, only_new: bool, offered: Candidates) -> None:
    """Add valid drafts to the candidates of the flagged searches, until those are enough."""
    wanted = offered.keys.shape[1]
    for row in range(len(rows)):
        if not rows[row]:
            continue
        count = offered.counts[row]
        keys = offered.keys[row]
        for draft in range(drafts.keys.shape[1]):
            key = drafts.keys[row, draft]
            if count == wanted:
                break
            if key == INVALID or (only_new and is_seen(seen, row, key)):
                continue
            if not _holds(keys[:count], key):
                keys[count] = key
                copy(drafts.points[row, draft], offered.points[row, count])
                count += 1
        offered.counts[row] = count
        if not count:
            continue
        for k in range(count, wanted):  # Too few are repeated.
            keys[k] = keys[k - count]
            copy(offered.points[row, k - count], offered.points[row, k])


@inner
def _holds(keys: Array, key: int) -> bool:
    found = False
    for k in range(len(keys)):
        found |= keys[k] == key
    return found
