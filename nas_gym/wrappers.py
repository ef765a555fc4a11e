"""Wrappers that turn episodes into a search, so that any agent is charged and recorded alike.

Each takes a single or a native vector environment. All the wrappers around one environment share
one `Search`, their attribute `search`, so their order does not matter.
"""

import os
from dataclasses import replace
from numbers import Integral
from typing import Any, TypeAlias

import gymnasium
import numpy as np
from gymnasium.utils import RecordConstructorArgs
from gymnasium.vector import VectorEnv, VectorWrapper

from nas_gym import checks
from nas_gym.episodes.batch import WHOLE_SEARCHES
from nas_gym.episodes.view import BaseEnv, View
from nas_gym.errors import ArgumentError
from nas_gym.files import writable_folder
from nas_gym.search.ledger import KEEP, STOP_REASONS
from nas_gym.search.record import Record
from nas_gym.search.record_files import load_records, save_records
from nas_gym.search.rules import MAX_COUNT, checked_budget
from nas_gym.search.search import Search
from nas_gym.trial_folders import TrialFolders

__all__ = [
    "Budget",
    "CacheEvaluations",
    "NumericInfo",
    "Record",
    "RecordSearch",
    "StopWhenStuck",
    "load_records",
    "save_records",
    "wrap_search",
]

# In quotes, since Gymnasium's vector classes take three parameters only from its release 1.4.
AnyVector: TypeAlias = "VectorEnv[Any, Any, Any]"
AnyEnv: TypeAlias = "gymnasium.Env[Any, Any] | AnyVector"


def find_search(env: Any) -> Search | None:
    """Return the search of the outermost search wrapper around a single or vector environment."""
    while not isinstance(env, _Searching):
        if not isinstance(env, gymnasium.Wrapper | VectorWrapper):
            return None
        env = env.env
    return env.search


class _Searching:
    """Lends the search to the environment for the length of each call.

    The cache has to act between the end of an episode and its evaluation, inside the environment's
    own step. Lending it leaves the unwrapped environment as it was.
    """

    env: Any

    def _join(self, shared: bool = False) -> None:
        base = self.env.unwrapped
        if isinstance(base, BaseEnv) and base.whole_searches:
            raise ArgumentError(WHOLE_SEARCHES)
        if not isinstance(base, View):
            raise ArgumentError(
                f"env must be a nas-gym environment, single or native vector, not {base}; in sync "
                "or async mode, give the search wrappers to make_vec as wrappers=[...]"
            )
        self._episodes = base.episodes
        found = find_search(self.env)
        self.search: Search = found or Search(base.episodes.bare, base.episodes.protocol, shared)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        episodes = self._episodes
        before = episodes.evaluator
        episodes.evaluator = self.search
        try:
            return self.env.reset(seed=seed, options=options)
        finally:
            episodes.evaluator = before

    def step(self, action: Any) -> Any:
        episodes = self._episodes
        before = episodes.evaluator
        episodes.evaluator = self.search
        try:
            return self.env.step(action)
        finally:
            episodes.evaluator = before

    def action_masks(self) -> Any:
        return self.env.unwrapped.action_masks()

    def close(self, **arguments: Any) -> None:
        self.search.saver.save(range(self.search.count))
        self.env.close(**arguments)


class _VectorWrapper(VectorWrapper):
    @property
    def autoreset_mode(self) -> Any:
        """As Gymnasium's own vector environments have it, and TorchRL expects."""
        return self.metadata["autoreset_mode"]


class VectorSearch(_Searching, _VectorWrapper):
    """What each wrapper below becomes around a vector environment."""

    def __init__(self, env: AnyVector, shared: bool = False) -> None:
        VectorWrapper.__init__(self, env)
        self._join(shared)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        """The rows of a shared search get seeds that no other seed's rows have."""
        if self.search.count < self.num_envs and isinstance(seed, Integral):
            first = checks.integer("seed", seed, 0, checks.MAX_SEED)
            others = np.random.SeedSequence(first).generate_state(self.num_envs - 1, np.uint64)
            seed = [first, *others.tolist()]
        return super().reset(seed=seed, options=options)


class _Numeric:
    env: Any

    @property
    def search(self) -> Search | None:
        return find_search(self.env)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        *rest, info = self.env.reset(seed=seed, options=options)
        return *rest, _numbers(info)

    def step(self, action: Any) -> Any:
        *rest, info = self.env.step(action)
        return *rest, _numbers(info)


def _numbers(info: dict[str, Any]) -> dict[str, Any]:
    found = {k: _numbers(v) if isinstance(v, dict) else np.array(v) for k, v in info.items()}
    if "stop" in info:
        found["stop"] = np.searchsorted(STOP_REASONS, info["stop"])  # They are in that order.
    return found


class _NumericVector(_Numeric, _VectorWrapper):
    """What `NumericInfo` becomes around a vector environment."""


class NumericInfo(_Numeric, gymnasium.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """Make every value of `info` a NumPy one, for libraries that make tensors of it.

    `stop` is then 0 while the search runs, 1 once the budget is spent and 2 if it is stuck.

    Args:
        env: A wrapped environment, single or vector.
    """

    def __new__(cls, env: Any = None) -> Any:
        return _NumericVector(env) if isinstance(env, VectorEnv) else super().__new__(cls)

    def __init__(self, env: Any) -> None:
        RecordConstructorArgs.__init__(self)
        gymnasium.Wrapper.__init__(self, env)


class _Rule(_Searching, gymnasium.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """A wrapper that switches on one rule of the search."""

    def __new__(cls, env: Any = None, *positional: Any, **named: Any) -> Any:
        rule = super().__new__(cls)
        if not isinstance(env, VectorEnv):
            return rule
        # Around a vector, all the rules share one wrapper, since one layer steps faster than four.
        wrapper = env if isinstance(env, VectorSearch) else VectorSearch(env)
        cls.__init__(rule, wrapper, *positional, **named)
        return wrapper

    def __init__(self, env: Any, **arguments: Any) -> None:
        if isinstance(env, VectorSearch):
            self.search = env.search
            return
        RecordConstructorArgs.__init__(self, **{k: checks.plain(v) for k, v in arguments.items()})
        gymnasium.Wrapper.__init__(self, env)
        self._join()

    def _set(self, rule: str, value: Any) -> None:
        accounts = self.search.accounts
        if getattr(accounts.rules, rule) is not None:
            name = type(self).__name__
            raise ArgumentError(f"env already has a {name} wrapper; wrap a new environment")
        accounts.follow(replace(accounts.rules, **{rule: value}))


class CacheEvaluations(_Rule):
    """Evaluate each architecture once. A repeat gets the same score at no cost.

    Args:
        env: A nas-gym environment, single or vector.
        key: With "encoding", different encodings of one architecture count as different.
    """

    def __init__(self, env: AnyEnv, key: str = "architecture") -> None:
        super().__init__(env, key=key)
        self._set("cache", checks.one_of("key", key, ("architecture", "encoding")))


class StopWhenStuck(_Rule):
    """Stop a search that finds nothing new.

    Args:
        env: A nas-gym environment, single or vector.
        patience: The number of repeated or invalid proposals in a row at which the search stops.
    """

    def __init__(self, env: AnyEnv, patience: int = 2000) -> None:
        super().__init__(env, patience=patience)
        self._set("patience", checks.integer("patience", patience, 1, MAX_COUNT))


class Budget(_Rule):
    """Stop at the first limit reached. With none given, the task's default budget applies.

    Args:
        env: A nas-gym environment, single or vector.
        queries: The most valid architectures that are new.
        proposals: The most architectures proposed, even repeated or invalid ones.
        cost: The most cost, in the task's unit.
        minutes: The most wall time.
    """

    def __init__(
        self,
        env: AnyEnv,
        queries: int | None = None,
        proposals: int | None = None,
        cost: float | None = None,
        minutes: float | None = None,
    ) -> None:
        super().__init__(env, queries=queries, proposals=proposals, cost=cost, minutes=minutes)
        budget = checked_budget(queries=queries, proposals=proposals, cost=cost, minutes=minutes)
        self._set("budget", budget or dict(self.search.bare.task.default_budget))


class RecordSearch(_Rule):
    """Keep the search's history.

    Args:
        env: A nas-gym environment, single or vector.
        out: A folder, to which the record is written when the search stops, restarts or is closed.
        name: The agent's name in the record.
        keep: What the history holds: the "evaluations", all "proposals", or the "improvements".
    """

    def __init__(
        self,
        env: AnyEnv,
        out: str | os.PathLike[str] | None = None,
        name: str = "agent",
        keep: str = "evaluations",
    ) -> None:
        super().__init__(env, out=out, name=name, keep=keep)
        checks.text("name", name)
        checks.one_of("keep", keep, KEEP)
        folder = None if out is None else writable_folder(out)
        self._set("keep", keep)
        self.search.history.agent = name
        self.search.saver.folder = folder
        self.search.bare.label = name
        self.search.bare.folders = TrialFolders(folder, apart=True)


def wrap_search(
    env: AnyEnv,
    *,
    queries: int | None = None,
    proposals: int | None = None,
    cost: float | None = None,
    minutes: float | None = None,
    patience: int = 2000,
    key: str = "architecture",
    out: str | os.PathLike[str] | None = None,
    name: str = "agent",
    keep: str = "evaluations",
    shared: bool = False,
) -> Any:
    """Add a cache, a budget, a stop when stuck and a record. The result has them as `search`.

        wrap_search(gymnasium.make("NBGraph-v0"), queries=100)

    The search stops at the first limit reached. With none given, the task's default applies.

    Args:
        env: A nas-gym environment, single or vector.
        queries: The most valid architectures that are new.
        proposals: The most architectures proposed, even repeated or invalid ones.
        cost: The most cost, in the task's unit.
        minutes: The most wall time.
        patience: The number of repeated or invalid proposals in a row at which the search stops.
        key: With "encoding", different encodings of one architecture count as different.
        out: A folder, to which the record is written when the search stops, restarts or is closed.
        name: The agent's name in the record.
        keep: What the history holds: the "evaluations", all "proposals", or the "improvements".
        shared: Whether the environments of a vector are one search, and not one each.
    """
    checks.flag("shared", shared)
    if find_search(env):
        raise ArgumentError("env already has a search wrapper; wrap a new environment")
    if isinstance(env, VectorEnv):
        env = VectorSearch(env, shared)
    env = CacheEvaluations(env, key)
    env = StopWhenStuck(env, patience)
    env = Budget(env, queries, proposals, cost, minutes)
    return RecordSearch(env, out, name, keep)
