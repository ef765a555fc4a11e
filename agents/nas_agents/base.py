"""What every agent has: settings, and a way to run a search."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeAlias, cast

import gymnasium
from gymnasium.vector import VectorEnv, VectorWrapper
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker
from typing_extensions import TypeVar

from nas_gym import ArgumentError, checks
from nas_gym.problem import Problem

if TYPE_CHECKING:  # What loads Numba is imported where it is used, so that --help is quick.
    from nas_gym.search.search import Search

__all__ = ["Agent", "Envs", "Problem", "VectorAgent", "problem_of", "search_of"]

Envs: TypeAlias = "VectorEnv[Any, Any, Any]"
S = TypeVar("S", default=Any)
# An agent that acts in all four of these acts in a user's own discrete reduction too.
DISCRETE_REDUCTIONS = ("bandit", "editor", "tree", "sequence")
EVERY_REDUCTION = (*DISCRETE_REDUCTIONS, "box")


class Agent(ABC, Generic[S]):
    """Subclass this and write `search` to enter your own agent.

    To take settings, nest a dataclass named `Settings` whose fields all have defaults. `presets`
    has named sets of other defaults. A task suggests one, and the setting `preset` overrides that.

    Args:
        **settings: Values for the fields of `Settings`, and perhaps `preset`.
    """

    name: ClassVar[str] = ""  # Shown in results; the class's name if empty.
    reductions: ClassVar[Sequence[str]] = EVERY_REDUCTION
    Settings: ClassVar[Any] = dataclasses.make_dataclass("Settings", [])
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    knows_objectives: ClassVar[bool] = False  # Whether it then reads those, not the reward.
    needs_training: ClassVar[bool] = False  # Whether it runs only with a trained folder.
    _given: Mapping[str, Any] = MappingProxyType({})

    def __init__(self, /, **settings: Any) -> None:
        checks.known_keys(f"the agent {self._label}", settings, self.setting_names())
        self._given = settings
        self.Settings(**self._own())
        if self.presets and "preset" in settings:
            checks.one_of("preset", settings["preset"], self.presets)

    def __repr__(self) -> str:
        given = ", ".join(f"{key}={value!r}" for key, value in self._given.items())
        return f"{type(self).__name__}({given})"

    @property
    def _label(self) -> str:
        return self.name or type(self).__name__

    @classmethod
    def setting_names(cls) -> list[str]:
        """What the constructor, `make_agent` and `--opt` take."""
        names = [field.name for field in dataclasses.fields(cls.Settings)]
        return [*names, "preset"] if cls.presets else names

    def _own(self) -> dict[str, Any]:
        return {k: v for k, v in self._given.items() if k != "preset" or not self.presets}

    def _preset(self, problem: Problem) -> str:
        name: str = self._given.get("preset", problem.preset)
        return name if name in self.presets else "default"

    def settings(self, env: Any) -> S:
        """Return the settings in force: the preset's, and then those that were given.

        Args:
            env: The environment, whose task suggests the preset.
        """
        problem = problem_of(env)
        is_own = problem.reduction not in EVERY_REDUCTION
        takes_own = is_own and {*DISCRETE_REDUCTIONS} <= {*self.reductions}
        if problem.reduction not in self.reductions and not takes_own:
            raise ArgumentError(
                f"the agent {self._label} cannot act in the {problem.reduction} "
                f"reduction; it needs reduction={' or '.join(self.reductions)}"
            )
        preset = self.presets.get(self._preset(problem), {})
        return cast(S, self.Settings(**{**self._read_preset(preset, problem), **self._own()}))

    def _read_preset(self, preset: Mapping[str, Any], problem: Problem) -> Mapping[str, Any]:
        """For an agent whose presets have a row for each of its variants."""
        return preset

    def notes(self, problem: Problem) -> dict[str, Any]:
        """Return the facts that each record keeps beside the settings.

        Args:
            problem: What is being searched.
        """
        return {"preset": self._preset(problem)} if self.presets else {}

    @abstractmethod
    def search(self, env: gymnasium.Env[Any, Any], seed: int) -> None:
        """Act in a wrapped environment until `info["stop"]` is set.

        Args:
            env: An environment that has been through `wrap_search`.
            seed: The source of all the agent's randomness, and the seed for the first `reset`.
        """

    def start(self, space: Any, seed: int = 0) -> Any:
        """Begin a search by `ask` and `tell`, and return its `Searcher`.

        That takes a `ProposingAgent`.

        Args:
            space: An `Objective`, a dictionary of choices, or a bandit environment.
            seed: The source of all the agent's randomness.
        """
        raise ArgumentError(f"the agent {self._label} has no ask and tell")


class VectorAgent(Agent[S]):
    """An agent that acts in a wrapped native vector environment, on many searches at once."""

    # False promises that it uses no array of one step after the next, so that none need be copied.
    keeps_arrays: ClassVar[bool] = True
    most_at_once: ClassVar[int] = 256  # What `searches_at_once` gives in any environment.

    def searches_at_once(self, env: Any) -> int:
        """Return the most searches that are worth running, and fit in memory, as one batch.

        Args:
            env: An environment of the kind that will be searched.
        """
        return self.most_at_once

    def episodes_at_once(self, env: Any) -> int:
        """If above 1, the batch is a single search shared by that many environments."""
        return 1

    @abstractmethod
    def search_batch(self, envs: Envs, seeds: Sequence[int]) -> None:
        """Act until every search has stopped. A stopped search's episodes are truncated.

        Args:
            envs: A wrapped vector environment, with a search in each row.
            seeds: The seed of each search.
        """

    def search(self, env: gymnasium.Env[Any, Any], seed: int) -> None:
        """Run one search in an environment that `wrap_search` has wrapped, until it stops."""
        from nas_agents.stepping import OneRow

        if (search := search_of(env)).count > 1:
            raise ArgumentError(
                "env holds several searches: call search_batch, with a seed for each"
            )
        self.searches_at_once(env)
        if not search.stopped:
            envs = env if isinstance(env, VectorEnv) else OneRow(env)
            self.search_batch(envs, [checks.integer("seed", seed, 0, checks.MAX_SEED)])


def search_of(env: Any) -> "Search":
    """Return the search inside an environment. Its `active` is a mask of the running rows.

    Args:
        env: An environment that has been through `wrap_search`.
    """
    from nas_gym.wrappers import find_search

    if (search := find_search(env)) is None or not search.bounded:
        raise ArgumentError("an agent needs an environment with a budget: see wrap_search")
    return search


def problem_of(env: Any) -> Problem:
    """Return what an agent may know of an environment.

    Args:
        env: A nas-gym environment, single or vector, wrapped or not.
    """
    found = getattr(getattr(env, "unwrapped", None), "problem", env)
    if not isinstance(found, Problem):
        checks.refuse("env", "a nas-gym environment", env)
    if isinstance(env, Problem):
        return env
    from nas_gym.wrappers import find_search

    search = find_search(env)
    queries = search.expected_queries if search else None
    budget = (search and search.accounts.rules.budget) or {}
    shaped = _has_users_wrapper(env)
    return dataclasses.replace(found, queries=queries, budget=budget, shaped=shaped)


def _has_users_wrapper(env: Any) -> bool:
    while isinstance(env, gymnasium.Wrapper | VectorWrapper):
        ours = type(env).__module__.startswith(("nas_gym.", "nas_agents."))
        if not ours and not isinstance(env, OrderEnforcing | PassiveEnvChecker):
            return True
        env = env.env
    return False
