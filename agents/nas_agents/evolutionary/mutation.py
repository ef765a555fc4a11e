"""Changing one choice of an architecture. A range moves to a nearby value, a list to any other."""

from typing import NamedTuple

import numpy as np

from nas_gym.kernels.jit import Array, inlined, inner
from nas_gym.kernels.streams import below, normal
from nas_gym.space import Space

SPREAD = 0.15  # The standard deviation of a move, as a share of the range.
RANGE_WEIGHT = 3  # A range is edited as often as a list with this many other values.


class Edits(NamedTuple):
    sizes: Array
    ordered: Array  # Whether each choice is a range.
    choices: Array  # A choice appears once for each other value that an edit can give it.

    @staticmethod
    def of(space: Space) -> "Edits":
        ordered = np.array([positions is not None for positions in space.positions])
        counts = np.where(ordered, np.minimum(space.sizes - 1, RANGE_WEIGHT), space.sizes - 1)
        return Edits(space.sizes, ordered, np.repeat(np.arange(len(counts)), counts))


@inner
def nearby(streams: Array, row: int, value: int, size: int) -> int:
    """Another place in a range, by a normal step that turns back at the ends."""
    step = normal(streams, row) * SPREAD * (size - 1)
    whole = max(1, int(abs(step) + 0.5)) * (1 if step > 0 else -1)
    moved = min(max(value + whole, 0), size - 1)
    return moved if moved != value else min(max(value - whole, 0), size - 1)


@inlined
def edit(edits: Edits, streams: Array, row: int, choices: Array) -> None:
    """Change one of `choices[row]`. Without ranges, every possible edit is as likely."""
    if len(edits.choices):
        c = edits.choices[below(streams, row, len(edits.choices))]
        if edits.ordered[c]:
            choices[row, c] = nearby(streams, row, choices[row, c], edits.sizes[c])
        else:
            other = below(streams, row, edits.sizes[c] - 1)
            choices[row, c] = other + (other >= choices[row, c])
