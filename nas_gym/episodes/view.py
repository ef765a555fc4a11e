"""What the single and the vector environment have in common."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec

from nas_gym import checks
from nas_gym.episodes.batch import Episodes
from nas_gym.errors import ArgumentError
from nas_gym.kernels.jit import Array
from nas_gym.problem import Problem
from nas_gym.protocol import source_of
from nas_gym.task_info import task_info

RENDER_MODES = ["ansi", "rgb_array"]


class BaseEnv:
    """The base of every nas-gym environment, single or vector."""

    whole_searches = False  # Whether an episode is a search of its own, and not one proposal.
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

    def _seed_actions(self, seed: int) -> None:
        """The first seed also seeds the action space, unless that has been seeded or used."""
        if getattr(self.action_space, "_np_random", None) is None:
            self.action_space.seed(seed)


class View(BaseEnv):
    """Agents may read `problem`, `known`, `search_space`, `task_name`,
    `reduction` and `max_steps`."""

    render_mode: str | None

    def _open(self, episodes: Episodes) -> tuple[spaces.Space[Any], spaces.Space[Any]]:
        """Returns the observation and action spaces of one row."""
        self.episodes, rules, task = episodes, episodes.reduction, episodes.task
        self.search_space, self.task_name = episodes.setup.space, task.name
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
        boxes = each(episodes.observe(), lambda rows: spaces.Box(0, 1, rows.shape[1:], np.float32))
        observations = spaces.Dict(boxes) if isinstance(boxes, dict) else boxes
        if rules.actions:
            return observations, spaces.Discrete(rules.actions)
        if rules.continuous:
            return observations, spaces.Box(-1, 1, task.space.sizes.shape, np.float32)
        return observations, spaces.MultiDiscrete(task.space.sizes)

    def _seed(self, seeds: dict[int, int]) -> None:
        first = not self.episodes.seeds
        self.episodes.seed(seeds)
        if first:
            self._seed_actions(self.episodes.seeds[0])

    def _masks(self) -> Array:
        mask: Array = self.episodes.reduction.mask
        if mask.size:
            return mask.astype(np.bool_)
        return np.ones((len(mask), self.search_space.offsets[-1]), np.bool_)

    def _frame(self, row: int) -> Any:
        episodes, how = self.episodes, "describe" if self.render_mode == "ansi" else "draw"
        info = task_info(episodes.task, episodes.setup.goal)
        choices = episodes.reduction.choices[row].tolist()
        return info.show(how, choices, episodes.task.protocol, type(episodes.task))


def checked_render_mode(mode: str | None) -> str | None:
    return None if mode is None else checks.one_of("render_mode", mode, RENDER_MODES)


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
