"""Searches that past data sets guide, with a plain search beside them in case they mislead.

The guide makes the first `TRUSTED` trials. After that, whichever of the two has had the better
results by mean rank makes the next, and the other makes one in every `TURN`. The plain search is
told every result, and takes over when the guide has made `CAPACITY` trials or has no candidates.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, TypeAlias

import numpy as np

from nas_agents.gp.candidates import Sampler
from nas_agents.gp.screen import Screen, screens_of
from nas_agents.proposing.proposer import Proposer, one_thread
from nas_agents.transfer import prior
from nas_agents.transfer.folder import Trained
from nas_agents.transfer.past import SAMPLE, Embedding, nearest_mean
from nas_agents.transfer.prior import CANDIDATES, CAPACITY, Points, Posterior
from nas_gym.kernels.jit import Array
from nas_gym.known_limits import SlowLimits
from nas_gym.ranks import mid_ranks
from nas_gym.space import INVALID, Space

TRUSTED = 10
LIKELY = 0.25  # Of the best chance of meeting a slow limit, the share that a candidate needs.
TURN = 8
# Given a posterior, its results so far and a mask of candidates, it picks one for each search.
Rule: TypeAlias = Callable[[Posterior, Array, Array], Array]


def most_improvement(posterior: Posterior, results: Array, mask: Array) -> Array:
    improvement = posterior.forecast(results).improvement[prior.REGRET]
    picks: Array = np.where(mask, improvement, -np.inf).argmax(1)
    return picks


class _Pool:
    """The candidates that a guide picks from, and the prior's view of any other architecture."""

    def __init__(self, trained: Trained, space: Space) -> None:
        self.space = space
        self.variances = trained.kernel.variances
        self._past = prior.on_scales(trained.scores)
        listed = trained.architectures_in(space)
        keys = space.keys(listed)
        valid = (keys != INVALID) & (space.snapped(listed) == listed).all(1)
        self._keys, first = np.unique(keys[valid], return_index=True)
        self._rows = np.flatnonzero(valid)[first]

        rng = np.random.default_rng(0)  # The candidates are part of what was trained.
        choices = listed[np.sort(self._rows)]
        if not valid.all():  # Then the space may well hold architectures that the past lacks.
            drawn = Sampler(space, rng, CANDIDATES).uniform(CANDIDATES)
            choices = np.concatenate([choices, space.snapped(drawn)])
            keys, first = np.unique(space.keys(choices), return_index=True)
            choices = choices[np.sort(first[keys != INVALID])]
        ordered = trained.ordered_in(space)
        self._embed = Embedding(space, list(trained.choices), ordered, choices)
        self._embed.weigh(trained.kernel.weights)
        self._embed_past = self._embed
        if not valid.all():  # The space has no features for what is invalid in it.
            self._embed_past = Embedding(Space(space.choices), space.names, ordered, listed)
        self._known = rng.permutation(len(listed))[:SAMPLE]
        self._embedded = self._embed_past(listed[self._known])
        past = self._past_of(choices)
        kept = prior.shortlist(past[prior.QUANTILE], CANDIDATES, rng)
        self.choices = choices[kept]
        self.points = Points.of(past[..., kept], self._embed(self.choices))
        self.index_of = {key: k for k, key in enumerate(space.keys(self.choices).tolist())}

    def _past_of(self, choices: Array) -> Array:
        """Return past scores as they were measured, or else the mean of the nearest neighbours'."""
        keys = self.space.keys(choices)
        new = ~np.isin(keys, self._keys)
        past = np.empty((*self._past.shape[:2], len(keys)), np.float32)
        past[..., ~new] = self._past[..., self._rows[self._keys.searchsorted(keys[~new])]]
        if new.any():
            wanted = self._embed_past(choices[new])
            past[..., new] = nearest_mean(wanted, self._embedded, self._past[..., self._known])
        return past

    def point(self, choices: Array, key: int) -> Points:
        if key in self.index_of:
            return self.points.take(np.array([self.index_of[key]]))
        return Points.of(self._past_of(choices), self._embed(choices), self.points)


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
        screens: Sequence[Screen | None] = [None] * len(seeds)
        with one_thread():
            if isinstance(space, SlowLimits):  # The pool is too large to be measured.
                pool = _Pool(trained, space.base)
                screens = screens_of(space, len(seeds))
            else:
                pool = _Pool(trained, space)
        self._searches = [
            _Search(space, pool, screen, rule, partial(plain, seed))
            for seed, screen in zip(seeds, screens, strict=True)
        ]
        self._choices = np.zeros((len(seeds), len(space.sizes)), np.int64)

    def ask(self, active: Array) -> Array:
        with one_thread():
            for row in np.flatnonzero(active):
                self._choices[row] = self._searches[row].ask()
        return self._choices

    def tell(self, reward: Array, info: dict[str, Any]) -> None:
        arrays = {key: value for key, value in info.items() if isinstance(value, np.ndarray)}
        with one_thread():
            for row in np.flatnonzero(info["evaluated"]):
                own = {key: array[[row]] for key, array in arrays.items()}
                self._searches[row].tell(reward[[row]], own)


class _Search:
    def __init__(
        self,
        space: Space,
        pool: _Pool,
        screen: Screen | None,
        rule: Rule,
        plain: Callable[[], Proposer],
    ) -> None:
        self._space = space
        self._pool = pool
        self._screen = screen  # It is needed if some of the pool may be over a limit.
        self._rule = rule
        self._plain = cache(plain)  # A short search never needs to make it.
        self._posterior = Posterior(pool.points, pool.variances, 1, CAPACITY)
        self._untried = np.ones((1, len(pool.choices)), np.bool_)
        self._trials: dict[int, int] = {}  # By key, the trial's number.
        self._results = np.full(CAPACITY, math.nan)  # NaN while a trial runs, -inf if it failed.
        self._was_plain = np.zeros(CAPACITY, np.bool_)
        self._asked = 0
        self._untold: list[tuple[Array, dict[str, Any]]] = []

    def ask(self) -> Array:
        self._asked += 1
        results = self._results[: len(self._trials)]
        ended = ~np.isnan(results)
        plain = self._plain_is_next(results, ended)
        if plain:
            while self._untold:
                self._plain().tell(*self._untold.pop(0))
            choices: Array = self._plain().ask(np.ones(1, np.bool_))[0]
        else:
            # A trial that is still running is believed to end as the middle result did.
            middle = np.sort(results[ended])[ended.sum() // 2] if ended.any() else 0
            believed = np.where(ended, results, middle)
            (index,) = self._rule(self._posterior, believed[None], self._on_offer())
            choices = self._pool.choices[index]
            if self._screen and not self._screen.measure(choices[None]).within.item():
                self._untried[0, index] = False
        self._enter(choices, plain)
        return choices

    def _on_offer(self) -> Array:
        """Return a mask of the untried candidates that may well be within the limits."""
        if not self._screen:
            return self._untried
        chances = self._screen.estimate(self._pool.choices).within
        likely: Array = chances >= LIKELY * chances[self._untried[0]].max()
        return self._untried & likely

    def _plain_is_next(self, results: Array, ended: Array) -> bool:
        if len(results) == CAPACITY or not self._untried.any():
            return True
        if len(results) < TRUSTED:
            return False
        plain = self._was_plain[: len(results)][ended]
        ranks = mid_ranks(results[ended])
        plain_leads = 0 < plain.sum() < len(plain) and ranks[plain].mean() > ranks[~plain].mean()
        is_others_turn = (self._asked - TRUSTED) % TURN == 1
        return bool(plain_leads) != is_others_turn

    def _enter(self, choices: Array, plain: bool) -> int | None:
        """Return the number of the architecture's trial, which may be new, if it can have one."""
        answer = self._space.snapped(choices[None])
        key = self._space.keys(answer).item()
        trial = len(self._trials)
        if key != INVALID and key not in self._trials and trial < CAPACITY:
            self._trials[key] = trial
            self._was_plain[trial] = plain
            self._posterior.add(self._pool.point(answer, key))
            if key in self._pool.index_of:
                self._untried[0, self._pool.index_of[key]] = False
        return self._trials.get(key)

    def tell(self, reward: Array, info: dict[str, Any]) -> None:
        self._untold.append((reward, info))
        trial = self._enter(info["choices"][0], plain=False)
        if trial is not None and math.isnan(self._results[trial]):
            self._results[trial] = reward[0] if info["valid"][0] else -math.inf
