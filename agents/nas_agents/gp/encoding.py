"""Architectures as groups of numbers, for a model to measure distances between."""

from numbers import Real

import numpy as np

from nas_gym import ArgumentError
from nas_gym.choices import FEW
from nas_gym.kernels.jit import Array, integers, kernel
from nas_gym.known import Known
from nas_gym.space import Space

MAX_LISTED = 10_000
# Prior weights in the kernel. All the choices share CHOICES, or if the space has structural
# features, those share it and the choices share BESIDE_STRUCTURE.
CHOICES = 0.4
BESIDE_STRUCTURE = 0.08
KNOWN = 0.02  # The known metrics share this, until results show that they matter.
RANK = 0.8  # The part of a short ordered choice's weight that goes to its position.
COUNTS = 0.5  # The weight of a family's counts, as a share of its choices' weights.
MOST_KEPT = 2**23  # The features of all architectures are kept, if they are no more numbers.
_NOWHERE = -1


def ordinal_choices(space: Space) -> Array:
    """Return a mask of the ordered choices that have so many values that only order is modelled."""
    counts = space.sizes.copy()
    for c in np.flatnonzero(space.is_range):  # A range may repeat its values.
        counts[c] = len(set(space.values[c]))
    return space.ordered & (counts > FEW)


def check_size(space: Space) -> None:
    if (listed := space.sizes[~ordinal_choices(space)].sum()) > MAX_LISTED:
        raise ArgumentError(
            f"a model takes at most {MAX_LISTED:,} values over all the choices, not counting "
            f"ranges and long lists of numbers; this space has {listed:,}"
        )


def _describe(space: Space, c: int, ordinal: bool) -> tuple[Array, Array]:
    """Return the one-hot column of each value of a choice, and its position if it is ordered."""
    own = slice(space.offsets[c], space.offsets[c + 1])
    values = space.values[c]
    if space.is_range[c]:  # Its repeats share a column.
        columns = np.unique(np.array(values), return_inverse=True)[1]
        return np.zeros_like(columns) if ordinal else columns, space.positions[own]
    # Beside numbers, a value such as None has a column of its own, and no true position.
    blank = np.array([not isinstance(value, Real) for value in values])
    if blank.all():  # They are ordered as they are listed, if at all.
        blank = ~blank
    if ordinal:
        return blank * blank.cumsum(), space.positions[own]
    return np.arange(len(values)), np.where(blank, 0.5, space.ranks[own] / (~blank).sum())


class Encoding:
    """The groups are: each choice's value, unless its position tells all; each ordered choice's
    position; how often each value occurs in a family of choices that share their values; the
    space's own structural features; and the rank of each known metric. If those are slow, their
    columns are 0 until `with_shares` fills them.

    Each is scaled so that two of the `sample` are a mean squared distance of 1 apart in it.
    `widths` counts each group's columns, and `priors` has the weight that it is expected to have.
    A structural group counts once for each time that it is as wide as all the others: its `votes`.
    """

    def __init__(self, space: Space, sample: Array, known: Known | None = None) -> None:
        check_size(space)
        self._space = space
        self._known = known if known and not known.slow else None
        self.known_names = known.names if known else ()
        ordinal = ordinal_choices(space)
        self.ordinals = np.count_nonzero(ordinal)
        length = len(space.sizes)
        described = [_describe(space, c, ordinal[c]) for c in range(length)]
        columns, positions = zip(*described, strict=True)
        sizes = np.array([own.max() + 1 for own in columns])
        one_hot = np.flatnonzero(~ordinal | (sizes > 1))
        ordered = np.flatnonzero(space.ordered)
        alike = (np.flatnonzero((space.families == c) & ~ordinal) for c in range(length))
        families = [members for members in alike if len(members) > 1]
        structure = np.array([group.shape[1] for group in space.features(sample[:1])], int)

        weights = np.full(length, (BESIDE_STRUCTURE if len(structure) else CHOICES) / length)
        of_positions = np.where(np.isin(ordered, one_hot), RANK, 1) * weights[ordered]
        weights[ordered] -= of_positions
        of_counts = [COUNTS * weights[members].sum() for members in families]
        others = structure.sum() - structure
        votes = np.where(others, structure / others.clip(1), 1).round().clip(1)
        of_structure = CHOICES * votes / votes.sum()
        of_known = [KNOWN / len(self.known_names) for _ in self.known_names]
        self.priors = np.hstack([weights[one_hot], of_positions, of_counts, of_structure, of_known])
        own_widths = [*sizes[one_hot], *[1] * len(ordered), *(sizes[each[0]] for each in families)]
        self.widths = np.array([*own_widths, *structure, *[1] * len(of_known)])
        self.votes = np.hstack([np.ones(len(own_widths)), votes, [0.5] * len(of_known)])

        # Each value adds 1 to a column for itself, and to one for its family's count.
        starts = np.cumsum(self.widths) - self.widths
        position_groups = len(one_hot) + np.arange(len(ordered))
        self._counted = np.full((space.offsets[-1], 2), _NOWHERE)
        of_choice = np.split(self._counted, space.offsets[1:-1])
        for c, start in zip(one_hot, starts, strict=False):
            of_choice[c][:, 0] = start + columns[c]
        for members, start in zip(families, starts[len(one_hot) + len(ordered) :], strict=False):
            for c in members:
                of_choice[c][:, 1] = start + columns[c]
        self._positions = np.concatenate(positions).astype(np.float32)
        self._position_columns = np.full(length, _NOWHERE)
        self._position_columns[ordered] = starts[position_groups]
        self._own_width = sum(own_widths)
        self._width = int(self.widths.sum())
        raw = self._raw(sample)
        spread = 2 * np.add.reduceat(raw.var(0), starts)
        spread[position_groups[ordinal[ordered]]] = 1 / 6  # As if the choice were always active.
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

    def _raw(self, choices: Array) -> Array:
        raw = np.zeros((len(choices), self._width), np.float32)
        canonical = integers(self._space.canonical(choices))
        layout = self._space.offsets, self._counted, self._position_columns, self._positions
        _write_values(canonical, *layout, raw)
        groups = self._space.features(choices)
        if self._known:
            groups = [*groups, self._known.shares(choices)]
        if groups:
            end = self._own_width + sum(group.shape[1] for group in groups)
            np.concatenate(groups, 1, raw[:, self._own_width : end])
        return raw

    def __call__(self, choices: Array) -> Array:
        if self._listed is not None:
            return self._listed.take(self._space.keys(choices), 0)
        features = self._raw(choices)
        features -= self._centre
        features *= self._scale
        return features

    def with_shares(self, features: Array, shares: Array) -> Array:
        """Return a copy that has the slow known metrics, scaled as shares of a uniform sample."""
        filled = features.copy()
        filled[:, -len(self.known_names) :] = (shares - 0.5) * 6**0.5
        return filled


@kernel
def _write_values(
    canonical: Array, offsets: Array, counted: Array, columns: Array, positions: Array, out: Array
) -> None:
    """An inactive choice has no value, and its position is the middle."""
    for row in range(len(canonical)):
        for c in range(len(columns)):
            value = offsets[c] + canonical[row, c]
            active = canonical[row, c] >= 0
            if columns[c] != _NOWHERE:
                out[row, columns[c]] = positions[value] if active else 0.5
            for k in range(2):
                if active and counted[value, k] != _NOWHERE:
                    out[row, counted[value, k]] += 1
