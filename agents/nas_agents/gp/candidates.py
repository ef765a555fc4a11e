"""Architectures for a model to choose among: uniform samples, and changes to good ones."""

from typing import NamedTuple

import numpy as np

from nas_agents.gp.encoding import fine_choices
from nas_gym.kernels.jit import Array, floats, hot_kernel, inner, integers, kernel
from nas_gym.kernels.streams import below, uniform
from nas_gym.search.cache import EMPTY, find, new_table, with_room
from nas_gym.space import INVALID, Space


class _Fine(NamedTuple):
    """A space's fine choices. The last three arrays have a part for each, from its start on."""

    choices: Array
    starts: Array
    places: Array  # Of each value, from 0 to 1.
    order: Array  # The values, by ascending place.
    borders: Array  # For each of those, the highest place that it is the nearest to.

    @classmethod
    def of(cls, places: dict[int, Array]) -> "_Fine":
        orders = [own.argsort(kind="stable") for own in places.values()]
        ascending = [np.sort(own) for own in places.values()]
        borders = [np.append((own[1:] + own[:-1]) / 2, np.inf) for own in ascending]
        return cls(
            integers(list(places)),
            np.cumsum([0, *map(len, orders)]),
            np.concatenate([[], *places.values()]),
            integers(np.concatenate([[], *orders])),
            np.concatenate([[], *borders]),
        )


class Sampler:
    """One search's draws."""

    def __init__(self, space: Space, rng: np.random.Generator, most: int) -> None:
        self._space = space
        self._rng = rng
        self._seen = new_table(1)  # The keys that are not to be offered again.
        self._excluded = 0
        self._streams = rng.integers(2**64, size=most, dtype=np.uint64)
        fine = fine_choices(space)
        self._fine = _Fine.of(fine)
        self._listed = np.setdiff1d(np.arange(len(space.sizes)), self._fine.choices)

    def uniform(self, count: int) -> Array:
        choices = np.zeros((count, len(self._space.sizes)), np.int64)
        self._space.sample(self._streams[:count], np.ones(count, np.bool_), choices)
        return choices

    def central(self, count: int) -> Array:
        """Uniform samples, but with every fine choice in the middle."""
        return self._placed(self.uniform(count), np.full((count, len(self._fine.choices)), 0.5))

    def changed(self, parents: Array, count: int) -> Array:
        """Children of random parents, each with another value for one choice or more."""
        sizes = self._space.sizes
        children = np.empty((count, len(sizes)), np.int64)
        again = max(0.4, 1 - 8 / len(sizes))  # A long child is changed more often.
        _change(integers(parents), sizes, again, self._streams, children)
        return children

    def moved(self, parents: Array, count: int, reach: float) -> Array:
        """Children that take normal steps in some fine choices, and may redraw other choices.

        Each child has its own size of step, from `reach` down to a tenth of it.
        """
        sizes = self._space.sizes
        children = np.empty((count, len(sizes)), np.int64)
        normals = self._rng.standard_normal((count, len(self._fine.choices)))
        given = integers(parents), sizes, self._listed, self._fine, float(reach), normals
        _move(*given, self._streams, children)
        return children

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
        places = self._fine.places[self._fine.starts[:-1] + children[:, self._fine.choices]]
        places += rng.normal(0, reach, places.shape) * 0.15 ** rng.random((count, 1))
        children = self._placed(children, (1 - abs(1 - abs(places))).clip(0, 1))
        inactive = self._space.canonical(parents)[whose, columns] < 0
        return np.where((rng.random(shape) < 0.2) | inactive, self.uniform(count), children)

    def _placed(self, choices: Array, places: Array) -> Array:
        _place(floats(places), self._fine, choices)
        return choices

    def exclude(self, keys: Array) -> None:
        """Never offer those architectures again."""
        self._seen = with_room(self._seen, self._excluded + len(keys))
        self._excluded += _add_new(keys, self._seen, self._seen, np.empty(len(keys), np.int64))

    def places_unseen(self, keys: Array) -> Array:
        """Return the first place of each key that is valid and not excluded."""
        places = np.empty(len(keys), np.int64)
        offered = new_table(1, 2 << len(keys).bit_length())
        return places[: _add_new(keys, self._seen, offered, places)]

    def unseen(self, choices: Array) -> Array:
        """Return each new, valid architecture among these, once."""
        if self._space.snaps:
            self._space.snap(choices, np.ones(len(choices), np.bool_))
        return choices.take(self.places_unseen(self._space.keys(choices)), 0)


@kernel
def _change(parents: Array, sizes: Array, again: float, streams: Array, children: Array) -> None:
    for row in range(len(children)):
        parent = below(streams, 0, len(parents))
        for c in range(len(sizes)):
            children[row, c] = parents[parent, c]
        while True:
            c = below(streams, 0, len(sizes))
            value = children[row, c] + 1 + below(streams, 0, sizes[c] - 1)
            children[row, c] = value if value < sizes[c] else value - sizes[c]
            if uniform(streams, 0) >= again:
                break


@inner
def _nearest(fine: _Fine, k: int, place: float) -> int:
    """Return the value of fine choice k that is nearest to a place.

    Most places are evenly spaced, so the first guess is seldom wrong.
    """
    first = fine.starts[k]
    last = fine.starts[k + 1] - 1
    at = first + int(min(max(place, 0.0), 1.0) * (last - first) + 0.5)
    while at > first and fine.borders[at - 1] >= place:
        at -= 1
    while fine.borders[at] < place:
        at += 1
    return int(fine.order[at])


@hot_kernel
def _place(places: Array, fine: _Fine, choices: Array) -> None:
    for row in range(len(choices)):
        for k in range(len(fine.choices)):
            choices[row, fine.choices[k]] = _nearest(fine, k, places[row, k])


@hot_kernel
def _move(
    parents: Array,
    sizes: Array,
    listed: Array,
    fine: _Fine,
    reach: float,
    normals: Array,
    streams: Array,
    children: Array,
) -> None:
    least = 1 / len(fine.choices)
    for row in range(len(children)):
        parent = below(streams, 0, len(parents))
        for c in range(len(sizes)):
            children[row, c] = parents[parent, c]
        for c in listed:
            if uniform(streams, 0) < 0.5 / (1 + len(listed)):
                children[row, c] = below(streams, 0, sizes[c])
        step = reach * 0.1 ** uniform(streams, 0)
        share = least + (1 - least) * uniform(streams, 0)  # Of the fine choices, that move.
        for k in range(len(fine.choices)):
            if uniform(streams, 0) < share:
                c = fine.choices[k]
                place = fine.places[fine.starts[k] + children[row, c]]
                children[row, c] = _nearest(fine, k, place + step * normals[row, k])


@kernel
def _add_new(keys: Array, seen: Array, added: Array, places: Array) -> int:
    """Put the keys that neither table has into `added`, write their places, and count them."""
    count = 0
    for place in range(len(keys)):
        key = keys[place]
        if key != INVALID and seen[0, find(seen, 0, key), 0] == EMPTY:
            slot = find(added, 0, key)
            if added[0, slot, 0] == EMPTY:
                added[0, slot, 0] = key
                places[count] = place
                count += 1
    return count
