"""One search by ask and tell."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nas_agents.proposing.proposer import Proposer
from nas_gym import ArgumentError, checks
from nas_gym.episodes.batch import Episodes
from nas_gym.episodes.evaluator import TaskEvaluator
from nas_gym.episodes.rewards import Rewards
from nas_gym.kernels.jit import Array
from nas_gym.outcome import Outcome
from nas_gym.problem import Problem
from nas_gym.search.record import Record
from nas_gym.search.rules import Rules
from nas_gym.search.search import Search
from nas_gym.space import INVALID, Space
from nas_gym.task import TrainedTask

_DRAWS = 2000  # `ask` gives up after this many proposals that are nothing new...
_DRAWS_PENDING = 100  # ...or this many that are already being scored.


@dataclass(frozen=True)
class Proposal:
    """An architecture to score.

    Attributes:
        choices: The index of each value, which is an action of the bandit reduction.
        values: The values themselves, by name. An inactive choice is None.
    """

    choices: list[int]
    values: dict[str, Any]


class ScoredOutside(TrainedTask):
    """A space, and no way to score it."""

    name = "ask and tell"

    def __init__(self, space: Space, minimise: bool = False) -> None:
        self.space = space
        self.minimise = minimise


def outside_search(episodes: Episodes, agent: str, seed: int) -> tuple[Search, Rewards]:
    """Return a search with a cache and no budget, under the goal and rewards of those episodes."""
    setup = episodes.setup
    bare = TaskEvaluator(ScoredOutside(setup.space, setup.task.minimise), 1, setup.goal)
    bare.seed({0: seed})
    search = Search(bare, episodes.protocol)
    search.accounts.follow(Rules(cache="architecture", keep="evaluations"))
    search.history.agent = agent
    search.runner.gives_up = False
    return search, Rewards(setup.task, setup.goal, setup.reward, bare.out)


class Searcher:
    """One search, scored by the caller. `Agent.start` makes one.

    Every result passes through a `Search` and its `Rewards`, as in an environment. So the agent
    hears here what it would hear there.
    """

    def __init__(
        self, problem: Problem, proposer: Proposer, search: Search, rewards: Rewards
    ) -> None:
        self.search = search
        self._problem = problem
        self._space = problem.space
        self._proposer = proposer
        self._rewards = rewards
        self._one = np.ones(1, np.bool_)
        # By key, the reward that the caller gave, or None for one that follows from the score.
        self._told: dict[int, float | None] = {}
        self._pending: dict[int, Any] = {}  # By key, the proposer's note.
        self._drawn = 0

    def __repr__(self) -> str:
        return f"<Searcher with {len(self._told)} results, and {len(self._pending)} to come>"

    def ask(self) -> Proposal | None:
        """Return a valid architecture that was neither asked nor told before.

        It is None if the agent finds no such thing. After another result is told, it may.
        """
        choices = self._draw()
        return None if choices is None else Proposal(choices, self._space.values_of(choices))

    def tell(
        self,
        proposal: Proposal | Iterable[int] | Mapping[str, Any],
        reward: float | None = None,
        metrics: Mapping[str, float] | None = None,
        *,
        score: float | None = None,
        cost: float | None = None,
    ) -> None:
        """Give the agent a result. With neither a reward nor a score, or with NaN, it failed.

        Args:
            proposal: Any proposal, or other choices, or values by name.
            reward: A number for which higher is always better, such as a loss negated. With
                several objectives it stands for the score, and is combined with the metrics.
            metrics: Those that the environment's limit or objectives name, with None for a
                missing one.
            score: In place of the reward, the task's own score. The agent then gets the reward
                that the environment would give for it.
            cost: The total up to this fidelity. By default that is the fidelity, or else 1.
        """
        choices = self._checked(proposal)
        goal = self._problem.goal
        if reward is not None and score is not None:
            raise ArgumentError("give tell a reward or a score, and not both")
        given = None if reward is None else _number("reward", reward)
        score = _number("score", score) if given is None else goal.sign * given
        if cost is None:
            cost = self._space.fidelity.trained_for(choices)
            cost = 1 if cost is None else cost
        outcome = Outcome(cost=checks.number("cost", cost), fault="it was told to have failed")
        if not math.isfinite(score):
            self._finish(choices, outcome)
            return
        metrics = dict(metrics or {})
        if "cost" in goal.names:
            metrics.setdefault("cost", cost)
        if known := self._problem.known:
            metrics.update(zip(known.names, known(choices), strict=True))
        goal.check(metrics, ". Give them to tell, with None for a missing one")
        measured = {name: _number(name, metrics[name]) for name in goal.names}
        self._finish(choices, replace(outcome, score=score, fault="", metrics=measured), given)

    def record(self) -> Record:
        """Return the record of the results so far, with their winner and front."""
        return self.search.record()

    def _checked(self, proposal: Any) -> list[int]:
        given = proposal.choices if isinstance(proposal, Proposal) else proposal
        choices = np.array(self._space.indices_of(given) if isinstance(given, Mapping) else given)
        sizes = self._space.sizes
        shaped = choices.shape == sizes.shape and choices.dtype.kind in "iu"
        if not shaped or ((choices < 0) | (choices >= sizes)).any():
            checks.refuse("proposal", f"a Proposal, or integers below {sizes.tolist()}", proposal)
        key, answered = self._identify(choices)
        if key == INVALID or key in self._told:
            fault = "is invalid" if key == INVALID else "was told before"
            raise ArgumentError(f"the architecture {answered} {fault}")
        return answered

    def _identify(self, choices: Array | list[int]) -> tuple[int, list[int]]:
        """Return the key, and the architecture that answers the proposal."""
        rows = np.array([choices], np.int64)
        if self._space.snaps:
            self._space.snap(rows, self._one)
        return self._space.keys(rows).item(), rows[0].tolist()

    def _may_draw(self, draws: int) -> bool:
        return draws < _DRAWS

    def _draw(self) -> list[int] | None:
        first = self._drawn
        clashes = 0
        while clashes < _DRAWS_PENDING and self._may_draw(self._drawn - first):
            self._drawn += 1
            key, choices = self._identify(self._proposer.ask(self._one)[0])
            if key in self._pending:
                clashes += 1
            elif key == INVALID or key in self._told:
                self.search.tell(choices, Outcome())  # It needs no trial.
                self._pass_on(choices, self._told.get(key))
            else:
                self._pending[key] = self._proposer.note()
                return choices
        return None

    def _finish(self, choices: list[int], outcome: Outcome, reward: float | None = None) -> None:
        self.search.tell(choices, outcome)
        key = self.search.out.keys.item()
        self._told[key] = reward
        self._proposer.recall(self._pending.pop(key, None))
        self._pass_on(choices, reward)

    def _pass_on(self, choices: list[int], reward: float | None) -> None:
        """Tell the agent of what the search has just evaluated."""
        self._rewards.apply(reward)
        info = self._rewards.info | self.search.info | {"choices": np.array([choices])}
        copies = {key: array.copy() for key, array in info.items()}
        self._proposer.tell(self._rewards.reward.copy(), copies)


def _number(name: str, value: Any) -> float:
    try:
        return math.nan if value is None else float(value)
    except (TypeError, ValueError):
        checks.refuse(name, "a number or None", value)
