"""Searches in which a policy picks among candidates, as it does in LearnToSearch-v1."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nas_agents.base import S, problem_of
from nas_agents.proposing import Proposer, ProposingAgent
from nas_gym.kernels.jit import Array, flags
from nas_gym.known_limits import SlowLimits
from nas_gym.meta.offers import Offers
from nas_gym.meta.shapes import SpaceView
from nas_gym.meta.trials import Resolve, Trials
from nas_gym.space import INVALID, Space

MOST_MISSES = 40  # Proposals that are over a slow limit, before one is made all the same.
# Takes the observations of a batch and flags for its active rows, and returns an action for each.
Act = Callable[[Any, Array], Array]


class Told(Proposer):
    """Keeps each search's trials. One that is still running is only kept from being repeated.

    It can take long to find that nothing new is left. If it `backs_off`, such a search then repeats
    its proposal, for twice as long each time, before it looks again.
    """

    def __init__(
        self, view: SpaceView, trials: Trials, seeds: Sequence[int], backs_off: bool = True
    ) -> None:
        self._view = view
        self._trials = trials
        trials.seed(list(range(len(seeds))), list(seeds))
        view.describe(slice(None), trials.shapes)
        trials.begin(np.ones(len(seeds), np.bool_))
        self._backs_off = backs_off
        self._repeats = np.zeros(len(seeds), np.int64)  # Proposals since the space seemed used up.
        self._choices = np.zeros((len(seeds), view.length), np.int64)
        self._resolve: Resolve = view.resolve_masked
        self._screening = None
        if isinstance(view.space, SlowLimits):
            from nas_agents.meta.screening import Screening  # It loads SciPy.

            self._screening = Screening(view, view.space, len(seeds))
            self._resolve = self._screening.resolve

    @abstractmethod
    def _next_points(self, rows: Array) -> Array:
        """Return a point for each search, of which those in the mask will be used."""

    def ask(self, active: Array) -> Array:
        is_due = self._repeats & (self._repeats - 1) == 0  # At 0, and at each power of 2.
        if (looking := flags(active) & is_due).any():
            self._choices[looking] = self._next_choices(looking)[looking]
        if self._backs_off:
            self._repeats = np.where(self._trials.used_up, self._repeats + active, 0)
        return self._choices.copy()

    def _next_choices(self, rows: Array) -> Array:
        choices = self._view.choices_of(self._next_points(rows))
        if self._screening:
            for _ in range(MOST_MISSES):
                rows = self._screening.over_limits(rows, choices)
                if not rows.any():
                    break
                choices[rows] = self._view.choices_of(self._next_points(rows))[rows]
        return choices

    def tell(self, reward: Array, info: dict[str, Any]) -> None:
        points, keys = self._view.points_of(info["choices"])
        new = info["evaluated"] & ~info["cached"] & (keys != INVALID)
        gains = np.where(info["valid"], reward, -np.inf).astype(float)
        self._trials.exclude(new, keys)
        self._trials.pay(new, info["cost"])
        self._trials.add(new, points.astype(np.int16), gains)


class Choosing(Told):
    """`act` is shown the candidates on offer."""

    def __init__(
        self,
        space: Space,
        seeds: Sequence[int],
        act: Act,
        queries: int,
        candidates: int,
        with_trials: bool = False,
        shuffled: bool = True,
    ) -> None:
        self._act = act
        self._queries = queries
        self._offers = Offers(len(seeds), len(space.sizes), candidates, with_trials, shuffled)
        super().__init__(SpaceView(space, space.numeric), self._offers, seeds)

    def _next_points(self, rows: Array) -> Array:
        self._offers.offer(rows, self._resolve, self._queries)
        return self._offers.take(rows, self._act(self._offers.observation, rows))


class ChoosingAgent(ProposingAgent[S]):
    """An agent whose proposer is a `Choosing`."""

    keeps_arrays = False

    def searches_at_once(self, env: Any) -> int:
        return max(1, min(128, 4096 // len(problem_of(env).space.sizes)))
