"""LearnToSearch-v0, as a single and as a native vector environment."""

from collections.abc import Mapping, Sequence
from typing import Any

from gymnasium.vector import AutoresetMode

from nas_gym import checks
from nas_gym.env import NASEnv, SingleEnv
from nas_gym.episodes.view import View
from nas_gym.meta.families import stack_of
from nas_gym.meta.searches import Searches
from nas_gym.meta.stack import StackedTask
from nas_gym.meta.terms import Terms
from nas_gym.vector_env import MAX_ENVS, BatchEnv, NASVectorEnv

MAX_QUERIES = 1000


class _OverDatasets(View):
    """Agents may also read `datasets`, the names to draw from, `queries` and `terms`."""

    whole_searches = True

    def _hold(self, rows: int, stack: StackedTask, queries: int, render_mode: str | None) -> None:
        self.queries = checks.integer("queries", queries, 1, MAX_QUERIES)
        self.searches = Searches(rows, stack, self.queries)
        self.datasets = tuple(stack.parts)
        self.sources = stack.sources
        self._describe(self.searches, render_mode)
        choices = dict(self.search_space.choices)
        self.terms = Terms("bandit", self.queries, self.sources, choices=choices)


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
        self._hold(1, stack_of(env, env_kwargs, datasets), queries, render_mode)
        SingleEnv.__init__(self, self.searches)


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
        rows = checks.integer("num_envs", num_envs, 1, MAX_ENVS)
        self._hold(rows, stack_of(env, env_kwargs, datasets), queries, render_mode)
        BatchEnv.__init__(self, self.searches, autoreset_mode, copy)
