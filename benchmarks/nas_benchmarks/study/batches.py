"""Searches in which the agent runs its own loop over the environment."""

import copy
import itertools
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any, cast

import gymnasium

from nas_agents.base import VectorAgent, search_of
from nas_agents.proposing import ProposingAgent
from nas_benchmarks.study.arms import Arm
from nas_gym.search.accounts import Evaluation
from nas_gym.search.search import SearchOver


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


class Batch:
    """An arm's searches for those seeds. Both `run` and `run_after` take them to their end."""

    def __init__(self, arm: Arm, seeds: list[int], show: Callable[[float], None]) -> None:
        self._arm = arm
        self._seeds = seeds
        self._env = arm.open(seeds)
        self.search = search_of(self._env)
        self.search.on_progress = show

    def run(self) -> None:
        self._run(self._arm.first if self._arm.first or self._arm.past else None)

    def run_after(self, stored: Iterator[Evaluation]) -> None:
        def opening() -> Iterator[list[int]]:
            first = list(self._arm.first)
            for evaluation in stored:
                first = [choices for choices in first if choices != evaluation.choices]
                yield evaluation.choices
            yield from first

        self._run(opening())

    def _run(self, opening: Iterable[list[int]] | None) -> None:
        """Evaluate the past and the `opening`, if there are any, and then let the agent act."""
        agent = self._arm.agent
        given = itertools.chain((choices for choices, _ in self._arm.past), opening or ())
        with suppress(SearchOver):
            if opening is not None and self._arm.has_proposer:
                cast(ProposingAgent, agent).search_from(given, self._env, self._seeds)
            else:
                for choices in given:
                    self.search.tell(choices)
                self._act()
        self.search.runner.end()  # The agent may have left before the budget ended.

    def _act(self) -> None:
        agent = self._arm.agent
        if self.search.stopped:
            return
        if isinstance(agent, VectorAgent):
            agent.search_batch(self._env, self._seeds)
        else:  # A copy, so that what an agent learns on one seed cannot leak into the next.
            copy.deepcopy(agent).search(_EndWhenStopped(self._env), self._seeds[0])
