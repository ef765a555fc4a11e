"""Calling a user's policy as it was called in training, with a memory for each search."""

import inspect
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from nas_agents.meta.frozen import frozen, is_module, modules_of
from nas_agents.meta.observers import Observer, observer_of
from nas_gym import checks
from nas_gym.episodes.view import each
from nas_gym.kernels.jit import Array
from nas_gym.networks.packing import pack_recurrent_weights
from nas_gym.trials.settings import torch_seeded


class Acting:
    """Asks the policy for the action of each active search, and checks it.

    `wrappers` are detached ones, and `sizes` has the number of each action's values.
    """

    def __init__(
        self,
        policy: Any,
        wrappers: Sequence[bytes],
        deterministic: bool,
        seeds: Sequence[int],
        sizes: Array,
    ) -> None:
        self._policy = policy
        self._wrappers = wrappers
        self._deterministic = deterministic
        self._generators = [np.random.default_rng([seed, 5]) for seed in seeds]
        self._sizes = sizes
        self._episodes: dict[int, _Episode] = {}

    def begin(self, rows: Array) -> None:
        """Forget all that the policy and its wrappers remember of those searches."""
        for row in np.flatnonzero(rows).tolist():
            self._episodes.pop(row, None)

    def __call__(self, observations: Any, rows: Array, masks: Array | None = None) -> Array:
        actions = np.zeros((len(rows), *self._sizes.shape), np.int64)
        if masks is None:
            masks = np.ones((len(rows), self._sizes.sum()), np.bool_)
        for row in np.flatnonzero(rows).tolist():
            if row not in self._episodes:
                observer = observer_of(self._wrappers)
                self._episodes[row] = _Episode(self._policy, observer, self._deterministic)
            batch = each(observations, lambda array, row=row: array[row : row + 1].copy())  # type: ignore[misc]
            seed = int(self._generators[row].integers(2**63))
            action = self._episodes[row].act(batch, masks[row : row + 1].astype(np.bool_), seed)
            actions[row] = self._checked(action)
        return actions

    def _checked(self, given: Any) -> Array:
        action = np.asarray(None if isinstance(given, tuple) and len(given) != 1 else given)
        shaped = action.shape == (1, *self._sizes.shape) and action.dtype.kind in "iu"
        if not shaped or ((action < 0) | (action >= self._sizes)).any():
            accepted = f"integers below {self._sizes.tolist()}, in a row for each observation"
            checks.refuse("the policy's actions", accepted, given)
        first: Array = action[0]
        return first


class _Episode:
    """One search's wrappers and recurrent state."""

    def __init__(self, policy: Any, observer: Observer, deterministic: bool) -> None:
        self._observer = observer
        self._deterministic = deterministic
        self._state: object = None
        self._is_first = True
        if hasattr(policy, "predict") and hasattr(policy, "obs_to_tensor"):
            self._call = policy.predict
            self._device = None
        else:
            self._call = frozen(policy)  # A module may keep its memory in its own attributes.
            self._device = _device_of(getattr(policy, "__self__", policy))
        for network in modules_of(self._call):
            pack_recurrent_weights(network)
        self._keywords = _keywords_of(self._call)

    def act(self, observations: Any, masks: Array, seed: int) -> Any:
        observations = self._observer(observations)
        torch = sys.modules.get("torch")
        if torch is None:
            return self._ask(observations, masks, np.asarray)
        with torch_seeded(seed), torch.no_grad():
            if self._device is None:
                actions = self._ask(observations, masks, np.asarray)
            else:
                convert = partial(torch.as_tensor, device=self._device)
                actions = self._ask(each(observations, convert), masks, convert)
        return actions.cpu() if torch.is_tensor(actions) else actions

    def _ask(self, observations: Any, masks: Array, convert: Callable[[Array], object]) -> Any:
        offered = {
            "action_masks": convert(masks),
            "state": self._state,
            "episode_start": convert(np.array([self._is_first])),
            "deterministic": self._deterministic,
        }
        self._is_first = False
        answer = self._call(observations, **{k: offered[k] for k in self._keywords if k in offered})
        if "state" not in self._keywords:
            return answer
        if not isinstance(answer, tuple) or len(answer) != 2:
            checks.refuse("what a policy that takes state returns", "(actions, state)", answer)
        actions, self._state = answer
        return actions


def _device_of(policy: Any) -> Any:
    """Return where a module wants its tensors, or None for a function, which is given arrays."""
    if not is_module(policy):
        return None
    return next((weight.device for weight in policy.parameters()), "cpu")


def _keywords_of(call: Any) -> list[str]:
    """Return the names of the parameters that follow the observations."""
    try:
        return list(inspect.signature(call.forward if is_module(call) else call).parameters)[1:]
    except ValueError:  # Compiled code may have no signature.
        return []
