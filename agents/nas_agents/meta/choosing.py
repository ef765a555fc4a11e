"""Searches in which a policy picks among candidates, as it does in LearnToSearch-v1."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nas_agents.proposing import Proposer
from nas_gym.kernels.jit import Array, flags
from nas_gym.meta.offers import Offers
from nas_gym.meta.shapes import SpaceView
from nas_gym.space import INVALID, Space

# Takes the observations of a batch and flags for its active rows, and returns an action for each.
Act = Callable[[Any, Array], Array]


class Choosing(Proposer):
    """A trial that is still running is not offered again, and otherwise plays no part."""

    def __init__(
        self,
        space: Space,
        seeds: Sequence[int],
        act: Act,
        queries: int,
        candidates: int,
        with_trials: bool = False,
    ) -> None:
        self._view = SpaceView(space)
        self._act = act
        self._queries = queries
        self._offers = Offers(len(seeds), self._view.length, candidates, with_trials)
        self._offers.seed(list(range(len(seeds))), list(seeds))
        self._view.describe(slice(None), self._offers.shapes)
        self._offers.begin(np.ones(len(seeds), np.bool_))

    def _resolve(self, rows: Array, drafts: Array, keys: Array, streams: Array | None) -> None:
        self._view.resolve(np.flatnonzero(rows), drafts, keys, streams)

    def ask(self, active: Array) -> Array:
        active = flags(active)
        self._offers.offer(active, self._resolve, self._queries)
        actions = self._act(self._offers.observation, active)
        return self._view.choices_of(self._offers.take(active, actions))

    def tell(self, reward: Array, info: dict[str, Any]) -> None:
        points, keys = self._view.points_of(info["choices"])
        new = info["evaluated"] & ~info["cached"] & (keys != INVALID)
        gains = np.where(info["valid"], reward, -np.inf).astype(float)
        self._offers.exclude(new, keys)
        self._offers.add(new, points.astype(np.int16), gains)
