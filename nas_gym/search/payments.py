"""What training has been paid for, where it can carry on from one fidelity to the next."""

import numpy as np

from nas_gym.kernels.jit import Array
from nas_gym.search.ledger import Ledger
from nas_gym.space import INVALID


class Payments:
    def __init__(self, searches: int, levels: int) -> None:
        self._levels = levels
        # For each search, by architecture: the level that it has reached, and what that has cost.
        self._paid: list[dict[int, tuple[int, float]]] = [{} for _ in range(searches)]

    def paid(self, search: int, key: int) -> tuple[int, float]:
        return self._paid[search].get(key // self._levels, (-1, 0.0))

    def forget(self, searches: list[int]) -> None:
        for search in searches:
            self._paid[search].clear()

    def discount(self, book: Ledger, cost: Array) -> None:
        """Carrying on costs only what it adds, and a level below one that is paid for is free."""
        book.free[:] = False
        for row in np.flatnonzero(book.misses != INVALID).tolist():
            search, key = row % len(self._paid), int(book.misses[row])
            (reached, paid), level = self.paid(search, key), key % self._levels
            if level > reached:
                self._paid[search][key // self._levels] = level, max(float(cost[row]), paid)
            book.free[row] = level <= reached
            cost[row] = max(cost[row] - paid, 0) * (level > reached)
