"""The contract that every agent keeps. Ours are tested by it, and so can yours be."""

from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np

from nas_agents import Agent
from nas_benchmarks.api.searching import compare
from nas_benchmarks.study.arms import labelled
from nas_benchmarks.study.environments import AnyEnvironment, environment
from nas_gym.testing import check_environment, check_task, require
from nas_gym.wrappers import wrap_search

__all__ = ["check_agent", "check_environment", "check_task"]


def check_agent(
    agent: str | Agent,
    env: AnyEnvironment = "CountSeq-v0",
    env_kwargs: Mapping[str, Any] | None = None,
    proposals: int = 60,
) -> None:
    """Raise an AssertionError that names the first rule which the agent breaks on that task.

        check_agent(MyAgent(), "NBGraph-v0", {"reduction": "editor"})

    Args:
        agent: A name or an `Agent`.
        env: The environment to try it in.
        env_kwargs: That environment's arguments.
        proposals: The budget of each search.
    """
    (made,) = labelled([agent]).values()
    spec = environment(env, env_kwargs or {})
    rules: dict[str, Any] = {"proposals": proposals, "keep": "proposals"}

    def proposed(seeds: list[int]) -> list[Any]:
        (records,) = compare(spec, [made], seeds=seeds, workers=0, **rules).records.values()
        require(all(r.stop != "agent" for r in records), "it must act until the search stops")
        return [record.history["choices"] for record in records]

    other, together = proposed([9, 4])
    (alone,) = proposed([4])
    require(np.array_equal(alone, together), "a seed must give one search, in any batch")
    require(not np.array_equal(alone, other), "another seed must give another search")
    wrapped = wrap_search(gymnasium.make(spec), **rules)
    made.search(wrapped, 4)
    require(wrapped.search.stopped, "search(env, seed) must return once the search has stopped")
