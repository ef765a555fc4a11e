"""Stable-Baselines3 adapters (the sb3 extra)."""

import time
from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode, VectorEnv

from nas_gym.episodes.view import BaseEnv, each
from nas_gym.errors import ArgumentError, MissingExtraError, require_extra
from nas_gym.search.search import Search
from nas_gym.wrappers import AnyVector, find_search, wrap_search

try:
    from stable_baselines3.common.callbacks import BaseCallback
    from stable_baselines3.common.vec_env import VecEnv
    from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn

    from nas_gym.meta.sb3_policy import CandidatePolicy
except ModuleNotFoundError as error:
    raise MissingExtraError("nas_gym.sb3", extra="sb3") from error

if TYPE_CHECKING:
    from nas_gym.meta.sb3_editor_policy import EditorPolicy

__all__ = [
    "CandidatePolicy",
    "EditorPolicy",
    "SearchVecEnv",
    "StopOnSearchEnd",
    "make_search_vec_env",
]


def __getattr__(name: str) -> type["EditorPolicy"]:
    """Import `EditorPolicy` when it is asked for, since nothing else here needs sb3-contrib."""
    if name != "EditorPolicy":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    require_extra("EditorPolicy", "sb3", "sb3_contrib")
    from nas_gym.meta.sb3_editor_policy import EditorPolicy

    return EditorPolicy


class StopOnSearchEnd(BaseCallback):
    """Stop training once every environment's search is out of budget or stuck."""

    def _on_step(self) -> bool:
        infos = self.locals["infos"]
        if "stop" not in infos[0]:
            raise ArgumentError("StopOnSearchEnd needs an environment wrapped by wrap_search")
        return not all(info["stop"] for info in infos)


class SearchVecEnv(VecEnv):
    """A native vector environment as a Stable-Baselines3 `VecEnv`.

    It reports episodes' returns and lengths as `VecMonitor` does, so `ep_rew_mean` is logged.

    Args:
        envs: What `gymnasium.make_vec` returns for a nas-gym id, wrapped or not.
    """

    def __init__(self, envs: AnyVector) -> None:
        base: Any = getattr(envs, "unwrapped", None)
        if not isinstance(envs, VectorEnv) or not isinstance(base, BaseEnv):
            raise ArgumentError(f"envs must be a native nas-gym vector environment, not {envs}")
        if envs.metadata["autoreset_mode"] is not AutoresetMode.SAME_STEP:
            raise ArgumentError("Stable-Baselines3 needs the default autoreset_mode, SameStep")
        self.envs = envs
        self._base: Any = base
        self._actions: Any = None
        self._returns = np.zeros(envs.num_envs)
        self._lengths = np.zeros(envs.num_envs, np.int64)
        self._began = time.perf_counter()
        super().__init__(envs.num_envs, envs.single_observation_space, envs.single_action_space)

    @property
    def search(self) -> Search:
        """The search that the environments share, or their searches."""
        if search := find_search(self.envs):
            return search
        raise AttributeError("this environment has no search wrapper")

    def _split(self, info: dict[str, Any]) -> list[dict[str, Any]]:
        """Return each row's part. Gymnasium's mask "_key" says which rows have "key"."""
        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        for key, value in info.items():
            if key.startswith(("_", "final_")) or not isinstance(value, dict | np.ndarray):
                continue
            if isinstance(value, dict):
                column: Any = self._split(value)
            else:
                column = value.tolist() if value.ndim == 1 else value.copy()
            present = info.get(f"_{key}", np.ones(self.num_envs, np.bool_))
            for row in np.flatnonzero(present).tolist():
                infos[row][key] = column[row]
        return infos

    def _owned(self, observations: Any) -> Any:
        """Stable-Baselines3 stores an observation only after the next step."""
        is_copy = getattr(self._base, "copy", True)  # A single environment always copies.
        return observations if is_copy else each(observations, np.ndarray.copy)

    def _seed(self) -> Any:
        return self._seeds[0]

    def reset(self) -> Any:
        first, *others = self._options
        if all(data_equivalence(first, options) for options in others):
            observations, info = self.envs.reset(seed=self._seed(), options=first or None)
        else:
            observations, info = self._reset_each()
        self.reset_infos = self._split(info)
        self._returns[:] = 0
        self._lengths[:] = 0
        self._reset_seeds()
        self._reset_options()
        return self._owned(observations)

    def _reset_each(self) -> tuple[Any, dict[str, Any]]:
        """Reset the rows one by one, since their options differ. The first reset starts all."""
        seed = self._seed()
        self.envs.reset(seed=seed)
        for row, options in enumerate(self._options):
            mask = np.arange(self.num_envs) == row
            observations, info = self.envs.reset(seed=seed, options=options | {"reset_mask": mask})
        return observations, {key: info[key] for key in info if not key.startswith("_")}

    def step_async(self, actions: Any) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, terminated, truncated, info = self.envs.step(self._actions)
        # What the outer wrappers add is not in "final_info".
        infos = self._split(info | info.get("final_info", {}))
        self._returns += rewards
        self._lengths += 1
        done = terminated | truncated
        for row in np.flatnonzero(done).tolist():
            infos[row]["terminal_observation"] = info["final_obs"][row]
            infos[row]["TimeLimit.truncated"] = not terminated[row]
            infos[row].setdefault("episode", self._statistics(row))
        self._returns[done] = 0
        self._lengths[done] = 0
        return self._owned(observations), rewards.astype(np.float32), done, infos

    def _statistics(self, row: int) -> dict[str, float]:
        seconds = round(time.perf_counter() - self._began, 6)
        return {"r": self._returns[row].item(), "l": self._lengths[row].item(), "t": seconds}

    def close(self) -> None:
        self.envs.close()

    def get_images(self) -> Any:
        return self.envs.render()

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        value = self.search if attr_name == "search" else getattr(self._base, attr_name)
        return [value for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        if indices is not None:
            raise ArgumentError("indices must be None: the environments share their attributes")
        setattr(self._base, attr_name, value)

    def env_method(
        self, method_name: str, *positional: Any, indices: VecEnvIndices = None, **named: Any
    ) -> list[Any]:
        """Call a method that returns a value per environment, such as `action_masks`."""
        owner = self.envs if hasattr(self.envs, method_name) else self._base
        values = getattr(owner, method_name)(*positional, **named)
        return [None if values is None else values[row] for row in self._get_indices(indices)]

    def env_is_wrapped(self, wrapper_class: type[Any], indices: VecEnvIndices = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]


def make_search_vec_env(
    env_id: str, n_envs: int = 16, env_kwargs: dict[str, Any] | None = None, **search: Any
) -> SearchVecEnv:
    """Return a `SearchVecEnv` whose parallel episodes share one cache, budget and record.

    Args:
        env_id: The id of a nas-gym environment.
        n_envs: The number of parallel episodes.
        env_kwargs: The environment's arguments.
        **search: The arguments of `wrap_search`, such as `queries`.
    """
    envs = gymnasium.make_vec(env_id, n_envs, **(env_kwargs or {}))
    return SearchVecEnv(wrap_search(envs, shared=True, **search))
