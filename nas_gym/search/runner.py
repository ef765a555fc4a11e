"""Running the trials of a search on an executor, and minding the files of its winner."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from nas_gym.episodes.evaluator import TaskEvaluator
from nas_gym.goals import NO_TIER
from nas_gym.kernels.jit import Array
from nas_gym.outcome import Outcome, Trial
from nas_gym.search import ledger
from nas_gym.search.accounts import Accounts, Evaluation
from nas_gym.search.executors import EpochByEpoch, Executor, Inline
from nas_gym.space import INVALID
from nas_gym.trial_folders import FOLDER, copy_once, has_checkpoint
from nas_gym.trials.running import Failures

Charge = Callable[[Array, range, dict[int, Outcome]], None]  # Some rows, and their outcomes.


class Runner:
    """It reads the accounts, to know what a trial must beat and whether one may start."""

    def __init__(self, evaluator: TaskEvaluator, accounts: Accounts) -> None:
        self._evaluator = evaluator
        self._accounts = accounts
        self._fidelity = accounts.goal.fidelity
        self.by_epoch = self._fidelity.carries_on and accounts.real_trials
        self.failures = Failures(accounts.goal)
        self.gives_up = True  # Whether failures in a row end the search with an error.
        self.use(Inline(evaluator.train))

    def use(self, executor: Executor) -> None:
        """Run trials on this executor, in place of the present process."""
        self.executor: Executor = EpochByEpoch(executor) if self.by_epoch else executor

    def trial(self, choices: list[int], row: int = 0) -> Trial:
        """Return a trial to run now, under the seed that the row's search began with."""
        accounts = self._accounts
        search = row % len(accounts.each)
        seed = (accounts.seeds or self._evaluator.seeds)[search]
        tier, gain = accounts.ledger.totals[search, [ledger.BEST_TIER, ledger.BEST_GAIN]].tolist()
        # Only then must a trial's score be above the winner's for it to take the lead.
        must_beat = tier != NO_TIER and not accounts.goal.minimise and not self._fidelity
        trial = self._evaluator.trial(choices, seed, gain if must_beat else -math.inf)
        account = accounts.each[search]
        if self.by_epoch and trial.folder:
            account.note_level(trial.folder, trial.level)
            if account.winner:
                self._protect(account.winner, trial)
        if self.by_epoch and (earlier := account.longest.get(tuple(trial.architecture))):
            trial = trial._replace(paid=earlier.level(self._fidelity) + 1)
            folder = earlier.outcome.details.get(FOLDER)
            if trial.folder and folder and has_checkpoint(Path(folder)):  # It may be a past run's.
                copy_once(Path(folder), Path(trial.folder))
        return trial

    def _protect(self, winner: Evaluation, trial: Trial) -> None:
        """Copy the winner's files before it trains on. If it then fails, or is cut short, it still
        wins with its present score, but its folder has the weights of a later epoch."""
        copy = winner.copy_of_folder(self._fidelity)
        is_longer = trial.level > self._fidelity.level(winner.choices)
        if copy and is_longer and winner.outcome.details[FOLDER] == trial.folder:
            copy_once(Path(trial.folder), copy)

    def drop_copies(self, winners: Sequence[Evaluation | None], news: Sequence[Evaluation]) -> None:
        """Delete the copy of each earlier winner that has lost, or whose training ended there."""
        ended = {each.copy_of_folder(self._fidelity) for each in news}
        for winner, account in zip(winners, self._accounts.each, strict=True):
            copy = winner.copy_of_folder(self._fidelity) if winner else None
            if copy and (account.winner is not winner or copy in ended):
                self._evaluator.folders.remove(copy)

    def drop_checkpoints(self) -> None:
        """In a replay none is dropped, since later results may make any of them the winner's."""
        for account in self._accounts.each if self.gives_up else ():
            folder = account.winner and account.winner.outcome.details.get(FOLDER)
            account.checkpoints.prune(Path(folder) if folder else None)

    def run(self, choices: Array, charge: Charge, after_wait: Callable[[], None]) -> None:
        """Run the trials of the rows that were admitted, and `charge` every row in order.

        Trials start only as far ahead as the executor has room, so none but those that are running
        is lost when the budget ends. `after_wait` is called while a row's trial is still running.
        """
        accounts = self._accounts
        missed = (accounts.ledger.misses != INVALID).tolist()
        waiting = deque(np.flatnonzero(missed).tolist())
        found: dict[int, Outcome] = {}
        started = 0  # Trials that are not charged yet.
        accounts.clock.read()  # The first trial's time counts too.
        try:
            for row in range(len(choices)):
                while waiting and self._may_start(started):
                    ahead = waiting.popleft()
                    trial = self.trial(choices[ahead].tolist(), ahead)
                    self.executor.submit(trial, partial(found.__setitem__, ahead))
                    started += 1
                while missed[row] and row not in found and not accounts.ledger.stopped():
                    self.executor.wait()
                    if row not in found:
                        after_wait()
                outcomes = {row: found.pop(row)} if row in found else {}
                started -= len(outcomes)
                charge(choices, range(row, row + 1), outcomes)
        finally:
            if started:
                self.executor.cancel()

    def _may_start(self, started: int) -> bool:
        book = self._accounts.ledger
        has_room = len(book.totals) > 1 or not started or book.has_room(started)
        return started < self.executor.size and has_room and not book.stopped()

    def end(self) -> None:
        """Drop the trials that are running, and wait for the paused ones to stop."""
        if self._accounts.real_trials:
            self.executor.cancel()
            self._evaluator.release()
