"""The ask-and-tell loop: searches that keep several trials running, on any executor."""

import heapq
import itertools
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import cast

import gymnasium
import numpy as np

from nas_agents.proposing import ProposingAgent
from nas_agents.proposing.searcher import Result, Searcher
from nas_benchmarks.runs.journal import Diverged, Journal
from nas_benchmarks.study.arms import Arm
from nas_gym._core.rewards import Rewards
from nas_gym.kernels.jit import Array
from nas_gym.outcome import Outcome, Trial
from nas_gym.search.executors import Done
from nas_gym.search.record import Evaluation
from nas_gym.search.search import Search


class ChargedSearcher(Searcher):
    """Ask and tell, under the rules of the search wrappers."""

    def __init__(self, arm: Arm, seed: int, journal: Journal | None) -> None:
        env = arm.wrap(gymnasium.make(arm.spec))
        env.reset(seed=seed)
        problem = env.unwrapped.problem
        super().__init__(problem, cast(ProposingAgent, arm.agent).proposer_for(problem, [seed]))
        self.arm, self.seed, self.journal = arm, seed, journal
        self.search: Search = env.search
        self.running = 0
        self._rewards: Rewards = env.unwrapped.episodes.rewards
        self._replay_to: int | None = None
        # To run before the agent is asked: the user's own, and trials that were interrupted.
        self._due = {self._key(np.array([choices])): choices for choices in arm.first}
        self._pending |= dict.fromkeys(self._due)
        if journal:
            journal.watch(self.search)

    @classmethod
    def resumed(cls, arm: Arm, seed: int, journal: Journal | None) -> "ChargedSearcher":
        with suppress(Diverged):
            searcher = cls(arm, seed, journal)
            for drawn, evaluation in journal.stored if journal else ():
                searcher._replay(drawn, evaluation)
            return searcher
        searcher = cls(arm, seed, journal)
        for _, evaluation in journal.stored if journal else ():
            searcher.search.restore(evaluation)
            searcher._hear_of(evaluation.choices)
        return searcher

    def _replay(self, drawn: int, evaluation: Evaluation) -> None:
        """Ask as far as was asked then. What is asked and never told was interrupted."""
        self._replay_to = drawn
        while self._may_draw(0):
            if choices := self._draw():
                self._due[self._key(np.array([choices]))] = choices
        self._replay_to = None
        if self.search.stopped or self._key(np.array([evaluation.choices])) not in self._due:
            raise Diverged
        self.finish(evaluation.choices, evaluation.outcome)

    def _may_draw(self, draws: int) -> bool:
        if self._replay_to is None:
            return self.search.has_room(len(self._pending))
        return self._drawn < self._replay_to and not self.search.stopped

    def _pass_over(self, choices: Array, key: int) -> Result:
        self.search.evaluate(choices, self._one)
        return self._charged()

    def _charged(self) -> Result:
        self._rewards.apply()
        info = self._rewards.info | {"cached": self.search.out.cached}
        return self._rewards.reward.copy(), {key: array.copy() for key, array in info.items()}

    def next_trial(self) -> Trial | None:
        if self._due and self.search.has_room(self.running):
            return self.search.trial(self._due.pop(next(iter(self._due))))
        return self.search.trial(choices) if not self._due and (choices := self._draw()) else None

    def finish(self, choices: list[int], outcome: Outcome) -> None:
        if self.journal:
            self.journal.drawn = self._drawn
        self.search.tell(choices, outcome)
        self._hear_of(choices)

    def _hear_of(self, choices: list[int]) -> None:
        self._due.pop(key := self.search.out.keys.item(), None)
        self._hear(np.array([choices]), key, self._charged())


def ask_and_tell(
    waiting: Iterator[ChargedSearcher],
    at_once: int,
    parallel: int,
    show: Callable[[ChargedSearcher], None] = lambda _: None,
) -> Iterator[ChargedSearcher]:
    """Run `at_once` searches with `parallel` trials each, and yield those that have ended.

    Waiting on the executor of any one of them must serve them all.
    """
    live: list[ChargedSearcher] = []
    ended: deque[tuple[ChargedSearcher, Trial, Outcome]] = deque()

    def done(searcher: ChargedSearcher, trial: Trial, outcome: Outcome) -> None:
        ended.append((searcher, trial, outcome))

    while live := live + list(itertools.islice(waiting, at_once - len(live))):
        for searcher in live.copy():
            search = searcher.search
            search.check_clock()
            while searcher.running < parallel and (trial := searcher.next_trial()):
                searcher.running += 1
                search.executor.submit(trial, partial(done, searcher, trial))
            show(searcher)
            if search.stopped:
                search.executor.cancel()
                live.remove(searcher)
                yield searcher
        if live and not ended:
            live[0].search.executor.wait()
        while ended:
            searcher, trial, outcome = ended.popleft()
            searcher.running -= 1
            if not searcher.search.stopped:
                searcher.finish(trial.choices, outcome)
            elif searcher.journal:  # Too late to count, unless the budget is extended.
                searcher.journal.keep(trial.choices, outcome)


class Simulated:
    """An executor for a lookup task: a trial takes as many seconds as it costs, on a held clock."""

    def __init__(self, search: Search) -> None:
        self._search, self._order = search, itertools.count()
        self._running: list[tuple[float, int, Outcome, Done]] = []
        search.hold_clock(0.0)

    def submit(self, trial: Trial, done: Done) -> None:
        outcome, seconds = self._search.look_up(trial.choices)
        end = self._search.seconds() + seconds
        heapq.heappush(self._running, (end, next(self._order), outcome, done))

    def wait(self) -> None:
        if self._running:
            now, _, outcome, done = heapq.heappop(self._running)
            self._search.hold_clock(now)
            self._search.check_clock()
            done(outcome)

    def cancel(self) -> None:
        self._running.clear()
