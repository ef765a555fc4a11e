"""Searches that past data sets guide, with a plain search beside them in case they mislead.

The guide makes the first `TRUSTED` trials. After that, whichever of the two has had the better
results by mean rank makes the next, and the other makes one in every `TURN`. The plain search is
told every result, and takes over when the guide has made `CAPACITY` trials or has no candidates.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from threadpoolctl import ThreadpoolController

from nas_agents.proposing import Proposer
from nas_agents.transfer.folder import Trained
from nas_agents.transfer.past import SAMPLE, Embedding, nearest_mean
from nas_agents.transfer.prior import (
    CAPACITY,
    QUANTILE,
    REGRET,
    Points,
    Posterior,
    on_scales,
    shortlist,
)
from nas_gym.kernels.jit import Array
from nas_gym.ranks import mid_ranks
from nas_gym.space import INVALID, Space

TRUSTED, TURN = 10, 8
CANDIDATES = 4096
# Of a posterior, its results so far and the candidates that are left: a candidate for each search.
Rule: TypeAlias = Callable[[Posterior, Array, Array], Array]


def most_improvement(posterior: Posterior, results: Array, left: Array) -> Array:
    improvement = posterior.forecast(results).improvement[REGRET]
    picks: Array = np.where(left, improvement, -np.inf).argmax(1)
    return picks


def _answered(space: Space, choices: Array) -> Array:
    """The architectures that would answer these proposals."""
    choices = choices.copy()
    if space.snaps:
        space.snap(choices, np.ones(len(choices), np.bool_))
    return choices


class Candidates:
    """The architectures of `space` that a guide picks from, and the prior's view of any other."""

    def __init__(self, trained: Trained, space: Space) -> None:
        self.space, self.variances = space, trained.kernel.variances
        listed, past = trained.architectures_in(space), on_scales(trained.scores)
        keys = space.keys(listed)
        valid = (keys != INVALID) & (_answered(space, listed) == listed).all(1)
        # This space has no features for what is invalid in it, so such a past is read without them.
        self._compare = (
            None if valid.all() else Embedding(Space(space.choices), space.names, listed)
        )
        self._listed, self._past = listed, past
        self._keys, first = np.unique(keys[valid], return_index=True)
        self._rows = np.flatnonzero(valid)[first]

        # The candidates are part of what was trained, so every search has the same.
        rng, choices = np.random.default_rng(0), listed[np.sort(self._rows)]
        if not valid.all():  # Then the space may well hold architectures that the past lacks.
            drawn = np.zeros((CANDIDATES, len(space.sizes)), np.int64)
            streams = rng.integers(2**64, size=CANDIDATES, dtype=np.uint64)
            space.sample(streams, np.ones(CANDIDATES, np.bool_), drawn)
            choices = np.concatenate([choices, _answered(space, drawn)])
            keys, first = np.unique(space.keys(choices), return_index=True)
            choices = choices[np.sort(first[keys != INVALID])]
        self._embed = Embedding(space, list(trained.choices), choices)
        self._embed.weigh(trained.kernel.weights)
        self._known = rng.permutation(len(listed))[:SAMPLE]
        self._embedded = (self._compare or self._embed)(listed[self._known])
        past = self._past_of(choices)
        kept = shortlist(past[QUANTILE], CANDIDATES, rng)
        self.choices = choices[kept]
        self.points = Points.of(past[..., kept], self._embed(self.choices))
        self.place_of = {key: k for k, key in enumerate(space.keys(self.choices).tolist())}

    def _past_of(self, choices: Array) -> Array:
        """Past scores as they were measured, or else as the mean of their nearest neighbours'."""
        keys = self.space.keys(choices)
        new = ~np.isin(keys, self._keys)
        past = np.empty((*self._past.shape[:2], len(keys)), np.float32)
        past[..., ~new] = self._past[..., self._rows[self._keys.searchsorted(keys[~new])]]
        if new.any():
            wanted = (self._compare or self._embed)(choices[new])
            past[..., new] = nearest_mean(wanted, self._embedded, self._past[..., self._known])
        return past

    def point(self, choices: Array, key: int) -> Points:
        if key in self.place_of:
            return self.points.take(np.array([self.place_of[key]]))
        return Points.of(self._past_of(choices[None]), self._embed(choices[None]), self.points)


class Guided(Proposer):
    """`plain` makes the proposer of one search that knows nothing of the past, from its seed."""

    def __init__(
        self,
        trained: Trained,
        space: Space,
        seeds: Sequence[int],
        rule: Rule,
        plain: Callable[[int], Proposer],
    ) -> None:
        # One thread is faster at this size, and gives the same sums on any machine.
        self._threads = ThreadpoolController().select(user_api="blas")
        with self._threads.limit(limits=1):
            candidates = Candidates(trained, space)
        self._each = [_Search(candidates, rule, plain, seed) for seed in seeds]
        self._choices = np.zeros((len(seeds), len(space.sizes)), np.int64)

    def ask(self, active: Array) -> Array:
        with self._threads.limit(limits=1):
            for row in np.flatnonzero(active):
                self._choices[row] = self._each[row].ask()
        return self._choices

    def tell(self, reward: Array, info: dict[str, Any]) -> None:
        with self._threads.limit(limits=1):
            for row in np.flatnonzero(info["evaluated"]):
                own = {
                    k: v[row : row + 1].copy() for k, v in info.items() if isinstance(v, np.ndarray)
                }
                self._each[row].tell(reward[row : row + 1].copy(), own)


class _Search:
    def __init__(
        self, candidates: Candidates, rule: Rule, plain: Callable[[int], Proposer], seed: int
    ) -> None:
        self._candidates, self._rule, self._seed = candidates, rule, seed
        self._posterior = Posterior(candidates.points, candidates.variances, 1, CAPACITY)
        self._left = np.ones((1, len(candidates.choices)), np.bool_)
        self._trials: dict[int, int] = {}  # By key, the trial's number.
        self._results = np.full(CAPACITY, math.nan)  # NaN while a trial runs, -inf if it failed.
        self._was_plain = np.zeros(CAPACITY, np.bool_)
        self._asked = 0
        self._make_plain = plain
        self._plain: Proposer | None = None  # A short search never needs it.
        self._untold: list[tuple[Array, dict[str, Any]]] = []

    def ask(self) -> Array:
        self._asked += 1
        results = self._results[: len(self._trials)]
        if plain := self._plain_is_next(results):
            self._plain = self._plain or self._make_plain(self._seed)
            while self._untold:
                self._plain.tell(*self._untold.pop(0))
            choices: Array = self._plain.ask(np.ones(1, np.bool_))[0]
        else:
            # A trial that is still running is believed to end as the middle result did.
            ended = np.sort(results[~np.isnan(results)])
            believed = np.where(
                np.isnan(results), ended[len(ended) // 2] if len(ended) else 0, results
            )
            choices = self._candidates.choices[
                self._rule(self._posterior, believed[None], self._left)[0]
            ]
        self._enter(choices, plain)
        return choices

    def _plain_is_next(self, results: Array) -> bool:
        if len(results) == CAPACITY or not self._left.any():
            return True
        if len(results) < TRUSTED:
            return False
        ended = ~np.isnan(results)
        plain, leads = self._was_plain[: len(results)][ended], False
        if plain.any() and not plain.all():
            ranks = mid_ranks(results[ended])
            leads = ranks[plain].mean() > ranks[~plain].mean()
        return bool(leads) != ((self._asked - TRUSTED) % TURN == 1)

    def _enter(self, choices: Array, plain: bool) -> int | None:
        """The number of the architecture's trial, which may be new. None if it can have none."""
        space = self._candidates.space
        choices = _answered(space, choices[None])
        key, trial = space.keys(choices).item(), len(self._trials)
        if key != INVALID and key not in self._trials and trial < CAPACITY:
            self._trials[key], self._was_plain[trial] = trial, plain
            self._posterior.add(self._candidates.point(choices[0], key))
            if key in self._candidates.place_of:
                self._left[0, self._candidates.place_of[key]] = False
        return self._trials.get(key)

    def tell(self, reward: Array, info: dict[str, Any]) -> None:
        self._untold.append((reward, info))
        trial = self._enter(info["choices"][0], False)
        if trial is not None and math.isnan(self._results[trial]):
            self._results[trial] = reward[0] if info["valid"][0] else -math.inf
