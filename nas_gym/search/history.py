"""From the ledger's log, and the trials behind it, to records."""

import math
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from nas_gym.episodes.evaluator import TaskEvaluator
from nas_gym.fidelity import FidelitySpace
from nas_gym.goals import Floats
from nas_gym.kernels.jit import Array
from nas_gym.outcome import Outcome, Trial
from nas_gym.search import ledger
from nas_gym.search.ledger import Ledger
from nas_gym.search.record import Evaluation, Record, history_columns, metric_columns
from nas_gym.task import LookupTask, TrainedTask
from nas_gym.task_info import task_info
from nas_gym.trial_folders import FOLDER, copy_once


class Trials:
    """What the log cannot hold of one search: the outcomes of its real trials."""

    def __init__(self) -> None:
        self.by_proposal: dict[int, Outcome] = {}
        self.by_key: dict[int, Outcome] = {}
        self.winner: Evaluation | None = None  # Only this one keeps its model.

    def add(self, key: int, evaluation: Evaluation, winner: bool) -> Evaluation:
        """Keep a trial, and return it with its model only if it is now the winner."""
        light = replace(evaluation.outcome, model=None)
        self.by_proposal[evaluation.proposals] = light
        self.by_key[key] = light
        outdone = winner or _place_of_copy(evaluation) == _place_of_copy(self.winner)
        if outdone and (copy := self.winners_copy()):
            shutil.rmtree(copy)
        if not winner:
            return evaluation._replace(outcome=light)
        self.winner = evaluation
        return evaluation

    def protect_winner(self, trial: Trial) -> None:
        """Copy the winner's files before it trains on. If it then fails, or is cut short, it still
        wins with its present score, but its folder has the weights of a later epoch."""
        winner = self.winner
        if winner and (copy := _place_of_copy(winner)):
            same = winner.outcome.details[FOLDER] == trial.folder
            if same and trial.choices[-1] > winner.choices[-1]:
                copy_once(Path(trial.folder), copy)

    def winners_copy(self) -> Path | None:
        """Return the copy of the winner's files, if one was made."""
        copy = _place_of_copy(self.winner)
        return copy if copy and copy.exists() else None


def _place_of_copy(evaluation: Evaluation | None) -> Path | None:
    """It is beside the trial's folder, and named after the epoch of the result."""
    if not evaluation or evaluation.outcome.fault or FOLDER not in evaluation.outcome.details:
        return None
    epoch = evaluation.outcome.reached(evaluation.choices)[-1] + 1
    return Path(f"{evaluation.outcome.details[FOLDER]}-epoch-{epoch}")


class History:
    """Reads the log of a batch of searches."""

    def __init__(self, evaluator: TaskEvaluator, searches: int) -> None:
        self._evaluator = evaluator
        self.trials = [Trials() for _ in range(searches)]

    def note(
        self,
        book: Ledger,
        first: int,
        asked: Array,
        outcomes: Mapping[int, Outcome],
        costs: Sequence[float],
    ) -> list[Evaluation]:
        """Take in the log's entries from `first` on, and return those that are new results.

        Each has its row of `asked`, which a replay asks for again. The log has what was reached.
        """
        news = []
        for entry in range(first, book.counts[ledger.LOGGED]):
            line = book.log[entry].tolist()
            row = int(line[ledger.ROW])
            evaluation = Evaluation(
                proposals=int(line[ledger.PROPOSALS]),
                queries=int(line[ledger.QUERIES]),
                seconds=line[ledger.SECONDS],
                choices=asked[row].tolist(),
                outcome=outcomes.get(row) or Outcome(line[ledger.SCORE], costs[row]),
            )
            if row in outcomes and not self._evaluator.lookup:
                trials = self.trials[int(line[ledger.SEARCH])]
                key = int(self._evaluator.out.keys[row])
                evaluation = trials.add(key, evaluation, bool(line[ledger.WINNER]))
            if line[ledger.NEW]:
                news.append(evaluation)
        return news

    def completed(self, evaluation: Evaluation) -> Evaluation:
        """Add what a table holds besides the score, for a run folder to store."""
        task = self._evaluator.lookup
        if not task or math.isnan(evaluation.outcome.score):
            return evaluation
        choices = np.array([evaluation.choices])
        names = task.measurable(self._evaluator.goal.names)
        metrics = dict(zip(names, task.named_metrics(choices, names)[0].tolist(), strict=True))
        tests = task.test(choices)
        test = math.nan if tests is None else tests.item()
        return evaluation._replace(outcome=replace(evaluation.outcome, test=test, metrics=metrics))

    def records(
        self, book: Ledger, agent: str, seeds: list[int], protocol: dict[str, Any]
    ) -> list[Record]:
        """Return a record of each search."""
        task = self._evaluator.task
        info = task_info(task, self._evaluator.goal)
        owners = book.log[: book.counts[ledger.LOGGED], ledger.SEARCH].astype(int)
        ends = np.cumsum(np.bincount(owners, minlength=len(book.totals)))[:-1]
        entries = np.split(np.argsort(owners, kind="stable"), ends)
        records = []
        for search, (total, rows) in enumerate(zip(book.totals, entries, strict=True)):
            log = book.log[rows]
            history = history_columns(
                totals=log[:, : ledger.SECONDS + 1],
                status=log[:, ledger.STATUS],
                score=log[:, ledger.SCORE],
                choices=book.log_choices[rows],
                floor=info.floor,
            )
            if isinstance(task, LookupTask):
                more = self._looked_up(task, history)
            else:
                more = self._trained(self.trials[search], history)
            record = Record(
                agent=agent,
                settings={},
                seed=seeds[search] if seeds else None,
                protocol=protocol,
                optimum=info.optimum,
                stop=ledger.STOP_REASONS[int(total[ledger.STOP])],
                proposals=int(total[ledger.PROPOSALS]),
                queries=int(total[ledger.QUERIES]),
                cost=float(total[ledger.SPENT]),
                seconds=float(total[ledger.SECONDS]),
                history=history,
                about=info,
                **more,
            )
            records.append(record)
        return records

    # These two fill in the history's test scores, and return the record's further fields.

    def _looked_up(self, task: LookupTask, history: dict[str, Array]) -> dict[str, Any]:
        valid = history["valid"]
        choices = history["choices"][valid].astype(np.int64)

        def spread(names: Sequence[str], columns: Floats) -> dict[str, Floats]:
            whole = np.full((len(names), len(valid)), math.nan)
            whole[:, valid] = columns.T
            return dict(zip(names, whole, strict=True))

        measured = task.measurable(self._evaluator.goal.names)
        if not len(choices):
            return {"metrics": spread(measured, np.zeros((0, len(measured))))}
        if (tests := task.test(choices)) is not None:
            history["test"][valid] = tests
        more = {"metrics": spread(measured, task.named_metrics(choices, measured))}
        if task.noisy or self._evaluator.goal.fidelity:
            names = ("score", *self._evaluator.goal.names)
            more["expected"] = spread(names, self._expected(task, choices))
        return more

    def _expected(self, task: LookupTask, choices: Array) -> Floats:
        """Return the mean score and the goal's metrics of each architecture at full fidelity."""
        if isinstance(task.space, FidelitySpace):
            choices = task.space.fidelity.in_full(choices[:, :-1])
        metrics = task.named_metrics(choices, self._evaluator.goal.names)
        return np.column_stack([task.mean_scores(choices), metrics])

    def _trained(self, trials: Trials, history: dict[str, Array]) -> dict[str, Any]:
        task = self._evaluator.task
        assert isinstance(task, TrainedTask)
        by_proposal = dict(trials.by_proposal)
        if winner := trials.winner:
            by_proposal[winner.proposals] = task.tested(winner.choices, winner.outcome)
        outcomes = [by_proposal.get(number, Outcome()) for number in history["proposals"].tolist()]
        history["test"][:] = [outcome.test for outcome in outcomes]
        notes = {number: outcome.notes() for number, outcome in by_proposal.items()}
        if winner and (copy := trials.winners_copy()):
            notes[winner.proposals][FOLDER] = str(copy)
        return {"metrics": metric_columns(outcomes), "trials": notes}
