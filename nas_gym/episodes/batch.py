"""Episodes side by side, a row for each. Every environment is a view of such a batch."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from nas_gym.episodes.evaluator import Evaluator, SeededEvaluator, TaskEvaluator
from nas_gym.episodes.rewards import Rewards
from nas_gym.episodes.setup import Setup
from nas_gym.errors import ArgumentError
from nas_gym.kernels.jit import Array
from nas_gym.kernels.streams import seed_streams
from nas_gym.protocol import reduction_protocol, task_protocol
from nas_gym.reductions import BAD_ACTION, Reduction, reduction_name
from nas_gym.space import Space
from nas_gym.task import Task
from nas_gym.version import __version__

WHOLE_SEARCHES = (
    "an episode of this environment is a whole search, with no cache or record: train a policy "
    "in it, and search or compare with that as nas_agents.PolicyAgent"
)


class Batch(ABC):
    """The rules of an environment. Its arrays have a row for each episode, and change in place."""

    evaluator: Evaluator  # A search wrapper lends its search during its calls.
    bare: SeededEvaluator  # The one that it has otherwise.
    action_space: spaces.Space[Any]  # Of one row.
    # Of the last step:
    done: Array
    reward: Array
    outcome: dict[str, Array]  # Entries of `info`.
    state: dict[str, Array]  # Entries of `info` that describe the episodes as they stand.

    @property
    def seeds(self) -> list[int]:
        """Those of the rows. There are none until the first reset."""
        return self.bare.seeds

    def seed(self, seeds: Mapping[int, int]) -> None:
        """Give those rows those seeds."""
        self.bare.seed(seeds)

    def start(self, rows: Array, options: Mapping[str, Any]) -> None:
        """Reset the rows as a user asks."""
        self.reset(rows)

    @abstractmethod
    def reset(self, rows: Array) -> None:
        """Begin new episodes in the rows of the mask."""

    @abstractmethod
    def observe(self) -> Any:
        """Return every row's observation."""

    @abstractmethod
    def step(self, actions: Array, rows: Array) -> int:
        """Act in the rows of the mask, and return how many episodes ended."""

    @abstractmethod
    def clear(self) -> None:
        """Forget the outcome of the last step."""

    @abstractmethod
    def action_masks(self) -> Array:
        """Return which actions change the state, in the layout that MaskablePPO expects."""

    def refuse_actions(self, actions: Array, rows: Array) -> None:
        """Raise an error if one of those rows has an action outside the action space."""
        space = self.action_space
        sizes = space.n if isinstance(space, spaces.Discrete) else getattr(space, "nvec", np.inf)
        limits = np.broadcast_to(sizes, actions.shape)
        for index in map(tuple, np.argwhere((actions < 0) | (actions >= limits))):
            if rows[index[0]]:
                name = f"action[{index[1]}]" if len(index) == 2 else "action"
                where = f" (environment {index[0]})" if len(actions) > 1 else ""
                raise ArgumentError(
                    f"{name} must be from 0 to {limits[index] - 1}, not {actions[index]}{where}"
                )


class Episodes(Batch):
    """A reduction in front of an evaluator. Only the step that ends an episode has an outcome."""

    bare: TaskEvaluator

    def __init__(self, rows: int, setup: Setup) -> None:
        self.setup = setup
        self.task = setup.task
        reducer: Any = setup.reduction
        # A start within the limits takes many draws, and the episode may well end over them.
        space = self.task.space if setup.space.slow else setup.space
        self.reduction: Reduction = reducer(space, rows, **setup.settings)
        self._score_with(self.task, setup.space, setup.reward)
        self.done = self.reduction.done
        self.state = {"choices": self.reduction.choices}
        if self.reduction.actions:
            self.action_space = spaces.Discrete(self.reduction.actions)
            self.state["action_mask"] = self.reduction.mask
        elif self.reduction.continuous:
            self.action_space = spaces.Box(-1, 1, setup.space.sizes.shape, np.float32)
        else:
            self.action_space = spaces.MultiDiscrete(setup.space.sizes)
        # Apart from the task's noise, so that a cache hit, which draws none, leaves it alone.
        self._starts = np.zeros(rows, np.uint64)
        self._flat = setup.observation == "flat"
        if not self._flat and not self.reduction.actions:
            raise ArgumentError(
                f"observation={setup.observation!r} needs a sequential reduction, such as editor"
            )
        self.protocol = {
            **task_protocol(self.task),
            "reduction": reduction_name(reducer),
            **reduction_protocol(self.task, setup.settings | self.reduction.settings),
            **({} if self._flat else {"observation": setup.observation}),
            **({"known": ",".join(setup.known.names)} if setup.known else {}),
            "reward": setup.reward,
            **setup.goal.protocol,
            "version": __version__,
        }

    def _score_with(self, task: Task, space: Space, reward: str) -> None:
        goal = self.setup.goal
        self.evaluator = self.bare = TaskEvaluator(task, len(self.reduction.done), goal, space)
        self.rewards = Rewards(task, goal, reward, self.bare.out)
        self.reward = self.rewards.reward
        self.outcome = self.rewards.info

    def seed(self, seeds: Mapping[int, int]) -> None:
        super().seed(seeds)
        self._starts[list(seeds)] = seed_streams([self.seeds[row] for row in seeds], "start")
        self.rewards.forget(list(seeds))

    def reset(self, rows: Array) -> None:
        self.reduction.reset(rows, self._starts)

    def observe(self) -> Any:
        if self._flat:
            return self.reduction.observation
        if self.setup.observation == "known":
            shares = self.setup.known.shares(self.reduction.choices)
            return np.hstack([self.reduction.observation, shares], dtype=np.float32)
        return self.task.space.graph(self.reduction.choices) | {"state": self.reduction.observation}

    def step(self, actions: Array, rows: Array) -> int:
        reduction = self.reduction
        if not reduction.checks_actions:
            self.refuse_actions(actions, rows)
            reduction.done[:] = False
        ended: int = reduction.step(actions, rows)
        if ended == BAD_ACTION:
            self.refuse_actions(actions, rows)
        if ended:
            self.evaluator.evaluate(reduction.choices, reduction.done)
            self.rewards.apply()
        elif not self.rewards.clean:
            self.rewards.clear()
        if not ended and self.evaluator.stopped:
            self.evaluator.note_late_step()
        return ended

    def clear(self) -> None:
        self.rewards.clear()

    def action_masks(self) -> Array:
        if self.reduction.actions:
            return self.reduction.mask.astype(np.bool_)
        return np.ones((len(self.done), self.setup.space.offsets[-1]), np.bool_)
