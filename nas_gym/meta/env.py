"""LearnToSearch-v0, as a single and as a native vector environment."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from nas_gym import checks
from nas_gym.env import NASEnv
from nas_gym.episodes.view import checked_render_mode
from nas_gym.meta.families import stack_of
from nas_gym.meta.searches import Searches
from nas_gym.vector_env import NASVectorEnv

MAX_QUERIES = 1000


class _OverDatasets:
    """Agents may also read `datasets`, the names to draw from, and `queries`."""

    whole_searches = True

    def _searches_of(
        self, rows: int, env: str, env_kwargs: Any, datasets: Any, queries: int
    ) -> Searches:
        self.queries = checks.integer("queries", queries, 1, MAX_QUERIES)
        self.searches = Searches(rows, stack_of(env, env_kwargs, datasets), self.queries)
        self.datasets = tuple(self.searches.stack.parts)
        self.sources = self.searches.stack.sources
        return self.searches

    def _wanted(self, options: Mapping[str, Any] | None) -> int | None:
        name = (options or {}).get("dataset")
        if name is None:
            return None
        return self.datasets.index(checks.one_of("dataset", name, self.datasets))


class LearnToSearchEnv(_OverDatasets, NASEnv):
    """An episode is a search of `queries` trials, on one of the `datasets` of the family `env`.

    An action proposes an architecture. The rewards add up to the best normalised score found.
    `reset(options={"dataset": name})` picks that episode's data set, which is otherwise drawn.
    """

    def __init__(
        self,
        env: str = "NBGraph-v0",
        env_kwargs: Mapping[str, Any] | None = None,
        datasets: str | Sequence[str] | None = None,
        queries: int = 10,
        render_mode: str | None = None,
    ) -> None:
        self.render_mode = checked_render_mode(render_mode)
        self._show(self._searches_of(1, env, env_kwargs, datasets, queries))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        wanted, first = self._wanted(options), super().reset(seed=seed)
        if wanted is not None:
            self.searches.move(self.searches.every_row, wanted)
        return first

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, reward, ended, truncated, _ = super().step(action)
        self._needs_reset = ended
        return observation, reward, ended, truncated, self._info(True)  # Every step is a trial.


class LearnToSearchVectorEnv(_OverDatasets, NASVectorEnv):
    """`LearnToSearchEnv` for many rows at once, each of which draws its own data sets."""

    def __init__(
        self,
        num_envs: int,
        env: str = "NBGraph-v0",
        env_kwargs: Mapping[str, Any] | None = None,
        datasets: str | Sequence[str] | None = None,
        queries: int = 10,
        render_mode: str | None = None,
        autoreset_mode: str | AutoresetMode = "SameStep",
        copy: bool = True,
    ) -> None:
        self._configure(num_envs, render_mode, autoreset_mode, copy)
        self._show(self._searches_of(self.num_envs, env, env_kwargs, datasets, queries))

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Any, dict[str, Any]]:
        wanted, first = self._wanted(options), super().reset(seed=seed, options=options)
        if wanted is not None:
            rows = (options or {}).get("reset_mask", np.ones(self.num_envs, np.bool_))
            self.searches.move(rows, wanted)
        return first
