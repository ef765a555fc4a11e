"""A reduction in front of an evaluator, over a batch of rows. Both environments are views of it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from nas_gym.episodes.evaluator import Evaluator, TaskEvaluator
from nas_gym.episodes.rewards import Rewards
from nas_gym.episodes.setup import Setup
from nas_gym.errors import ArgumentError
from nas_gym.kernels.jit import Array
from nas_gym.kernels.streams import seed_streams
from nas_gym.protocol import reduction_protocol, task_protocol
from nas_gym.reductions import BAD_ACTION, reduction_name
from nas_gym.version import __version__

WHOLE_SEARCHES = (
    "an episode of this environment is a whole search, with no cache or record: train a policy "
    "in it, and search or compare with that as nas_agents.PolicyAgent"
)


class Episodes:
    """After `step`, `rewards` describes the episodes that it ended, and has 0 elsewhere."""

    def __init__(self, rows: int, setup: Setup) -> None:
        self.setup, self.task = setup, setup.task
        reducer: Any = setup.reduction
        self.reduction = reducer(setup.space, rows, **setup.settings)
        self.bare = TaskEvaluator(self.task, rows, setup.goal, setup.space)
        self.evaluator: Evaluator = self.bare  # A search wrapper lends its search during its calls.
        self.rewards = Rewards(self.task, setup.goal, setup.reward, self.bare.out)
        self.every_row = np.ones(rows, np.bool_)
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

    @property
    def seeds(self) -> list[int]:
        """Of each row. Empty until the first reset."""
        return self.bare.seeds

    def seed(self, seeds: Mapping[int, int]) -> None:
        """Give those rows those seeds."""
        self.bare.seed(seeds)
        self._starts[list(seeds)] = seed_streams([self.seeds[row] for row in seeds], "start")
        self.rewards.forget(list(seeds))

    def reset(self, rows: Array) -> None:
        self.reduction.reset(rows, self._starts)

    def observe(self) -> Any:
        """Every row's observation. It changes in place."""
        if self._flat:
            return self.reduction.observation
        if self.setup.observation == "known":
            shares = self.setup.known.shares(self.reduction.choices)
            return np.hstack([self.reduction.observation, shares], dtype=np.float32)
        return self.task.space.graph(self.reduction.choices) | {"state": self.reduction.observation}

    def step(self, actions: Array, rows: Array) -> int:
        """Act in the flagged rows, with contiguous int64 actions. Returns how many ended."""
        reduction = self.reduction
        if not reduction.checks_actions:
            self._check(actions, rows)
            reduction.done[:] = False
        ended: int = reduction.step(actions, rows)
        if ended == BAD_ACTION:
            self._check(actions, rows)
        if ended:
            self.evaluator.evaluate(reduction.choices, reduction.done)
            self.rewards.apply()
        elif not self.rewards.clean:
            self.rewards.clear()
        if not ended and self.evaluator.stopped:
            self.evaluator.note_late_step()
        return ended

    def _check(self, actions: Array, rows: Array) -> None:
        limits = np.broadcast_to(self.reduction.actions or self.task.space.sizes, actions.shape)
        for place in map(tuple, np.argwhere((actions < 0) | (actions >= limits))):
            if rows[place[0]]:
                name = f"action[{place[1]}]" if len(place) == 2 else "action"
                where = f" (environment {place[0]})" if len(actions) > 1 else ""
                raise ArgumentError(
                    f"{name} must be from 0 to {limits[place] - 1}, not {actions[place]}{where}"
                )
