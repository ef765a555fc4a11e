"""The ask-and-tell loop: searches that keep several trials running, on any executor."""

import heapq
import itertools
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from typing import cast

import gymnasium
import numpy as np

from nas_agents.base import problem_of
from nas_agents.proposing import ProposingAgent
from nas_agents.proposing.exchange import Exchange
from nas_benchmarks.runs.journal import Diverged, Journal
from nas_benchmarks.study.arms import Arm
from nas_gym.outcome import Outcome, Trial
from nas_gym.search.accounts import Evaluation
from nas_gym.search.executors import Done
from nas_gym.search.record import Record
from nas_gym.search.search import Search


class ChargedSearcher(Exchange):
    """Ask and tell, under an arm's budget and with a journal."""

    def __init__(self, arm: Arm, seed: int, journal: Journal) -> None:
        env = arm.wrap(gymnasium.make(arm.spec))
        env.reset(seed=seed)
        problem = problem_of(env)
        proposer = cast(ProposingAgent, arm.agent).proposer_for(problem, [seed])
        super().__init__(problem.space, proposer, env.search, env.unwrapped.episodes.rewards)
        self.arm = arm
        self.seed = seed
        self.journal = journal
        self.running = 0
        for choices, outcome in arm.past:
            self.tell(choices, outcome)
        # To run before the agent is asked: the user's own, and trials that were interrupted.
        self._due = dict(map(self.identify, arm.first))
        self.pending |= dict.fromkeys(self._due)

    def run(self) -> None:
        """Ask as far as was asked before each stored result. What was never told is due."""
        for _, evaluation in self.journal.stored:
            while self._may_draw(0):
                if choices := self.draw():
                    self._due.update([self.identify(choices)])
            key, _ = self.identify(evaluation.choices)
            if self.search.stopped or key not in self._due:
                raise Diverged
            self.finish(evaluation.choices, evaluation.outcome)

    def run_after(self, stored: Iterator[Evaluation]) -> None:
        for evaluation in stored:
            self.finish(evaluation.choices, evaluation.outcome)

    def _may_draw(self, draws: int) -> bool:
        if self.journal.upcoming:
            drawn, _ = self.journal.upcoming
            return self._drawn < drawn and not self.search.stopped
        return self.search.accounts.ledger.has_room(len(self.pending))

    def next_trial(self) -> Trial | None:
        """Return a trial to start, if the budget has room for one and the agent has one."""
        choices = None
        if not self._due:
            choices = self.draw()
        elif self.search.accounts.ledger.has_room(self.running):
            choices = self._due.pop(next(iter(self._due)))
        return self.search.runner.trial(choices) if choices else None

    def finish(self, choices: list[int], outcome: Outcome) -> None:
        """Charge a trial, and tell the agent of it."""
        self.journal.drawn = self._drawn
        self.tell(choices, outcome)
        self._due.pop(self.search.out.keys.item(), None)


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

    while True:
        live += itertools.islice(waiting, at_once - len(live))
        if not live:
            return
        for searcher in live.copy():
            search = searcher.search
            search.check_clock()
            while searcher.running < parallel and (trial := searcher.next_trial()):
                searcher.running += 1
                search.runner.executor.submit(trial, partial(done, searcher, trial))
            show(searcher)
            if search.stopped:
                search.runner.executor.cancel()
                live.remove(searcher)
                yield searcher
        if live and not ended:
            live[0].search.runner.executor.wait()
        while ended:
            searcher, trial, outcome = ended.popleft()
            searcher.running -= 1
            if not searcher.search.stopped:
                searcher.finish(trial.choices, outcome)
            else:  # Too late to count, unless the budget is extended.
                searcher.journal.keep(trial.choices, outcome)


def simulate(arm: Arm, seed: int, workers: int) -> Record:
    """Run a search of a lookup task as that many workers would."""
    searcher = ChargedSearcher(arm, seed, Journal(None, arm.label, seed))
    searcher.search.runner.use(_Simulated(searcher.search, workers))
    return next(ask_and_tell(iter([searcher]), 1, workers)).search.record()


class _Simulated:
    """An executor for a lookup task: a trial takes as many seconds as it costs, on a held clock."""

    def __init__(self, search: Search, workers: int) -> None:
        self.size = workers
        self._search = search
        self._order = itertools.count()
        self._running: list[tuple[float, int, Outcome, Done]] = []
        search.accounts.clock.hold(0.0)

    def submit(self, trial: Trial, done: Done) -> None:
        bare = self._search.bare
        accounts = self._search.accounts
        choices = np.array([trial.choices])
        keys = bare.task.space.keys(choices)
        bare.look_up(choices, keys)
        outcome = Outcome(bare.out.score.item(), bare.out.cost.item())
        seconds = accounts.price(keys.item(), trial.choices, outcome) or 0.0
        end = accounts.clock.read() + seconds
        heapq.heappush(self._running, (end, next(self._order), outcome, done))

    def wait(self) -> None:
        if self._running:
            now, _, outcome, done = heapq.heappop(self._running)
            self._search.accounts.clock.hold(now)
            self._search.check_clock()
            done(outcome)

    def cancel(self) -> None:
        self._running.clear()
