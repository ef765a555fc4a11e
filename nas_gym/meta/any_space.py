"""LearnToSearch-v1, as a single and as a native vector environment."""

import math
import secrets
from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from nas_gym import checks
from nas_gym.episodes import vectors
from nas_gym.episodes.view import BaseEnv, as_actions, each
from nas_gym.errors import ArgumentError
from nas_gym.kernels.jit import Array
from nas_gym.meta.features import MAX_CANDIDATES
from nas_gym.meta.offers import Offers
from nas_gym.meta.task_pool import TaskPool

Tasks = Sequence[str | tuple[str, Mapping[str, Any]]]
MAX_QUERIES = 10_000
MAX_ENVS = 8192
OBSERVATIONS = ("features", "trials")
FLOOR = 0.01  # A regret far below this earns little more.


def merit(regrets: Array) -> Array:
    """Return 0 for the median architecture and 1 for the best. Halving a regret adds about 0.14."""
    merits: Array = 1 - np.log1p(regrets.clip(0, 1) / FLOOR) / math.log1p(1 / FLOOR)
    return merits


class CandidateSearches(BaseEnv):
    """What the two environments share. Agents may read `queries`, `candidates` and `sources`."""

    whole_searches = True
    action_space: spaces.Space[Any]

    def _open(
        self, rows: int, tasks: Tasks, queries: int, candidates: int, observation: str
    ) -> tuple[spaces.Space[Any], spaces.Space[Any]]:
        """Return the observation and action spaces of one row."""
        self.queries = checks.integer("queries", queries, 1, MAX_QUERIES)
        self.candidates = checks.integer("candidates", candidates, 2, MAX_CANDIDATES)
        self.observation = checks.one_of("observation", observation, OBSERVATIONS)
        self._pool = TaskPool(rows, tasks)
        self.sources = self._pool.sources
        self._offers = Offers(rows, self._pool.width, self.candidates, observation == "trials")
        self._earned = np.zeros(rows)
        self._seeded = False
        boxes = each(self._offers.observation, lambda x: spaces.Box(0, 1, x.shape[1:], np.float32))
        seen = spaces.Dict(boxes) if isinstance(boxes, dict) else boxes
        return seen, spaces.Discrete(self.candidates)

    def _seed(self, seeds: Mapping[int, int]) -> None:
        checked = [checks.integer("seed", seed, 0, checks.MAX_SEED) for seed in seeds.values()]
        self._pool.seed(list(seeds), checked)
        self._offers.seed(list(seeds), checked)
        if not self._seeded:
            self._seed_actions(checked[0])
        self._seeded = True

    def _begin(self, rows: Array) -> None:
        self._pool.draw(rows, self._offers.shapes)
        self._offers.begin(rows)
        self._earned[rows] = 0
        self._offers.offer(rows, self._pool.resolve, self.queries)

    def _advance(self, actions: Array, rows: Array) -> tuple[Array, Array, dict[str, Array]]:
        """Make a trial in the flagged rows. Return the rewards, which rows ended, and `info`."""
        wrong = rows & ((actions < 0) | (actions >= self.candidates))
        if wrong.any():
            raise ArgumentError(
                f"action must be from 0 to {self.candidates - 1}, not {actions[wrong][0]}"
            )
        offers = self._offers
        points = offers.take(rows, np.where(rows, actions, 0))
        gains = self._pool.gains(rows, points[:, None], noisy=True)[:, 0]
        offers.add(rows, points, gains)
        offers.offer(rows, self._pool.resolve, self.queries)
        rewards = rows * np.maximum(merit(self._pool.regrets(gains)) - self._earned, 0)
        self._earned += rewards
        ended = rows & (offers.memory.trials == self.queries)
        return rewards, ended, {"valid": rows & np.isfinite(gains)}

    def _scores(self) -> Array:
        if not self._seeded:
            raise ResetNeeded("no candidates are on offer: call reset() first")
        every_row = np.ones(len(self._earned), np.bool_)
        return self._pool.gains(every_row, self._offers.candidates.points, noisy=False)


class AnySpaceEnv(CandidateSearches, gymnasium.Env[Any, Any]):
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
        self.metadata = dict(self.metadata)  # Gymnasium's vector environments write into it.
        spaces = self._open(1, tasks, queries, candidates, observation)
        self.observation_space, self.action_space = spaces
        self._row = np.ones(1, np.bool_)
        self._needs_reset = True

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        if seed is not None or not self._seeded:
            seed = secrets.randbits(32) if seed is None else seed
            self._seed({0: seed})
            super().reset(seed=int(seed))
        self._begin(self._row)
        self._needs_reset = False
        return self._observe(), {"valid": False}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self._needs_reset:
            raise ResetNeeded("no episode is under way: call reset() before step()")
        rewards, ended, info = self._advance(as_actions(action, ())[None], self._row)
        self._needs_reset = ended.item()
        return self._observe(), rewards.item(), ended.item(), False, {"valid": info["valid"].item()}

    def _observe(self) -> Any:
        return each(self._offers.observation, lambda rows: rows[0].copy())

    def candidate_scores(self) -> Array:
        """Return the true score of each candidate on offer, for an added loss in training.

        It is negated if lower is better, and is -inf for a candidate that would fail.
        """
        scores: Array = self._scores()[0]
        return scores


class AnySpaceVectorEnv(CandidateSearches, VectorEnv):
    """`AnySpaceEnv` for many rows at once, each of which draws its own tasks."""

    metadata = {"render_modes": [], "autoreset_mode": AutoresetMode.SAME_STEP}  # noqa: RUF012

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
        self.num_envs = checks.integer("num_envs", num_envs, 1, MAX_ENVS)
        self.autoreset_mode = vectors.checked_mode(autoreset_mode)
        self.metadata = {**self.metadata, "autoreset_mode": self.autoreset_mode}
        self._copy = checks.flag("copy", copy)
        spaces = self._open(self.num_envs, tasks, queries, candidates, observation)
        self.single_observation_space, self.single_action_space = spaces
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._over = np.zeros(self.num_envs, np.bool_)  # Ended, and not yet reset.

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Any, dict[str, Any]]:
        """Start new episodes. Rows that are given one seed get the same task."""
        rows = vectors.rows_to_reset(options, self.num_envs, self._seeded)
        if seeds := vectors.seeds_of(seed, rows, self._seeded):
            self._seed(seeds)
            if 0 in seeds:
                super().reset(seed=int(seeds[0]))
        self._begin(rows)
        self._over &= ~rows
        return self._observe(), {"valid": np.zeros_like(rows), "_valid": rows.copy()}

    def step(self, actions: Array) -> tuple[Any, Array, Array, Array, dict[str, Any]]:
        waiting = self._over
        if not self._seeded or (self.autoreset_mode is AutoresetMode.DISABLED and waiting.any()):
            raise ResetNeeded("an episode is not under way: call reset() before step()")
        rewards, ended, found = self._advance(as_actions(actions, (self.num_envs,)), ~waiting)
        info: dict[str, Any] = found | {"_valid": np.ones_like(ended)}
        if self.autoreset_mode is not AutoresetMode.SAME_STEP:
            self._over = ended.copy()
        elif ended.any():
            info["final_info"] = info.copy()
            info["final_obs"] = vectors.final_observations(self._offers.observation)
            info["_final_info"] = info["_final_obs"] = waiting = ended
        if waiting.any():
            self._begin(waiting)
        return self._observe(), rewards, ended, np.zeros_like(ended), info

    def _observe(self) -> Any:
        observation = self._offers.observation
        return each(observation, np.ndarray.copy) if self._copy else observation

    def candidate_scores(self) -> Array:
        """Return the true scores of each row's candidates, for an added loss in training.

        They are negated if lower is better, and are -inf for a candidate that would fail.
        """
        return self._scores()
