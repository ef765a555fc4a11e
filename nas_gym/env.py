"""One episode at a time, as a Gymnasium environment."""

import secrets
from typing import Any

import gymnasium
import numpy as np

from nas_gym.episodes.batch import Episodes
from nas_gym.episodes.setup import AnyTask, set_up
from nas_gym.episodes.view import RENDER_MODES, View, as_actions, checked_render_mode, each
from nas_gym.kernels.jit import Array
from nas_gym.reductions import Reduction


class NASEnv(View, gymnasium.Env[Any, Any]):
    """Any task under any reduction. Build it with `gymnasium.make`.

    The other arguments are the task's and the reduction's, `limit`, `objectives` and `observation`.
    """

    metadata = {"render_modes": RENDER_MODES, "render_fps": 4}  # noqa: RUF012

    def __init__(
        self,
        task: AnyTask,
        reduction: str | type[Reduction] = "bandit",
        reward: str | None = None,
        render_mode: str | None = None,
        **arguments: Any,
    ) -> None:
        self.render_mode = checked_render_mode(render_mode)
        self._show(Episodes(1, set_up(task, reduction, reward, **arguments)))

    def _show(self, episodes: Episodes) -> None:
        self.metadata = dict(self.metadata)  # Gymnasium's vector environments write into it.
        self.observation_space, self.action_space = self._open(episodes)
        self._shape = self.action_space.shape or ()
        self._continuous = episodes.reduction.continuous
        self._actions = np.zeros((1, *self._shape), float if self._continuous else np.int64)
        self._needs_reset = True
        self._idle = _first_rows(episodes.rewards.info)  # The outcome of a step that ends nothing.
        self._copied = [key for key, value in self._idle.items() if isinstance(value, np.ndarray)]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        episodes = self.episodes
        if seed is not None or not episodes.seeds:
            self._seed({0: secrets.randbits(32) if seed is None else seed})
            super().reset(seed=episodes.seeds[0])
        episodes.reset(episodes.every_row)
        self._needs_reset = False
        return each(episodes.observe(), _first_row), self._info(False)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        episodes = self.episodes
        evaluator = episodes.evaluator
        if self._needs_reset and not evaluator.stopped:
            raise gymnasium.error.ResetNeeded("no episode is under way: call reset() before step()")
        self._actions[0] = as_actions(action, self._shape, self._continuous)
        ended = episodes.step(self._actions, evaluator.active) > 0
        self._needs_reset = ended and not self._shape  # A bandit has no state to reset.
        observation, reward = each(episodes.observe(), _first_row), episodes.rewards.reward.item()
        return observation, reward, ended, evaluator.stopped, self._info(ended)

    def _info(self, ended: bool) -> dict[str, Any]:
        episodes = self.episodes
        info = _first_rows(episodes.rewards.info) if ended else self._idle.copy()
        for key in self._copied:
            info[key] = info[key].copy()
        info["choices"] = episodes.reduction.choices[0].copy()
        if not self._shape:
            info["action_mask"] = episodes.reduction.mask[0].copy()
        if episodes.evaluator is not episodes.bare:
            info |= _first_rows(episodes.evaluator.info)
            info["cached"] &= ended
        return info

    def action_masks(self) -> Array:
        """Which actions change the state, in the layout that MaskablePPO expects."""
        masks: Array = self._masks()[0]
        return masks

    def close(self) -> None:
        self.episodes.bare.release()

    def render(self) -> Any:
        return None if self.render_mode is None else self._frame(0)


def _first_row(array: Array) -> Any:
    return array[0].copy()


def _first_rows(arrays: dict[str, Array]) -> dict[str, Any]:
    return {k: array.item() if array.ndim == 1 else array[0].copy() for k, array in arrays.items()}
