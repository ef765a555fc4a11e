"""One episode at a time, as a Gymnasium environment."""

import secrets
from typing import Any

import gymnasium
import numpy as np

from nas_gym.kernels.jit import Array
from nas_gym.task import Task
from nas_gym.view import RENDER_MODES, View, as_actions


class NASEnv(View, gymnasium.Env[Array, Any]):
    """Any task under any reduction. Build it with `gymnasium.make`."""

    metadata = {"render_modes": RENDER_MODES, "render_fps": 4}  # noqa: RUF012

    def __init__(
        self,
        task: str | Task,
        reduction: str = "bandit",
        reward: str | None = None,
        render_mode: str | None = None,
        **arguments: Any,
    ) -> None:
        self.metadata = dict(self.metadata)  # Gymnasium's vector environments write into it.
        self.observation_space, self.action_space = self._open(
            1, task, reduction, reward, render_mode, arguments
        )
        self._shape = self.action_space.shape or ()
        self._actions = np.zeros((1, *self._shape), np.int64)
        self._needs_reset = True

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        episodes = self.episodes
        if seed is not None or not episodes.seeds:
            episodes.seed([secrets.randbits(32) if seed is None else seed])
            super().reset(seed=episodes.seeds[0])
        episodes.reset(episodes.every_row)
        self._needs_reset = False
        return episodes.reduction.observation[0].copy(), self._info(False)

    def step(self, action: Any) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        episodes = self.episodes
        search = episodes.search
        if self._needs_reset and not (search and search.stopped):
            raise gymnasium.error.ResetNeeded("no episode is under way: call reset() before step()")
        self._actions[0] = as_actions(action, self._shape)
        ended = episodes.step(self._actions) > 0
        self._needs_reset = ended and not self._shape  # A bandit has no state to reset.
        return (
            episodes.reduction.observation[0].copy(),
            episodes.reward.item(),
            ended,
            search is not None and search.stopped,
            self._info(ended),
        )

    def _info(self, ended: bool) -> dict[str, Any]:
        episodes = self.episodes
        info = {
            "evaluated": ended,
            "valid": ended and episodes.valid.item(),
            "score": episodes.score.item() if ended else 0.0,
            "cost": episodes.cost.item() if ended else 0.0,
            "choices": episodes.reduction.choices[0].copy(),
        }
        if not self._shape:
            info["action_mask"] = episodes.reduction.mask[0].copy()
        if search := episodes.search:
            info["cached"] = ended and search.cached.item()
            info["stop"] = search.reasons.item()
        return info

    def action_masks(self) -> Array:
        """Which actions change the state, in the layout that MaskablePPO expects."""
        masks: Array = self._masks()[0]
        return masks

    def render(self) -> Any:
        return None if self.render_mode is None else self._frame(0)
