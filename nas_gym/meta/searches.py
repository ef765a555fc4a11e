"""Episodes that are whole searches, over a batch of rows that may be on different data sets."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from nas_gym import checks
from nas_gym.episodes.batch import Episodes
from nas_gym.episodes.setup import set_up
from nas_gym.kernels.jit import Array, kernel
from nas_gym.kernels.streams import below
from nas_gym.meta.stack import StackedTask
from nas_gym.reductions import BAD_ACTION, Bandit, Reduction
from nas_gym.space import Space

# A trial's columns in the observation. Its choices follow.
MADE, VALID, STANDING, CHOICES = range(4)


class WholeSearch(Bandit):
    """Each action makes every choice, as in a bandit, but the episode lasts `queries` of them."""

    def __init__(self, space: Space, rows: int, queries: int = 10) -> None:
        features = queries * (CHOICES + len(space.sizes))
        Reduction.__init__(self, space, rows, features=features, actions=0, steps=queries)
        self.settings = {"queries": queries}


class TrialsSeen:
    """The observations of a batch of searches: a row for each trial so far, flattened."""

    def __init__(self, rows: int, sizes: Array, queries: int, out: Array | None = None) -> None:
        width = queries * (CHOICES + len(sizes))
        self.observation = np.zeros((rows, width), np.float32) if out is None else out
        self.steps = np.zeros(rows, np.int64)
        self._scales = 1 / np.maximum(sizes - 1, 1)
        self._seen = _Seen(
            self.observation, self.steps, np.zeros((rows, queries)), np.zeros((rows, 2))
        )
        self.begin(np.ones(rows, np.bool_))

    def begin(self, rows: Array) -> None:
        _begin(rows, self._seen)

    def add(self, rows: Array, choices: Array, valid: Array, gains: Array) -> None:
        """Enter a trial in the flagged rows. A gain is a score for which higher is better."""
        _add(rows, choices, valid, gains, self._scales, self._seen)


class _Seen(NamedTuple):
    observation: Array
    steps: Array
    gains: Array  # Of each trial so far.
    ends: Array  # The lowest and the highest of them.


class Searches(Episodes):
    """After `step`, `rewards` describes the trial that it made, whether or not a search ended."""

    def __init__(self, rows: int, stack: StackedTask, queries: int) -> None:
        first = next(iter(stack.parts.values()))
        super().__init__(rows, set_up(first, WholeSearch, queries=queries))
        self.stack = stack
        self.protocol = {"task": self.task.name, "reduction": "whole search"}
        self._score_with(stack, stack.space, "raw")
        self._seen = TrialsSeen(rows, first.space.sizes, queries, self.reduction.observation)
        # Each row's last choices, and then its data set.
        self._proposed = np.zeros((rows, len(stack.space.sizes)), np.int64)
        self._earned = np.zeros(rows)

    def reset(self, rows: Array) -> None:
        _draw_datasets(rows, len(self.stack.parts), self._starts, self._proposed, self._earned)
        self.reduction.reset(rows, self._starts)
        self._seen.begin(rows)

    def start(self, rows: Array, options: Mapping[str, Any]) -> None:
        """The option "dataset" takes the place of the data sets that the rows draw."""
        datasets = list(self.stack.parts)
        if (name := options.get("dataset")) is not None:
            checks.one_of("dataset", name, datasets)
        self.reset(rows)
        if name is not None:
            self._proposed[rows, -1] = datasets.index(name)

    def step(self, actions: Array, rows: Array) -> int:
        reduction = self.reduction
        proposed = self._proposed
        if reduction.step(actions, rows) == BAD_ACTION:
            self.refuse_actions(actions, rows)
        proposed[:, :-1] = reduction.choices
        self.bare.evaluate(proposed, rows)
        reduction.choices[:] = proposed[:, :-1]  # What answered the proposals.
        self.rewards.apply()
        valid = self.rewards.valid
        gains = self.setup.goal.sign * self.bare.out.score
        self._seen.add(rows, reduction.choices, valid, gains)
        _pay(valid, gains, proposed, self.stack.ranges, self._earned, self.rewards.reward)
        reduction.done &= self._seen.steps == reduction.max_steps
        return int(np.count_nonzero(reduction.done))


@kernel
def _draw_datasets(rows: Array, count: int, streams: Array, proposed: Array, earned: Array) -> None:
    for row in range(len(rows)):
        if rows[row]:
            proposed[row, -1] = below(streams, row, count)
            earned[row] = 0


@kernel
def _begin(rows: Array, seen: _Seen) -> None:
    for row in range(len(rows)):
        if rows[row]:
            seen.steps[row] = 0
            seen.ends[row, 0] = np.inf
            seen.ends[row, 1] = -np.inf
            for k in range(seen.observation.shape[1]):
                seen.observation[row, k] = 0


@kernel
def _add(
    rows: Array, choices: Array, valid: Array, gain: Array, scales: Array, seen: _Seen
) -> None:
    observation, steps, gains, ends = seen
    width = CHOICES + len(scales)
    for row in range(len(rows)):
        if not rows[row]:
            continue
        trial = steps[row]
        steps[row] += 1
        observation[row, trial * width + MADE] = 1
        for c in range(len(scales)):
            observation[row, trial * width + CHOICES + c] = choices[row, c] * scales[c]
        if valid[row]:
            observation[row, trial * width + VALID] = 1
            gains[row, trial] = gain[row]
            inside = ends[row, 0] <= gain[row] <= ends[row, 1]
            low = ends[row, 0] = min(ends[row, 0], gain[row])
            high = ends[row, 1] = max(ends[row, 1], gain[row])
            for each in range(trial if inside else 0, trial + 1):
                if observation[row, each * width + VALID]:
                    standing = (gains[row, each] - low) / (high - low) if high > low else 1.0
                    observation[row, each * width + STANDING] = standing


@kernel
def _pay(
    valid: Array, gains: Array, proposed: Array, ranges: Array, earned: Array, reward: Array
) -> None:
    """The data set's own range is used here, and nowhere else."""
    for row in range(len(valid)):
        reward[row] = 0
        if valid[row]:
            worst, best = ranges[proposed[row, -1]]
            normalised = (gains[row] - worst) / (best - worst) if best > worst else 1.0
            # A lucky run may beat the best mean.
            reward[row] = max(min(normalised, 1.0) - earned[row], 0.0)
            earned[row] += reward[row]
