"""What every agent has: settings, and a way to run a search."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

import gymnasium
from gymnasium.vector import VectorEnv

from nas_gym import ArgumentError, checks

if TYPE_CHECKING:
    from nas_agents.proposing import Searcher

Envs: TypeAlias = VectorEnv[Any, Any, Any]


class Agent(ABC):
    """Subclass this and write `search` to enter your own agent.

    To take settings, nest a dataclass named `Settings` whose fields all have defaults.
    """

    name: ClassVar[str] = ""  # Shown in results; the class's name if empty.
    reductions: ClassVar[Sequence[str]] = ("bandit", "editor", "tree", "sequence")
    Settings: ClassVar[Any] = dataclasses.make_dataclass("Settings", [])
    _given: Mapping[str, Any] = MappingProxyType({})

    def __init__(self, /, **settings: Any) -> None:
        accepted = [field.name for field in dataclasses.fields(self.Settings)]
        checks.known_keys(f"the agent {self.name or type(self).__name__}", settings, accepted)
        self.Settings(**settings)
        self._given = settings

    def settings(self, env: Any) -> Any:
        """The settings in force on this environment: the defaults for it, then those given."""
        base = env.unwrapped
        if base.reduction not in self.reductions:
            raise ArgumentError(
                f"the agent {self.name or type(self).__name__} cannot act in the {base.reduction} "
                f"reduction; it needs reduction={' or '.join(self.reductions)}"
            )
        return self.Settings(**{**self._defaults(base), **self._given})

    def _defaults(self, base: Any) -> dict[str, Any]:
        """Defaults that depend on the unwrapped environment."""
        return {}

    @abstractmethod
    def search(self, env: gymnasium.Env[Any, Any], seed: int) -> None:
        """Act in a wrapped environment until `info["stop"]` is set."""

    def start(self, space: Any, seed: int = 0) -> "Searcher":
        """Begin a search by `ask` and `tell`, over named choices or an environment's space."""
        raise ArgumentError(f"the agent {self.name or type(self).__name__} has no ask and tell")


class VectorAgent(Agent):
    """An agent that acts in a wrapped native vector environment, on many searches at once."""

    def searches_at_once(self, env: Any) -> int:
        """The most searches that are worth running, and that fit in memory, as one batch."""
        return 256

    def episodes_at_once(self, env: Any) -> int:
        """If above 1, the batch is a single search shared by that many environments."""
        return 1

    @abstractmethod
    def search_batch(self, envs: Envs, seeds: Sequence[int]) -> None:
        """Act until every search has stopped. A stopped search's episodes are truncated."""

    def search(self, env: gymnasium.Env[Any, Any], seed: int) -> None:
        raise ArgumentError(
            f"the agent {self.name} acts in vector environments: run it with nas_benchmarks.search"
        )


def base_of(env: Any) -> Any:
    """The unwrapped environment, which tells its `search_space`, `task_name` and `reduction`."""
    return env.unwrapped
