"""Episodes that are whole searches, over a batch of rows that may be on different data sets."""

from typing import NamedTuple

import numpy as np

from nas_gym._core.episodes import Episodes
from nas_gym._core.evaluator import TaskEvaluator
from nas_gym._core.rewards import Rewards
from nas_gym._core.setup import set_up
from nas_gym.kernels.jit import Array, kernel
from nas_gym.kernels.streams import below
from nas_gym.meta.stack import StackedTask
from nas_gym.reductions import BAD_ACTION, Bandit, Reduction, State
from nas_gym.space import Space

# A trial's columns in the observation. Its choices follow.
MADE, VALID, STANDING, CHOICES = range(4)


class WholeSearch(Bandit):
    """Each action makes every choice, as in a bandit, but the episode lasts `queries` of them."""

    def __init__(self, space: Space, rows: int, queries: int = 10) -> None:
        features = queries * (CHOICES + len(space.sizes))
        Reduction.__init__(self, space, rows, features=features, actions=0, steps=queries)
        self.settings = {"queries": queries}


class Progress(NamedTuple):
    """An entry for each row. Scores are signed so that higher is better."""

    proposed: Array  # The last choices, then the row's data set.
    scores: Array  # Of each trial so far.
    seen: Array  # The lowest and the highest of them.
    earned: Array  # The sum of the rewards so far.


class Searches(Episodes):
    """After `step`, `rewards` describes the trial that it made, whether or not a search ended."""

    whole_searches = True

    def __init__(self, rows: int, stack: StackedTask, queries: int) -> None:
        super().__init__(
            rows, set_up(next(iter(stack.parts.values())), WholeSearch, queries=queries)
        )
        self.stack, self.protocol = stack, {"task": self.task.name, "reduction": "whole search"}
        self.evaluator = self.bare = TaskEvaluator(stack, rows, self.setup.goal)
        self.rewards = Rewards(stack, self.setup.goal, "raw", self.bare.out)
        self._sign = -1.0 if stack.minimise else 1.0
        self._progress = Progress(
            proposed=np.zeros((rows, len(stack.space.sizes)), np.int64),
            scores=np.zeros((rows, queries)),
            seen=np.zeros((rows, 2)),
            earned=np.zeros(rows),
        )
        self._steps = 1 / np.maximum(self.task.space.sizes - 1, 1)

    def reset(self, rows: Array) -> None:
        count = len(self.stack.parts)
        _begin(rows, count, self._starts, self.reduction._state, self._progress)

    def move(self, rows: Array, dataset: int) -> None:
        """Put searches that have just begun on that data set, in place of the ones they drew."""
        self._progress.proposed[rows, -1] = dataset

    def step(self, actions: Array, rows: Array) -> int:
        reduction, proposed = self.reduction, self._progress.proposed
        if reduction.step(actions, rows) == BAD_ACTION:
            self._check(actions, rows)
        proposed[:, :-1] = reduction.choices
        self.bare.evaluate(proposed, rows)
        self.rewards.apply()
        result = self.rewards.valid, self.bare.out.score, self.rewards.reward
        scale = self._sign, self.stack.ranges, self._steps
        return _advance(*result, *scale, reduction._state, self._progress)


@kernel
def _begin(rows: Array, datasets: int, streams: Array, state: State, progress: Progress) -> None:
    for row in range(len(rows)):
        if rows[row]:
            progress.proposed[row, -1] = below(streams, row, datasets)
            progress.seen[row, 0], progress.seen[row, 1] = np.inf, -np.inf
            progress.earned[row] = state.steps[row] = 0
            for c in range(state.choices.shape[1]):
                state.choices[row, c] = 0
            for k in range(state.observation.shape[1]):
                state.observation[row, k] = 0


@kernel
def _advance(
    valid: Array,
    score: Array,
    reward: Array,
    sign: float,
    ranges: Array,
    steps: Array,
    state: State,
    progress: Progress,
) -> int:
    """Enter the trials of the rows that are `done`, and leave done those whose search has ended."""
    ended, width = 0, CHOICES + len(steps)
    observation, (proposed, scores, seen, earned) = state.observation, progress
    for row in range(len(valid)):
        reward[row] = 0
        if not state.done[row]:
            continue
        trial = state.steps[row]
        observation[row, trial * width + MADE] = 1
        for c in range(len(steps)):
            state.choices[row, c] = proposed[row, c]  # What answered the proposal.
            observation[row, trial * width + CHOICES + c] = proposed[row, c] * steps[c]
        if valid[row]:
            observation[row, trial * width + VALID] = 1
            value = scores[row, trial] = sign * score[row]
            inside = seen[row, 0] <= value <= seen[row, 1]
            low = seen[row, 0] = min(seen[row, 0], value)
            high = seen[row, 1] = max(seen[row, 1], value)
            for each in range(trial if inside else 0, trial + 1):
                if observation[row, each * width + VALID]:
                    standing = (scores[row, each] - low) / (high - low) if high > low else 1.0
                    observation[row, each * width + STANDING] = standing

            # The data set's own range is used here, and nowhere else.
            worst, best = ranges[proposed[row, -1], 0], ranges[proposed[row, -1], 1]
            normalised = (value - worst) / (best - worst) if best > worst else 1.0
            normalised = min(normalised, 1.0)  # A lucky run may beat the best mean.
            reward[row] = max(normalised - earned[row], 0.0)
            earned[row] += reward[row]
        state.steps[row] += 1
        state.done[row] = state.steps[row] == scores.shape[1]
        ended += state.done[row]
    return ended
