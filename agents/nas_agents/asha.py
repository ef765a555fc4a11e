"""Asynchronous successive halving (ASHA; Li et al., 2020), which stops poor trials early.

The rungs are a short training, eta times that, eta^2 times, and so on to the full fidelity. A trial
that reaches a rung is carried on to the next if it is among the best 1/eta of the results there.
No worker waits: if nothing is due to be carried on, a new architecture starts on the lowest rung.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nas_agents.base import Problem, problem_of
from nas_agents.bayes import Bayes, optimisers
from nas_agents.gp.candidates import Sampler
from nas_agents.proposing import Proposer, ProposingAgent
from nas_agents.proposing.proposer import EachRow, OneSearch, OnOneThread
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
        sources: Sequence[OneSearch]
        if settings.proposals == "bayes":
            # The model knows each architecture by its latest result, its longest training.
            sources = optimisers(replace(problem, space=space), seeds, Bayes.Settings())
        else:
            sources = [_Uniform(space, seed) for seed in seeds]
        ladders = [_Ladder(problem, seed, settings, sources[k]) for k, seed in enumerate(seeds)]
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

    def passes(self, choices: Array, result: Array, share: float) -> bool:
        """Add a result, and say whether it is among the best `share`. A failure never is.

        While that share is less than one result, the best passes.
        """
        self._results = np.vstack([self._results[1 - RIVALS :], result])
        self._lots = np.append(self._lots[1 - RIVALS :], self._rng.random())
        ranks = self._goal.standings(self._results)
        alive = np.isfinite(result[0])
        ahead = (ranks < ranks[-1]) | ((ranks == ranks[-1]) & (self._lots < self._lots[-1]))
        passed = bool(alive and ahead.sum() < max(1, int(share * len(ranks) + 1e-9)))
        self._stopped = [*self._stopped[1 - RIVALS :], choices if alive and not passed else None]
        return passed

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
        self._space = space
        self._draw = Sampler(space, np.random.default_rng([seed, 3]), 64)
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
        key = self._space.keys(choices[None]).item()
        if key not in self._asked:
            self._draw.exclude(np.array([key]))
            self._drawn = [row for row in self._drawn if self._space.keys(row[None])[0] != key]


class _Ladder:
    """One search."""

    def __init__(
        self, problem: Problem, seed: int, settings: ASHA.Settings, source: OneSearch
    ) -> None:
        self._space = problem.space.without_fidelity
        self._fidelity = problem.space.fidelity
        self._share = 1 / settings.eta
        levels = self._fidelity.levels
        self._levels = rung_indices(levels, settings.eta, settings.rungs, settings.min_epochs)
        rng = np.random.default_rng([seed, 4])
        self._rungs = [_Rung(problem.goal, rng) for _ in self._levels[:-1]]
        self._source = source  # Of new architectures.
        self._due: list[Array] = []
        self._begun: set[int] = set()

    def ask(self) -> Array:
        if self._due:
            return self._due.pop()
        choices = self._source.ask()
        if (key := self._space.keys(choices[None]).item()) in self._begun:
            # Nothing new is left, so the budget goes to the best that were stopped.
            for k in reversed(range(len(self._rungs))):
                if (revived := self._rungs[k].revive()) is not None:
                    return self._fidelity.at(revived, self._levels[k + 1])
        if key != INVALID:
            self._begun.add(key)
        return self._fidelity.at(choices, self._levels[0])

    def tell(self, choices: Array, result: Array) -> None:
        level = int(self._fidelity.level(choices))
        choices = self._fidelity.architectures(choices).copy()
        if (key := self._space.keys(choices[None]).item()) == INVALID:
            return
        self._begun.add(key)
        self._source.tell(choices, result)
        if level in self._levels[:-1]:
            k = self._levels.index(level)
            if self._rungs[k].passes(choices, result, self._share):
                self._due.append(self._fidelity.at(choices, self._levels[k + 1]))
