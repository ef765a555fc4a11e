"""Many episodes in step, as a native Gymnasium vector environment."""

import secrets
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from nas_gym import checks
from nas_gym.kernels.jit import Array
from nas_gym.task import Task
from nas_gym.view import RENDER_MODES, View, as_actions

MAX_ENVS = 100_000


class NASVectorEnv(View, VectorEnv[Array, Array, Array]):
    """Any task under any reduction. Build it with `gymnasium.make_vec`.

    An episode restarts in the step that ends it. That step's observation and `action_mask` belong
    to the new episode, and the rest of `info` to the one that ended.
    """

    metadata = {  # noqa: RUF012
        "render_modes": RENDER_MODES,
        "render_fps": 4,
        "autoreset_mode": AutoresetMode.SAME_STEP,
    }

    def __init__(
        self,
        num_envs: int,
        task: str | Task,
        reduction: str = "bandit",
        reward: str | None = None,
        render_mode: str | None = None,
        **arguments: Any,
    ) -> None:
        self.num_envs = checks.integer("num_envs", num_envs, 1, MAX_ENVS)
        self.single_observation_space, self.single_action_space = self._open(
            self.num_envs, task, reduction, reward, render_mode, arguments
        )
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._shape = (self.num_envs, *(self.single_action_space.shape or ()))
        self._discrete = len(self._shape) == 1
        # Gymnasium pairs each info key with flags for the rows that have it: here, all of them.
        self._present = np.broadcast_to(True, self.num_envs)
        keys = ["evaluated", "valid", "score", "cost", "choices"] + ["action_mask"] * self._discrete
        self._flags: dict[str, Any] = {f"_{key}": self._present for key in keys}

    def reset(
        self,
        *,
        seed: int | Sequence[int] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Array, dict[str, Any]]:
        """Start new episodes. An integer seed s gives environment i the seed s + i."""
        episodes = self.episodes
        if seed is None and not episodes.seeds:
            seed = secrets.randbits(32)
        if isinstance(seed, Sequence | np.ndarray):
            if len(seed) != self.num_envs:
                checks.refuse("seed", f"an integer or {self.num_envs} integers", seed)
            episodes.seed(seed)
        elif seed is not None:
            first = checks.integer("seed", seed, 0, checks.MAX_SEED)
            episodes.seed(range(first, first + self.num_envs))
        if seed is not None:
            super().reset(seed=episodes.seeds[0])
        episodes.reset(episodes.every_row)
        episodes.clear_outcome()
        return episodes.reduction.observation.copy(), self._info()

    def step(self, actions: Array) -> tuple[Array, Array, Array, Array, dict[str, Any]]:
        episodes = self.episodes
        if not episodes.seeds:
            raise ResetNeeded("no episode is under way: call reset() before step()")
        rules, search = episodes.reduction, episodes.search
        ended = episodes.step(np.ascontiguousarray(as_actions(actions, self._shape), np.int64))
        info = self._info()
        terminated = rules.done.copy()
        any_stopped = search is not None and search.any_stopped
        truncated = ~search.active if search and any_stopped else np.zeros(self.num_envs, np.bool_)
        if ended or any_stopped:
            info["final_info"] = info.copy()
            info["final_obs"] = rules.observation.copy()
            info["_final_info"] = info["_final_obs"] = terminated | truncated
        if ended:
            episodes.reset(terminated)
            if self._discrete:
                info["action_mask"] = rules.mask.copy()
        return rules.observation.copy(), episodes.reward.copy(), terminated, truncated, info

    def _info(self) -> dict[str, Any]:
        episodes = self.episodes
        info = self._flags.copy()
        info["evaluated"] = episodes.evaluated.copy()
        info["valid"] = episodes.valid.copy()
        info["score"] = episodes.score.copy()
        info["cost"] = episodes.cost.copy()
        info["choices"] = episodes.reduction.choices.copy()
        if self._discrete:
            info["action_mask"] = episodes.reduction.mask.copy()
        if search := episodes.search:
            info["cached"] = search.cached & episodes.evaluated
            info["stop"] = search.reasons.copy()
            info["_cached"] = info["_stop"] = self._present
        return info

    def action_masks(self) -> Array:
        """Which actions change the state, a row per environment."""
        return self._masks()

    def render(self) -> Any:
        return None if self.render_mode is None else tuple(map(self._frame, range(self.num_envs)))
