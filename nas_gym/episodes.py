"""A task under a reduction, over a batch of rows. Both Gymnasium environments are views of this."""

import inspect
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from nas_gym import __version__, checks
from nas_gym.errors import ArgumentError
from nas_gym.jit import Array, kernel
from nas_gym.reductions import BAD_ACTION, REDUCTIONS, Editor
from nas_gym.space import INVALID
from nas_gym.streams import seed_streams
from nas_gym.task import task_class

if TYPE_CHECKING:
    from nas_gym.search import Search

REWARDS = ("raw", "log", "cube")
_LOG, _CUBE = REWARDS.index("log"), REWARDS.index("cube")
EPSILON = 1e-6


def arguments_of(cls: type) -> dict[str, Any]:
    """The environment arguments of a task or a reduction, with their defaults."""
    parameters = inspect.signature(cls).parameters.values()
    return {p.name: p.default for p in parameters if p.name not in ("space", "rows")}


class Episodes:
    """After `step`, the outcome arrays describe the episodes that it ended, and are 0 elsewhere."""

    def __init__(
        self, rows: int, task: str, reduction: str, reward: str | None, arguments: dict[str, Any]
    ) -> None:
        task_type = task_class(task)
        reduction_type: Any = REDUCTIONS[checks.one_of("reduction", reduction, REDUCTIONS)]
        reward = task_type.default_reward if reward is None else reward
        self._reward_map = REWARDS.index(checks.one_of("reward", reward, REWARDS))

        of_task, of_reduction = arguments_of(task_type), arguments_of(reduction_type)
        for key in arguments_of(Editor):
            if key in arguments and key not in of_reduction:
                raise ArgumentError(f"{key} is accepted only with reduction='editor'")
        accepted = [*of_task, *of_reduction, "reduction", "reward", "render_mode"]
        checks.known_keys("this environment", arguments, accepted)
        settings = {key: arguments[key] for key in of_reduction if key in arguments}
        # A trial on a tiny space refuses bad settings before the task downloads or converts data.
        reduction_type(task_class("count")().space, 1, **settings)

        self.task = task_type(**{key: arguments[key] for key in of_task if key in arguments})
        self.reduction = reduction_type(self.task.space, rows, **settings)
        self.protocol = {
            "task": task,
            **self.task.protocol,
            "reduction": reduction,
            **self.reduction.settings,
            "reward": reward,
            "version": __version__,
        }

        self.every_row = np.ones(rows, np.bool_)
        self.seeds: list[int] = []
        self.search: Search | None = None  # Set by the search wrappers, during their calls only.
        self.evaluated = np.zeros(rows, np.bool_)
        self.valid = np.zeros(rows, np.bool_)
        self.score = np.zeros(rows)
        self.cost = np.zeros(rows)
        self.reward = np.zeros(rows)
        self._outcome = (self.evaluated, self.valid, self.score, self.cost, self.reward)
        self._keys = np.zeros(rows, np.int64)
        self._clean = True

    def seed(self, seeds: Sequence[int]) -> None:
        self.seeds = [checks.integer("seed", seed, 0, checks.MAX_SEED) for seed in seeds]
        # Two streams, so that a cache hit, which draws no noise, leaves the start states alone.
        self._starts = seed_streams(self.seeds, "start")
        self._noise = seed_streams(self.seeds, "noise")

    def reset(self, rows: Array) -> None:
        self.reduction.reset(rows, self._starts)

    def clear_outcome(self) -> None:
        if not self._clean:
            for array in self._outcome:
                array.fill(0)
            self._clean = True

    def step(self, actions: Array) -> int:
        """Act in every row whose search has not stopped. Returns how many episodes ended."""
        reduction, search, keys = self.reduction, self.search, self._keys
        ended: int = reduction.step(actions, self.every_row if search is None else search.active)
        if ended == BAD_ACTION:
            raise ArgumentError(self._bad_action(actions))
        if not ended:
            self.clear_outcome()
            return 0

        choices, done = reduction.choices, reduction.done
        self.task.space.identify(choices, done, keys)
        if search is None:
            self.task.evaluate(choices, keys, self._noise, self.score, self.cost)
        else:
            misses = search.admit(choices, keys)
            self.task.evaluate(choices, misses, self._noise, self.score, self.cost)
            done = search.settle(choices, keys, done, self.score, self.cost)
        _conclude(done, keys, self._reward_map, *self._outcome)
        self._clean = False
        return ended

    def _bad_action(self, actions: Array) -> str:
        limits = np.broadcast_to(self.reduction.actions or self.task.space.sizes, actions.shape)
        place = tuple(np.argwhere((actions < 0) | (actions >= limits))[0])
        name = f"action[{place[1]}]" if len(place) == 2 else "action"
        where = f" (environment {place[0]})" if len(actions) > 1 else ""
        return f"{name} must be from 0 to {limits[place] - 1}, not {actions[place]}{where}"


@kernel
def _conclude(
    done: Array,
    keys: Array,
    reward_map: int,
    evaluated: Array,
    valid: Array,
    score: Array,
    cost: Array,
    reward: Array,
) -> None:
    """Apply the reward map (reductions paper, A.2), and zero what was not scored."""
    for row in range(len(done)):
        evaluated[row] = done[row]
        valid[row] = done[row] and keys[row] != INVALID
        if not valid[row]:
            score[row] = cost[row] = reward[row] = 0.0
        elif reward_map == _LOG:
            reward[row] = -math.log(1.0 + EPSILON - score[row])
        elif reward_map == _CUBE:
            reward[row] = score[row] ** 3
        else:
            reward[row] = score[row]
