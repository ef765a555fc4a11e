"""Architectures for a model to choose among: uniform samples, and changes to good ones."""

import numpy as np

from nas_agents.gp.encoding import fine_choices
from nas_gym.kernels.jit import Array
from nas_gym.space import INVALID, Space


class Candidates:
    """One search's draws. `seen` has the keys that are not to be offered again."""

    def __init__(self, space: Space, rng: np.random.Generator, most: int) -> None:
        self._space, self._rng, self.seen = space, rng, {INVALID}
        self._streams = rng.integers(2**64, size=most, dtype=np.uint64)
        fine = fine_choices(space)
        self._fine = np.array(list(fine), int)
        self._listed = np.setdiff1d(np.arange(len(space.sizes)), self._fine)
        if fine:
            # The fine choices' values on one line, 2 apart, so that one search finds the nearest.
            self._line = np.concatenate([2 * k + fine[c] for k, c in enumerate(fine)])
            self._starts = np.cumsum(space.sizes[self._fine]) - space.sizes[self._fine]
            self._order = np.argsort(self._line, kind="stable")
            self._borders = (self._line[self._order[1:]] + self._line[self._order[:-1]]) / 2
            self._shifts = 2 * np.arange(len(fine))

    def uniform(self, count: int) -> Array:
        choices = np.zeros((count, len(self._space.sizes)), np.int64)
        self._space.sample(self._streams[:count], np.ones(count, np.bool_), choices)
        return choices

    def central(self, count: int) -> Array:
        """Uniform samples, but with every fine choice in the middle."""
        return self._placed(self.uniform(count), np.full(len(self._fine), 0.5))

    def changed(self, parents: Array, count: int) -> Array:
        """Children of random parents, each with another value for one choice or more."""
        rng, sizes = self._rng, self._space.sizes
        children = parents[rng.integers(len(parents), size=count)]
        rows = np.arange(count)
        while len(rows):  # A changed child may be changed again: more often if it is long.
            c = rng.integers(len(sizes), size=len(rows))
            turn = 1 + (rng.random(len(rows)) * (sizes[c] - 1)).astype(int)
            children[rows, c] = (children[rows, c] + turn) % sizes[c]
            rows = rows[rng.random(len(rows)) < max(0.4, 1 - 8 / len(sizes))]
        return children

    def moved(self, parents: Array, count: int, reach: float) -> Array:
        """Children that take normal steps in some fine choices, and may redraw other choices.

        Each child has its own size of step, from `reach` down to a tenth of it.
        """
        rng, sizes, listed = self._rng, self._space.sizes, self._listed
        children = parents[rng.integers(len(parents), size=count)]
        redrawn = rng.random((count, len(listed))) < 0.5 / (1 + len(listed))
        drawn = (rng.random(redrawn.shape) * sizes[listed]).astype(int)
        children[:, listed] = np.where(redrawn, drawn, children[:, listed])
        places = self._line[self._starts + children[:, self._fine]] - self._shifts
        steps = rng.standard_normal(places.shape) * reach * 0.1 ** rng.random((count, 1))
        steps *= rng.random(places.shape) < rng.uniform(1 / len(self._fine), 1, (count, 1))
        return self._placed(children, (places + steps).clip(0, 1))

    def blended(self, parents: Array, count: int, reach: float) -> Array:
        """Children that take half of their choices from one parent, and the rest from any.

        Each fine choice takes a normal step, which bounces off the ends of its range. A fifth of
        the choices, and those that are inactive in their parent, are uniform instead.
        """
        rng, columns = self._rng, np.arange(parents.shape[1])
        shape = (count, len(columns))
        main, others = (rng.integers(len(parents), size=size) for size in ((count, 1), shape))
        whose = np.where(rng.random(shape) < 0.5, main, others)
        children = parents[whose, columns]
        places = self._line[self._starts + children[:, self._fine]] - self._shifts
        places += rng.normal(0, reach, places.shape) * 0.15 ** rng.random((count, 1))
        children = self._placed(children, (1 - abs(1 - abs(places))).clip(0, 1))
        inactive = self._space.canonical(parents)[whose, columns] < 0
        return np.where((rng.random(shape) < 0.2) | inactive, self.uniform(count), children)

    def _placed(self, choices: Array, places: Array) -> Array:
        nearest = self._order[self._borders.searchsorted(places + self._shifts)]
        choices[:, self._fine] = nearest - self._starts
        return choices

    def unseen(self, choices: Array) -> Array:
        """Each new, valid architecture among these, once."""
        if self._space.snaps:
            self._space.snap(choices, np.ones(len(choices), np.bool_))
        fresh = {key: row for row, key in enumerate(self._space.keys(choices).tolist())}
        unseen: Array = choices[[row for key, row in fresh.items() if key not in self.seen]]
        return unseen
