"""Tasks whose every valid architecture is listed, with its results, in memory."""

import numpy as np

from nas_gym.kernels.jit import Array, kernel
from nas_gym.kernels.streams import below
from nas_gym.space import INVALID, Space, draw_rows, hash_encodings, hashes_of
from nas_gym.task import LookupTask, look_up


class ListedSpace(Space):
    """A space of the listed encodings. `owners` numbers, from 0, the architecture of each."""

    def list_encodings(self, encodings: Array, owners: Array) -> None:
        hashes = hashes_of(encodings)
        order = np.argsort(hashes)
        self._hashes, self._owners = hashes[order], owners[order]
        self.encodings = encodings[np.unique(owners, return_index=True)[1]].astype(np.int16)

    def identify(self, choices: Array, rows: Array, keys: Array) -> None:
        hash_encodings(choices, rows, keys)
        _find_owners(self._hashes, self._owners, keys)

    def sample(self, streams: Array, rows: Array, choices: Array) -> None:
        draw_rows(self.encodings, streams, rows, choices)

    def canonical(self, choices: Array) -> Array:
        encodings: Array = self.encodings[self.keys(choices)].astype(np.int64)
        return encodings


class ListedTask(LookupTask):
    default_budget = {"queries": 100}  # noqa: RUF012

    def list_runs(self, owners: Array, results: Array, noise: str = "mean") -> None:
        """`results` has a score, a cost and a test score per run; `owners` has its architecture."""
        counts = np.bincount(owners)
        means = np.stack([np.bincount(owners, column) / counts for column in results.T], 1)
        self._tests = means[:, 2]
        self._outcomes = np.ascontiguousarray(means[:, None, :2])
        self._runs = None
        if noise == "run":
            self._outcomes = np.ascontiguousarray(
                results[np.argsort(owners, kind="stable"), None, :2]
            )
            self._runs = np.cumsum([0, *counts])
        scores = self._outcomes[:, 0, 0]
        self.optimum = float(scores.min() if self.minimise else scores.max())
        self.mean_cost = float(means[:, 1].mean())
        # No valid architecture may earn less than an invalid one, and the maps need 0 to 1.
        self.zero = float(scores.max() if self.minimise else min(scores.min(), 0))
        span = abs(self.optimum - self.zero)
        natural = (1.0, 100.0) if not self.minimise and self.zero == 0 else ()
        self.unit = next((unit for unit in natural if span <= unit), span or 1.0)

    def evaluate(
        self, choices: Array, keys: Array, streams: Array, score: Array, cost: Array
    ) -> None:
        if self._runs is not None:
            keys = keys.copy()
            _draw_runs(self._runs, streams, keys)
        look_up(self._outcomes, keys, streams, score, cost)

    def test(self, choices: Array) -> Array:
        tests: Array = self._tests[self.space.keys(choices)]
        return tests


@kernel
def _find_owners(hashes: Array, owners: Array, keys: Array) -> None:
    """Replace each encoding's hash with its architecture's number."""
    for row in range(len(keys)):
        if keys[row] != INVALID:
            # Hashes are uniform, so each guess from the gap lands much nearer than the last.
            place = 0
            for _ in range(3):
                place += int((keys[row] - hashes[place]) * 2.0**-63 * len(hashes))
                place = max(0, min(place, len(hashes) - 1))
            while place > 0 and hashes[place] > keys[row]:
                place -= 1
            while place < len(hashes) - 1 and hashes[place] < keys[row]:
                place += 1
            keys[row] = owners[place] if hashes[place] == keys[row] else INVALID


@kernel
def _draw_runs(starts: Array, streams: Array, keys: Array) -> None:
    """Replace each architecture's key with the row of one of its runs."""
    for row in range(len(keys)):
        if keys[row] != INVALID:
            first, end = starts[keys[row]], starts[keys[row] + 1]
            keys[row] = first + below(streams, row, end - first)
