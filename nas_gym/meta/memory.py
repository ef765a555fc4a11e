"""The trials that each search of a batch remembers, and their order."""

from typing import NamedTuple

import numpy as np

from nas_gym.kernels.jit import Array, inner

CAPACITY = 64  # Beyond this many, the oldest of the worse half is forgotten.
NO_SLOT = -1


class Memory(NamedTuple):
    """Every array has a row per search. All but the first two have a slot per remembered trial."""

    trials: Array  # How many there have been.
    improved: Array  # The number of the trial that last raised the best.
    points: Array
    gains: Array  # Higher is better, on any scale. A failure has -inf.
    numbers: Array
    ranks: Array  # How many remembered trials are worse, with half of the equal ones.
    order: Array  # The slots, the best first.

    @classmethod
    def empty(cls, rows: int, width: int) -> "Memory":
        return cls(
            trials=np.zeros(rows, np.int64),
            improved=np.zeros(rows, np.int64),
            points=np.zeros((rows, CAPACITY, width), np.int16),
            gains=np.zeros((rows, CAPACITY)),
            numbers=np.zeros((rows, CAPACITY), np.int64),
            ranks=np.zeros((rows, CAPACITY), np.float32),
            order=np.zeros((rows, CAPACITY), np.int64),
        )


@inner
def remembered(row: int, memory: Memory) -> int:
    return int(min(memory.trials[row], CAPACITY))


@inner
def remember(point: Array, gain: float, earlier: int, row: int, memory: Memory) -> int:
    """Add a trial, or with an `earlier` slot a later result of that one. Return its slot."""
    gains = memory.gains[row]
    ranks = memory.ranks[row]
    order = memory.order[row]
    count = remembered(row, memory)
    slot = position = count
    if earlier != NO_SLOT:
        position = 0
        while order[position] != earlier:
            position += 1
    elif count == CAPACITY:
        position = CAPACITY // 2
        for later in range(position, CAPACITY):
            if memory.numbers[row, order[later]] < memory.numbers[row, order[position]]:
                position = later
    if position < count:
        slot = order[position]
        for other in range(count):
            ranks[other] -= (gains[other] > gains[slot]) + 0.5 * (gains[other] == gains[slot])
        for later in range(position, count - 1):
            order[later] = order[later + 1]
        position = count - 1

    rank = 0.0
    for other in range(count):
        if other != slot:
            above = (gains[other] > gain) + 0.5 * (gains[other] == gain)
            ranks[other] += above
            rank += 1 - above
    while position > 0 and gains[order[position - 1]] < gain:
        order[position] = order[position - 1]
        position -= 1
    order[position] = slot
    gains[slot] = gain
    ranks[slot] = rank
    for c in range(len(point)):
        memory.points[row, slot, c] = point[c]
    memory.trials[row] += earlier == NO_SLOT
    memory.numbers[row, slot] = memory.trials[row]
    if position == 0:
        memory.improved[row] = memory.trials[row]
    return slot
