"""Many episodes in step, as a native Gymnasium vector environment."""

import secrets
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from nas_gym import checks
from nas_gym.episodes.batch import Batch, Episodes
from nas_gym.episodes.setup import AnyTask, set_up
from nas_gym.episodes.view import RENDER_MODES, BaseEnv, View, as_actions, each
from nas_gym.kernels.jit import Array, floats, integers
from nas_gym.reductions import Reduction

MAX_ENVS = 100_000
_MODES = {mode.value: mode for mode in AutoresetMode}
Step = tuple[Any, Array, Array, Array, dict[str, Any]]


class BatchEnv(BaseEnv, VectorEnv):
    """A batch as a vector environment.

    Under the default `autoreset_mode`, an episode restarts in the step that ends it. That step's
    observation and `action_mask` belong to the new episode, and the rest of `info` to the one that
    ended. With `copy=False`, what a step returns is good only until the next, and must not be
    changed.
    """

    metadata = {"render_modes": [], "autoreset_mode": AutoresetMode.SAME_STEP}  # noqa: RUF012

    def __init__(self, batch: Batch, autoreset_mode: str | AutoresetMode, copy: bool) -> None:
        mode = getattr(autoreset_mode, "value", autoreset_mode)
        self.autoreset_mode = _MODES[checks.one_of("autoreset_mode", mode, _MODES)]
        self.metadata = {**self.metadata, "autoreset_mode": self.autoreset_mode}
        self._same_step = self.autoreset_mode is AutoresetMode.SAME_STEP
        self.copy = checks.flag("copy", copy)
        self.batch = batch
        self.num_envs = len(batch.done)
        self.single_observation_space = self._observation_space()
        self.single_action_space = batch.action_space
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._shape = (self.num_envs, *(batch.action_space.shape or ()))
        self._continuous = isinstance(batch.action_space, Box)
        self._over = np.zeros(self.num_envs, np.bool_)  # Ended, and not yet reset.
        self._truncated = np.zeros(self.num_envs, np.bool_)
        self._checked: object = self
        self._idle: tuple[object, Step] | None = None
        self._added: object = None
        # glibc gives freed memory back to the system, and faults it in again at every step, until
        # it has once seen a block as large as all of a step's copies.
        observation = batch.observe()
        arrays = observation.values() if isinstance(observation, dict) else [observation]
        copied = sum(array.nbytes for array in (*arrays, *batch.state.values()))
        np.empty(min(4 * copied, 2**24), np.uint8)

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Any, dict[str, Any]]:
        """Start new episodes, in every environment or in those that `options["reset_mask"]` flags.

        An integer seed s gives environment i the seed s + i. In a list, None leaves a stream alone.
        """
        batch = self.batch
        rows = _rows_to_reset(options or {}, self.num_envs, bool(batch.seeds))
        if seeds := _seeds_of(seed, rows, bool(batch.seeds)):
            self._seed(seeds)
            if 0 in seeds:
                super().reset(seed=batch.seeds[0])
        batch.start(rows, {k: value for k, value in (options or {}).items() if k != "reset_mask"})
        batch.clear()
        self._over &= ~rows
        self._idle = None
        info = self._info()
        if not rows.all():
            info |= {key: rows.copy() for key in info if key.startswith("_")}
        return self._observe(), info

    def step(self, actions: Array) -> Step:
        batch = self.batch
        evaluator = batch.evaluator
        if actions is not self._checked:  # A fast agent refills one array.
            if not batch.seeds:
                raise ResetNeeded("no episode is under way: call reset() before step()")
            actions = as_actions(actions, self._shape, self._continuous)
            actions = self._checked = floats(actions) if self._continuous else integers(actions)
        if not self._same_step:
            return self._step_and_wait(actions)
        ended = batch.step(actions, evaluator.active)
        if not ended and self._idle and self._idle[0] is evaluator.info:
            return self._idle[1]

        info = self._info()
        terminated = batch.done.copy()
        if evaluator.any_stopped:
            truncated = ~evaluator.active
        else:
            truncated = self._truncated.copy() if self.copy else self._truncated
        if ended or evaluator.any_stopped:
            if ended and not self.copy:
                for key, array in batch.state.items():
                    info[key] = array.copy()
            info["final_info"] = info.copy()
            info["final_obs"] = _final_observations(batch.observe())
            over = terminated | truncated if evaluator.any_stopped or self.copy else terminated
            info["_final_info"] = info["_final_obs"] = over
        if ended:
            batch.reset(terminated)
            if (mask := batch.state.get("action_mask")) is not None:
                info["action_mask"] = mask.copy() if self.copy else mask
        reward = batch.reward.copy() if self.copy else batch.reward
        step = self._observe(), reward, terminated, truncated, info
        if not (ended or self.copy or isinstance(step[0], dict)):
            self._idle = evaluator.info, step  # The same arrays serve every step that ends nothing.
        return step

    def _step_and_wait(self, actions: Array) -> Step:
        """An episode that has ended restarts on the next step, or on `reset` with a mask."""
        batch = self.batch
        if self.autoreset_mode is AutoresetMode.DISABLED and self._over.any():
            raise ResetNeeded("an episode has ended: call reset() with a reset_mask")
        batch.step(actions, batch.evaluator.active & ~self._over)
        if self._over.any():
            batch.reset(self._over)
        terminated = batch.done.copy()
        truncated = ~batch.evaluator.active & ~self._over
        self._over = terminated | truncated
        return self._observe(), batch.reward.copy(), terminated, truncated, self._info()

    def _observe(self) -> Any:
        observation = self.batch.observe()
        return each(observation, np.ndarray.copy) if self.copy else observation

    def _info(self) -> dict[str, Any]:
        if (added := self.batch.evaluator.info) is not self._added:
            self._added = added
            self._arrays = self.batch.outcome | self.batch.state | added
            # Gymnasium pairs each key with a mask of the rows that have it: here, all of them.
            present = np.broadcast_to(True, self.num_envs)
            self._with_masks = self._arrays | {f"_{key}": present for key in self._arrays}
        info = self._with_masks.copy()
        if self.copy:
            for key, array in self._arrays.items():
                info[key] = array.copy()
        return info

    def action_masks(self) -> Array:
        """Return which actions change the state, with a row for each environment."""
        return self.batch.action_masks()


class NASVectorEnv(View, BatchEnv):
    """Any task under any reduction. Build it with `gymnasium.make_vec`."""

    metadata = BatchEnv.metadata | {"render_modes": RENDER_MODES, "render_fps": 4}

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
        rows = checks.integer("num_envs", num_envs, 1, MAX_ENVS)
        self._describe(Episodes(rows, set_up(task, reduction, reward, **arguments)), render_mode)
        super().__init__(self.episodes, autoreset_mode, copy)

    def close_extras(self, **_: Any) -> None:
        self.episodes.bare.release()

    def render(self) -> Any:
        return None if self.render_mode is None else tuple(map(self._frame, range(self.num_envs)))


def _rows_to_reset(options: Mapping[str, Any], count: int, started: bool) -> Array:
    """Return a mask of every environment, or the option "reset_mask"."""
    rows = options.get("reset_mask", np.ones(count, np.bool_))
    if not isinstance(rows, np.ndarray) or (rows.shape, rows.dtype) != ((count,), bool):
        checks.refuse("reset_mask", f"an array of {count} booleans", rows)
    if not started and not rows.all():
        raise ResetNeeded("the first reset() must start every environment")
    return np.ascontiguousarray(rows)


def _seeds_of(seed: object, rows: Array, started: bool) -> dict[int, int]:
    """Return the seed of each row of the mask that gets one. At the first reset, all do."""
    if isinstance(seed, Sequence | np.ndarray):
        if len(seed) != len(rows):
            checks.refuse("seed", f"an integer or {len(rows)} integers", seed)
        listed = [secrets.randbits(32) if not started and s is None else s for s in seed]
    elif seed is None and started:
        return {}
    else:
        first = secrets.randbits(32) if seed is None else seed
        first = checks.integer("seed", first, 0, checks.MAX_SEED)
        listed = list(range(first, first + len(rows)))
    return {row: listed[row] for row in np.flatnonzero(rows).tolist() if listed[row] is not None}


def _final_observations(observation: Any) -> Any:
    """Return a copy, with a dictionary for each row if it is one, as Gymnasium lists them."""
    if type(observation) is not dict:
        return observation.copy()
    rows = zip(*(array.copy() for array in observation.values()), strict=True)
    return np.array([dict(zip(observation, row, strict=True)) for row in rows])
