"""Metrics that are known without training, such as a network's size or a zero-cost proxy."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from nas_gym import checks
from nas_gym.errors import ArgumentError
from nas_gym.kernels.jit import Array
from nas_gym.kernels.streams import seed_streams
from nas_gym.ranks import mid_ranks
from nas_gym.space import INVALID
from nas_gym.task import Task

_SAMPLES = 512  # Architectures among which a value is ranked.


class Known:
    """Call it with rows of choices, for a row of the metrics in `names` for each.

    It is false if nothing is known. It reaches no score, and costs the search nothing.
    """

    def __init__(self, task: Task, names: Sequence[str]) -> None:
        self._task = task
        self.names = tuple(names)
        self._space = task.space.without_fidelity
        knowable = task.knowable()
        for name in self.names:
            if name not in knowable:
                can = f"only {', '.join(knowable)} can" if knowable else "nothing can"
                raise ArgumentError(f"{name!r} cannot be known without training: here, {can}")

    def __bool__(self) -> bool:
        return bool(self.names)

    def __repr__(self) -> str:
        return f"<Known {', '.join(self.names) or 'nothing'}>"

    def __call__(self, choices: ArrayLike) -> Array:
        """Return NaN for a missing value, and for an invalid architecture. Fidelity is ignored."""
        given = np.asarray(choices)
        sizes = self._space.sizes
        widths = (len(sizes), len(self._task.space.sizes))
        shaped = given.ndim in (1, 2) and given.shape[-1] in widths and given.dtype.kind in "iu"
        rows = np.atleast_2d(given)[:, : len(sizes)]
        if not shaped or (rows < 0).any() or (rows >= sizes).any():
            checks.refuse("choices", f"rows of integers below {sizes.tolist()}", choices)
        rows = np.ascontiguousarray(rows, np.int64)
        values = np.full((len(rows), len(self.names)), np.nan)
        if self.names and (valid := self._space.keys(rows) != INVALID).any():
            values[valid] = self._task.known_metrics(rows[valid], self.names)
        return values if given.ndim == 2 else values[0]

    @cached_property
    def _samples(self) -> list[Array]:
        """For each metric, its values in a fixed sample of architectures, in ascending order."""
        choices = np.zeros((_SAMPLES, len(self._space.sizes)), np.int64)
        streams = seed_streams(range(_SAMPLES), "known")
        self._space.sample(streams, np.ones(_SAMPLES, np.bool_), choices)
        return [np.sort(column[np.isfinite(column)]) for column in self(choices).T]

    def shares(self, choices: Array) -> Array:
        """Return each value as the share of architectures that have less. A missing one has 0."""
        values = self(choices)
        shares = np.zeros(values.shape)
        for c, sample in enumerate(self._samples):
            shares[:, c] = mid_ranks(values[:, c], sample) / max(len(sample), 1)
        return np.where(np.isfinite(values), shares, 0)
