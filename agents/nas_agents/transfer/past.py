"""The results of past data sets, laid over the space that is being searched."""

import itertools
from collections.abc import Collection, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from nas_gym.choices import INACTIVE
from nas_gym.kernels.jit import Array
from nas_gym.ranks import mid_ranks
from nas_gym.space import Space

SAMPLE = 2048  # Architectures that set the embedding's scale, or that a gap is filled from.
NEIGHBOURS = 5
FEW_VALUES = 8  # An ordered choice with more has no one-hot group.
MOST_COLUMNS = 256  # Of a one-hot group.


def plain_value(value: Any) -> float | str:
    """Return a value as a table and an objective both have it: 16 is 16.0, and True is "True"."""
    number = isinstance(value, Real) and not isinstance(value, bool) and np.isfinite(float(value))
    return float(value) if number else str(value)


def plain_choices(space: Space) -> dict[str, list[float | str]]:
    return {name: list(map(plain_value, values)) for name, values in space.choices.items()}


class Embedding:
    """Architectures as groups of numbers: the rank of each choice in `ordered`, the value of each
    other or short choice, and the space's own features. Two of `sample` are a mean squared distance
    of 1 apart in each group, until `weigh` is called.

    Choices are taken in the order of `names`. So weights that were fitted on a table suit any space
    with the same choices, whether it has them as lists or as ranges.
    """

    def __init__(
        self, space: Space, names: Sequence[str], ordered: Collection[str], sample: Array
    ) -> None:
        self._space = space
        self._tables: list[tuple[int, Array]] = []  # A choice, and a row for each of its values.
        for name in names:
            c = space.names.index(name)
            values = list(map(plain_value, space.values[c]))
            distinct = sorted(set(values), key=str)
            if name in ordered:
                rank_of = dict(zip(values, space.ranks[space.offsets[c] :], strict=False))
                self._tables.append((c, mid_ranks(np.array([rank_of[v] for v in values]))[:, None]))
            if name not in ordered or len(distinct) <= FEW_VALUES:
                column = {value: k % MOST_COLUMNS for k, value in enumerate(distinct)}
                one_hot = np.eye(min(len(distinct), MOST_COLUMNS))
                self._tables.append((c, one_hot[[column[value] for value in values]]))
        # An inactive choice is -1, and so reads the last row.
        self._tables = [(c, np.vstack([rows, rows.mean(0)])) for c, rows in self._tables]
        groups = self._groups(sample[:: 1 + len(sample) // SAMPLE])
        self.widths = np.array([group.shape[1] for group in groups])
        spreads = np.array([2 * group.var(0).sum() for group in groups])
        self._centre = np.hstack(groups).mean(0)
        self._scale = np.repeat(np.where(spreads > 1e-9, spreads, 1) ** -0.5, self.widths)

    def _groups(self, choices: Array) -> list[Array]:
        indices = self._space.canonical(choices)
        return [*(rows[indices[:, c]] for c, rows in self._tables), *self._space.features(choices)]

    def weigh(self, weights: Array) -> None:
        """Weigh each group. A space with other groups than the weights' gets equal ones."""
        if len(weights) != len(self.widths):
            weights = np.full(len(self.widths), weights.sum() / len(self.widths))
        self._scale = self._scale * np.repeat(np.sqrt(weights), self.widths)

    def __call__(self, choices: Array) -> Array:
        scaled: Array = (np.hstack(self._groups(choices)) - self._centre) * self._scale
        return scaled.astype(np.float32)


def nearest_mean(wanted: Array, known: Array, values: Array) -> Array:
    """Return for each `wanted` row the mean of `values[..., k]` over the nearest `known` rows."""
    count = min(NEIGHBOURS, len(known))
    norms = (known**2).sum(1)
    nearest = [
        (norms - 2 * rows @ known.T).argpartition(count - 1, 1)[:, :count]
        for rows in np.array_split(wanted, 1 + len(wanted) // SAMPLE)
    ]
    means: Array = values[..., np.concatenate(nearest)].mean(-1)
    return means


def completed(scores: Array, embed: Embedding, architectures: Array) -> Array:
    """Return a copy of `scores[data set, architecture]`, with each gap (NaN) filled in."""
    scores = scores.copy()
    if not np.isnan(scores).any():
        return scores
    embedded = embed(architectures)
    for row in scores:
        gaps = np.isnan(row)
        known = np.flatnonzero(~gaps)
        known = known[:: 1 + len(known) // SAMPLE]
        row[gaps] = nearest_mean(embedded[gaps], embedded[known], row[known])
    return scores


def translated(stored: Mapping[str, Sequence[Any]], architectures: Array, space: Space) -> Array:
    """Return stored architectures as rows of a space with the same choices, in whatever order.

    The ValueError for another space says how it differs.
    """
    choices = plain_choices(space)
    if set(choices) != set(stored):
        raise ValueError(
            f"its choices are {', '.join(stored):.300}, and these are {', '.join(choices):.300}"
        )
    conditional = {space.names[switch[0]] for switch in space.switches()}
    columns = []
    for (name, values), is_range in zip(choices.items(), space.is_range, strict=True):
        listed = list(stored[name])
        # A table has a blank where a choice was inactive.
        given = [v != "" or name not in conditional or "" in values for v in listed]
        indices = np.full(len(listed), INACTIVE)
        indices[given] = _indices(name, list(itertools.compress(listed, given)), values, is_range)
        columns.append(indices[architectures[:, list(stored).index(name)]])
    rows = np.stack(columns, 1)
    filled: Array = np.maximum(rows, 0).astype(np.int64)
    for row in np.flatnonzero((rows == INACTIVE).any(1)):
        blank = (rows[row] == INACTIVE) & ~np.array(space.inactive(filled[row]))
        if blank.any():
            name = space.names[blank.argmax()]
            raise ValueError(f"its choice {name!r} is blank where this one is active")
    return filled


def _indices(name: str, stored: Sequence[Any], values: list[Any], is_range: bool) -> Array:
    """Find each stored value in `values`. A range that holds them all gives the nearest."""
    if list(stored) == values:
        return np.arange(len(values))
    if is_range:
        odd = {v for v in stored if isinstance(v, str) or not values[0] <= v <= values[-1]}
    else:
        odd = {*stored} ^ {*values}
    if odd:
        value = min(odd, key=str)
        shown = f"{value:g}" if isinstance(value, float) else repr(value)
        side = "has" if value in stored else "lacks"
        raise ValueError(f"its choice {name!r} {side} the value {shown}, unlike this one")
    if is_range:
        middles = np.add(values[:-1], values[1:]) / 2
        return middles.searchsorted(stored)
    index = {value: k for k, value in reversed(list(enumerate(values)))}
    return np.array([index[value] for value in stored])
