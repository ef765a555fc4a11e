"""Searches in which the agent runs its own loop over the environment."""

import contextlib
import copy
from collections.abc import Callable
from typing import Any

import gymnasium

from nas_agents.base import VectorAgent, search_of
from nas_benchmarks.runs.journal import Diverged, Journal
from nas_benchmarks.study.arms import Arm
from nas_gym.search.search import Search, SearchOver


class _EndWhenStopped(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Ends the loop of a user's agent that steps on after its search has stopped."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.search = search_of(env)

    def step(self, action: Any) -> Any:
        if self.search.stopped:
            raise SearchOver
        return self.env.step(action)

    def action_masks(self) -> Any:
        return self.env.get_wrapper_attr("action_masks")()


def run_batch(
    arm: Arm, seeds: list[int], prepare: Callable[[Search], None], journal: Journal | None = None
) -> Search:
    """`prepare` is given the search before it starts. One search may carry on from a journal.

    If the replay diverges, an agent with ask and tell is better restarted in that loop, where it
    hears of the stored evaluations, and so this raises `Diverged` for it.
    """
    stored = [evaluation for _, evaluation in journal.stored] if journal else []

    def run(restored: bool) -> Search:
        env = arm.open(seeds)
        prepare(search := search_of(env))
        if journal:
            journal.watch(search)
        for evaluation in stored if restored else ():
            search.restore(evaluation)
        with contextlib.suppress(SearchOver):
            for choices in arm.first:
                if not restored or all(choices != evaluation.choices for evaluation in stored):
                    search.tell(choices)
            if search.stopped:
                return search
            if isinstance(arm.agent, VectorAgent):
                arm.agent.search_batch(env, seeds)
            else:  # A copy, so that what an agent learns on one seed cannot leak into the next.
                copy.deepcopy(arm.agent).search(_EndWhenStopped(env), seeds[0])
        return search

    with contextlib.suppress(Diverged):
        if (search := run(False)).queries >= len(stored):
            return search
    if arm.proposes:
        raise Diverged
    return run(True)
