"""Run one batch of seeds of one agent. This is what a worker process does."""

import contextlib
import copy
import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gymnasium

from nas_agents import Agent
from nas_agents.base import VectorAgent
from nas_gym.view import plain
from nas_gym.wrappers import Record, wrap_search

_CACHE_BYTES = 256 * 2**20  # For the caches of one batch.
_BYTES_PER_QUERY = 64  # At worst: 16 per slot, in a table that is a quarter full.


@dataclass(frozen=True)
class Arm:
    """One agent on one environment: a row of the table, and a curve of the figure."""

    label: str
    agent: Agent
    env_id: str
    env_kwargs: dict[str, Any]
    rules: dict[str, Any]  # For `wrap_search`.
    # Applied to each record in the worker, so that long histories never pile up.
    shorten: Callable[[Record], Record] | None = None

    def searches_at_once(self) -> int:
        """Also refuses, before anything runs, an arm that cannot."""
        env = wrap_search(gymnasium.make(self.env_id, **self.env_kwargs), **self.rules)
        self.agent.settings(env)
        if not isinstance(self.agent, VectorAgent):
            return 1
        size = self.agent.searches_at_once(env)
        if self.rules.get("keep") == "proposals":
            size = min(size, 64)  # Proposals can outnumber queries a hundredfold.
        budget = env.search.record().protocol["budget"]
        if "minutes" in budget:
            return 1  # Searches in a batch would share their minutes.
        per_query = {"queries": 1, "proposals": 1, "cost": env.unwrapped.episodes.task.mean_cost}
        queries = min(limit / max(per_query[name], 1e-9) for name, limit in budget.items())
        return max(1, min(size, int(_CACHE_BYTES / (_BYTES_PER_QUERY * (queries + 1)))))


class _SearchOver(BaseException):
    """Not an Exception, so that an agent's own error handling lets it through."""


class _EndWhenStopped(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Ends the loop of a user's agent that steps on after its search has stopped."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self._search = env.search

    def step(self, action: Any) -> Any:
        if self._search.stopped:
            raise _SearchOver
        return self.env.step(action)

    def action_masks(self) -> Any:
        return self.env.get_wrapper_attr("action_masks")()


def run_batch(arm: Arm, seeds: list[int], on_progress: Callable[[float], None]) -> list[Record]:
    agent = arm.agent
    env = gymnasium.make(arm.env_id, **arm.env_kwargs)
    settings = {key: plain(v) for key, v in dataclasses.asdict(agent.settings(env)).items()}
    if isinstance(agent, VectorAgent):
        episodes = agent.episodes_at_once(env)
        envs = gymnasium.make_vec(arm.env_id, len(seeds) * episodes, **arm.env_kwargs)
        wrapped = wrap_search(envs, shared=episodes > 1, **arm.rules)
        wrapped.search.on_progress = on_progress
        agent.search_batch(wrapped, seeds)
    else:
        wrapped = wrap_search(env, **arm.rules)
        wrapped.search.on_progress = on_progress
        wrapped.reset(seed=seeds[0])
        wrapped.action_space.seed(seeds[0])
        with contextlib.suppress(_SearchOver):
            # A copy, so that what an agent learns on one seed cannot leak into the next.
            copy.deepcopy(agent).search(_EndWhenStopped(wrapped), seeds[0])

    records = []
    for seed, record in zip(seeds, wrapped.search.records(), strict=True):
        labelled = dataclasses.replace(
            record, agent=arm.label, settings=settings, seed=seed, stop=record.stop or "agent"
        )
        records.append(arm.shorten(labelled) if arm.shorten else labelled)
    return records
