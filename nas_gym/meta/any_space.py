"""LearnToSearch-v1, as a single and as a native vector environment."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode

from nas_gym import checks
from nas_gym.env import SingleEnv
from nas_gym.episodes.batch import Batch
from nas_gym.episodes.view import BaseEnv
from nas_gym.goals import Goal
from nas_gym.kernels.jit import Array
from nas_gym.meta.features import MAX_CANDIDATES
from nas_gym.meta.offers import Offers
from nas_gym.meta.task_pool import TaskPool
from nas_gym.search.accounts import Accounts
from nas_gym.search.ledger import BEST_GAIN, RUNNING, STOP
from nas_gym.search.rules import Rules
from nas_gym.vector_env import BatchEnv

Tasks = Sequence[str | tuple[str, Mapping[str, Any]]]
MAX_QUERIES = 10_000
MAX_ENVS = 8192
OBSERVATIONS = ("features", "trials")
FLOOR = 0.01  # A regret far below this earns little more.


def merit(regrets: Array) -> Array:
    """Return 0 for the median architecture and 1 for the best. Halving a regret adds about 0.14."""
    merits: Array = 1 - np.log1p(regrets.clip(0, 1) / FLOOR) / math.log1p(1 / FLOOR)
    return merits


class CandidateSearches(Batch):
    """Each row draws a task, and searches it by picking among the candidates on offer."""

    def __init__(
        self, rows: int, tasks: Tasks, queries: int, candidates: int, observation: str
    ) -> None:
        self.queries = checks.integer("queries", queries, 1, MAX_QUERIES)
        self.candidates = checks.integer("candidates", candidates, 2, MAX_CANDIDATES)
        self.observation = checks.one_of("observation", observation, OBSERVATIONS)
        self.evaluator = self.bare = self.pool = TaskPool(rows, tasks)
        self.offers = Offers(rows, self.pool.width, self.candidates, observation == "trials")
        self.action_space = spaces.Discrete(self.candidates)
        self.done = np.zeros(rows, np.bool_)
        self.reward = np.zeros(rows)
        self.outcome = {"valid": np.zeros(rows, np.bool_)}
        self.state = {}
        self._accounts = Accounts(self.pool.out, Goal(), self.pool.width, rows, real_trials=False)
        self._accounts.follow(Rules(budget={"proposals": queries}))
        self._earned = np.zeros(rows)

    def seed(self, seeds: Mapping[int, int]) -> None:
        super().seed(seeds)
        self.offers.seed(list(seeds), [self.seeds[row] for row in seeds])

    def reset(self, rows: Array) -> None:
        self.pool.draw(rows, self.offers.shapes)
        self.offers.begin(rows)
        self._accounts.restart(np.flatnonzero(rows).tolist(), self.seeds)
        self._earned[rows] = 0
        self.offers.offer(rows, self.pool.resolve, self.queries)

    def observe(self) -> Any:
        return self.offers.observation

    def step(self, actions: Array, rows: Array) -> int:
        if ((actions < 0) | (actions >= self.candidates)).any():
            self.refuse_actions(actions, rows)
        points = self.offers.take(rows, np.where(rows, actions, 0))
        self.pool.evaluate(points, rows)
        gains = self.pool.out.score
        self.offers.add(rows, points, gains)
        self.offers.offer(rows, self.pool.resolve, self.queries)
        self._accounts.charge(points, 0, len(rows))
        totals = self._accounts.ledger.totals
        self.reward[:] = rows * (merit(self.pool.regrets(totals[:, BEST_GAIN])) - self._earned)
        self._earned += self.reward
        self.outcome["valid"][:] = rows & np.isfinite(gains)
        self.done[:] = rows & (totals[:, STOP] != RUNNING)
        return int(np.count_nonzero(self.done))

    def clear(self) -> None:
        self.outcome["valid"][:] = False

    def action_masks(self) -> Array:
        return np.ones((len(self.done), self.candidates), np.bool_)

    def candidate_scores(self) -> Array:
        """Return the gain of each row's candidates, without noise."""
        if not self.seeds:
            raise ResetNeeded("no candidates are on offer: call reset() first")
        return self.pool.gains(self.pool.active, self.offers.candidates.points, noisy=False)


class _OverTasks(BaseEnv):
    """Agents may read `queries`, `candidates`, `observation` and `sources`."""

    whole_searches = True

    def _hold(self, searches: CandidateSearches) -> None:
        self.searches = searches
        self.queries = searches.queries
        self.candidates = searches.candidates
        self.observation = searches.observation
        self.sources = searches.pool.sources


class AnySpaceEnv(_OverTasks, SingleEnv):
    """An episode is a search of `queries` trials, on a task that is drawn from `tasks`.

    Each step offers `candidates` architectures, and the action picks the one to try. The
    observation has a row of features for each, which mean the same in any space.

    Args:
        tasks: Ids of lookup environments, each alone or in a pair with its arguments. A family
            with no `dataset` stands for all of its data sets.
        queries: The trials in an episode.
        candidates: The architectures on offer at each step.
        observation: With "trials", a dictionary that also has the trials so far, and how each
            candidate relates to them.
    """

    metadata = {"render_modes": []}  # noqa: RUF012

    def __init__(
        self,
        tasks: Tasks = ("Generated-v0",),
        queries: int = 50,
        candidates: int = 48,
        observation: str = "features",
        render_mode: None = None,
    ) -> None:
        self._hold(CandidateSearches(1, tasks, queries, candidates, observation))
        super().__init__(self.searches)

    def candidate_scores(self) -> Array:
        """Return the true score of each candidate on offer, for an added loss in training.

        It is negated if lower is better, and is -inf for a candidate that would fail.
        """
        scores: Array = self.searches.candidate_scores()[0]
        return scores


class AnySpaceVectorEnv(_OverTasks, BatchEnv):
    """`AnySpaceEnv` for many rows at once, each of which draws its own tasks."""

    def __init__(
        self,
        num_envs: int,
        tasks: Tasks = ("Generated-v0",),
        queries: int = 50,
        candidates: int = 48,
        observation: str = "features",
        render_mode: None = None,
        autoreset_mode: str | AutoresetMode = "SameStep",
        copy: bool = True,
    ) -> None:
        rows = checks.integer("num_envs", num_envs, 1, MAX_ENVS)
        self._hold(CandidateSearches(rows, tasks, queries, candidates, observation))
        super().__init__(self.searches, autoreset_mode, copy)

    def candidate_scores(self) -> Array:
        """Return the true scores of each row's candidates, for an added loss in training.

        They are negated if lower is better, and are -inf for a candidate that would fail.
        """
        return self.searches.candidate_scores()
