"""Agents that propose whole architectures: many searches in step, or one by ask and tell."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, ClassVar

import numpy as np

from nas_agents.base import Envs, VectorAgent, base_of
from nas_gym import ArgumentError, checks
from nas_gym.choices import checked_choices
from nas_gym.kernels.jit import Array
from nas_gym.space import INVALID, Space

_DRAWS = 2000  # `ask` gives up after this many proposals that are nothing new...
_DRAWS_PENDING = 100  # ...or this many that are already being scored.


class Proposer(ABC):
    """The state of a batch of searches. Results may come in any order."""

    @abstractmethod
    def ask(self, active: Array) -> Array:
        """A row of choices for each search that is flagged."""

    @abstractmethod
    def tell(self, reward: Array, info: dict[str, Any]) -> None:
        """`info` has the `choices` that were scored, and `evaluated`, `valid` and `cached`."""

    def note(self) -> Any:
        """What `tell` needs to know of the last `ask`, if other calls come between the two."""
        return None

    def recall(self, note: Any) -> None:
        """Called before `tell`, with that note."""
        return


class ProposingAgent(VectorAgent):
    reductions: ClassVar[Sequence[str]] = ("bandit",)

    @abstractmethod
    def proposer(self, space: Space, seeds: Sequence[int], settings: Any) -> Proposer: ...

    def search_batch(self, envs: Envs, seeds: Sequence[int]) -> None:
        proposer = self.proposer(base_of(envs).search_space, seeds, self.settings(envs))
        envs.reset(seed=list(seeds))  # type: ignore[arg-type]
        active = np.ones(len(seeds), np.bool_)
        running = len(seeds)
        while running:
            _, reward, _, stopped, info = envs.step(proposer.ask(active))
            proposer.tell(reward, info)
            if np.count_nonzero(stopped):
                active = ~stopped
                running = int(np.count_nonzero(active))

    def start(self, space: Any, seed: int = 0) -> "Searcher":
        if isinstance(space, Mapping):
            base = SimpleNamespace(reduction="bandit", task_name="objective")
            base.search_space = Space(checked_choices(space))
            space = SimpleNamespace(unwrapped=base)
        if getattr(getattr(space, "unwrapped", None), "reduction", None) != "bandit":
            checks.refuse("space", "a dictionary of choices, or a bandit environment", space)
        return Searcher(self, space, checks.integer("seed", seed, 0, checks.MAX_SEED))


@dataclass(frozen=True)
class Proposal:
    choices: list[int]  # The place of each value: an action of the bandit reduction.
    values: dict[str, Any]  # The values themselves, by name.


class Searcher:
    """One search, scored by the caller."""

    def __init__(self, agent: ProposingAgent, env: Any, seed: int) -> None:
        self._space: Space = base_of(env).search_space
        self._proposer = agent.proposer(self._space, [seed], agent.settings(env))
        self._one = np.ones(1, np.bool_)
        self._rewards: dict[int, float] = {}
        self._pending: dict[int, Any] = {}  # By key, the proposer's note.
        self._drawn = 0

    def ask(self) -> Proposal | None:
        """A valid architecture that was neither asked nor told before.

        None if the agent finds no such thing. After another result is told, it may.
        """
        first, clashes = self._drawn, 0
        while clashes < _DRAWS_PENDING and self._may_draw(self._drawn - first):
            self._drawn += 1
            choices = self._proposer.ask(self._one).copy()
            key = self._space.keys(choices).item()
            if key in self._pending:
                clashes += 1
            elif key == INVALID or key in self._rewards:
                self._passed_over(choices)
                self._learn(choices, self._rewards.get(key, math.nan), key != INVALID)
            else:
                self._pending[key] = self._proposer.note()
                space, places = self._space, choices[0].tolist()
                values = [listed[k] for listed, k in zip(space.values, places, strict=True)]
                return Proposal(places, dict(zip(space.names, values, strict=True)))
        return None

    def tell(self, proposal: Proposal | Iterable[int], reward: float | None) -> None:
        """Give the result of any proposal, or of other choices. Higher is better.

        None or NaN means that it failed.
        """
        places = proposal.choices if isinstance(proposal, Proposal) else proposal
        choices, sizes = np.array([places]), self._space.sizes
        shaped = choices.shape == (1, len(sizes)) and choices.dtype.kind in "iu"
        if not shaped or ((choices < 0) | (choices >= sizes)).any():
            checks.refuse("proposal", f"a Proposal, or integers below {sizes.tolist()}", proposal)
        try:
            number = math.nan if reward is None else float(reward)
        except (TypeError, ValueError):
            checks.refuse("reward", "a number or None", reward)
        choices = choices.astype(np.int64)
        key = self._space.keys(choices).item()
        if key == INVALID or key in self._rewards:
            fault = "is invalid" if key == INVALID else "was told before"
            raise ArgumentError(f"the architecture {choices[0].tolist()} {fault}")
        self._rewards[key] = number if math.isfinite(number) else math.nan
        self._proposer.recall(self._pending.pop(key, None))
        self._learn(choices, self._rewards[key], False)

    def _may_draw(self, draws: int) -> bool:
        return draws < _DRAWS

    def _passed_over(self, choices: Array) -> None:
        """Called with each proposal that is invalid or was scored before."""

    def _learn(self, choices: Array, reward: float, cached: bool) -> None:
        valid = not math.isnan(reward)
        flags = {"evaluated": self._one, "valid": np.array([valid]), "cached": np.array([cached])}
        self._proposer.tell(np.array([reward if valid else 0.0]), {"choices": choices, **flags})
