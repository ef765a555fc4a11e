"""Asynchronous successive halving (ASHA; Li et al., 2020), which stops poor trials early.

The rungs are a short training, eta times that, eta^2 times, and so on to the full fidelity. A trial
that reaches a rung is carried on to the next if it is among the best 1/eta of the results there.
No worker waits: if nothing is due to be carried on, a new architecture starts on the lowest rung.

If the budget is known, the end of it goes to finishing the most promising trials. If not, the best
result of a rung always goes on, so that the search may end at any time.

Results that it did not ask for, such as those of a past run, are ranked together once they are all
in. Those that pass take turns with new architectures, the best first.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nas_agents.base import Problem, problem_of
from nas_agents.bayes import Bayes, optimisers
from nas_agents.gp.candidates import Sampler
from nas_agents.proposing import Proposer, ProposingAgent
from nas_agents.proposing.proposer import OneSearch, OnOneThread
from nas_agents.stopping.budget import Budget
from nas_agents.stopping.one_scale import OnOneScale
from nas_agents.stopping.plateaus import Plateaus
from nas_agents.stopping.rungs import NOT_BEGUN, Climber, Rung, rung_indices
from nas_agents.stopping.wild_cards import WildCards
from nas_gym import ArgumentError, checks
from nas_gym.kernels.jit import Array
from nas_gym.space import INVALID, Space

UNIFORM_EVERY = 6  # Of a model's proposals, one in so many is uniform, in case early scores lie.
MEMORY = 100  # The results that a model sees.


class ASHA(ProposingAgent["ASHA.Settings"]):
    """Successive halving, for tasks with learning curves."""

    name = "asha"
    keeps_arrays = False
    most_at_once = 8
    knows_objectives = True
    knows_fidelity = True

    @dataclass(frozen=True)
    class Settings:
        proposals: str = "random"  # Where new architectures come from: "random" or "bayes".
        eta: float = 4.0  # Each rung trains this many times as long as the one below.
        rungs: int = 4  # The most that there are, with the full fidelity.
        min_epochs: float = 0  # No trial is stopped before it has reached this fidelity.

        def __post_init__(self) -> None:
            checks.one_of("proposals", self.proposals, ("random", "bayes"))
            checks.number("eta", self.eta, 1.1, 1000)
            checks.integer("rungs", self.rungs, 1, 100)
            checks.number("min_epochs", self.min_epochs, 0, 1e18)

    def settings(self, env: Any) -> "ASHA.Settings":
        check_curves(self._label, problem_of(env))
        return super().settings(env)

    def proposer(
        self, problem: Problem, seeds: Sequence[int], settings: "ASHA.Settings"
    ) -> Proposer:
        space = problem.space.without_fidelity
        levels = problem.space.fidelity.levels
        rungs = rung_indices(levels, settings.eta, settings.rungs, settings.min_epochs)
        share = 1 / settings.eta
        sources: Sequence[OneSearch]
        if settings.proposals == "bayes":
            models = optimisers(replace(problem, space=space), seeds, Bayes.Settings(memory=MEMORY))
            for model in models:
                model.uniform_every = UNIFORM_EVERY
            sources = [OnOneScale(problem, rungs, share, model) for model in models]
        else:
            sources = [_Uniform(problem.space, seed) for seed in seeds]
        ladders = [_Ladder(problem, seed, rungs, share, sources[k]) for k, seed in enumerate(seeds)]
        return _Ladders(problem, ladders)


def check_curves(agent: str, problem: Problem) -> None:
    """Refuse a problem in which no trial can be stopped."""
    if not problem.space.fidelity:
        raise ArgumentError(
            f"the agent {agent} needs learning curves: set multi_fidelity=True, or give a table a "
            "fidelity column, or an Objective its epochs. On the leaderboard, use the curves track"
        )


class _Ladders(OnOneThread):
    """Also tells each search what its results cost."""

    def __init__(self, problem: Problem, ladders: list["_Ladder"]) -> None:
        super().__init__(problem, ladders)
        self._ladders = ladders

    def tell(self, reward: Array, info: dict[str, Any]) -> None:
        cached = info["cached"].copy()
        for row in np.flatnonzero(info["evaluated"] & cached):
            # A step is free if a past run has trained further. Its result is news all the same.
            cached[row] = not self._ladders[row].awaits(info["choices"][row])
        for row in np.flatnonzero(info["evaluated"] & ~cached):
            self._ladders[row].pay(info["choices"][row], float(info["cost"][row]))
        super().tell(reward, info | {"cached": cached})


class _Uniform:
    """Architectures that were not drawn before, while there are any."""

    def __init__(self, space: Space, seed: int) -> None:
        self._space = space.without_fidelity
        self._fidelity = space.fidelity
        self._draw = Sampler(self._space, np.random.default_rng([seed, 3]), 64)
        self._drawn: list[Array] = []
        self._asked: set[int] = set()

    def ask(self) -> Array:
        if not self._drawn:
            unseen = self._draw.unseen(self._draw.uniform(64))
            self._draw.exclude(self._space.keys(unseen))
            self._drawn = list(unseen if len(unseen) else self._draw.uniform(1))
        self._asked.add(self._space.keys(self._drawn[-1][None]).item())
        return self._drawn.pop()

    def tell(self, choices: Array, result: Array) -> None:
        """Only a result that was not asked for is news."""
        key = self._space.keys(self._fidelity.architectures(choices[None])).item()
        if key not in self._asked:
            self._draw.exclude(np.array([key]))
            self._drawn = [row for row in self._drawn if self._space.keys(row[None])[0] != key]


class _Ladder:
    """One search. Its `source` proposes new architectures, and hears results with their level."""

    def __init__(
        self, problem: Problem, seed: int, levels: list[int], share: float, source: OneSearch
    ) -> None:
        self._space = problem.space.without_fidelity
        self._fidelity = fidelity = problem.space.fidelity
        self._share = share
        self._levels = levels
        self._rung_at = {level: rung for rung, level in enumerate(levels)}
        rng = np.random.default_rng([seed, 4])
        self._rungs = [Rung(problem.goal, rng) for _ in levels[:-1]]
        self._source = source
        lengths = [fidelity.levels[level] for level in levels]
        self._budget = Budget(problem.budget, lengths, fidelity.carries_on)
        self._plateaus = Plateaus()
        self._wild_cards = WildCards(len(self._rungs))
        self._has_wild_cards = bool(self._rungs) and len(problem.goal.columns) == 1
        self._has_one_score = not problem.goal.objectives
        self._climbers: dict[int, Climber] = {}  # By key.
        self._running: list[Climber] = []
        self._due: list[Climber] = []  # They have passed their rung.
        self._unranked = False  # Whether results have come that were not asked for.
        self._overdue: deque[tuple[Climber, int]] = deque()  # Each with the rung that it passed.
        self._is_overdues_turn = True
        self._has_winner = False  # Whether a trial has been trained in full.

    def _climber(self, architecture: Array) -> Climber | None:
        """Return None if the architecture is invalid."""
        key = self._space.keys(architecture[None]).item()
        if key != INVALID and key not in self._climbers:
            self._climbers[key] = Climber(architecture.copy())
        return self._climbers.get(key)

    def ask(self) -> Array:
        climber = self._due.pop() if self._due else self._next_overdue()
        card = None
        if not climber and self._has_wild_cards:
            climber = card = self._wild_cards.due(self._rungs[0])
        if self._budget.is_ending:
            finalists = self._budget.finalists(self._rungs, self._running, self._has_winner)
            options = [climber, *(each for each in finalists if not each.is_running)]
            allowed = [x for x in options if self._budget.allows(x, finalists, self._running)]
            if not allowed:  # To propose a trial that is running makes this worker wait.
                return self._choices(self._running[0])
            climber = allowed[0]
        if card and card is climber:
            self._wild_cards.add(card)
        return self._step_up(climber) if climber else self._new()

    def _step_up(self, climber: Climber) -> Array:
        climber.asked = climber.heard + 1
        self._running.append(climber)
        if climber in self._due:
            self._due.remove(climber)
        return self._choices(climber)

    def _choices(self, climber: Climber) -> Array:
        return self._fidelity.at(climber.architecture, self._levels[climber.asked])

    def _passing(self, rung: int) -> list[Climber]:
        """Return the trials that have stopped at a rung but are among its best, the best first."""
        best = self._rungs[rung].best(self._share, least=0 if self._budget.is_known else 1)
        return [climber for climber in best if climber.has_stopped_at(rung)]

    def _next_overdue(self) -> Climber | None:
        if self._unranked:
            self._unranked = False
            rungs = reversed(range(len(self._rungs)))
            self._overdue = deque((each, rung) for rung in rungs for each in self._passing(rung))
        while self._overdue and self._is_overdues_turn:
            climber, rung = self._overdue.popleft()
            if climber.has_stopped_at(rung):
                self._is_overdues_turn = False
                return climber
        self._is_overdues_turn = True
        return None

    def _new(self) -> Array:
        architecture = self._source.ask()
        climber = self._climber(architecture)
        if climber and max(climber.asked, climber.heard) == NOT_BEGUN:
            return self._step_up(climber)
        # Nothing new is left, so the budget goes to the best that were stopped.
        for rung in reversed(range(len(self._rungs))) if climber else ():
            for other in self._rungs[rung].ranking():
                if other.has_stopped_at(rung):
                    return self._step_up(other)
        return self._fidelity.at(architecture, self._levels[0])

    def awaits(self, choices: Array) -> bool:
        """Say whether those choices are a step that was asked for, and has no result yet."""
        climber = self._climber(self._fidelity.architectures(choices))
        rung = self._rung_at.get(int(self._fidelity.level(choices)))
        return climber is not None and climber.is_running and climber.asked == rung

    def pay(self, choices: Array, cost: float) -> None:
        if climber := self._climber(self._fidelity.architectures(choices)):
            self._budget.pay(climber, self._rung_at.get(int(self._fidelity.level(choices))), cost)
            self._wild_cards.pay(climber, cost)

    def tell(self, choices: Array, result: Array) -> None:
        if not (climber := self._climber(self._fidelity.architectures(choices))):
            return
        self._source.tell(choices, result)
        if (rung := self._rung_at.get(int(self._fidelity.level(choices)))) is None:
            return
        was_asked = climber.is_running and rung == climber.asked
        if rung >= climber.heard:
            climber.heard = rung
            climber.has_failed = not np.isfinite(result[0])
        self._running = [each for each in self._running if each.is_running]
        self._due = [each for each in self._due if each is not climber]
        if self._has_one_score:
            self._mind_plateaus(climber, rung, result)
        self._wild_cards.note(climber, rung, float(result[0]))
        if rung == len(self._rungs):
            self._has_winner |= not climber.has_failed
            return
        self._rungs[rung].add(climber, result)
        if not was_asked:
            self._unranked = True
        elif climber in self._passing(rung) or self._wild_cards.is_gaining(climber):
            self._due.append(climber)

    def _mind_plateaus(self, climber: Climber, rung: int, result: Array) -> None:
        """A stalled trial ranks last, and the source hears that it has no score."""
        was_stalled = climber.is_stalled
        stalled = self._plateaus.note(climber, rung, float(result[0]))
        if was_stalled and climber.is_stalled:
            stalled.append(climber)
        for each in stalled:
            choices = self._fidelity.at(each.architecture, self._levels[each.heard])
            self._source.tell(choices, np.full_like(result, np.inf))
        if stalled or was_stalled:
            for each_rung in self._rungs:
                each_rung.rank_again()
