"""Bayesian optimisation. A Gaussian process models the results so far, and the next proposal is

    the candidate x with the most  E[gain from x] * P(x meets each limit).

The gain is the improvement on the best score, or with several objectives the hypervolume that x
adds to the front. Candidates are uniform samples, and changes to the best architectures.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from nas_agents.base import Problem
from nas_agents.gp.acquisition import Acquisition
from nas_agents.gp.candidates import Candidates
from nas_agents.gp.encoding import Encoding
from nas_agents.proposing import Proposer, ProposingAgent
from nas_agents.proposing.each_row import EachRow
from nas_agents.transfer import folder
from nas_agents.transfer.agent import with_prior
from nas_gym._core import checks
from nas_gym.goals import Goal, non_dominated
from nas_gym.kernels.jit import Array
from nas_gym.known import Known
from nas_gym.space import INVALID, Space

PARENTS = 10  # The best architectures whose changes are candidates.
LEADERS = 5  # The most promising candidates, from which further steps are taken.
RUNNERS_UP = 50  # Candidates that are carried over to the next proposal.
UNIFORM = 0.2  # The share of candidates that are uniform samples.
# The largest steps along fine choices, as shares of their ranges: from the best architectures,
# then twice from the leaders.
REACHES = (0.4, 0.3, 0.15)
BLENDED_REACH = 0.25


class Bayes(ProposingAgent["Bayes.Settings"]):
    """Bayesian optimisation with a Gaussian process, for when evaluations are dear."""

    name = "bayes"
    keeps_arrays = False
    knows_objectives = True

    @dataclass(frozen=True)
    class Settings:
        initial: int = 6  # Samples before the model is used.
        candidates: int = 400  # Scored by the model for each proposal.
        memory: int = 200  # The model sees this many results at most: the best and the latest.
        exploration: float = 2.0  # Multiplies each model's uncertainty.
        trained: str | None = None  # A folder made by nas-gym train, which gives it a prior.

        def __post_init__(self) -> None:
            folder.check_setting(self.trained)
            checks.integer("initial", self.initial, 2, 100_000)
            checks.integer("candidates", self.candidates, 10, 10_000)
            checks.integer("memory", self.memory, 10, 2000)
            checks.positive("exploration", self.exploration)

    def searches_at_once(self, env: Any) -> int:
        return 8

    def notes(self, problem: Problem) -> dict[str, Any]:
        trained = self._given.get("trained")
        return super().notes(problem) | (
            folder.notes(self.name, trained, problem) if trained else {}
        )

    def proposer(
        self, problem: Problem, seeds: Sequence[int], settings: "Bayes.Settings"
    ) -> Proposer:
        if settings.trained:
            plain = replace(settings, trained=None)
            return with_prior(
                settings.trained, problem, seeds, lambda seed: self.proposer(problem, [seed], plain)
            )
        space, goal = problem.space, problem.goal
        searches = [Optimiser(space, goal, seed, settings, problem.known) for seed in seeds]
        return EachRow(problem, searches)


@functools.cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


class Optimiser:
    """One search."""

    def __init__(
        self,
        space: Space,
        goal: Goal,
        seed: int,
        settings: Bayes.Settings,
        known: Known | None = None,
    ) -> None:
        self._space = space
        self._goal = goal
        self._settings = settings
        self._draw = Candidates(space, np.random.default_rng([seed, 2]), settings.candidates)
        sample = np.concatenate([self._draw.uniform(settings.candidates) for _ in range(2)])
        valid = space.keys(sample) != INVALID
        self._encode = Encoding(space, sample[valid] if valid.any() else sample, known)
        self._initial = settings.initial
        self._favoured = sample[:0]  # Those with the highest known metrics, in a random order.
        if known and valid.any():
            ranks = self._encode(sample[valid])[:, -len(known.names) :].sum(1)
            highest = np.argsort(-ranks, kind="stable")[: max(settings.initial, len(ranks) // 16)]
            self._favoured = sample[valid][np.sort(highest)]
            self._initial = max(2, settings.initial // 2)
        # A few fine choices need fewer candidates, since further steps refine them.
        share = min(1, len(space.sizes) / 7) if self._encode.fine else 1
        self._count = max(10, int(share * settings.candidates))
        # Lists and conditions cut a live objective into parts, each with few results. The model's
        # own optimum is then mostly a corner, so it only picks among blends of the best results.
        in_parts = 0 < len(self._encode.fine) < len(space.sizes)
        self._blends = in_parts and not space.snaps and not goal
        self._acquisition = Acquisition(self._encode, goal, settings.exploration)
        self._pending: dict[int, Array] = {}  # By key, the features of what is being scored.
        self._runners_up = sample[:0]
        # These have a row for each result that the model knows.
        self._keys = np.zeros(0, int)
        self._choices = sample[:0]
        self._features = self._encode(sample[:1])[:0]
        self._results = np.zeros((0, len(goal.columns)))
        self._asked = self._told = self._idle = 0

    def ask(self) -> Array:
        with _blas().limit(limits=1):  # Faster at this size, and the same on any machine.
            return self._ask()

    def _ask(self) -> Array:
        draw = self._draw
        self._idle -= 1
        if self._idle > 0:
            guess: Array = draw.uniform(1)[0]
            return guess
        modelled = self._told >= self._initial and (self._results != self._results[0]).any()
        first = draw.central if self._encode.fine and not self._asked else draw.uniform
        if modelled:
            candidates = draw.unseen(self._candidates(self._count))
        elif len(self._favoured):
            candidates = draw.unseen(self._favoured)
        else:
            candidates = draw.unseen(first(8))
        if not len(candidates):
            candidates = draw.unseen(draw.uniform(self._settings.candidates))
        if not len(candidates):
            self._idle = 200  # Next to nothing is left, so guess cheaply for a while.
            return self._ask()
        if modelled:
            waiting = np.array(list(self._pending.values())[-self._settings.memory :])
            self._acquisition.fit(self._features, self._results, waiting)
            candidates, features = self._ranked(candidates)
            self._runners_up = candidates[1:RUNNERS_UP]
        else:
            features = self._encode(candidates[:1])[0]
        key = self._space.keys(candidates[:1]).item()
        draw.seen.add(key)
        self._pending[key] = features
        self._asked += 1
        best: Array = candidates[0]
        return best

    def _candidates(self, count: int) -> Array:
        """Uniform samples, last time's runners-up, and changes to those and to the best so far."""
        places, draw = self._goal.standings(self._results), self._draw
        if self._blends:
            good = self._choices[np.argsort(places, kind="stable")[: max(2, len(places) // 6)]]
            return draw.blended(good, self._settings.candidates // 2, BLENDED_REACH)
        front = np.count_nonzero(places == 0) if self._goal.objectives else 0
        best = self._choices[np.argsort(places, kind="stable")[: max(PARENTS, front)]]
        parents = np.concatenate([best[: 0 if front else 3], best, self._runners_up[:PARENTS]])
        if self._goal.limits:  # Good ones over a limit may have neighbours within it.
            trade = np.column_stack([self._results[:, 0], self._goal.excess(self._results)])
            parents = np.concatenate([parents, self._choices[non_dominated(trade)]])
        uniform = draw.uniform(int(UNIFORM * count))
        if self._encode.fine:
            children = draw.moved(parents, count - len(uniform), REACHES[0])
        else:
            children = draw.changed(parents, count - len(uniform))
        return np.concatenate([uniform, children, self._runners_up, self._favoured])

    def _ranked(self, candidates: Array) -> tuple[Array, Array]:
        """The most promising first, and its features. Fine choices get further, smaller steps."""
        features, draw = self._encode(candidates), self._draw
        value = self._acquisition(features)
        for reach in REACHES[1:] if self._encode.fine and not self._blends else ():
            leaders = candidates[np.argsort(-value, kind="stable")[:LEADERS]]
            more = draw.unseen(draw.moved(leaders, self._count // 4, reach))
            if len(more):
                candidates = np.vstack([candidates, more])
                features = np.vstack([features, self._encode(more)])
                value = np.append(value, self._acquisition(features[-len(more) :]))
        order = np.argsort(-value, kind="stable")
        return candidates[order], features[order[0]].copy()

    def tell(self, choices: Array, result: Array) -> None:
        """Learn a row of the goal's losses. It replaces an earlier one of that architecture."""
        key = self._space.keys(choices[None]).item()
        if key == INVALID:
            return
        if (same := self._keys == key).any():
            self._results[same] = result
            return
        self._draw.seen.add(key)
        self._told += 1
        features = self._pending.pop(key) if key in self._pending else self._encode(choices[None])
        self._keys = np.append(self._keys, key)
        self._choices = np.vstack([self._choices, choices])
        self._features = np.vstack([self._features, features])
        self._results = np.vstack([self._results, result])
        if len(self._keys) > self._settings.memory:  # Forget the oldest of the worse half.
            worst_first = np.argsort(-self._goal.standings(self._results))
            kept = np.arange(len(self._keys)) != worst_first[: len(self._keys) // 2].min()
            self._keys, self._choices = self._keys[kept], self._choices[kept]
            self._features, self._results = self._features[kept], self._results[kept]
