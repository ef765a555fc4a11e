"""Searches in which the agent runs its own loop over the environment."""

import contextlib
import copy
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np

from nas_agents.base import VectorAgent
from nas_benchmarks.runs.journal import Diverged, Journal
from nas_benchmarks.study.arms import Arm
from nas_gym.search.rules import Search
from nas_gym.search.trials import Runner

OnProgress = Callable[[float], None]


class SearchOver(BaseException):
    """Not an Exception, so that an agent's own error handling lets it through."""


class _EndWhenStopped(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Ends the loop of a user's agent that steps on after its search has stopped."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self._search = env.search

    def step(self, action: Any) -> Any:
        if self._search.stopped:
            raise SearchOver
        return self.env.step(action)

    def action_masks(self) -> Any:
        return self.env.get_wrapper_attr("action_masks")()


def _open(arm: Arm, seeds: list[int], on_progress: OnProgress) -> Any:
    env = gymnasium.make(arm.spec)
    if isinstance(arm.agent, VectorAgent):
        episodes = arm.agent.episodes_at_once(env)
        wrapped = arm.wrap(gymnasium.make_vec(arm.spec, len(seeds) * episodes), episodes > 1)
    else:
        wrapped = arm.wrap(env)
        wrapped.action_space.seed(seeds[0])
    wrapped.reset(seed=seeds if len(seeds) > 1 else seeds[0])
    wrapped.search.fix_seeds()
    wrapped.search.on_progress = on_progress
    return wrapped


def _act(arm: Arm, wrapped: Any, seeds: list[int]) -> Search:
    search: Search = wrapped.search
    with contextlib.suppress(SearchOver):
        if isinstance(arm.agent, VectorAgent):
            arm.agent.search_batch(wrapped, seeds)
        else:  # A copy, so that what an agent learns on one seed cannot leak into the next.
            copy.deepcopy(arm.agent).search(_EndWhenStopped(wrapped), seeds[0])
    return search


def run_batch(arm: Arm, seeds: list[int], on_progress: OnProgress) -> Search:
    return _act(arm, _open(arm, seeds, on_progress), seeds)


def run_journaled(
    arm: Arm,
    seed: int,
    on_progress: OnProgress,
    journal: Journal,
    runner: Callable[[Search], Runner] | None,
) -> Search:
    """One search that carries on from its journal.

    An agent that does not repeat itself, given its seed, starts afresh with the journal's
    evaluations already charged and cached.
    """

    def opened() -> Any:
        wrapped = _open(arm, [seed], on_progress)
        journal.watch(wrapped.search)
        wrapped.unwrapped.episodes.runner = runner(wrapped.search) if runner else None
        return wrapped

    with contextlib.suppress(Diverged):
        search = _act(arm, opened(), [seed])
        if search.queries >= len(journal.stored):
            return search
    wrapped = opened()
    episodes = wrapped.unwrapped.episodes
    episodes.search, first_row = wrapped.search, np.arange(len(episodes.every_row)) == 0
    for _, evaluation in journal.stored:
        choices = np.tile(evaluation.choices, (len(first_row), 1))
        episodes.conclude(choices, first_row, evaluation.outcome)
    return _act(arm, wrapped, [seed])
