"""One episode at a time, as a Gymnasium environment."""

import secrets
from typing import Any

import gymnasium
import numpy as np

from nas_gym.episodes.batch import Batch, Episodes
from nas_gym.episodes.setup import AnyTask, set_up
from nas_gym.episodes.view import RENDER_MODES, BaseEnv, View, as_actions, each
from nas_gym.kernels.jit import Array
from nas_gym.reductions import Reduction

_ONE_ROW = np.ones(1, np.bool_)


class SingleEnv(BaseEnv, gymnasium.Env[Any, Any]):
    """A batch of one row."""

    def __init__(self, batch: Batch) -> None:
        self.metadata = dict(self.metadata)  # Gymnasium's vector environments write into it.
        self.batch = batch
        self.observation_space = self._observation_space()
        self.action_space = batch.action_space
        self._shape = batch.action_space.shape or ()
        self._continuous = isinstance(batch.action_space, gymnasium.spaces.Box)
        self._actions = np.zeros((1, *self._shape), float if self._continuous else np.int64)
        self._has_state = self.whole_searches or not self._shape  # A bandit has none to reset.
        self._needs_reset = True
        self._no_outcome = _first_rows(batch.outcome)
        self._copied = [key for key, array in batch.outcome.items() if array.ndim > 1]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        batch = self.batch
        if seed is not None or not batch.seeds:
            self._seed({0: secrets.randbits(32) if seed is None else seed})
            super().reset(seed=batch.seeds[0])
        batch.start(_ONE_ROW, options or {})
        self._needs_reset = False
        return each(batch.observe(), _first_row), self._info(has_outcome=False)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        batch = self.batch
        evaluator = batch.evaluator
        if self._needs_reset and not evaluator.stopped:
            raise gymnasium.error.ResetNeeded("no episode is under way: call reset() before step()")
        self._actions[0] = as_actions(action, self._shape, self._continuous)
        ended = batch.step(self._actions, evaluator.active) > 0
        self._needs_reset = ended and self._has_state
        observation = each(batch.observe(), _first_row)
        info = self._info(ended or self.whole_searches)
        return observation, batch.reward.item(), ended, evaluator.stopped, info

    def _info(self, has_outcome: bool) -> dict[str, Any]:
        batch = self.batch
        info = _first_rows(batch.outcome) if has_outcome else self._no_outcome.copy()
        for key in self._copied:
            info[key] = info[key].copy()
        for key, array in batch.state.items():
            info[key] = array[0].copy()
        if batch.evaluator is not batch.bare:
            info |= _first_rows(batch.evaluator.info)
            info["cached"] &= has_outcome
        return info

    def action_masks(self) -> Array:
        """Return which actions change the state, in the layout that MaskablePPO expects."""
        masks: Array = self.batch.action_masks()[0]
        return masks


class NASEnv(View, SingleEnv):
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
        self._describe(Episodes(1, set_up(task, reduction, reward, **arguments)), render_mode)
        super().__init__(self.episodes)

    def close(self) -> None:
        self.episodes.bare.release()

    def render(self) -> Any:
        return None if self.render_mode is None else self._frame(0)


def _first_row(array: Array) -> Any:
    return array[0].copy()


def _first_rows(arrays: dict[str, Array]) -> dict[str, Any]:
    return {k: array.item() if array.ndim == 1 else array[0].copy() for k, array in arrays.items()}
