"""The wrappers that a policy was trained under, applied to the observations of a real search.

Each is a copy of the wrapper itself, taken off its environment, with its statistics frozen.
"""

import io
import pickle
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

import cloudpickle
import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec

from nas_agents.meta.frozen import is_environment
from nas_gym import ArgumentError
from nas_gym.episodes.view import each

# Takes each observation of one episode in turn, as a batch of one, and returns the policy's.
Observer = Callable[[Any], Any]

# A wrapper is known by the classes that define its `step` and `reset`. Those of these classes
# change no observation and no action.
PASSIVE = frozenset(
    {
        *("Wrapper", "VectorWrapper", "RewardWrapper", "VectorRewardWrapper", "NormalizeReward"),
        *("OrderEnforcing", "PassiveEnvChecker", "TimeLimit", "Autoreset", "DictInfoToList"),
        *("RecordEpisodeStatistics", "RecordVideo", "RenderCollection", "HumanRendering"),
        *("ClipReward", "TransformReward", "ArrayConversion", "DataCollector", "_Numeric"),
        *("VecEnv", "VecEnvWrapper", "Monitor", "VecMonitor", "VecCheckNan", "VecVideoRecorder"),
    }
)
_SINGLE = {"ObservationWrapper", "FrameStackObservation", "DelayObservation"}
_SINGLE |= {"TimeAwareObservation"}
_STEPPING = ("reset", "step", "step_async", "step_wait", "action_masks")
_LIBRARIES = ("gymnasium.", "stable_baselines3.", "minari.", "nas_gym.")


def kinds_of(wrapper: object) -> set[str]:
    """Return the names of the classes whose code may change what passes through a wrapper."""
    names = set()
    for method in _STEPPING:
        owner = next((cls for cls in type(wrapper).__mro__ if method in vars(cls)), None)
        if owner is not None:
            is_known = owner.__module__.startswith(_LIBRARIES)
            names.add(owner.__name__ if is_known else repr(owner))
    if not vars(wrapper).get("norm_obs", True):
        names.discard("VecNormalize")
    return names - PASSIVE


def detached(wrapper: Any) -> bytes:
    """Return a pickle of what a wrapper does, for `observer_of`. It holds no environment."""
    if kinds_of(wrapper) == {"VectorObservationWrapper", "VectorizeTransformObservation"}:
        wrapper = wrapper.wrapper
    observer = _observer_for(wrapper)

    class Writer(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, part: Any) -> Any:
            if isinstance(part, EnvSpec):  # Its arguments may hold tasks.
                return type(None), ()
            if part is not wrapper and is_environment(part):
                return _Feed, (part.observation_space,)
            return super().reducer_override(part)

    stream = io.BytesIO()
    still_learning = wrapper if hasattr(type(wrapper), "update_running_mean") else None
    Writer(stream).dump((observer, still_learning))
    return stream.getvalue()


def observer_of(pickles: Sequence[bytes]) -> Observer:
    """Return fresh copies of detached wrappers as one. They are given from the innermost."""
    observers = []
    for observer, still_learning in map(pickle.loads, pickles):
        observers.append(observer)
        if still_learning is not None:
            still_learning.update_running_mean = False

    def observe(observations: Any) -> Any:
        for observer in observers:
            observations = observer(observations)
        return observations

    return observe


def _observer_for(wrapper: Any) -> Observer:
    """Return what a wrapper does to observations, or refuse one that may do more than that."""
    kinds = kinds_of(wrapper)
    observer: Observer
    if kinds <= _SINGLE:
        observer = _Stepped(wrapper)
    elif kinds <= {"VectorObservationWrapper", "NormalizeObservation"}:
        observer = wrapper.observations
    elif kinds == {"VecNormalize"}:
        observer = wrapper.normalize_obs
    elif kinds == {"VecFrameStack"}:
        observer = _Stacked(wrapper.stacked_obs)
    elif kinds == {"VecExtractDictObs"}:
        observer = itemgetter(wrapper.key)
    else:
        raise ArgumentError(
            f"a PolicyAgent cannot apply the wrapper {type(wrapper).__name__} in a search. If it "
            "changes no observation, action or mask, pass env without it. To change observations, "
            "subclass gymnasium.ObservationWrapper and write only observation()"
        )
    return observer


class _Feed(gymnasium.Env[Any, Any]):
    """Stands where an environment was, and gives whatever is put in `observation`."""

    observation: Any = None

    def __init__(self, observation_space: gymnasium.Space[Any]) -> None:
        self.observation_space = observation_space

    def reset(self, **_: Any) -> tuple[Any, dict[str, Any]]:
        return self.observation, {}

    def step(self, action: object) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        return self.observation, 0.0, False, False, {}


class _Stepped:
    """A wrapper of one environment."""

    def __init__(self, wrapper: Any) -> None:
        self._wrapper = wrapper
        self._has_begun = False

    def __call__(self, observations: Any) -> Any:
        self._wrapper.env.observation = each(observations, lambda array: array[0])
        try:
            observation, *_ = self._wrapper.step(None) if self._has_begun else self._wrapper.reset()
        except AttributeError as error:
            if not isinstance(error.obj, _Feed):
                raise
            raise ArgumentError(
                f"the wrapper {type(self._wrapper).__name__} reads {error.name} of its "
                "environment, and in a search it has only the observations"
            ) from None
        self._has_begun = True
        if isinstance(observation, dict):  # It may be an OrderedDict.
            observation = dict(observation)
        return each(observation, lambda array: np.asarray(array)[None])


class _Stacked:
    """The frames of a `VecFrameStack`."""

    def __init__(self, frames: Any) -> None:
        parts = getattr(frames, "sub_stacked_observations", frames)
        order = each(parts, lambda part: "first" if part.channels_first else "last")  # type: ignore[attr-defined]
        self._frames = type(frames)(1, frames.n_stack, frames.observation_space, order)

    def __call__(self, observations: Any) -> Any:
        stacked, _ = self._frames.update(observations, np.zeros(1, np.bool_), [{}])
        return each(stacked, np.ndarray.copy)
