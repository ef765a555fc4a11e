"""Architectures for a model to choose among: uniform samples, and changes to good ones."""

from typing import NamedTuple

import numpy as np

from nas_agents.gp.encoding import Encoding, ordinal_choices
from nas_agents.proposing.proposer import repaired
from nas_gym.kernels.jit import Array, floats, hot_kernel, inner, integers, kernel
from nas_gym.kernels.streams import below, uniform
from nas_gym.known import Known
from nas_gym.search.cache import EMPTY, find, new_table, with_room
from nas_gym.space import INVALID, Space

SAMPLE = 800  # Fixed architectures, by which the features are scaled.
_REST = 200  # Proposals.


class _Ordinals(NamedTuple):
    """A space's ordinal choices, and what the space says of every value."""

    choices: Array
    offsets: Array
    positions: Array
    by_rank: Array
    borders: Array  # By rank, the highest position that the value is the nearest to.

    @classmethod
    def of(cls, space: Space) -> "_Ordinals":
        ascending = space.positions[space.offsets[:-1].repeat(space.sizes) + space.by_rank]
        borders = (ascending + np.roll(ascending, -1)) / 2
        borders[space.offsets[1:] - 1] = np.inf
        choices = np.flatnonzero(ordinal_choices(space))
        return cls(choices, space.offsets, space.positions, space.by_rank, borders)


class Sampler:
    """One search's draws."""

    def __init__(self, space: Space, rng: np.random.Generator, most: int) -> None:
        self._space = space
        self._rng = rng
        self._seen = new_table(1)  # The keys that are not to be offered again.
        self._excluded = 0
        self._resting = 0
        self._streams = rng.integers(2**64, size=most, dtype=np.uint64)
        self._ordinals = _Ordinals.of(space)
        self._listed = np.setdiff1d(np.arange(len(space.sizes)), self._ordinals.choices)

    def uniform(self, count: int) -> Array:
        """Return that many samples. Of a slow space, return only the first that is new."""
        if not self._space.slow:
            return self._sample(count)
        for _ in range(count):
            choices = self._sample(1)
            if len(self.indices_unseen(self._space.keys(choices))):
                break
        return choices

    def _sample(self, count: int) -> Array:
        choices = np.zeros((count, len(self._space.sizes)), np.int64)
        self._space.sample(self._streams[:count], np.ones(count, np.bool_), choices)
        return choices

    def central(self, count: int) -> Array:
        """Return uniform samples, but with every ordinal choice in the middle."""
        return self._at(self.uniform(count), np.full((count, len(self._ordinals.choices)), 0.5))

    def changed(self, parents: Array, count: int) -> Array:
        """Return children of random parents, each with another value for one choice or more."""
        sizes = self._space.sizes
        children = np.empty((count, len(sizes)), np.int64)
        again = max(0.4, 1 - 8 / len(sizes))  # A long child is changed more often.
        _change(integers(parents), sizes, again, self._streams, children)
        return children

    def moved(self, parents: Array, count: int, reach: float) -> Array:
        """Return children that take normal steps in some ordinal choices, and may redraw others.

        Each child has its own size of step, from `reach` down to a tenth of it.
        """
        sizes = self._space.sizes
        children = np.empty((count, len(sizes)), np.int64)
        normals = self._rng.standard_normal((count, len(self._ordinals.choices)))
        given = integers(parents), sizes, self._listed, self._ordinals, float(reach), normals
        _move(*given, self._streams, children)
        return children

    def blended(self, parents: Array, count: int, reach: float) -> Array:
        """Return children with half of their choices from one parent, and the rest from any.

        Each ordinal choice takes a normal step, which bounces off its ends. A fifth of
        the choices, and those that are inactive in their parent, are uniform instead.
        """
        rng = self._rng
        columns = np.arange(parents.shape[1])
        shape = (count, len(columns))
        main = rng.integers(len(parents), size=(count, 1))
        others = rng.integers(len(parents), size=shape)
        whose = np.where(rng.random(shape) < 0.5, main, others)
        children = parents[whose, columns]
        positions = self._space.positions[self._space.offsets[:-1] + children][
            :, self._ordinals.choices
        ]
        positions += rng.normal(0, reach, positions.shape) * 0.15 ** rng.random((count, 1))
        children = self._at(children, (1 - abs(1 - abs(positions))).clip(0, 1))
        inactive = self._space.canonical(parents)[whose, columns] < 0
        return np.where((rng.random(shape) < 0.2) | inactive, self.uniform(count), children)

    def _at(self, choices: Array, positions: Array) -> Array:
        _move_to(floats(positions), self._ordinals, choices)
        return choices

    def rest(self) -> None:
        """Note that next to nothing is left, so that the agent guesses cheaply for a while."""
        self._resting = _REST

    def is_resting(self) -> bool:
        """Call this once for each proposal."""
        self._resting -= 1
        return self._resting > 0

    def exclude(self, keys: Array) -> None:
        """Never offer those architectures again."""
        self._seen = with_room(self._seen, self._excluded + len(keys))
        self._excluded += _add_new(keys, self._seen, self._seen, np.empty(len(keys), np.int64))

    def indices_unseen(self, keys: Array) -> Array:
        """Return the first index of each key that is valid and not excluded."""
        indices = np.empty(len(keys), np.int64)
        offered = new_table(1, 2 << len(keys).bit_length())
        return indices[: _add_new(keys, self._seen, offered, indices)]

    def best_unseen(self, keys: Array, values: Array) -> Array:
        """Return the index of the new key with the highest value, alone in an array, or none."""
        best = np.array([values.argmax()])
        if len(self.indices_unseen(keys[best])):
            return best
        indices = self.indices_unseen(keys)
        return indices[[values[indices].argmax()]] if len(indices) else indices

    def unseen(self, choices: Array) -> Array:
        """Return each new, valid architecture among these, once. Masked values are drawn again."""
        rows = np.ones(len(choices), np.bool_)
        if self._space.has_masks:
            streams = self._rng.integers(2**64, size=len(choices), dtype=np.uint64)
            choices = repaired(self._space, streams, choices, rows)
        if self._space.snaps:
            self._space.snap(choices, rows)
        return choices.take(self.indices_unseen(self._space.keys(choices)), 0)


def encoding_of(space: Space, known: Known | None) -> Encoding:
    """Return the space's encoding, which is the same for every seed."""
    sample = Sampler(space, np.random.default_rng(0), SAMPLE).uniform(SAMPLE)
    valid = space.keys(sample) != INVALID
    return Encoding(space, sample[valid] if valid.any() else sample, known)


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
def _nearest(ordinals: _Ordinals, c: int, position: float) -> int:
    """Return the value of choice c that is nearest to a position.

    Most positions are evenly spaced, so the first guess is seldom wrong.
    """
    first = ordinals.offsets[c]
    last = ordinals.offsets[c + 1] - 1
    at = first + int(min(max(position, 0.0), 1.0) * (last - first) + 0.5)
    while at > first and ordinals.borders[at - 1] >= position:
        at -= 1
    while ordinals.borders[at] < position:
        at += 1
    return int(ordinals.by_rank[at])


@hot_kernel
def _move_to(positions: Array, ordinals: _Ordinals, choices: Array) -> None:
    for row in range(len(choices)):
        for k, c in enumerate(ordinals.choices):
            choices[row, c] = _nearest(ordinals, c, positions[row, k])


@hot_kernel
def _move(
    parents: Array,
    sizes: Array,
    listed: Array,
    ordinals: _Ordinals,
    reach: float,
    normals: Array,
    streams: Array,
    children: Array,
) -> None:
    least = 1 / len(ordinals.choices)
    for row in range(len(children)):
        parent = below(streams, 0, len(parents))
        for c in range(len(sizes)):
            children[row, c] = parents[parent, c]
        for c in listed:
            if uniform(streams, 0) < 0.5 / (1 + len(listed)):
                children[row, c] = below(streams, 0, sizes[c])
        step = reach * 0.1 ** uniform(streams, 0)
        share = least + (1 - least) * uniform(streams, 0)  # Of the ordinal choices, that move.
        for k, c in enumerate(ordinals.choices):
            if uniform(streams, 0) < share:
                position = ordinals.positions[ordinals.offsets[c] + children[row, c]]
                children[row, c] = _nearest(ordinals, c, position + step * normals[row, k])


@kernel
def _add_new(keys: Array, seen: Array, added: Array, indices: Array) -> int:
    """Put the keys that neither table has into `added`, write their indices, and count them."""
    count = 0
    for index, key in enumerate(keys):
        if key != INVALID and seen[0, find(seen, 0, key), 0] == EMPTY:
            slot = find(added, 0, key)
            if added[0, slot, 0] == EMPTY:
                added[0, slot, 0] = key
                indices[count] = index
                count += 1
    return count
