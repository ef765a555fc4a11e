"""Searches that keep several trials running, and update the agent as each one ends."""

import heapq
import itertools
from collections.abc import Iterator
from typing import cast

import gymnasium
import numpy as np

from nas_agents.proposing import ProposingAgent, Searcher
from nas_benchmarks.runs.journal import Journal
from nas_benchmarks.study.arms import Arm
from nas_benchmarks.study.batches import OnProgress, SearchOver
from nas_benchmarks.workers.pool import Lost, Pool
from nas_gym.episodes import Episodes
from nas_gym.kernels.jit import Array
from nas_gym.outcome import Outcome, Trial
from nas_gym.search.rules import Search
from nas_gym.search.trials import Runner
from nas_gym.task import Task, TrainedTask


class ChargedSearcher(Searcher):
    """Ask and tell, under the rules of the search wrappers."""

    def __init__(self, arm: Arm, seed: int, journal: Journal | None = None) -> None:
        env = arm.wrap(gymnasium.make(arm.spec))
        env.reset(seed=seed)
        super().__init__(cast(ProposingAgent, arm.agent), env, seed)
        self.arm, self.seed, self.journal = arm, seed, journal
        self.episodes: Episodes = env.unwrapped.episodes
        self.search: Search = env.search
        self.episodes.search = self.search
        self._replay_to: int | None = None
        self._interrupted: dict[tuple[int, ...], None] = {}
        if journal:
            self._replay(journal)

    def _replay(self, journal: Journal) -> None:
        """Ask and tell in the stored order. What was asked and never told was interrupted."""
        journal.watch(self.search)
        for self._replay_to, evaluation in journal.stored:
            while self._drawn < self._replay_to and not self.search.stopped:
                if proposal := self.ask():
                    self._interrupted[tuple(proposal.choices)] = None
            self._interrupted.pop(tuple(evaluation.choices), None)
            self.finish(evaluation.choices, evaluation.outcome)
        self._replay_to = None

    def _may_draw(self, draws: int) -> bool:
        if self._replay_to is None:
            return self.search.has_room(len(self._pending))
        return self._drawn < self._replay_to and not self.search.stopped

    def _passed_over(self, choices: Array) -> None:
        self.episodes.conclude(choices, self._one)

    def next_choices(self) -> list[int] | None:
        while self._interrupted and not self.search.stopped:
            choices = next(iter(self._interrupted))
            del self._interrupted[choices]
            if self._space.keys(np.array([choices])).item() in self._pending:
                return list(choices)
        proposal = self.ask()
        return proposal.choices if proposal else None

    def trial(self, choices: list[int]) -> Trial:
        return self.episodes.trial(
            0, np.array(choices), self._space.keys(np.array([choices])).item()
        )

    def finish(self, choices: list[int], outcome: Outcome) -> None:
        if self.journal:
            self.journal.drawn = self._drawn
        episodes = self.episodes
        episodes.conclude(np.array([choices]), self._one, outcome)
        self.tell(choices, episodes.reward.item() if episodes.valid.item() else None)


def simulate(arm: Arm, seed: int) -> Search:
    """A trial holds one of the simulated workers for as many seconds as it costs."""
    searcher, order = ChargedSearcher(arm, seed), itertools.count()
    search, now = searcher.search, 0.0
    search.hold_clock(now)
    running: list[tuple[float, int, list[int], Outcome]] = []
    while not search.stopped:
        while len(running) < (arm.simulate or 1) and (choices := searcher.next_choices()):
            outcome = searcher.episodes.look_up(np.array([choices]))
            heapq.heappush(running, (now + outcome.cost, next(order), choices, outcome))
        if running and not search.stopped:
            now, _, choices, outcome = heapq.heappop(running)
            search.hold_clock(now)
            search.check_clock()
            searcher.finish(choices, outcome)
    return search


def _submit(pool: Pool, ticket: object, task: Task, trial: Trial) -> None:
    assert isinstance(task, TrainedTask)
    pool.submit(ticket, task.attempt, trial, task.time_limit)


def _outcome(result: Outcome | Lost) -> Outcome:
    return Outcome(fault=result.reason) if isinstance(result, Lost) else result


def drive(
    waiting: Iterator[tuple[ChargedSearcher, OnProgress]], pool: Pool, parallel: int
) -> Iterator[ChargedSearcher]:
    """Run as many searches as the pool holds, with `parallel` trials each. Yields ended ones."""
    live: dict[ChargedSearcher, tuple[set[tuple[int, ...]], OnProgress]] = {}
    while True:
        for searcher, show in itertools.islice(waiting, max(1, pool.size // parallel) - len(live)):
            live[searcher] = set(), show
        if not live:
            return
        for searcher, (running, show) in list(live.items()):
            assert searcher.journal
            searcher.search.check_clock()
            while len(running) < parallel and (choices := searcher.next_choices()):
                if known := searcher.journal.outcome(choices):
                    searcher.finish(choices, known)
                else:
                    running.add(tuple(choices))
                    trial = searcher.trial(choices)
                    _submit(pool, (searcher, tuple(choices)), searcher.arm.task, trial)
            show(searcher.search.progress())
            if searcher.search.stopped:
                pool.cancel({(searcher, choices) for choices in running})
                del live[searcher]
                yield searcher
        for (searcher, done), result in pool.wait():
            live[searcher][0].remove(done)
            if searcher.search.stopped:  # Too late to count, unless the budget is extended.
                searcher.journal.keep(list(done), _outcome(result))
            else:
                searcher.finish(list(done), _outcome(result))


def pooled_runner(pool: Pool, task: Task, journal: Journal, search: Search) -> Runner:
    """Runs the trials of one step of an agent that has a loop of its own."""

    def run(trials: list[Trial]) -> list[Outcome]:
        found = {k: known for k, t in enumerate(trials) if (known := journal.outcome(t.choices))}
        for place in range(len(trials)):
            if place not in found:
                _submit(pool, place, task, trials[place])
        while len(found) < len(trials):
            for place, result in pool.wait():
                found[place] = _outcome(result)
                journal.keep(trials[place].choices, found[place])
            if not found:
                search.check_clock()
            if search.stopped:
                pool.cancel(set(range(len(trials))))
                raise SearchOver
        return [found[place] for place in range(len(trials))]

    return run
