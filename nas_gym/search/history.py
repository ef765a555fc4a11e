"""From the accounts of searches to their records."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nas_gym.episodes.evaluator import TaskEvaluator
from nas_gym.goals import Floats, Status
from nas_gym.kernels.jit import Array
from nas_gym.outcome import Outcome
from nas_gym.search import ledger
from nas_gym.search.accounts import Account, Accounts, Evaluation
from nas_gym.search.record import Record
from nas_gym.task import LookupTask, TrainedTask
from nas_gym.task_info import TaskInfo, task_info
from nas_gym.trial_folders import FOLDER

Tested = Callable[[list[int], Outcome], Outcome]  # Adds the test score to a winner's outcome.


def records_of(
    accounts: Accounts,
    about: TaskInfo,
    agent: str,
    protocol: dict[str, Any],
    tested: Tested = lambda _, outcome: outcome,
) -> list[Record]:
    """Return a record of each search, finished or not. This needs no task."""
    book = accounts.ledger
    owners = book.log[: book.counts[ledger.LOGGED], ledger.SEARCH].astype(int)
    ends = np.cumsum(np.bincount(owners, minlength=len(book.totals)))[:-1]
    entries = np.split(np.argsort(owners, kind="stable"), ends)
    records = []
    for search, (total, rows) in enumerate(zip(book.totals, entries, strict=True)):
        record = Record(
            agent=agent,
            settings={},
            seed=accounts.seeds[search] if accounts.seeds else None,
            protocol=protocol,
            optimum=about.optimum,
            stop=ledger.STOP_REASONS[int(total[ledger.STOP])],
            proposals=int(total[ledger.PROPOSALS]),
            queries=int(total[ledger.QUERIES]),
            cost=float(total[ledger.SPENT]),
            seconds=float(total[ledger.SECONDS]),
            history=_columns(book.log[rows], book.log_choices[rows], about.floor),
            about=about,
        )
        if accounts.real_trials:
            _add_trials(record, accounts.each[search], tested)
        records.append(record)
    return records


def _columns(log: Floats, choices: Array, floor: float | None) -> dict[str, Array]:
    status = log[:, ledger.STATUS]
    if_failed = math.nan if floor is None else floor
    return {
        "proposals": log[:, ledger.PROPOSALS].astype(np.int64),
        "queries": log[:, ledger.QUERIES].astype(np.int64),
        "cost": log[:, ledger.SPENT].copy(),
        "seconds": log[:, ledger.SECONDS].copy(),
        "valid": status < Status.FAILED,
        "score": np.where(status == Status.FAILED, if_failed, log[:, ledger.SCORE]),
        "test": np.full(len(log), math.nan),
        "choices": choices,
        "status": status.astype(np.int8),
    }


def _add_trials(record: Record, account: Account, tested: Tested) -> None:
    """Fill in the test scores, metrics and notes of the real trials."""
    trials = dict(account.by_proposal)
    if winner := account.winner:
        trials[winner.proposals] = tested(winner.choices, winner.outcome)
    outcomes = [trials.get(number, Outcome()) for number in record.history["proposals"].tolist()]
    record.history["test"][:] = [outcome.test for outcome in outcomes]
    for name in dict.fromkeys(name for outcome in outcomes for name in outcome.metrics):
        values = [outcome.metrics.get(name, math.nan) for outcome in outcomes]
        record.metrics[name] = np.array(values, float)
    record.trials.update({number: outcome.notes() for number, outcome in trials.items()})
    if winner:
        notes = record.trials[winner.proposals]
        if folder := account.winners_folder(record.about.fidelity):
            notes[FOLDER] = str(folder)
        else:
            notes.pop(FOLDER, None)


class History:
    """Adds what only the task knows, such as test scores, to the results of a live search."""

    def __init__(
        self, evaluator: TaskEvaluator, accounts: Accounts, protocol: dict[str, Any]
    ) -> None:
        self._task = evaluator.task
        self._goal = evaluator.goal
        self._accounts = accounts
        self._protocol = protocol
        self.agent = "agent"

    def records(self) -> list[Record]:
        task = self._task
        about = task_info(task, self._goal)
        rules = self._accounts.rules
        protocol = self._protocol.copy()
        protocol.update(cache=rules.cache, patience=rules.patience, budget=rules.budget)
        if isinstance(task, TrainedTask):
            return records_of(self._accounts, about, self.agent, protocol, task.tested)
        assert isinstance(task, LookupTask)
        records = records_of(self._accounts, about, self.agent, protocol)
        for record in records:
            self._add_lookups(record, task)
        return records

    def _add_lookups(self, record: Record, task: LookupTask) -> None:
        """Fill in the test scores, the metrics and what regret comes from."""
        goal = self._goal
        valid = record.history["valid"]
        choices = record.history["choices"][valid].astype(np.int64)

        def spread(names: Sequence[str], columns: Floats) -> dict[str, Floats]:
            whole = np.full((len(names), len(valid)), math.nan)
            whole[:, valid] = columns.T
            return dict(zip(names, whole, strict=True))

        names = task.measurable(goal.names)
        if not len(choices):
            record.metrics.update(spread(names, np.zeros((0, len(names)))))
            return
        if (tests := task.test(choices)) is not None:
            record.history["test"][valid] = tests
        record.metrics.update(spread(names, task.named_metrics(choices, names)))
        if task.noisy or goal.fidelity:
            in_full = goal.fidelity.in_full(goal.fidelity.architectures(choices))
            columns = [task.mean_scores(in_full), task.named_metrics(in_full, goal.names)]
            record.expected.update(spread(("score", *goal.names), np.column_stack(columns)))

    def completed(self, evaluation: Evaluation) -> Evaluation:
        """Add what a table holds besides the score, for a run folder to store."""
        task = self._task
        if not isinstance(task, LookupTask) or math.isnan(evaluation.outcome.score):
            return evaluation
        choices = np.array([evaluation.choices])
        names = task.measurable(self._goal.names)
        metrics = dict(zip(names, task.named_metrics(choices, names)[0].tolist(), strict=True))
        tests = task.test(choices)
        test = math.nan if tests is None else tests.item()
        return evaluation._replace(outcome=replace(evaluation.outcome, test=test, metrics=metrics))
