"""Training the network of `meta-editor` in LearnToSearch-v1's editor, on generated tasks only.

This is an actor-critic with eligibility traces. All the actions that make one trial share its
credit, so a long draft is not discounted. Each trial moves the weights along

    TD error * the trace of gradients + hint * (the trial's own merit - its baseline) * its gradient

The second term pays for a good trial even if it is not the best so far. That speeds up the start,
and would make the policy greedy, so it fades out. The two baselines are linear, and fitted by least
squares. They and the hint may see what the policy may not.
"""

from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np

from nas_agents.meta.editor_network import EditorNetwork, Policy
from nas_gym.kernels.jit import Array, simd_kernel
from nas_gym.meta.whole_searches import merit

_USUAL = ("Generated-v0", {"plateaus": 0.3})
TASKS = (_USUAL, _USUAL, ("Generated-v0", {"plateaus": 0.3, "max_choices": 32}))
SEARCHES = 128
QUERIES = 80
_STEPS_PER_UPDATE = 2000  # Counted trials, which are about 70% of all: see `_step`.
_UPDATES_PER_ROUND = 25
STEPS_PER_ROUND = _STEPS_PER_UPDATE * _UPDATES_PER_ROUND
_LEARNING_RATE = 3e-3
_GAMMA = 0.98
_LAMBDA = 0.9
_HINT = 0.3
_WORST_HINT = -0.3  # Below the best so far. A failure counts as no worse.
_IDLE_UPDATES = 5  # The baselines first see a whole episode.
_WARM_UP = 20


def train(rounds: int, seed: int) -> Iterator[tuple[EditorNetwork, float]]:
    """Yield the network and its mean return in the latest round: at the start, and after each."""
    learner = _Learner(seed)
    yield learner.network, 0.0
    updates = rounds * _UPDATES_PER_ROUND
    for update in range(1, updates + 1):
        left = 1 - (update - 1) / updates
        gradient = learner.play(_HINT * left)
        if update > _IDLE_UPDATES:
            learner.ascend(gradient, _LEARNING_RATE * left)
        if update % _UPDATES_PER_ROUND == 0:
            yield learner.network, float(np.mean(learner.returns))
            learner.returns.clear()


class _Baseline:
    """A linear estimate of discounted rewards, by least-squares temporal differences."""

    def __init__(self, features: int, gamma: float, forgetting: float) -> None:
        self._gamma = gamma
        self._forgetting = forgetting
        self.traces = np.zeros((SEARCHES, features))
        self._matrix = np.zeros((features, features))
        self._vector = np.zeros(features)
        self._weights = np.zeros(features)

    def errors(self, rows: Array, before: Array, after: Array, rewards: Array) -> Array:
        """Note the transitions of the flagged searches, and return every search's TD error."""
        differences = (before - self._gamma * after)[rows]
        traces = self._gamma * _LAMBDA * self.traces[rows] + before[rows]
        self.traces[rows] = traces
        self._matrix += traces.T @ differences
        self._vector += traces.T @ rewards[rows]
        errors = np.zeros(SEARCHES)
        errors[rows] = rewards[rows] - differences @ self._weights
        return errors

    def fit(self) -> None:
        ridge = 1e-2 * np.eye(len(self._vector))
        self._weights[:] = np.linalg.solve(self._matrix + ridge, self._vector)
        self._matrix *= self._forgetting
        self._vector *= self._forgetting


class _Learner:
    """The searches in progress, and Adam's state."""

    def __init__(self, seed: int) -> None:
        envs: Any = gymnasium.make_vec(
            "LearnToSearch-v1",
            SEARCHES,
            reduction="editor",
            tasks=TASKS,
            queries=QUERIES,
            copy=False,
            autoreset_mode="Disabled",
        )
        seeds = np.random.default_rng([seed, 1]).integers(2**62, size=SEARCHES).tolist()
        envs.reset(seed=seeds)
        self._envs = envs
        self._editor = envs.searches.editor
        self._editor.stop_showing()
        self.network = EditorNetwork.untrained(seed)
        self.returns: list[float] = []
        self._policy = Policy(self.network, self._editor, seeds, learns=True)
        self._gradients = self._policy.gradients.reshape(SEARCHES, -1)
        self._traces = np.zeros_like(self._gradients)
        self._earned = np.zeros(SEARCHES)
        self._state = self._critic_features()
        self._critic = _Baseline(self._state.shape[1], _GAMMA, 0.98)
        self._hint_baseline = _Baseline(self._hint_features().shape[1], 0, 0.9)
        self._updates = 0
        self._momentum = np.zeros(self.network.weights.size)
        self._variance = np.zeros(self.network.weights.size)

    def play(self, hint: float) -> Array:
        """Make the trials of one update, and return their mean gradient."""
        gradient = np.zeros(self.network.weights.size, np.float32)
        trials = 0
        while trials < _STEPS_PER_UPDATE:
            trials += self._step(hint, gradient)
        self._critic.fit()
        self._hint_baseline.fit()
        return gradient / trials

    def _step(self, hint: float, gradient: Array) -> int:
        """Take an action in each search, and return how many made a trial."""
        features = self._hint_features()
        actions = self._policy(np.ones(SEARCHES, np.bool_))
        _, rewards, ended, _, info = self._envs.step(actions)
        tried = info["evaluated"]
        pool = self._envs.searches.pool
        leads = np.maximum(merit(pool.regrets(pool.means)) - self._earned, _WORST_HINT)
        hints = hint * self._hint_baseline.errors(tried, features, features, leads)
        self._earned += rewards
        state = self._critic_features()
        errors = self._critic.errors(tried, self._state, state, rewards)
        _credit(tried, errors, hints, self._gradients, self._traces, gradient)
        self._state = state
        if ended.any():
            self._restart(ended)
            return 0  # The shipped weights were trained with these left out of the count.
        return int(np.count_nonzero(tried))

    def _restart(self, rows: Array) -> None:
        self.returns += self._earned[rows].tolist()
        self._earned[rows] = 0
        self._traces[rows] = 0
        self._critic.traces[rows] = 0
        self._envs.reset(options={"reset_mask": rows})
        self._state = self._critic_features()

    def _critic_features(self) -> Array:
        """Return powers of what is left to earn, times facts of the search. They end at 0."""
        trials = self._editor.memory.trials
        stagnant = trials - self._editor.memory.improved
        lengths = self._editor.shapes.lengths
        edits = self._editor.drafts.offsets[np.arange(SEARCHES), lengths]
        horizon = 1 - _GAMMA ** (QUERIES - trials)
        facts = [
            np.ones(SEARCHES),
            trials / QUERIES,
            4 / (4 + trials),
            stagnant / (stagnant + 10),
            np.log(lengths / 8),
            np.log(edits / 60),
            horizon,
        ]
        left = 1 - self._earned
        powers = np.array([left, left * left, left * left * left])
        products = (powers[:, None] * np.array(facts)).reshape(-1, SEARCHES)
        features: Array = (np.vstack([products, facts[0]]) * horizon).T
        return features

    def _hint_features(self) -> Array:
        earned = self._earned
        length = np.log(self._editor.shapes.lengths / 8)
        early = 4 / (4 + self._editor.memory.trials)
        capped = np.minimum(earned, -_WORST_HINT)
        ones = np.ones(SEARCHES)
        return np.array(
            [ones, earned, earned**2, capped, length, early, earned * early, earned * length]
        ).T

    def ascend(self, gradient: Array, rate: float) -> None:
        """Take a step of Adam."""
        self._updates += 1
        self._momentum += 0.1 * (gradient - self._momentum)
        self._variance += 0.005 * (gradient * gradient - self._variance)
        momentum = self._momentum / (1 - 0.9**self._updates)
        deviation = np.sqrt(self._variance / (1 - 0.995**self._updates))
        rate *= min(1, self._updates / _WARM_UP)
        self.network.weights.reshape(-1)[:] += rate * momentum / (deviation + 1e-9)


@simd_kernel
def _credit(
    rows: Array, errors: Array, hints: Array, latest: Array, traces: Array, gradient: Array
) -> None:
    """Move each flagged search's `latest` gradient into its trace, and add both to `gradient`."""
    decay = np.float32(_GAMMA * _LAMBDA)
    for row in range(len(rows)):
        if not rows[row]:
            continue
        error = np.float32(errors[row])
        hint = np.float32(hints[row])
        for j in range(len(gradient)):
            trace = traces[row, j] + latest[row, j]
            gradient[j] += error * trace + hint * latest[row, j]
            traces[row, j] = decay * trace
            latest[row, j] = 0
