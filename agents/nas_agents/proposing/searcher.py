"""One search by ask and tell."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from nas_agents.proposing.proposer import Proposer
from nas_gym import ArgumentError
from nas_gym._core import checks
from nas_gym._core.problem import Problem
from nas_gym.fidelity import FidelitySpace
from nas_gym.kernels.jit import Array
from nas_gym.space import INVALID

_DRAWS = 2000  # `ask` gives up after this many proposals that are nothing new...
_DRAWS_PENDING = 100  # ...or this many that are already being scored.
Result = tuple[Array, dict[str, Array]]  # The reward and `info` of a batch of one.


@dataclass(frozen=True)
class Proposal:
    choices: list[int]  # The place of each value: an action of the bandit reduction.
    values: dict[str, Any]  # The values themselves, by name. An inactive choice is None.


class Searcher:
    """One search, scored by the caller."""

    def __init__(self, problem: Problem, proposer: Proposer) -> None:
        self._problem, self._space, self._proposer = problem, problem.space, proposer
        self._one = np.ones(1, np.bool_)
        self._told: dict[int, Result] = {}
        self._pending: dict[int, Any] = {}  # By key, the proposer's note.
        self._drawn, self._lowest = 0, 0.0

    def __repr__(self) -> str:
        return f"<Searcher with {len(self._told)} results, and {len(self._pending)} to come>"

    def ask(self) -> Proposal | None:
        """A valid architecture that was neither asked nor told before.

        None if the agent finds no such thing. After another result is told, it may.
        """
        choices = self._draw()
        return None if choices is None else Proposal(choices, self._space.values_of(choices))

    def _draw(self) -> list[int] | None:
        first, clashes = self._drawn, 0
        while clashes < _DRAWS_PENDING and self._may_draw(self._drawn - first):
            self._drawn += 1
            choices = np.array(self._proposer.ask(self._one), np.int64)
            if (key := self._key(choices)) in self._pending:
                clashes += 1
            elif key == INVALID or key in self._told:
                self._learn(choices, self._pass_over(choices, key))
            else:
                self._pending[key] = self._proposer.note()
                places: list[int] = choices[0].tolist()
                return places
        return None

    def tell(
        self,
        proposal: Proposal | Iterable[int] | Mapping[str, Any],
        reward: float | None,
        metrics: Mapping[str, float] | None = None,
    ) -> None:
        """Give the result of any proposal, or of other choices or values. Higher is better.

        None or NaN means that it failed. `metrics` are for an environment's limit or objectives.
        """
        places: Any = proposal.choices if isinstance(proposal, Proposal) else proposal
        choices = np.array(
            [self._space.places_of(places) if isinstance(places, Mapping) else places]
        )
        sizes = self._space.sizes
        shaped = choices.shape == (1, len(sizes)) and choices.dtype.kind in "iu"
        if not shaped or ((choices < 0) | (choices >= sizes)).any():
            checks.refuse("proposal", f"a Proposal, or integers below {sizes.tolist()}", proposal)
        try:
            number = math.nan if reward is None else float(reward)
        except (TypeError, ValueError):
            checks.refuse("reward", "a number or None", reward)
        if (key := self._key(choices := choices.astype(np.int64))) == INVALID or key in self._told:
            fault = "is invalid" if key == INVALID else "was told before"
            raise ArgumentError(f"the architecture {choices[0].tolist()} {fault}")
        self._hear(choices, key, self._result(choices, number, metrics or {}))

    def _key(self, choices: Array) -> int:
        if self._space.snaps:
            self._space.snap(choices, self._one)
        key: int = self._space.keys(choices).item()
        return key

    def _result(self, choices: Array, reward: float, metrics: Mapping[str, float]) -> Result:
        """What an environment would give for the caller's figures."""
        goal, space, valid = self._problem.goal, self._space, math.isfinite(reward)
        score = np.array([(-reward if self._problem.minimise else reward) if valid else 0.0])
        cost = space.levels[choices[0, -1]] if isinstance(space, FidelitySpace) else 1
        info = {"evaluated": self._one, "valid": np.array([valid]), "cached": ~self._one}
        info |= {"score": score, "cost": np.array([cost], float)}
        if goal:
            if valid:
                goal.check(metrics, ". Give them to tell, with None for a missing one")
            measured = np.array([[metrics.get(name) for name in goal.names]], float)
            measured[~np.isfinite(measured)] = math.inf
            info |= {"metrics": measured, "feasible": valid & goal.feasible(measured)}
            info |= {"objectives": goal.vectors(score, measured)} if goal.objectives else {}
        self._lowest = min(self._lowest, reward if valid else 0)
        return np.array([reward if info.get("feasible", [valid])[0] else self._lowest]), info

    def _may_draw(self, draws: int) -> bool:
        return draws < _DRAWS

    def _pass_over(self, choices: Array, key: int) -> Result:
        """The result of a proposal that is invalid or was scored before."""
        if key == INVALID:
            return self._result(choices, math.nan, {})
        reward, info = self._told[key]
        return reward, info | {"cached": self._one, "cost": np.zeros(1)}

    def _hear(self, choices: Array, key: int, result: Result) -> None:
        self._told[key] = result
        self._proposer.recall(self._pending.pop(key, None))
        self._learn(choices, result)

    def _learn(self, choices: Array, result: Result) -> None:
        self._proposer.tell(result[0], result[1] | {"choices": choices})
