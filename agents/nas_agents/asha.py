"""Asynchronous successive halving (ASHA; Li et al., 2020), which stops poor trials early.

The rungs are a short training, eta times that, eta^2 times, and so on to the full fidelity. A trial
that reaches a rung is carried on to the next if it is among the best 1/eta of the results there.
No worker waits: if nothing is due to be carried on, a new architecture starts on the lowest rung.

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
from nas_agents.proposing.proposer import EachRow, OneSearch, OnOneThread
from nas_agents.stopping.one_scale import OnOneScale
from nas_gym import ArgumentError, checks
from nas_gym.goals import Goal
from nas_gym.kernels.jit import Array
from nas_gym.space import INVALID, Space

RIVALS = 500  # A trial is ranked among this many of its rung's latest results.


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
        eta: float = 3.0  # Each rung trains this many times as long as the one below.
        rungs: int = 5  # The most that there are, with the full fidelity.
        min_epochs: float = 0  # No trial is stopped before it has reached this fidelity.

        def __post_init__(self) -> None:
            checks.one_of("proposals", self.proposals, ("random", "bayes"))
            checks.number("eta", self.eta, 1.1, 1000)
            checks.integer("rungs", self.rungs, 1, 100)
            checks.number("min_epochs", self.min_epochs, 0, 1e18)

    def settings(self, env: Any) -> "ASHA.Settings":
        if not problem_of(env).space.fidelity:
            raise ArgumentError(
                "the agent asha needs learning curves: set multi_fidelity=True, or give a table a "
                "fidelity column, or an Objective its epochs"
            )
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
            models = optimisers(replace(problem, space=space), seeds, Bayes.Settings())
            sources = [OnOneScale(problem, rungs, share, model) for model in models]
        else:
            sources = [_Uniform(problem.space, seed) for seed in seeds]
        ladders = [_Ladder(problem, seed, rungs, share, sources[k]) for k, seed in enumerate(seeds)]
        return (OnOneThread if settings.proposals == "bayes" else EachRow)(problem, ladders)


def rung_indices(levels: Sequence[float], eta: float, rungs: int, least: float = 0) -> list[int]:
    """Return each rung's index among the levels. One too near the full fidelity is left out."""
    numbers = np.array(levels, float)
    top = len(levels) - 1
    trained = np.flatnonzero((numbers > 0) & (numbers >= least))  # Level 0 is an untrained model.
    if len(trained) < 2:
        return [top]
    logs = np.log(numbers[trained])
    step = np.log(eta)
    wanted = max(logs[0], logs[-1] - step * (rungs - 1)) + step * np.arange(rungs - 1)
    wanted = wanted[wanted < logs[-1] - step / 2]
    return sorted({*trained[abs(logs - wanted[:, None]).argmin(1)].tolist(), top})


class _Rung:
    def __init__(self, goal: Goal, rng: np.random.Generator) -> None:
        self._goal = goal
        self._rng = rng
        # These have an entry for each result.
        self._results = np.zeros((0, len(goal.columns)))
        self._lots = np.zeros(0)  # They decide between equal results.
        self._stopped: list[Array | None] = []  # Its trial, if that stopped here.

    def add(self, choices: Array, result: Array) -> None:
        """Add the result of a trial that stops here."""
        self._results = np.vstack([self._results[1 - RIVALS :], result])
        self._lots = np.append(self._lots[1 - RIVALS :], self._rng.random())
        self._stopped = [*self._stopped[1 - RIVALS :], choices if np.isfinite(result[0]) else None]

    def passes(self, choices: Array, result: Array, share: float) -> bool:
        """Add a result, and say whether it is among the best `share`. A failure never is."""
        self.add(choices, result)
        passed = self._stopped[-1] is not None and len(self._stopped) - 1 in self._best(share)
        if passed:
            self._stopped[-1] = None
        return passed

    def overdue(self, share: float) -> list[Array]:
        """Return the trials that stopped here but are among the best `share`, the best first."""
        return [each for k in self._best(share) if (each := self._stopped[k]) is not None]

    def _best(self, share: float) -> Array:
        """Return their indices in order. While the share is less than one result, it is one."""
        order = np.lexsort((self._lots, self._goal.standings(self._results)))
        return order[: max(1, int(share * len(order) + 1e-9))]

    def revive(self) -> Array | None:
        """Return the best trial that stopped here, if there is one."""
        stopped = [k for k, choices in enumerate(self._stopped) if choices is not None]
        if not stopped:
            return None
        best = stopped[self._goal.standings(self._results)[stopped].argmin()]
        choices = self._stopped[best]
        self._stopped[best] = None
        return choices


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
        self._fidelity = problem.space.fidelity
        self._share = share
        self._levels = levels
        rng = np.random.default_rng([seed, 4])
        self._rungs = [_Rung(problem.goal, rng) for _ in levels[:-1]]
        self._source = source
        self._due: list[Array] = []
        self._furthest: dict[int, int] = {}  # By key, the highest rung's level asked for or heard.
        self._asked: set[tuple[int, int]] = set()  # Keys with their levels.
        self._unranked = False  # Whether results have come that were not asked for.
        self._overdue: deque[Array] = deque()
        self._is_overdues_turn = True

    def _key(self, choices: Array) -> int:
        key: int = self._space.keys(self._fidelity.architectures(choices[None])).item()
        return key

    def _note(self, key: int, level: int) -> None:
        if key != INVALID and level in self._levels:
            self._furthest[key] = max(level, self._furthest.get(key, level))

    def ask(self) -> Array:
        choices = self._due.pop() if self._due else self._next_overdue()
        if choices is None:
            choices = self._new()
        key = self._key(choices)
        level = int(self._fidelity.level(choices))
        self._asked.add((key, level))
        self._note(key, level)
        return choices

    def _next_overdue(self) -> Array | None:
        if self._unranked:
            self._unranked = False
            self._overdue = deque(
                self._fidelity.at(architecture, self._levels[k + 1])
                for k in reversed(range(len(self._rungs)))
                for architecture in self._rungs[k].overdue(self._share)
            )
        while self._overdue and self._is_overdues_turn:
            choices = self._overdue.popleft()
            if self._furthest[self._key(choices)] < self._fidelity.level(choices):
                self._is_overdues_turn = False
                return choices
        self._is_overdues_turn = True
        return None

    def _new(self) -> Array:
        choices = self._fidelity.at(self._source.ask(), self._levels[0])
        if self._key(choices) in self._furthest:
            # Nothing new is left, so the budget goes to the best that were stopped.
            for k in reversed(range(len(self._rungs))):
                if (revived := self._rungs[k].revive()) is not None:
                    return self._fidelity.at(revived, self._levels[k + 1])
        return choices

    def tell(self, choices: Array, result: Array) -> None:
        if (key := self._key(choices)) == INVALID:
            return
        level = int(self._fidelity.level(choices))
        self._note(key, level)
        self._source.tell(choices, result)
        if level not in self._levels[:-1]:
            return
        k = self._levels.index(level)
        architecture = self._fidelity.architectures(choices).copy()
        if (key, level) not in self._asked:
            self._rungs[k].add(architecture, result)
            self._unranked = True
        elif self._rungs[k].passes(architecture, result, self._share):
            self._due.append(self._fidelity.at(architecture, self._levels[k + 1]))
