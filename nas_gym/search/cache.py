"""A hash table per search, from an architecture's key to its score.

`table[search, slot]` holds a key and the bits of a score side by side, so that a lookup touches
one cache line. Collisions move to the next slot, and tables stay at most half full.
"""

import numpy as np

from nas_gym.kernels.jit import Array, inner, kernel
from nas_gym.kernels.streams import mix

EMPTY = -1


def new_table(searches: int, slots: int = 64) -> Array:
    return np.full((searches, slots, 2), EMPTY, np.int64)


def with_room(table: Array, entries: int) -> Array:
    """Return the table, or a larger copy if it cannot take that many entries per search."""
    if 2 * entries <= table.shape[1]:
        return table
    larger = new_table(len(table), 1 << (2 * entries - 1).bit_length())
    _rehash(table, larger)
    return larger


@inner
def find(table: Array, search: int, key: int) -> int:
    """Return the slot that holds the key, or the empty one where it belongs."""
    last = table.shape[1] - 1
    slot = int(np.int64(mix(np.uint64(key))) & last)
    while table[search, slot, 0] != key and table[search, slot, 0] != EMPTY:
        slot = (slot + 1) & last
    return slot


@kernel
def _rehash(table: Array, larger: Array) -> None:
    for search in range(len(table)):
        for old in range(table.shape[1]):
            key = table[search, old, 0]
            if key != EMPTY:
                slot = find(larger, search, key)
                larger[search, slot, 0] = key
                larger[search, slot, 1] = table[search, old, 1]
