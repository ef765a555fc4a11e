"""What the single and the vector environment have in common."""

from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec

from nas_gym import checks
from nas_gym.episodes import Episodes
from nas_gym.errors import ArgumentError
from nas_gym.kernels.jit import Array
from nas_gym.task import Task

RENDER_MODES = ["ansi", "rgb_array"]


class View:
    """Agents may read `search_space`, `task_name`, `reduction` and `max_steps`: none has scores."""

    render_mode: str | None
    _spec: EnvSpec | None = None

    def _open(
        self,
        rows: int,
        task: str | Task,
        reduction: str,
        reward: str | None,
        render_mode: str | None,
        arguments: dict[str, Any],
    ) -> tuple[spaces.Box, spaces.Space[Any]]:
        """Build the episodes, and return the observation and action spaces of one row."""
        if render_mode is not None:
            checks.one_of("render_mode", render_mode, RENDER_MODES)
        self.render_mode = render_mode
        self.episodes = Episodes(rows, task, reduction, reward, arguments)
        rules = self.episodes.reduction
        self.search_space = self.episodes.task.space
        self.task_name = self.episodes.task.name
        self.reduction = reduction
        self.max_steps: int = rules.max_steps
        observations = spaces.Box(0, 1, rules.observation.shape[1:], np.float32)
        if rules.actions:
            return observations, spaces.Discrete(rules.actions)
        return observations, spaces.MultiDiscrete(self.search_space.sizes)

    @property
    def spec(self) -> EnvSpec | None:
        return self._spec

    @spec.setter
    def spec(self, spec: EnvSpec | None) -> None:
        if spec is not None:  # A spec must survive JSON, which has no paths or NumPy scalars.
            spec.kwargs = {key: checks.plain(value) for key, value in spec.kwargs.items()}
        self._spec = spec

    def _masks(self) -> Array:
        mask: Array = self.episodes.reduction.mask
        if mask.size:
            return mask.astype(np.bool_)
        return np.ones((len(mask), self.search_space.offsets[-1]), np.bool_)

    def _frame(self, row: int) -> Any:
        choices = self.episodes.reduction.choices[row].tolist()
        task = self.episodes.task
        return (task.describe if self.render_mode == "ansi" else task.draw)(choices, task.protocol)


def as_actions(action: Any, shape: tuple[int, ...]) -> Array:
    try:
        array = np.asarray(action)
    except ValueError:
        array = np.array(None)  # Ragged lists are refused below.
    if array.shape != shape or array.dtype.kind not in "iu":
        wanted = f"integers of shape {shape}" if shape else "one integer"
        raise ArgumentError(f"action must be {wanted}, not {array.dtype} of shape {array.shape}")
    return array
