"""One search by ask and tell."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from nas_agents.proposing.exchange import Exchange
from nas_gym import ArgumentError, checks
from nas_gym.averaging import mean_of
from nas_gym.episodes.batch import Episodes
from nas_gym.episodes.evaluator import TaskEvaluator
from nas_gym.episodes.rewards import Rewards
from nas_gym.outcome import Outcome
from nas_gym.problem import Problem
from nas_gym.search.record import Record
from nas_gym.search.rules import Rules
from nas_gym.search.search import Search
from nas_gym.space import INVALID, Space
from nas_gym.task import TrainedTask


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


@dataclass
class _Results:
    """All that was told of one architecture. A failure counts only until there is a score."""

    choices: list[int]
    scored: list[Outcome] = field(default_factory=list)
    failure: Outcome = field(default_factory=Outcome)
    are_rewards: bool = False

    def outcome(self) -> Outcome:
        if len(self.scored) > 1:
            return mean_of(self.scored)
        return self.scored[0] if self.scored else self.failure


class Searcher:
    """One search, scored by the caller. `Agent.start` makes one."""

    def __init__(self, problem: Problem, begin: Callable[[int], Exchange], seed: int) -> None:
        self._problem = problem
        self._space = problem.space
        self._begin = begin
        self._seed = seed
        self._exchange = begin(seed)
        self._results: dict[int, _Results] = {}  # By key.
        self._unheard: dict[int, None] = {}  # The keys of those that the agent has yet to hear.

    def __repr__(self) -> str:
        pending = self._exchange.pending.keys() - self._results.keys()
        return f"<Searcher with {len(self._results)} results, and {len(pending)} to come>"

    def ask(self) -> Proposal | None:
        """Return a valid architecture that was neither asked nor told before.

        It is None if the agent finds no such thing. After another result is told, it may.
        """
        self._catch_up()
        choices = self._exchange.draw()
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

        The results of an architecture that is told again are averaged, without those that failed.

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
            self._add(choices, outcome, is_reward=False)
            return
        metrics = dict(metrics or {})
        if "cost" in goal.names:
            metrics.setdefault("cost", cost)
        if known := self._problem.known:
            metrics.update(zip(known.names, known(choices), strict=True))
        goal.check(metrics, ". Give them to tell, with None for a missing one")
        measured = {name: _number(name, metrics[name]) for name in goal.names}
        outcome = replace(outcome, score=score, fault="", metrics=measured)
        self._add(choices, outcome, is_reward=given is not None)

    def record(self) -> Record:
        """Return the record of the results so far, with their winner and front."""
        self._catch_up()
        return self._exchange.search.record()

    def _checked(self, proposal: Any) -> list[int]:
        given = proposal.choices if isinstance(proposal, Proposal) else proposal
        choices = np.array(self._space.indices_of(given) if isinstance(given, Mapping) else given)
        sizes = self._space.sizes
        shaped = choices.shape == sizes.shape and choices.dtype.kind in "iu"
        if not shaped or ((choices < 0) | (choices >= sizes)).any():
            checks.refuse("proposal", f"a Proposal, or integers below {sizes.tolist()}", proposal)
        key, answered = self._exchange.identify(choices)
        if key == INVALID:
            raise ArgumentError(f"the architecture {self._space.values_of(answered)} is invalid")
        return answered

    def _add(self, choices: list[int], outcome: Outcome, is_reward: bool) -> None:
        key, _ = self._exchange.identify(choices)
        results = self._results.setdefault(key, _Results(choices))
        if results.scored and outcome.fault:
            return
        if results.scored and is_reward != results.are_rewards:
            raise ArgumentError(
                f"{self._space.values_of(choices)} was told once by its reward and once by its "
                "score, which cannot be averaged: give the same kind each time"
            )
        if outcome.fault:
            results.failure = outcome
        else:
            results.scored.append(outcome)
            results.are_rewards = is_reward
        self._unheard[key] = None

    def _catch_up(self) -> None:
        """Pass on the new results. They wait until now, so that repeats in a row are averaged.

        An agent cannot take back what it has learnt. So if a result that it has heard has changed,
        it starts afresh and hears them all, under a seed that will not repeat its proposals.
        """
        if any(map(self._exchange.has_heard, self._unheard)):
            pending = self._exchange.pending
            self._seed = int(np.random.SeedSequence(self._seed).generate_state(1)[0])
            self._exchange = self._begin(self._seed)
            self._exchange.pending = dict.fromkeys(pending)
            self._unheard = dict.fromkeys(self._results)
        for key in self._unheard:
            results = self._results[key]
            outcome = results.outcome()
            reward = self._problem.goal.sign * outcome.score if results.are_rewards else None
            self._exchange.tell(results.choices, outcome, reward)
        self._unheard.clear()


def _number(name: str, value: Any) -> float:
    try:
        return math.nan if value is None else float(value)
    except (TypeError, ValueError):
        checks.refuse(name, "a number or None", value)
