"""Training the policy of `learned` in LearnToSearch-v0, by exploring in its weights (PGPE).

A round runs pairs of searches on one data set, with the weights w + NOISE e and w - NOISE e:

    w += RATE * mean over pairs of e (return+ - return-) / their usual size - DECAY (w - untrained)

A return is the sum of rewards so far, averaged over the second half of the search, so that finding
something early counts. The prior of a round never holds the round's own data set. It holds only
some of the others, and some of the architectures, so that a few data sets make many problems.
"""

import math
from collections.abc import Callable

import numpy as np

from nas_agents.base import Envs, problem_of
from nas_agents.transfer.folder import Trained
from nas_agents.transfer.past import Embedding
from nas_agents.transfer.policy import STAGES, UNTRAINED, choose
from nas_agents.transfer.prior import QUANTILE, Points, Posterior, on_scales, shortlist
from nas_gym.kernels.jit import Array

PAIRS = 12
NOISE = 0.4
RATE = 0.1
DECAY = 0.3  # Divided by the number of data sets: the fewer there are, the less they may change.
SHORT = 12  # Trials in three rounds of four. These are cheap, and train the early stages.
CANDIDATES = 256
DATASETS_KEPT = 0.7
ARCHITECTURES_KEPT = 0.6
MOST_KEPT = 8000  # Architectures.
CHECKS = 32  # Searches that judge a policy.


class Reinforcement:
    """`envs` has 2 * PAIRS rows. `listed[data set, architecture]` says which are valid there."""

    def __init__(
        self, envs: Envs, trained: Trained, listed: Array, embed: Embedding, seed: int
    ) -> None:
        self._envs = envs
        self._trained = trained
        self._listed = listed
        self._embed = embed
        self._seed = seed
        self._past = on_scales(trained.scores)
        self._queries = problem_of(envs).max_steps
        self._sign = problem_of(envs).goal.sign
        self._rng = np.random.default_rng([seed, 1])
        self._order = self._rng.permutation(len(listed))
        self._visited = [UNTRAINED.copy()]
        self._usual: dict[bool, float] = {}  # The size of a difference, in long and short rounds.
        self.steps = 0
        envs.reset(seed=seed)

    @property
    def policy(self) -> Array:
        """The mean of the later half of the weights so far, which evens out the noise in each."""
        mean: Array = np.mean(self._visited[len(self._visited) // 2 :], 0)
        return mean

    def round(self) -> None:
        rng = self._rng
        weights = self._visited[-1]
        long = self._queries > SHORT and rng.random() < 0.25
        noise = rng.normal(size=(PAIRS, *weights.shape))
        noise[:, 0 if long else len(STAGES) - 1] = 0  # The stage that matters least to this return.
        tried = weights + NOISE * np.concatenate([noise, -noise])
        dataset = self._order[(len(self._visited) - 1) % len(self._order)]
        totals = self._search(tried, dataset, self._queries if long else SHORT, rng)
        self.steps += totals.size

        gaps = np.subtract(*_returns(totals).reshape(2, PAIRS))
        size = math.sqrt(np.mean(gaps**2))
        self._usual[long] = 0.95 * self._usual.get(long, size) + 0.05 * size
        # The round's own size keeps one lucky round from outweighing all the others.
        gradient = np.tensordot(gaps, noise, 1) / PAIRS / ((size + self._usual[long]) / 2 + 1e-15)
        decay = DECAY / len(self._order) * (weights - UNTRAINED)
        self._visited.append(weights + RATE * gradient - decay)

    def judge(self, policy: Array, out_of_time: Callable[[], bool]) -> float:
        """Return the mean return of short and long searches, on the same problems each time.

        It is NaN if the time runs out first.
        """
        rng = np.random.default_rng([self._seed, 2])
        returns = []
        for dataset in np.resize(self._order, CHECKS).tolist():
            if out_of_time():
                return math.nan
            totals = self._search(policy[None], dataset, self._queries, rng)
            returns += [_returns(totals[:, :SHORT]), _returns(totals)]
        return float(np.mean(returns))

    def _search(self, weights: Array, dataset: int, trials: int, rng: np.random.Generator) -> Array:
        """Run a search for each row of weights, and return its sum of rewards after each trial."""
        others = np.delete(np.arange(len(self._listed)), dataset)
        others = rng.permutation(others)[: max(3, round(DATASETS_KEPT * len(others)))]
        valid = np.flatnonzero(self._listed[dataset])
        kept = rng.choice(valid, min(MOST_KEPT, math.ceil(ARCHITECTURES_KEPT * len(valid))), False)
        past = self._past[..., kept][:, others]
        indices = shortlist(past[QUANTILE], CANDIDATES, rng)
        choices = self._trained.architectures[kept[indices]]
        candidates = Points.of(past[..., indices], self._embed(choices))

        searches = len(weights)
        trials = min(trials, self._queries, len(choices))
        posterior = Posterior(candidates, self._trained.kernel.variances, searches, trials)
        mask = np.ones((searches, len(choices)), np.bool_)
        results, rewards = np.zeros((2, searches, trials))
        self._envs.reset(options={"dataset": self._trained.datasets[dataset]})
        for t in range(trials):
            picks = choose(weights, posterior, results[:, :t], mask)
            mask[np.arange(searches), picks] = False
            posterior.add(candidates.take(picks))
            _, reward, _, _, info = self._envs.step(choices[np.resize(picks, 2 * PAIRS)])
            results[:, t] = np.where(info["valid"], self._sign * info["score"], -np.inf)[:searches]
            rewards[:, t] = reward[:searches]
        return rewards.cumsum(1)


def _returns(totals: Array) -> Array:
    returns: Array = totals[:, totals.shape[1] // 2 :].mean(1)
    return returns
