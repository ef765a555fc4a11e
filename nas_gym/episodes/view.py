"""What the single and the vector environment have in common."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec

from nas_gym import checks
from nas_gym.episodes.batch import Batch, Episodes
from nas_gym.errors import ArgumentError
from nas_gym.kernels.jit import Array
from nas_gym.problem import Problem
from nas_gym.protocol import source_of
from nas_gym.task_info import task_info

RENDER_MODES = ["ansi", "rgb_array"]


class BaseEnv:
    """The base of every nas-gym environment, single or vector."""

    whole_searches = False  # Whether an episode is a search of its own, and not one proposal.
    batch: Batch
    action_space: spaces.Space[Any]
    _spec: EnvSpec | None = None

    @property
    def spec(self) -> EnvSpec | None:
        return self._spec

    @spec.setter
    def spec(self, spec: EnvSpec | None) -> None:
        if spec is not None:  # A spec must survive JSON, which has no paths or NumPy scalars.
            spec.kwargs = checks.plain_throughout(spec.kwargs)
        self._spec = spec

    def _observation_space(self) -> spaces.Space[Any]:
        """Return that of one row."""
        boxes = each(
            self.batch.observe(), lambda rows: spaces.Box(0, 1, rows.shape[1:], np.float32)
        )
        return spaces.Dict(boxes) if isinstance(boxes, dict) else boxes

    def _seed(self, seeds: dict[int, int]) -> None:
        """The first seed also seeds the action space, unless that has been seeded or used."""
        is_first = not self.batch.seeds
        self.batch.seed(seeds)
        if is_first and getattr(self.action_space, "_np_random", None) is None:
            self.action_space.seed(self.batch.seeds[0])


class View(BaseEnv):
    """An environment of one task.

    Agents may read `problem`, `known`, `search_space`, `reduction` and `max_steps`.
    """

    render_mode: str | None

    def _describe(self, episodes: Episodes, render_mode: str | None) -> None:
        if render_mode is not None:
            checks.one_of("render_mode", render_mode, RENDER_MODES)
        self.render_mode = render_mode
        self.episodes = episodes
        rules = episodes.reduction
        task = episodes.task
        self.search_space = episodes.setup.space
        self.known = episodes.setup.known
        self.reduction: str = episodes.protocol["reduction"]
        self.max_steps: int = rules.max_steps
        self.problem = Problem(
            space=self.search_space,
            known=self.known,
            goal=episodes.setup.goal,
            reduction=self.reduction if rules.actions else "box" if rules.continuous else "bandit",
            max_steps=self.max_steps,
            preset=task.preset,
            source=source_of(task),
        )

    def _frame(self, row: int) -> Any:
        episodes = self.episodes
        how = "describe" if self.render_mode == "ansi" else "draw"
        info = task_info(episodes.task, episodes.setup.goal)
        choices = episodes.reduction.choices[row].tolist()
        return info.show(how, choices, episodes.task.protocol, type(episodes.task))


def each(observation: Any, function: Callable[[Array], Any]) -> Any:
    """Apply a function to an array, or to each in a dictionary."""
    if type(observation) is dict:
        return {key: function(array) for key, array in observation.items()}
    return function(observation)


def as_actions(action: Any, shape: tuple[int, ...], continuous: bool = False) -> Array:
    try:
        array = np.asarray(action)
    except ValueError:
        array = np.array(None)  # Ragged lists are refused below.
    if array.shape != shape or array.dtype.kind not in ("iuf" if continuous else "iu"):
        kind = "numbers" if continuous else "integers"
        wanted = f"{kind} of shape {shape}" if shape else "one integer"
        raise ArgumentError(f"action must be {wanted}, not {array.dtype} of shape {array.shape}")
    return array
