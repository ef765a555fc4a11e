"""Many episodes in step, as a native Gymnasium vector environment."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from nas_gym import checks
from nas_gym.episodes import vectors
from nas_gym.episodes.batch import Episodes
from nas_gym.episodes.setup import AnyTask, set_up
from nas_gym.episodes.view import RENDER_MODES, View, as_actions, checked_render_mode, each
from nas_gym.kernels.jit import Array, floats, integers
from nas_gym.reductions import Reduction

MAX_ENVS = 100_000
Step = tuple[Any, Array, Array, Array, dict[str, Any]]


class NASVectorEnv(View, VectorEnv):
    """Any task under any reduction. Build it with `gymnasium.make_vec`.

    Under the default `autoreset_mode`, an episode restarts in the step that ends it. That step's
    observation and `action_mask` belong to the new episode, and the rest of `info` to the one that
    ended. With `copy=False`, what a step returns is good only until the next, and must not be
    changed.
    """

    metadata = {  # noqa: RUF012
        "render_modes": RENDER_MODES,
        "render_fps": 4,
        "autoreset_mode": AutoresetMode.SAME_STEP,
    }

    def __init__(
        self,
        num_envs: int,
        task: AnyTask,
        reduction: str | type[Reduction] = "bandit",
        reward: str | None = None,
        render_mode: str | None = None,
        autoreset_mode: str | AutoresetMode = "SameStep",
        copy: bool = True,
        **arguments: Any,
    ) -> None:
        self._configure(num_envs, render_mode, autoreset_mode, copy)
        self._show(Episodes(self.num_envs, set_up(task, reduction, reward, **arguments)))

    def _configure(self, count: int, render_mode: str | None, mode: object, copy: bool) -> None:
        self.num_envs = checks.integer("num_envs", count, 1, MAX_ENVS)
        self.render_mode, self._copy = checked_render_mode(render_mode), checks.flag("copy", copy)
        mode = vectors.checked_mode(mode)
        self.metadata = {**self.metadata, "autoreset_mode": mode}
        self.autoreset_mode, self._same_step = mode, mode is AutoresetMode.SAME_STEP

    def _show(self, episodes: Episodes) -> None:
        self.single_observation_space, self.single_action_space = self._open(episodes)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._shape = (self.num_envs, *(self.single_action_space.shape or ()))
        self._over = np.zeros(self.num_envs, np.bool_)  # Ended, and not yet reset.
        self._truncated = np.zeros(self.num_envs, np.bool_)
        # glibc gives freed memory back to the system, and faults it in again at every step, until
        # it has once seen a block as large as all of a step's copies.
        rules = episodes.reduction
        np.empty(min(4 * (rules.observation.nbytes + rules.choices.nbytes), 2**24), np.uint8)
        self._checked: object = self
        self._idle: tuple[object, Step] | None = None
        self._live = episodes.rewards.info | {"choices": episodes.reduction.choices}
        if len(self._shape) == 1:
            self._live["action_mask"] = episodes.reduction.mask
        self._added: object = None

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Any, dict[str, Any]]:
        """Start new episodes, in every environment or in those that `options["reset_mask"]` flags.

        An integer seed s gives environment i the seed s + i. In a list, None leaves a stream alone.
        """
        episodes = self.episodes
        rows = vectors.rows_to_reset(options, self.num_envs, bool(episodes.seeds))
        if seeds := vectors.seeds_of(seed, rows, bool(episodes.seeds)):
            self._seed(seeds)
            if 0 in seeds:
                super().reset(seed=episodes.seeds[0])
        episodes.reset(rows)
        episodes.rewards.clear()
        self._over &= ~rows
        self._idle, info = None, self._info()
        if not rows.all():
            info |= {key: rows.copy() for key in info if key.startswith("_")}
        return self._observe(), info

    def step(self, actions: Array) -> Step:
        episodes = self.episodes
        evaluator = episodes.evaluator
        if actions is not self._checked:  # A fast agent refills one array.
            if not episodes.seeds:
                raise ResetNeeded("no episode is under way: call reset() before step()")
            continuous = episodes.reduction.continuous
            actions = as_actions(actions, self._shape, continuous)
            actions = self._checked = floats(actions) if continuous else integers(actions)
        if not self._same_step:
            return self._step_and_wait(actions)
        ended = episodes.step(actions, evaluator.active)
        if not ended and self._idle and self._idle[0] is evaluator.info:
            return self._idle[1]

        rules = episodes.reduction
        info, terminated = self._info(), rules.done.copy()
        if evaluator.any_stopped:
            truncated = ~evaluator.active
        else:
            truncated = self._truncated.copy() if self._copy else self._truncated
        if ended or evaluator.any_stopped:
            if ended and not self._copy:
                info["choices"] = rules.choices.copy()
                if rules.actions:
                    info["action_mask"] = rules.mask.copy()
            info["final_info"] = info.copy()
            info["final_obs"] = vectors.final_observations(episodes.observe())
            over = terminated | truncated if evaluator.any_stopped or self._copy else terminated
            info["_final_info"] = info["_final_obs"] = over
        if ended:
            episodes.reset(terminated)
            if rules.actions:
                info["action_mask"] = rules.mask.copy() if self._copy else rules.mask
        reward = episodes.rewards.reward
        step = self._observe(), reward.copy() if self._copy else reward, terminated, truncated, info
        if not (ended or self._copy or isinstance(step[0], dict)):
            self._idle = evaluator.info, step  # The same arrays serve every step that ends nothing.
        return step

    def _step_and_wait(self, actions: Array) -> Step:
        """An episode that has ended restarts on the next step, or on `reset` with a mask."""
        episodes, over = self.episodes, self._over
        if self.autoreset_mode is AutoresetMode.DISABLED and over.any():
            raise ResetNeeded("an episode has ended: call reset() with a reset_mask")
        episodes.step(actions, episodes.evaluator.active & ~over)
        episodes.reset(over)
        terminated, truncated = episodes.reduction.done.copy(), ~episodes.evaluator.active & ~over
        self._over = terminated | truncated
        return self._observe(), episodes.rewards.reward.copy(), terminated, truncated, self._info()

    def _observe(self) -> Any:
        observation = self.episodes.observe()
        return each(observation, np.ndarray.copy) if self._copy else observation

    def _info(self) -> dict[str, Any]:
        if (added := self.episodes.evaluator.info) is not self._added:
            # Gymnasium pairs each key with flags for the rows that have it: here, all of them.
            present, self._added = np.broadcast_to(True, self.num_envs), added
            self._arrays = self._live | added
            self._flagged = self._arrays | {f"_{key}": present for key in self._arrays}
        info = self._flagged.copy()
        if self._copy:
            for key, array in self._arrays.items():
                info[key] = array.copy()
        return info

    def action_masks(self) -> Array:
        """Which actions change the state, a row per environment."""
        return self._masks()

    def close_extras(self, **_: Any) -> None:
        self.episodes.bare.release()

    def render(self) -> Any:
        return None if self.render_mode is None else tuple(map(self._frame, range(self.num_envs)))
