"""One search by Bayesian optimisation: its results, its candidates and its next trial."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nas_agents.base import Problem
from nas_agents.gp.acquisition import Acquisition
from nas_agents.gp.candidates import Sampler
from nas_agents.gp.encoding import Encoding
from nas_gym import checks
from nas_gym.goals import non_dominated
from nas_gym.kernels.jit import Array
from nas_gym.known import Known
from nas_gym.ranks import highest
from nas_gym.space import INVALID

PARENTS = 10  # The best architectures whose changes are candidates.
LEADERS = 5  # The most promising candidates, from which further steps are taken.
RUNNERS_UP = 50  # Candidates that are carried over to the next proposal.
UNIFORM = 0.2  # The share of candidates that are uniform samples.
# The largest steps along ordinal choices, as shares of their ranges: from the best architectures,
# then twice from the leaders.
REACHES = (0.4, 0.3, 0.15)
BLENDED_REACH = 0.25
SMALL = 20_000  # Architectures.


@dataclass(frozen=True)
class OptimiserSettings:
    initial: int = 6  # Samples before the model is used.
    candidates: int = 400  # Scored by the model for each proposal.
    memory: int = 200  # The model sees this many results at most: the best and the latest.
    exploration: float = 2.0  # Multiplies each model's uncertainty.

    def __post_init__(self) -> None:
        checks.integer("initial", self.initial, 2, 100_000)
        checks.integer("candidates", self.candidates, 10, 10_000)
        checks.integer("memory", self.memory, 10, 2000)
        checks.positive("exploration", self.exploration)


class Table(NamedTuple):
    """Every architecture of a space that lists so few that the model can score them all."""

    choices: Array
    keys: Array
    features: Array


class Optimiser:
    """One search.

    Attributes:
        uniform_every: If it is set, one in so many proposals is made without the model.
    """

    uniform_every = 0

    def __init__(
        self,
        problem: Problem,
        seed: int,
        settings: OptimiserSettings,
        encode: Encoding,
        table: Table | None,
    ) -> None:
        self._space = space = problem.space
        self._goal = goal = problem.goal
        self._settings = settings
        self._encode = encode
        self._table = table
        self._draw = Sampler(space, np.random.default_rng([seed, 2]), settings.candidates)
        nothing = np.zeros((0, len(space.sizes)), np.int64)
        self._favoured = self._highest_known(problem.known) if problem.known else nothing
        self._initial = max(2, settings.initial // 2) if len(self._favoured) else settings.initial
        self._count = max(10, int(self._share_of_candidates() * settings.candidates))
        # Lists and conditions cut a live objective into parts, each with few results. The model's
        # own optimum is then mostly a corner, so it only picks among blends of the best results.
        in_parts = 0 < self._encode.ordinals < len(space.sizes)
        self._blends = in_parts and not space.snaps
        self._refinements = REACHES[1:] if encode.ordinals and not self._blends else ()
        self._acquisition = Acquisition(self._encode, goal, settings.exploration)
        self._pending: dict[int, Array] = {}  # By key, the features of what is being scored.
        self._runners_up = nothing
        # These have a row for each result that the model knows.
        self._keys: list[int] = []
        self._choices = nothing
        self._features = np.zeros((0, encode.widths.sum()), np.float32)
        self._results = np.zeros((0, len(goal.columns)))
        self._varied = False  # Whether any two results differ.
        self._asked = 0
        self._told = 0

    def _share_of_candidates(self) -> float:
        """A small space needs fewer, and so do a few ordinal choices, which later steps refine."""
        if self._encode.ordinals:
            return min(1, len(self._space.sizes) / 7)
        listed = self._space.listed()
        small = listed is not None and len(listed) <= SMALL
        return 0.5 if small and not self._goal else 1  # A front or a limit needs them all.

    def _highest_known(self, known: Known) -> Array:
        """Return the samples that have the highest known metrics, in a random order."""
        sample = np.concatenate([self._draw.uniform(self._settings.candidates) for _ in range(2)])
        sample = sample[self._space.keys(sample) != INVALID]
        ranks = known.shares(sample).sum(1)
        count = max(self._settings.initial, len(ranks) // 16)
        favoured: Array = sample[highest(ranks, count)]
        return favoured

    def ask(self) -> Array:
        if not self._draw.is_resting():
            choices, features = self._next_trial()
            if len(choices):
                keys = self._space.keys(choices[:1])
                self._draw.exclude(keys)
                self._pending[keys.item()] = features[0].copy()
                self._asked += 1
                best: Array = choices[0]
                return best
            self._draw.rest()
        guess: Array = self._draw.uniform(1)[0]
        return guess

    def _next_trial(self) -> tuple[Array, Array]:
        """Return a row of choices and one of features, or no rows if nothing new was found."""
        self._varied = self._varied or bool((self._results != self._results[:1]).any())
        modelled = self._told >= self._initial and self._varied
        if self.uniform_every and self._asked % self.uniform_every == 0:
            modelled = False
        return self._most_promising() if modelled else self._first_trials()

    def _unseen(self, candidates: Array) -> Array:
        """Return the new ones among these, or if there are none, among uniform samples."""
        draw = self._draw
        unseen = draw.unseen(candidates)
        return unseen if len(unseen) else draw.unseen(draw.uniform(self._settings.candidates))

    def _first_trials(self) -> tuple[Array, Array]:
        draw = self._draw
        sample = draw.central if self._encode.ordinals and not self._asked else draw.uniform
        choices = self._unseen(self._favoured if len(self._favoured) else sample(8))[:1]
        return choices, self._encode(choices)

    def _most_promising(self) -> tuple[Array, Array]:
        waiting = np.array(list(self._pending.values())[-self._settings.memory :])
        self._acquisition.fit(self._features, self._results, waiting)
        if table := self._table:
            values = self._acquisition(table.features)
            rows = self._draw.best_unseen(table.keys, values)
            return table.choices[rows], table.features[rows]
        candidates = self._unseen(self._candidates(self._count))
        if not len(candidates):
            return candidates, self._features[:0]
        return self._refined(candidates)

    def _candidates(self, count: int) -> Array:
        """Return uniform samples, the last runners-up, and changes to those and to the best."""
        draw = self._draw
        standings = self._goal.standings(self._results)
        order = standings.argsort(kind="stable")
        front = np.count_nonzero(standings == 0) if self._goal.objectives else 0
        if self._blends:
            good = self._choices[order[: max(2, len(order) // 6, front)]]
            return draw.blended(good, self._settings.candidates // 2, BLENDED_REACH)
        best = self._choices.take(order[: max(PARENTS, front)], 0)
        if not front:  # The very best are parents twice as often.
            best = np.concatenate([best[:3], best])
        parents = np.concatenate([best, self._runners_up[:PARENTS]])
        if self._goal.limits:  # Good ones over a limit may have neighbours within it.
            trade = np.column_stack([self._results[:, 0], self._goal.excess(self._results)])
            parents = np.concatenate([parents, self._choices[non_dominated(trade)]])
        uniform = draw.uniform(int(UNIFORM * count))
        if self._encode.ordinals:
            children = draw.moved(parents, count - len(uniform), REACHES[0])
        else:
            children = draw.changed(parents, count - len(uniform))
        return np.concatenate([uniform, children, self._runners_up, self._favoured])

    def _refined(self, candidates: Array) -> tuple[Array, Array]:
        """Return the most promising, after further and smaller steps along ordinal choices."""
        features, value = self._assessed(candidates)
        for reach in self._refinements:
            leaders = candidates[(-value).argsort()[:LEADERS]]
            more = self._draw.unseen(self._draw.moved(leaders, self._count // 4, reach))
            if len(more):
                more_features, more_value = self._assessed(more)
                candidates = np.concatenate([candidates, more])
                features = np.concatenate([features, more_features])
                value = np.concatenate([value, more_value])
        return self._pick(candidates, features, (-value).argsort())

    def _assessed(self, candidates: Array) -> tuple[Array, Array]:
        """Return their features, and how promising they are."""
        features = self._encode(candidates)
        return features, self._acquisition(features)

    def _pick(self, candidates: Array, features: Array, order: Array) -> tuple[Array, Array]:
        """Return the first in that order, and keep the next ones for later."""
        self._runners_up = candidates.take(order[1:RUNNERS_UP], 0)
        return candidates.take(order[:1], 0), features.take(order[:1], 0)

    def _features_of(self, choices: Array) -> Array:
        return self._encode(choices)

    def tell(self, choices: Array, result: Array) -> None:
        """Learn a row of the goal's losses. It replaces an earlier one of that architecture."""
        keys = self._space.keys(choices[None])
        if (key := keys.item()) == INVALID:
            return
        if key in self._keys:
            self._results[self._keys.index(key)] = result
            return
        if (features := self._pending.pop(key, None)) is None:
            self._draw.exclude(keys)
            features = self._features_of(choices[None])[0]
        self._told += 1
        self._keys.append(key)
        self._choices = np.concatenate([self._choices, choices[None]])
        self._features = np.concatenate([self._features, features[None]])
        self._results = np.concatenate([self._results, result[None]])
        if len(self._keys) > self._settings.memory:  # Forget the oldest of the worse half.
            worst_first = np.argsort(-self._goal.standings(self._results))
            forgotten = worst_first[: len(self._keys) // 2].min()
            del self._keys[forgotten]
            self._choices = np.delete(self._choices, forgotten, 0)
            self._features = np.delete(self._features, forgotten, 0)
            self._results = np.delete(self._results, forgotten, 0)
