"""From outcomes to what an agent sees: a reward, and the entries of `info`."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nas_gym.episodes.evaluator import Outcomes
from nas_gym.goals import Goal
from nas_gym.kernels.jit import Array, hot_kernel, inner
from nas_gym.space import INVALID
from nas_gym.task import LookupTask, Task
from nas_gym.task_info import task_info

REWARDS = ("raw", "log", "cube")
_LOG = REWARDS.index("log")
_CUBE = REWARDS.index("cube")
EPSILON = 1e-6
PENALTY = -1e9  # What a failure earns while nobody knows how low a good result can go.


class Scale(NamedTuple):
    """The reward map, and the task's attributes of the same names."""

    kind: int
    sign: float
    zero: float
    unit: float
    tail: float
    floor: float


class Earned(NamedTuple):
    """An entry for each row of a batch."""

    valid: Array
    feasible: Array
    reward: Array
    penalty: Array  # What a failure earns. NaN until the row has had a good result.


class Rewards:
    """A result that failed, is invalid or is over a limit earns no more than any good one.

    That is 0 where no good result earns less, and else the reward of the task's `worst` score.
    With no such bound it is PENALTY, unless every good result so far has earned 0 or more.
    """

    def __init__(self, task: Task, goal: Goal, name: str, out: Outcomes) -> None:
        self._goal = goal
        self._out = out
        rows = len(out.keys)
        numbers = (goal.sign, task.zero, task.unit, task.tail, task.floor)
        self._scale = Scale(REWARDS.index(name), *map(float, numbers))
        self._earned = Earned(
            valid=np.zeros(rows, np.bool_),
            feasible=np.ones(rows, np.bool_),
            reward=np.zeros(rows),
            penalty=np.zeros(rows),
        )
        self.valid = self._earned.valid
        self.reward = self._earned.reward
        self.info = {"evaluated": out.evaluated, "valid": self.valid}
        self.info |= {"score": out.score, "cost": out.cost}
        if self._goal:
            self.info |= {"metrics": self._out.metrics, "feasible": np.zeros(rows, np.bool_)}
        if self._goal.objectives:
            self.info["objectives"] = np.zeros((rows, len(self._goal.objectives)))

        self._ranges = [task_info(task, goal).ranges.get(name) for name in goal.objectives]
        self._scalarised = bool(goal.objectives)
        self._bounded = task.worst is not None and not goal.objectives
        self._first_penalty = self._penalty_before_any_result(task)
        self.forget(range(rows))
        self.clean = True

    def _penalty_before_any_result(self, task: Task) -> float:
        if self._goal.objectives:
            return 0.0 if all(self._ranges) else PENALTY
        if task.worst is not None:
            return _mapped(task.worst, self._scale)
        if self._goal.minimise:
            listed = task_info(task, self._goal).median is not None
            return 0.0 if listed or task.zero or task.tail else PENALTY
        return 0.0 if isinstance(task, LookupTask) or task.floor == 0 else math.nan

    def forget(self, rows: Sequence[int]) -> None:
        """Forget the results of rows that are seeded anew, so that a seed repeats."""
        self._earned.penalty[rows] = self._first_penalty

    def clear(self) -> None:
        """Zero everything after a step that ends no episode. It need not be if all is `clean`."""
        for array in (*self.info.values(), self.reward, self._out.cached):
            array.fill(0)
        self.clean = True

    def apply(self, given: float | None = None) -> None:
        """Fill in the rewards after an evaluation. What was not scored is zeroed.

        If a reward is `given`, a good result of a single objective earns that.
        """
        self.clean = False
        if given is not None:
            self.reward[:] = given
        if self._goal.names:
            self._apply_goal()
        filled = self._scalarised or given is not None
        _reward(self._out, self._scale, self._earned, filled, self._bounded)

    def _apply_goal(self) -> None:
        out = self._out
        goal = self._goal
        earned = self._earned
        valid = out.evaluated & (out.keys != INVALID) & ~np.isnan(out.score)
        # No NaN may reach `info`, so a missing metric is infinite there.
        out.metrics[:] = np.where(np.isfinite(out.metrics), out.metrics, math.inf)
        out.metrics[~valid] = 0
        earned.feasible[:] = valid & goal.feasible(out.metrics)
        self.info["feasible"][:] = earned.feasible
        if goal.objectives:
            vectors = np.where(valid[:, None], goal.vectors(out.score, out.metrics), 0)
            self.info["objectives"][:] = vectors
            earned.feasible[:] &= np.isfinite(vectors).all(1)
            earned.reward[:] = self._scalar(np.where(earned.feasible[:, None], vectors, 0))

    def _scalar(self, vectors: Array) -> Array:
        """Return the share of the task's ranges that a result dominates. With no ranges, return
        the score less the logarithm of 1 plus each metric."""
        signs = self._goal.signs
        if all(self._ranges):
            ends = np.sort(np.array(self._ranges) * signs[:, None])
            shares = (ends[:, 1] - vectors * signs) / np.where(np.ptp(ends, 1), np.ptp(ends, 1), 1)
            volume: Array = np.where(np.ptp(ends, 1), shares, 1).clip(0, 1).prod(1)
            return volume
        is_score = np.array(self._goal.objectives) == "score"
        terms = np.where(is_score, vectors, np.sign(vectors) * np.log1p(np.abs(vectors)))
        total: Array = -(terms * signs).sum(1)
        return total


@inner
def _mapped(score: float, scale: Scale) -> float:
    """The reward maps of the reductions paper (A.2). Each keeps the order of all scores."""
    gain = scale.sign * (score - scale.zero)
    if scale.tail > 0:
        gain = gain + scale.tail if gain >= 0 else scale.tail / (1 + math.log1p(-gain / scale.tail))
    share = gain / scale.unit
    if scale.kind == _LOG:
        return -math.log(1.0 + EPSILON - min(share, 1.0)) + max(share - 1.0, 0.0)
    return share**3 if scale.kind == _CUBE else gain


@hot_kernel
def _reward(out: Outcomes, scale: Scale, earned: Earned, filled: bool, bounded: bool) -> None:
    score = out.score
    valid, feasible, reward, penalty = earned
    for row in range(len(score)):
        if not out.evaluated[row] or out.keys[row] == INVALID:
            score[row] = math.nan
            out.cost[row] = 0.0
        elif math.isnan(score[row]):  # A failed trial.
            score[row] = scale.floor
        valid[row] = not math.isnan(score[row])
        if valid[row] and feasible[row]:
            if not filled:
                reward[row] = _mapped(score[row], scale)
            if bounded:
                penalty[row] = min(penalty[row], reward[row])
            elif reward[row] < -2 * EPSILON:  # The logarithm maps a gain of 0 to -EPSILON.
                earlier = penalty[row] if penalty[row] < 0 else 0.0
                penalty[row] = min(PENALTY, 2 * reward[row], earlier)
            elif math.isnan(penalty[row]):
                penalty[row] = 0.0
        else:
            failure = PENALTY if math.isnan(penalty[row]) else penalty[row]
            if valid[row] and scale.kind == _LOG:  # Over a limit.
                failure = min(failure, -EPSILON)
            reward[row] = failure if out.evaluated[row] else 0.0
            if not valid[row]:
                score[row] = 0.0
