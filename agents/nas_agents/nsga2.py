"""NSGA-II (Deb et al., 2002) in its steady-state form, which takes results one at a time.

order:    by front, where a result within the limits beats one over them; then by crowding
parents:  each the first in that order of two random members
child:    each choice from either parent, then one edit or more
survival: the child joins the population, and the last in the order leaves
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nas_agents.base import Problem
from nas_agents.breeding import Edits, edit
from nas_agents.proposing import Proposer, ProposingAgent
from nas_agents.proposing.proposer import EachRow
from nas_gym import checks
from nas_gym.goals import Goal
from nas_gym.kernels.jit import Array, kernel
from nas_gym.kernels.streams import below, uniform
from nas_gym.space import INVALID

AGAIN = 0.3  # The chance of each further edit.


class NSGA2(ProposingAgent["NSGA2.Settings"]):
    """A genetic search for the front of several objectives."""

    name = "nsga2"
    keeps_arrays = False
    knows_objectives = True

    @dataclass(frozen=True)
    class Settings:
        population: int = 20  # It starts as uniform samples.
        crossover: float = 0.9  # The chance that a child has two parents, and not one.

        def __post_init__(self) -> None:
            checks.integer("population", self.population, 2, 1000)
            checks.number("crossover", self.crossover, 0, 1)

    def proposer(
        self, problem: Problem, seeds: Sequence[int], settings: "NSGA2.Settings"
    ) -> Proposer:
        return EachRow(problem, [_Population(problem, seed, settings) for seed in seeds])


class _Population:
    """One search. Its members are kept in order, the best first."""

    def __init__(self, problem: Problem, seed: int, settings: NSGA2.Settings) -> None:
        self._space = space = problem.space
        self._goal = problem.goal
        self._settings = settings
        self._edits = Edits.of(space)
        self._one = np.ones(1, np.bool_)
        self._streams = np.random.default_rng([seed, 4]).integers(2**64, size=1, dtype=np.uint64)
        self._child = np.zeros((1, len(space.sizes)), np.int64)
        self._members = self._child[:0]
        self._results = np.zeros((0, len(problem.goal.columns)))
        self._barren = 0  # Proposals since the last new result.

    def ask(self) -> Array:
        self._barren += 1
        if len(self._members) < self._settings.population or self._barren > 100:
            self._space.sample(self._streams, self._one, self._child)
        else:
            crossover = float(self._settings.crossover)
            _breed(self._members, crossover, self._edits, self._streams, self._child)
        child: Array = self._child[0]
        return child

    def tell(self, choices: Array, result: Array) -> None:
        if self._space.keys(choices[None]).item() == INVALID:
            return
        self._barren = 0
        results = np.vstack([self._results, result])
        kept = crowded_order(results, self._goal)[: self._settings.population]
        self._members = np.vstack([self._members, choices])[kept]
        self._results = results[kept]


def crowded_order(results: Array, goal: Goal) -> Array:
    """Return the rows by front, and within a front from the loneliest to the most crowded."""
    fronts = np.full(len(results), -1)
    crowding = np.zeros(len(results))
    _number_fronts(goal.beats(results), np.zeros(len(results), np.int64), fronts)
    for column in np.where(np.isfinite(results), results, 0).T[: len(goal.sought)]:
        _add_crowding(column.copy(), fronts, np.lexsort((column, fronts)), crowding)
    return np.lexsort((-crowding, fronts))


@kernel
def _number_fronts(beats: Array, beaten: Array, fronts: Array) -> None:
    """Front 0 is beaten by nothing, front 1 by front 0 alone, and so on."""
    count = len(fronts)
    for a in range(count):
        for b in range(count):
            beaten[b] += beats[a, b]
    for front in range(count):
        for a in range(count):
            if fronts[a] < 0 and not beaten[a]:
                fronts[a] = front
        for a in range(count):
            if fronts[a] == front:
                for b in range(count):
                    beaten[b] -= beats[a, b]


@kernel
def _add_crowding(values: Array, fronts: Array, order: Array, crowding: Array) -> None:
    """Add the gap between each row's neighbours, as a share of its front's extent."""
    first = 0
    for last in range(len(order)):
        if last + 1 == len(order) or fronts[order[last + 1]] != fronts[order[last]]:
            extent = values[order[last]] - values[order[first]]
            crowding[order[first]] = crowding[order[last]] = np.inf
            if extent:
                for k in range(first + 1, last):
                    crowding[order[k]] += (values[order[k + 1]] - values[order[k - 1]]) / extent
            first = last + 1


@kernel
def _breed(members: Array, crossover: float, edits: Edits, streams: Array, child: Array) -> None:
    count = len(members)
    first = min(below(streams, 0, count), below(streams, 0, count))
    second = min(below(streams, 0, count), below(streams, 0, count))
    crossed = uniform(streams, 0) < crossover
    for c in range(members.shape[1]):
        child[0, c] = members[second if crossed and below(streams, 0, 2) else first, c]
    edit(edits, streams, 0, child)
    while uniform(streams, 0) < AGAIN:
        edit(edits, streams, 0, child)
