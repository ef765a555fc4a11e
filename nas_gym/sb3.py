"""Stable-Baselines3 adapters (the sb3 extra)."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from nas_gym.episodes.view import BaseEnv
from nas_gym.errors import ArgumentError, MissingExtraError
from nas_gym.search.search import Search
from nas_gym.wrappers import AnyVector, find_search, wrap_search

try:
    from stable_baselines3.common.callbacks import BaseCallback
    from stable_baselines3.common.vec_env import VecEnv
    from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn

    from nas_gym.meta.sb3_policy import CandidatePolicy
except ModuleNotFoundError as error:
    raise MissingExtraError("nas_gym.sb3", extra="sb3") from error

__all__ = ["CandidatePolicy", "SearchVecEnv", "StopOnSearchEnd", "make_search_vec_env"]


class StopOnSearchEnd(BaseCallback):
    """Stop training once every environment's search is out of budget or stuck."""

    def _on_step(self) -> bool:
        infos = self.locals["infos"]
        if "stop" not in infos[0]:
            raise ArgumentError("StopOnSearchEnd needs an environment wrapped by wrap_search")
        return not all(info["stop"] for info in infos)


class SearchVecEnv(VecEnv):
    """A native vector environment as a Stable-Baselines3 `VecEnv`.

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
        super().__init__(envs.num_envs, envs.single_observation_space, envs.single_action_space)

    @property
    def search(self) -> Search:
        """The search that the environments share, or their searches."""
        if search := find_search(self.envs):
            return search
        raise AttributeError("this environment has no search wrapper")

    def _split(self, info: dict[str, Any]) -> list[dict[str, Any]]:
        arrays = (key for key in info if isinstance(info[key], np.ndarray))
        keys = [key for key in arrays if not key.startswith(("_", "final_"))]
        columns = [info[key].tolist() if info[key].ndim == 1 else info[key] for key in keys]
        return [dict(zip(keys, row, strict=True)) for row in zip(*columns, strict=True)]

    def _seed(self) -> Any:
        return self._seeds[0]

    def reset(self) -> Any:
        observations, info = self.envs.reset(seed=self._seed())
        self.reset_infos = self._split(info)
        self._reset_seeds()
        self._reset_options()
        return observations

    def step_async(self, actions: Any) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, terminated, truncated, info = self.envs.step(self._actions)
        infos = self._split(info.get("final_info", info))
        done = terminated | truncated
        for row in np.flatnonzero(done):
            infos[row]["terminal_observation"] = info["final_obs"][row]
            infos[row]["TimeLimit.truncated"] = not terminated[row]
        return observations, rewards.astype(np.float32), done, infos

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
