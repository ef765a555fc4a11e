"""Architectures as groups of numbers, for a model to measure distances between."""

from collections import defaultdict
from collections.abc import Sequence
from numbers import Real

import numpy as np

from nas_gym import ArgumentError
from nas_gym.kernels.jit import Array
from nas_gym.known import Known, shares_below
from nas_gym.space import Space

MAX_LISTED = 10_000
FEW = 12  # A choice among more numbers than this is fine: only their order is modelled.
# Prior weights in the kernel. All the choices share CHOICES, or if the space has structural
# features, those share it and the choices share BESIDE_STRUCTURE.
CHOICES, BESIDE_STRUCTURE = 0.4, 0.08
KNOWN = 0.02  # The known metrics share this, until results show that they matter.
RANK = 0.8  # The part of a numeric choice's weight that goes to its rank.
COUNTS = 0.5  # The weight of a family's counts, as a share of its choices' weights.


def _numbers(values: Sequence[object]) -> Array:
    return np.array([value if isinstance(value, Real) else np.nan for value in values], float)


def fine_choices(space: Space) -> dict[int, Array]:
    """For each fine choice, the place of each of its values from 0 to 1.

    A plain list is evenly spaced in ascending order, with what is no number (such as None) last.
    """
    found = {}
    for c, (values, positions) in enumerate(zip(space.values, space.positions, strict=True)):
        if positions is not None and len(set(values)) > FEW:
            found[c] = positions
        elif positions is None and np.isfinite(numbers := _numbers(values)).sum() > FEW:
            found[c] = numbers.argsort(kind="stable").argsort() / (len(values) - 1)
    return found


def _kinds(values: Sequence[object], fine: bool, in_range: bool) -> Array:
    """Each value's one-hot column. A fine choice's numbers share one, as a range's repeats do."""
    if in_range:
        return np.unique(np.zeros(len(values)) if fine else _numbers(values), return_inverse=True)[
            1
        ]
    if not fine:
        return np.arange(len(values))
    other = np.isnan(_numbers(values))
    kinds: Array = other * other.cumsum()
    return kinds


def _ranks(values: Sequence[object]) -> Array | None:
    """Of three numbers or more. What is no number stands in the middle."""
    numbers = _numbers(values)
    known = ~np.isnan(numbers)
    return (
        np.where(known, numbers.argsort().argsort() / known.sum(), 0.5) if known.sum() > 2 else None
    )


class Encoding:
    """The groups are: each choice's value, unless it is a fine choice's number; its place or rank
    among the numbers; how often each value occurs among choices that have the same few values; and
    the space's own structural features; and the rank of each known metric.

    Each is scaled so that two of the `sample` are a mean squared distance of 1 apart in it.
    `widths` counts each group's columns, and `priors` has the weight that it is expected to have.
    A structural group counts once for each time that it is as wide as all the others: its `votes`.
    """

    def __init__(self, space: Space, sample: Array, known: Known | None = None) -> None:
        self._known = known or None
        self._known_sample = known(sample) if known else np.zeros((0, 0))
        self.known_names = known.names if known else ()
        self._space, self.fine = space, fine_choices(space)
        if (listed := space.offsets[-1] - space.sizes[list(self.fine)].sum()) > MAX_LISTED:
            raise ArgumentError(
                f"a model takes at most {MAX_LISTED:,} values over all the choices, not counting "
                f"ranges and long lists of numbers; this space has {listed:,}"
            )
        kinds, places, alike = {}, {}, defaultdict(list)
        for c, (values, positions) in enumerate(zip(space.values, space.positions, strict=True)):
            fine = c in self.fine
            if (columns := _kinds(values, fine, positions is not None)).any() or not fine:
                kinds[c] = columns
            order = positions if positions is not None and len(values) > 2 else None
            if (order := self.fine.get(c, _ranks(values) if order is None else order)) is not None:
                places[c] = order
            if not fine:
                alike[repr(values)].append(len(kinds) - 1)
        self._listed, self._ordered = list(kinds), list(places)
        sizes = np.array([columns.max() + 1 for columns in kinds.values()], int)
        starts, self._width = np.cumsum(sizes) - sizes, sizes.sum()
        # Both are looked up by a value's place among all values. The last is an inactive one's.
        self._columns = np.full(space.offsets[-1] + 1, -1)
        self._places = np.full(space.offsets[-1] + 1, 0.5, np.float32)
        for start, (c, columns) in zip(starts, kinds.items(), strict=True):
            self._columns[space.offsets[c] : space.offsets[c + 1]] = start + columns
        for c, order in places.items():
            self._places[space.offsets[c] : space.offsets[c + 1]] = order
        families = [members for members in alike.values() if len(members) > 1]
        self._families = [
            starts[members, None] + np.arange(sizes[members[0]]) for members in families
        ]
        structure = np.array([group.shape[1] for group in space.features(sample[:1])], int)

        length = len(space.sizes)
        each = np.full(length, (BESIDE_STRUCTURE if len(structure) else CHOICES) / length)
        ranks = np.where(np.isin(self._ordered, self._listed), RANK, 1) * each[self._ordered]
        each[self._ordered] -= ranks
        each = each[self._listed]
        counts = [COUNTS * each[members].sum() for members in families]
        others = structure.sum() - structure
        votes = np.where(others, structure / others.clip(1), 1).round().clip(1)
        self.priors = np.array([*each, *ranks, *counts, *(CHOICES * votes / votes.sum())])
        self.votes = np.append(np.ones(len(self.priors) - len(votes)), votes)
        tallies = [sizes[members[0]] for members in families]
        self.widths = np.array([*sizes, *[1] * len(ranks), *tallies, *structure])
        if count := len(self.known_names):
            self.priors = np.append(self.priors, [KNOWN / count] * count)
            self.votes = np.append(self.votes, [0.5] * count)
            self.widths = np.append(self.widths, [1] * count)

        self._centre: Array = np.zeros(1, np.float32)
        self._scale: Array = np.ones(1, np.float32)
        raw = self(sample)
        spread = 2 * np.add.reduceat(raw.var(0), np.cumsum(self.widths) - self.widths)
        # A fine choice is scaled as if it were always active.
        spread[len(sizes) + np.flatnonzero(np.isin(self._ordered, list(self.fine)))] = 1 / 6
        self._centre = raw.mean(0)
        self._scale = np.repeat(np.where(spread > 1e-9, spread, 1) ** -0.5, self.widths)
        self._scale = self._scale.astype(np.float32)

    def __call__(self, choices: Array) -> Array:
        canonical = self._space.canonical(choices)
        values = np.where(canonical >= 0, self._space.offsets[:-1] + canonical, -1)
        hot = np.zeros((len(choices), self._width + 1), np.float32)
        hot[np.arange(len(choices))[:, None], self._columns[values[:, self._listed]]] = 1
        groups = [
            hot[:, :-1],
            self._places[values[:, self._ordered]],
            *(hot[:, columns].sum(1) for columns in self._families),
            *self._space.features(choices),
        ]
        if self._known:
            groups.append(shares_below(self._known(choices), self._known_sample))
        scaled: Array = (np.concatenate(groups, 1, dtype=np.float32) - self._centre) * self._scale
        return scaled
