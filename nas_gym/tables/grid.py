"""What the rows of a table show about its columns, whatever those are called."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from nas_gym.kernels.jit import Array
from nas_gym.ranks import mid_ranks
from nas_gym.space import hashes_of
from nas_gym.tables.cells import Cells

_NEGLIGIBLE = 0.001  # A share of the variance of the scores.


class Grid:
    """The combinations of values that a table's rows have."""

    def __init__(self, cells: Cells, rows: int) -> None:
        self._cells = cells
        self._rows = rows
        self._codes: dict[str, Array] = {}

    def keys(self, names: Iterable[str]) -> Array:
        """Return a number for each row, which is equal where rows agree in those columns."""
        keys = np.zeros(self._rows, np.int64)
        for name in names:
            if name not in self._codes:
                self._codes[name] = self._cells.meanings(name)[1]
            keys = hashes_of(np.stack([keys, self._codes[name]], 1))
        return keys

    def count(self, *names: str) -> int:
        """Return how many combinations of those columns have a row."""
        return 1 + int(np.count_nonzero(np.diff(np.sort(self.keys(names)))))

    def density(self, names: Sequence[str]) -> float:
        return self.count(*names) / math.prod(map(self.count, names))

    def varies(self, name: str, within: Sequence[str]) -> bool:
        """Say whether some rows agree in the columns `within`, and differ in this one."""
        return self.count(name, *within) > self.count(*within)

    def crossed(self, name: str, others: Sequence[str], share: float) -> bool:
        """Say whether the same values come again beside each setting of the others, as they do in
        a grid, and as measurements do not. `share` is how whole that grid must be."""
        values = self.count(name)
        settings = self.count(*others)
        pairs = self.count(name, *others)
        return pairs >= max(1.2 * settings, 1.5 * values, share * settings * values)

    def share_starting_first(self, name: str, curves: Sequence[str]) -> float:
        """Return the share of curves that have a row at this column's lowest value."""
        levels = self._cells.numbers(name)
        keys = self.keys(curves)
        starting = np.unique(keys[levels == np.fmin.reduce(levels)])
        return len(starting) / len(np.unique(keys[~np.isnan(levels)])) if len(starting) else 1.0

    def _means(self, name: str, others: Sequence[str], scores: Array) -> tuple[Array, Array, Array]:
        """Return the mean scores for each setting of the others and each value of this column, in
        three arrays: the setting's number, the value's number in ascending order, and the mean."""
        scored = ~np.isnan(scores)
        keys = self.keys([name, *others])[scored]
        _, first, pairs = np.unique(keys, return_index=True, return_inverse=True)
        settings = np.unique(self.keys(others)[scored][first], return_inverse=True)[1]
        values = np.unique(self._codes[name][scored][first], return_inverse=True)[1]
        return settings, values, _mean_by(pairs, scores[scored])

    def has_effect(self, name: str, others: Sequence[str], scores: Array, chance: float) -> bool:
        """Say whether a column moves the mean score, by a two-way analysis of variance."""
        from scipy.special import fdtrc  # It is slow to import, and few tables need it.

        settings, values, means = self._means(name, others, scores)
        levels = len(np.unique(values)) - 1
        freedom = len(means) - len(np.unique(settings)) - levels
        if levels < 1 or freedom < 1:
            return False
        within = means - _mean_by(settings, means)[settings]
        effects = _mean_by(values, within)[values]
        if effects.var() <= _NEGLIGIBLE * means.var():
            return False
        noise = max((within - effects).var(), 1e-12 * effects.var())
        return bool(fdtrc(levels, freedom, effects.var() / levels / (noise / freedom)) < chance)

    def share_rising(self, name: str, others: Sequence[str], scores: Array) -> float:
        """Return the share of the others' settings in which the score rises along a column."""
        settings, values, means = self._means(name, others, scores)
        ranks = mid_ranks(means)
        x = values - _mean_by(settings, values)[settings]
        y = ranks - _mean_by(settings, ranks)[settings]
        spreads = np.sqrt(_mean_by(settings, x * x) * _mean_by(settings, y * y))
        is_rising = _mean_by(settings, x * y) > 0.6 * spreads  # Their correlation is above 0.6.
        return int(is_rising.sum()) / max(1, int((np.bincount(settings) > 1).sum()))


def _mean_by(groups: Array, values: Array) -> Array:
    return np.bincount(groups, values) / np.bincount(groups)


def clear_correlation(first: Array, second: Array) -> int:
    """Return the sign of two measurements' rank correlation, or 0 if it may be chance."""
    both = ~np.isnan(first) & ~np.isnan(second)
    if both.sum() < 4 or np.ptp(first[both]) == 0 or np.ptp(second[both]) == 0:
        return 0
    correlation = np.corrcoef(mid_ranks(first[both]), mid_ranks(second[both]))[0, 1]
    is_clear = abs(correlation) > max(0.3, min(0.95, 2.5 / math.sqrt(both.sum() - 1)))
    return int(np.sign(correlation)) if is_clear else 0
