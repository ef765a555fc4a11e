"""A lookup task as an episode that is a whole search needs it."""

import numpy as np

from nas_gym.goals import Goal
from nas_gym.kernels.jit import Array
from nas_gym.space import INVALID
from nas_gym.task import LookupTask
from nas_gym.task_info import task_info


class _InFull(LookupTask):
    """A task with learning curves, in which every architecture trains to the end."""

    def __init__(self, task: LookupTask) -> None:
        self._task = task
        self._fidelity = task.space.fidelity
        self.space = task.space.without_fidelity
        self.minimise = task.minimise
        self.optimum = task.optimum
        self.zero = task.zero
        self.tail = task.tail
        self.noisy = task.noisy

    def evaluate(
        self, choices: Array, keys: Array, streams: Array, score: Array, cost: Array
    ) -> None:
        choices = self._fidelity.in_full(choices)
        own_keys = np.empty_like(keys)
        self._task.space.identify(choices, keys != INVALID, own_keys)
        self._task.evaluate(choices, own_keys, streams, score, cost)

    def mean_scores(self, choices: Array) -> Array:
        return self._task.mean_scores(self._fidelity.in_full(choices))

    def listing(self) -> tuple[Array, Array] | None:
        listing = self._task.listing()
        return listing and (self._fidelity.architectures(listing[0]), listing[1])


def in_full(task: LookupTask) -> LookupTask:
    """Return the task without its choice of fidelity, if it has one."""
    return _InFull(task) if task.space.fidelity else task


def gain_range(task: LookupTask) -> tuple[float, float]:
    """Return the worst ordinary score and the best, negated if lower is better."""
    goal = Goal(minimise=task.minimise)
    info = task_info(task, goal)
    if info.worst is None or info.optimum is None:
        return 0.0, 0.0
    return goal.sign * info.worst, goal.sign * info.optimum
