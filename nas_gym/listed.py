"""Tasks whose every valid architecture is listed, with its results.

`index_encodings` and `summarise` turn a source's rows into named arrays. A space and a task read
those from a dictionary, or from a folder of the cache.
"""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np

from nas_gym.data.arrays import Mapped
from nas_gym.fidelity import FidelitySpace
from nas_gym.kernels.jit import Array, inner, kernel
from nas_gym.kernels.streams import below
from nas_gym.space import INVALID, Space, draw_rows, hash_of, hashes_of
from nas_gym.task import LookupTask, look_up

Arrays: TypeAlias = Mapped | Mapping[str, Array]
NOISES = ("mean", "run")
_MOST_REMEMBERED = 2**18
_UNKNOWN = -2


class Runs(NamedTuple):
    """A row per training run, or per point of a learning curve. NaN is a missing value."""

    keys: Array  # The architecture's number. With curves: that times the levels, plus the level.
    score: Array  # NaN if the run failed.
    cost: Array
    test: Array | None = None
    metrics: Sequence[Array] = ()


def index_encodings(encodings: Array, owners: Array | None = None) -> dict[str, Array]:
    """`owners` numbers, from 0, the architecture of each encoding. Its first one stands for it."""
    owners = np.arange(len(encodings)) if owners is None else owners
    hashes = hashes_of(encodings.astype(np.int64, copy=False))
    order = np.argsort(hashes)
    first = encodings[np.unique(owners, return_index=True)[1]].astype(np.int16)
    return _frozen(hashes=hashes[order], owners=owners[order].astype(np.int64), encodings=first)


def summarise(runs: Runs, levels: int = 1, each_run: bool = True) -> dict[str, Array]:
    """Return the means for each key, which must have a run. Missing values are left out."""
    counts = np.bincount(runs.keys)

    def mean(column: Array) -> Array:
        known = np.isfinite(column)
        totals = np.bincount(runs.keys, np.where(known, column, 0))
        with np.errstate(invalid="ignore"):
            return totals / np.bincount(runs.keys, known)

    # Levels may hold different runs, and training longer must never cost less.
    cost = np.maximum.accumulate(np.nan_to_num(mean(runs.cost)).reshape(-1, levels), 1).ravel()
    arrays = {
        "mean": np.stack([mean(runs.score), cost], 1)[:, None],
        "tests": np.full(len(counts), np.nan) if runs.test is None else mean(runs.test),
        "metrics": np.array(list(map(mean, runs.metrics))).reshape(-1, len(counts)).T,
    }
    if each_run:
        score = np.where(np.isfinite(runs.score), runs.score, np.nan)
        each = np.stack([score, runs.cost if levels == 1 else cost[runs.keys]], 1)
        arrays["runs"] = each[np.argsort(runs.keys, kind="stable"), None]
        arrays["starts"] = np.concatenate([[0], np.cumsum(counts)])
    return _frozen(**arrays)


def _frozen(**arrays: Array) -> dict[str, Array]:
    """Make arrays read-only, as mapped ones are, so that one compiled kernel serves both."""
    arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    for array in arrays.values():
        array.flags.writeable = False
    return arrays


class ListedSpace(Space):
    """A space of the listed encodings. A key is an architecture's number."""

    def __init__(
        self,
        choices: Mapping[str, Sequence[object]],
        arrays: Arrays,
        ordered: Mapping[str, bool] | None = None,
    ) -> None:
        super().__init__(choices, ordered=ordered)
        self._arrays = arrays

    @property
    def encodings(self) -> Array:
        """A row for each architecture, in the order of their keys."""
        return self._arrays["encodings"]

    def listed(self) -> Array:
        return self.encodings

    def identify(self, choices: Array, rows: Array, keys: Array) -> None:
        hashes = self._arrays["hashes"]
        owners = self._arrays["owners"]
        _identify(choices, rows, self.sizes, self._remembered, hashes, owners, keys)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_remembered"}

    @cached_property
    def _remembered(self) -> Array:
        """The key of each encoding that was looked up, in a space small enough to number them."""
        count = math.prod(self.sizes.tolist())
        return np.full(count if count <= _MOST_REMEMBERED else 0, _UNKNOWN, np.int32)

    def sample(self, streams: Array, rows: Array, choices: Array) -> None:
        draw_rows(self.encodings, streams, rows, choices)

    def canonical(self, choices: Array) -> Array:
        return self.answers(choices)[0].astype(np.int64)

    def answers(self, choices: Array) -> tuple[Array, Array]:
        keys = self.keys(choices)
        return self.encodings.take(keys, 0), keys

    def snap(self, choices: Array, rows: Array) -> None:
        keys = np.empty(len(rows), np.int64)
        self.identify(choices, rows, keys)
        found = keys != INVALID
        choices[found] = self.encodings[keys[found]]


class ListedTask(LookupTask):
    """A subclass's constructor finds its arrays and calls `set_results`."""

    dataset_names: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def datasets(cls, arguments: Mapping[str, Any]) -> tuple[str, ...]:
        """Return the values that `dataset` may take beside these arguments of the environment."""
        return cls.dataset_names

    def set_results(
        self,
        space: ListedSpace,
        arrays: Arrays,
        noise: str = "mean",
        levels: Sequence[float] | None = None,
        carries_on: bool = True,
        squash: bool = True,
    ) -> None:
        """Take the arrays of `summarise`, and set the optimum and the scale of rewards."""
        self.space = space if levels is None else FidelitySpace(space, levels, carries_on)
        self._listed = space
        self._arrays = arrays
        self._levels = len(self.space.fidelity.levels)
        self.noisy = noise == "run"
        self._outcomes = "runs" if self.noisy else "mean"
        sign = -1.0 if self.minimise else 1.0
        self.optimum = sign * float(np.fmax.reduce(sign * self._final_scores()))
        self.mean_cost = float(arrays["mean"][self._levels - 1 :: self._levels, 0, 1].mean())

        # No valid architecture may earn less than an invalid one, and the maps need 0 to 1.
        losses = -sign * arrays[self._outcomes][:, 0, 0]
        best = float(np.fmin.reduce(losses))
        worst = float(np.fmax.reduce(losses))
        if not self.minimise and worst <= 0:
            self.unit = next((unit for unit in (1.0, 100.0) if -best <= unit), -best)
            return
        ordinary = _worst_ordinary(losses) if squash else worst
        self.zero = -sign * ordinary
        self.unit = ordinary - best or 1.0
        if ordinary < worst:
            self.tail = self.unit / 9
            self.unit += self.tail

    def _final_scores(self) -> Array:
        """Return the mean score of each architecture at full fidelity."""
        return self._arrays["mean"][self._levels - 1 :: self._levels, 0, 0]

    def mean_scores(self, choices: Array) -> Array:
        scores: Array = self._arrays["mean"][self.space.keys(choices), 0, 0]
        return scores

    def evaluate(
        self, choices: Array, keys: Array, streams: Array, score: Array, cost: Array
    ) -> None:
        if self.noisy:
            keys = keys.copy()
            _draw_runs(self._arrays["starts"], streams, keys)
        look_up(self._arrays[self._outcomes], keys, streams, score, cost)

    def reached(self, choices: Array, keys: Array) -> Array:
        """A training has converged if going on would change neither its score nor its cost."""
        fidelity = self.space.fidelity
        last = keys - keys % self._levels + fidelity.full
        results = self._arrays["mean"][:, 0]
        has_converged = (keys != INVALID) & (results[keys] == results[last]).all(1)
        reached = choices.copy()
        reached[has_converged] = fidelity.in_full(fidelity.architectures(choices[has_converged]))
        return reached

    def test(self, choices: Array) -> Array:
        return self._arrays["tests"][self.space.keys(choices)]

    def metrics(self, choices: Array) -> Array:
        return self._arrays["metrics"][self.space.keys(choices)]

    def listing(self) -> tuple[Array, Array]:
        return self.space.fidelity.in_full(self._listed.encodings), self._final_scores()


def _worst_ordinary(losses: Array) -> float:
    """Return the highest loss, or where runs diverged, the highest that is near the others.

    A run diverged if it is 100 times as far out as the median loss. Most runs may have, so 10,000
    times as far as the best tenth counts too. Beside such runs, an ordinary loss is at most four
    times as far from the best as the median is.
    """
    ranked = np.unique(losses[np.isfinite(losses)])
    best = float(ranked[0])
    worst = float(ranked[-1])

    def quantile(share: float) -> float:
        """Never the best loss itself, if there is another."""
        return float(ranked[min(max(1, int(share * (len(ranked) - 1))), len(ranked) - 1)])

    for share, factor in ((0.1, 10_000), (0.5, 100)):
        typical = quantile(share)
        ranked = ranked[ranked <= typical + factor * max(typical - best, abs(typical))]
    if ranked[-1] < worst:  # Then the better half gets at least a quarter of the range.
        ranked = ranked[ranked <= best + 4 * (quantile(0.5) - best)]
    return float(ranked[-1])


@kernel
def _identify(
    choices: Array,
    rows: Array,
    sizes: Array,
    remembered: Array,
    hashes: Array,
    owners: Array,
    keys: Array,
) -> None:
    for row in range(len(rows)):
        number = 0
        inside = rows[row] and choices.shape[1] == len(sizes)
        if inside:
            for c in range(len(sizes)):
                number = number * sizes[c] + choices[row, c]
                inside &= 0 <= choices[row, c] < sizes[c]
        if not inside:
            keys[row] = INVALID
        elif len(remembered) and remembered[number] != _UNKNOWN:
            keys[row] = remembered[number]
        else:
            keys[row] = _owner(hash_of(choices[row]), hashes, owners)
            if len(remembered):
                remembered[number] = keys[row]


@inner
def _owner(key: np.int64, hashes: Array, owners: Array) -> int:
    """Return the number of the architecture that has an encoding with this hash."""
    # Hashes are uniform, so each guess from the gap lands much nearer than the last.
    index = 0
    for _ in range(3):
        index += int((key - hashes[index]) * 2.0**-63 * len(hashes))
        index = max(0, min(index, len(hashes) - 1))
    while index > 0 and hashes[index] > key:
        index -= 1
    while index < len(hashes) - 1 and hashes[index] < key:
        index += 1
    return int(owners[index]) if hashes[index] == key else INVALID


@kernel
def _draw_runs(starts: Array, streams: Array, keys: Array) -> None:
    """Replace each architecture's key with the row of one of its runs."""
    for row in range(len(keys)):
        if keys[row] != INVALID:
            first = starts[keys[row]]
            end = starts[keys[row] + 1]
            keys[row] = first + below(streams, row, end - first)
