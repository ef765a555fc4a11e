"""Architectures as groups of numbers, for a model to measure distances between."""

from collections import defaultdict
from collections.abc import Sequence
from numbers import Real

import numpy as np

from nas_gym import ArgumentError
from nas_gym.kernels.jit import Array, integers, kernel
from nas_gym.known import Known
from nas_gym.space import Space

MAX_LISTED = 10_000
FEW = 12  # A choice among more numbers than this is fine: only their order is modelled.
# Prior weights in the kernel. All the choices share CHOICES, or if the space has structural
# features, those share it and the choices share BESIDE_STRUCTURE.
CHOICES, BESIDE_STRUCTURE = 0.4, 0.08
KNOWN = 0.02  # The known metrics share this, until results show that they matter.
RANK = 0.8  # The part of a numeric choice's weight that goes to its rank.
COUNTS = 0.5  # The weight of a family's counts, as a share of its choices' weights.
MOST_KEPT = 2**20  # The features of all architectures are kept, if they are no more numbers.
_NOWHERE = -1


def _numbers(values: Sequence[object]) -> Array:
    return np.array([value if isinstance(value, Real) else np.nan for value in values], float)


def _in_ranges(space: Space) -> list[Array | None]:
    each = zip(np.split(space.positions, space.offsets[1:-1]), space.is_range, strict=True)
    return [positions if is_range else None for positions, is_range in each]


def fine_choices(space: Space) -> dict[int, Array]:
    """For each fine choice, the place of each of its values from 0 to 1.

    A plain list is evenly spaced in ascending order, with what is no number (such as None) last.
    """
    found = {}
    for c, (values, positions) in enumerate(zip(space.values, _in_ranges(space), strict=True)):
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
        self.known_names = known.names if known else ()
        self._space, self.fine = space, fine_choices(space)
        if (listed := space.offsets[-1] - space.sizes[list(self.fine)].sum()) > MAX_LISTED:
            raise ArgumentError(
                f"a model takes at most {MAX_LISTED:,} values over all the choices, not counting "
                f"ranges and long lists of numbers; this space has {listed:,}"
            )
        kinds, places, alike = {}, {}, defaultdict(list)
        for c, (values, positions) in enumerate(zip(space.values, _in_ranges(space), strict=True)):
            fine = c in self.fine
            if (columns := _kinds(values, fine, positions is not None)).any() or not fine:
                kinds[c] = columns
            order = positions if positions is not None and len(values) > 2 else None
            if (order := self.fine.get(c, _ranks(values) if order is None else order)) is not None:
                places[c] = order
            if not fine:
                alike[repr(values)].append(len(kinds) - 1)
        listed_choices, ordered = list(kinds), list(places)
        sizes = np.array([columns.max() + 1 for columns in kinds.values()], int)
        families = [members for members in alike.values() if len(members) > 1]
        self._lay_out(kinds, places, [[listed_choices[k] for k in each] for each in families])
        structure = np.array([group.shape[1] for group in space.features(sample[:1])], int)

        length = len(space.sizes)
        each = np.full(length, (BESIDE_STRUCTURE if len(structure) else CHOICES) / length)
        ranks = np.where(np.isin(ordered, listed_choices), RANK, 1) * each[ordered]
        each[ordered] -= ranks
        each = each[listed_choices]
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

        self._width = int(self.widths.sum())
        raw = self._raw(sample)
        spread = 2 * np.add.reduceat(raw.var(0), np.cumsum(self.widths) - self.widths)
        # A fine choice is scaled as if it were always active.
        spread[len(sizes) + np.flatnonzero(np.isin(ordered, list(self.fine)))] = 1 / 6
        self._centre = raw.mean(0)
        scales = np.where(spread > 1e-9, spread, 1) ** -0.5
        self._scale = scales.astype(np.float32).repeat(self.widths)
        self._listed = None
        if (every := space.listed()) is not None and len(every) * self._width <= MOST_KEPT:
            every = integers(every)
            keys = space.keys(every)  # In a listed space they count from 0.
            features = np.zeros((keys.max(initial=0) + 1, self._width), np.float32)
            features[keys] = self(every)
            self._listed = features

    def _lay_out(
        self, kinds: dict[int, Array], places: dict[int, Array], families: list[list[int]]
    ) -> None:
        """Say which columns each value writes to: first the kinds, then places, then counts."""
        offsets = self._space.offsets
        # For each value among all values, the columns that it adds 1 to.
        self._counted = np.full((offsets[-1], 2), _NOWHERE)
        self._places = np.zeros(offsets[-1], np.float32)
        self._place_columns = np.full(len(offsets) - 1, _NOWHERE)
        column = 0
        for c, own in kinds.items():
            self._counted[offsets[c] : offsets[c + 1], 0] = column + own
            column += own.max() + 1
        for c, order in places.items():
            self._places[offsets[c] : offsets[c + 1]] = order
            self._place_columns[c] = column
            column += 1
        for members in families:
            for c in members:
                self._counted[offsets[c] : offsets[c + 1], 1] = column + kinds[c]
            column += kinds[members[0]].max() + 1
        self._own_width = column

    def _raw(self, choices: Array) -> Array:
        raw = np.zeros((len(choices), self._width), np.float32)
        canonical = integers(self._space.canonical(choices))
        offsets = self._space.offsets
        _write_values(canonical, offsets, self._counted, self._place_columns, self._places, raw)
        groups = self._space.features(choices)
        if self._known:
            groups = [*groups, self._known.shares(choices)]
        if groups:
            np.concatenate(groups, 1, raw[:, self._own_width :])
        return raw

    def __call__(self, choices: Array) -> Array:
        if self._listed is not None:
            return self._listed.take(self._space.keys(choices), 0)
        features = self._raw(choices)
        features -= self._centre
        features *= self._scale
        return features


@kernel
def _write_values(
    canonical: Array, offsets: Array, counted: Array, columns: Array, places: Array, out: Array
) -> None:
    """An inactive choice has no value, and its place is the middle."""
    for row in range(len(canonical)):
        for c in range(len(columns)):
            value = offsets[c] + canonical[row, c]
            active = canonical[row, c] >= 0
            if columns[c] != _NOWHERE:
                out[row, columns[c]] = places[value] if active else 0.5
            for k in range(2):
                if active and counted[value, k] != _NOWHERE:
                    out[row, counted[value, k]] += 1
