"""Searches in which the agent runs its own loop over the environment."""

import contextlib
import copy
import itertools
from collections.abc import Callable, Iterable
from typing import Any, cast

import gymnasium

from nas_agents.base import VectorAgent, search_of
from nas_agents.proposing import ProposingAgent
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
    """Run the arm's searches. `prepare` is given the search before it starts.

    One search may carry on from a journal. If the agent then chooses otherwise than it did, it
    starts afresh, after the stored evaluations.
    """

    def run(restored: bool) -> Search:
        env = arm.open(seeds)
        search = search_of(env)
        prepare(search)
        first: Iterable[list[int]] = arm.first
        if journal:
            journal.watch(search)
            first = journal.restoring(arm.first) if restored else first
        first = itertools.chain((choices for choices, _ in arm.past), first)
        with contextlib.suppress(SearchOver):
            _act(arm, env, seeds, first if restored or arm.first or arm.past else None)
        search.end_trials()  # The agent may have left before the budget ended.
        return search

    with contextlib.suppress(Diverged):
        search = run(restored=False)
        if not journal or not journal.replaying:
            return search
    return run(restored=True)


def _act(arm: Arm, env: Any, seeds: list[int], first: Iterable[list[int]] | None) -> None:
    agent, search = arm.agent, search_of(env)
    if first is not None and arm.has_proposer:
        cast(ProposingAgent, agent).search_from(first, env, seeds)
        return
    for choices in first or ():
        search.tell(choices)
    if search.stopped:
        return
    if isinstance(agent, VectorAgent):
        agent.search_batch(env, seeds)
    else:  # A copy, so that what an agent learns on one seed cannot leak into the next.
        copy.deepcopy(agent).search(_EndWhenStopped(env), seeds[0])
