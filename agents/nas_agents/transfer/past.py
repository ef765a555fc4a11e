"""The results of past data sets, laid over the space that is being searched."""

import itertools
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from nas_gym.choices import INACTIVE
from nas_gym.kernels.jit import Array
from nas_gym.ranges import Float, Int
from nas_gym.ranks import mid_ranks
from nas_gym.space import Space

SAMPLE = 2048  # Architectures that set the embedding's scale, or that a gap is filled from.
NEIGHBOURS = 5
FEW_VALUES, MANY_VALUES = 8, 256


def plain_value(value: Any) -> float | str:
    """A choice's value as a table and an objective both have it: 16 is 16.0, and True is "True"."""
    number = isinstance(value, Real) and not isinstance(value, bool) and np.isfinite(float(value))
    return float(value) if number else str(value)


def plain_choices(space: Space) -> dict[str, list[float | str]]:
    return {name: list(map(plain_value, values)) for name, values in space.choices.items()}


class Embedding:
    """Architectures as groups of numbers: each numeric choice's rank, each other or short choice's
    value, and the space's own features. Two of `sample` are a mean squared distance of 1 apart in
    each group, until `weigh` is called.

    It follows from the values alone, taken in the order of `names`. So weights that were fitted on
    a table suit any space with the same choices, whether it has them as lists or as ranges.
    """

    def __init__(self, space: Space, names: Sequence[str], sample: Array) -> None:
        self._space, choices = space, plain_choices(space)
        self._tables: list[tuple[int, Array]] = []  # A choice, and a row for each of its values.
        for name in names:
            values, c = choices[name], space.names.index(name)
            distinct = sorted(set(values), key=str)
            ranked = len(distinct) > 2 and all(isinstance(value, float) for value in values)
            if ranked:
                self._tables.append((c, mid_ranks(np.array(values))[:, None]))
            if len(distinct) <= FEW_VALUES or not ranked:
                column = {value: k % MANY_VALUES for k, value in enumerate(distinct)}
                columns = np.eye(min(len(distinct), MANY_VALUES))
                self._tables.append((c, columns[[column[value] for value in values]]))
        # An inactive choice is -1, and so reads the last row.
        self._tables = [(c, np.vstack([rows, rows.mean(0)])) for c, rows in self._tables]
        groups = self._groups(sample[:: 1 + len(sample) // SAMPLE])
        self.widths = np.array([group.shape[1] for group in groups])
        spreads = np.array([2 * group.var(0).sum() for group in groups])
        self._centre = np.hstack(groups).mean(0)
        self._scale = np.repeat(np.where(spreads > 1e-9, spreads, 1) ** -0.5, self.widths)

    def _groups(self, choices: Array) -> list[Array]:
        places = self._space.canonical(choices)
        return [*(rows[places[:, c]] for c, rows in self._tables), *self._space.features(choices)]

    def weigh(self, weights: Array) -> None:
        """A weight for each group. A space with other features than theirs gets equal weights."""
        if len(weights) != len(self.widths):
            weights = np.full(len(self.widths), weights.sum() / len(self.widths))
        self._scale = self._scale * np.repeat(np.sqrt(weights), self.widths)

    def __call__(self, choices: Array) -> Array:
        scaled: Array = (np.hstack(self._groups(choices)) - self._centre) * self._scale
        return scaled.astype(np.float32)


def nearest_mean(wanted: Array, known: Array, values: Array) -> Array:
    """For each embedded row that is `wanted`, the mean of `values[..., k]` over the nearest few."""
    count, lengths = min(NEIGHBOURS, len(known)), (known**2).sum(1)
    nearest = [
        (lengths - 2 * rows @ known.T).argpartition(count - 1, 1)[:, :count]
        for rows in np.array_split(wanted, 1 + len(wanted) // SAMPLE)
    ]
    means: Array = values[..., np.concatenate(nearest)].mean(-1)
    return means


def completed(space: Space, architectures: Array, scores: Array) -> Array:
    """A copy of `scores[data set, architecture]`, with each gap (NaN) filled in."""
    scores = scores.copy()
    if not np.isnan(scores).any():
        return scores
    embedded = Embedding(space, space.names, architectures)(architectures)
    for row in scores:
        known, gaps = np.flatnonzero(~np.isnan(row)), np.isnan(row)
        known = known[:: 1 + len(known) // SAMPLE]
        row[gaps] = nearest_mean(embedded[gaps], embedded[known], row[known])
    return scores


def translated(stored: Mapping[str, Sequence[Any]], architectures: Array, space: Space) -> Array:
    """Stored architectures as rows of a space with the same choices, in whatever order.

    The ValueError for another space says how it differs.
    """
    choices = plain_choices(space)
    if set(choices) != set(stored):
        raise ValueError(
            f"its choices are {', '.join(stored):.300}, and these are {', '.join(choices):.300}"
        )
    conditional = {space.names[switch[0]] for switch in space.switches()}
    columns = []
    for name, values in choices.items():
        listed = list(stored[name])
        # A table has a blank where a choice was inactive.
        given = [v != "" or name not in conditional or "" in values for v in listed]
        is_range = isinstance(space.choices[name], Int | Float)
        places = np.full(len(listed), INACTIVE)
        places[given] = _places(name, list(itertools.compress(listed, given)), values, is_range)
        columns.append(places[architectures[:, list(stored).index(name)]])
    rows = np.stack(columns, 1)
    filled: Array = np.maximum(rows, 0).astype(np.int64)
    for row in np.flatnonzero((rows == INACTIVE).any(1)):
        for c in np.flatnonzero((rows[row] == INACTIVE) & ~np.array(space.inactive(filled[row]))):
            raise ValueError(f"its choice {space.names[c]!r} is blank where this one is active")
    return filled


def _places(name: str, stored: Sequence[Any], values: list[Any], is_range: bool) -> Array:
    """Of each stored value among `values`. A range that holds them all gives its nearest points."""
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
    place = {value: k for k, value in reversed(list(enumerate(values)))}
    return np.array([place[value] for value in stored])
