"""From the ledger's log, and the trials behind it, to records."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nas_gym._core.evaluator import TaskEvaluator
from nas_gym.outcome import Outcome
from nas_gym.search import ledger
from nas_gym.search.ledger import Ledger
from nas_gym.search.record import Evaluation, Record, metric_columns
from nas_gym.search.task_info import task_info
from nas_gym.space import INVALID
from nas_gym.task import TrainedTask


class History:
    """What the log cannot hold, for each search: the outcomes of real trials."""

    def __init__(self, task: TaskEvaluator, searches: int) -> None:
        self._task = task
        self._by_proposal: list[dict[int, Outcome]] = [{} for _ in range(searches)]
        self._by_key: list[dict[int, Outcome]] = [{} for _ in range(searches)]
        self._best: dict[int, Evaluation] = {}  # Only this one keeps its model.

    def note(
        self, book: Ledger, first: int, outcomes: Mapping[int, Outcome], costs: Sequence[float]
    ) -> list[Evaluation]:
        """Take in the log's entries from `first` on. Returns those that are new evaluations."""
        news, sign = [], -1 if self._task.task.minimise else 1
        for entry in range(first, book.status[ledger.LOGGED]):
            line = book.log[entry].tolist()
            search, row = int(line[ledger.SEARCH]), int(line[ledger.ROW])
            proposals, queries, spent, seconds = line[: ledger.SECONDS + 1]
            outcome = outcomes.get(row) or Outcome(line[ledger.SCORE], costs[row])
            choices = book.log_choices[entry].tolist()
            found = Evaluation(int(proposals), int(queries), spent, seconds, choices, outcome)
            if row in outcomes and not self._task.lookup:
                light, best = replace(outcome, model=None), self._best.get(search)
                self._by_proposal[search][found.proposals] = light
                self._by_key[search][int(self._task.out.keys[row])] = light
                if sign * outcome.score > (sign * best.outcome.score if best else -math.inf):
                    self._best[search] = found
                else:
                    found = found._replace(outcome=light)
            if line[ledger.NEW]:
                news.append(found)
        return news

    def trials_of(self, fresh: Mapping[int, Outcome]) -> Mapping[int, Outcome]:
        """The trial behind each valid row of the batch, even if the cache answered."""
        keys, count = self._task.out.keys.tolist(), len(self._by_key)
        rows = () if self._task.lookup else (r for r, key in enumerate(keys) if key != INVALID)
        return {r: fresh.get(r) or self._by_key[r % count].get(keys[r], Outcome()) for r in rows}

    def completed(self, evaluation: Evaluation) -> Evaluation:
        """With what a table holds besides the score, for a run folder to store."""
        if not (task := self._task.lookup) or math.isnan(evaluation.outcome.score):
            return evaluation
        choices = np.array([evaluation.choices])
        metrics = dict(zip(task.metric_names, task.metrics(choices)[0].tolist(), strict=True))
        test = math.nan if (tests := task.test(choices)) is None else tests.item()
        return evaluation._replace(outcome=replace(evaluation.outcome, test=test, metrics=metrics))

    def model(self) -> Evaluation | None:
        """The first search's best evaluation, if it has a model."""
        return best if (best := self._best.get(0)) and best.outcome.model else None

    def forget(self, book: Ledger, searches: list[int]) -> None:
        for search in searches:
            self._by_proposal[search], self._by_key[search] = {}, {}
            self._best.pop(search, None)
        owners = book.log[: book.status[ledger.LOGGED], ledger.SEARCH]
        kept = np.flatnonzero(~np.isin(owners, searches))
        book.log[: len(kept)], book.log_choices[: len(kept)] = (
            book.log[kept],
            book.log_choices[kept],
        )
        book.status[ledger.LOGGED] = len(kept)

    def records(
        self, book: Ledger, agent: str, seeds: list[int], protocol: dict[str, Any]
    ) -> list[Record]:
        task = self._task.task
        about, optimum = task_info(task, self._task.goal)
        owner = book.log[: book.status[ledger.LOGGED], ledger.SEARCH].astype(int)
        ends = np.cumsum(np.bincount(owner, minlength=len(book.totals)))[:-1]
        entries = np.split(np.argsort(owner, kind="stable"), ends)
        records = []
        for search, (total, rows) in enumerate(zip(book.totals, entries, strict=True)):
            log, choices = book.log[rows], book.log_choices[rows]
            history = {
                "proposals": log[:, ledger.PROPOSALS].astype(np.int64),
                "queries": log[:, ledger.QUERIES].astype(np.int64),
                "cost": log[:, ledger.SPENT].copy(),
                "seconds": log[:, ledger.SECONDS].copy(),
                "valid": log[:, ledger.VALID] > 0,
                "score": np.nan_to_num(log[:, ledger.SCORE], nan=task.floor),
                "test": np.full(len(rows), math.nan),
                "choices": choices,
            }
            metrics, trials = self._look_up(history) or self._of_trials(search, history)
            record = Record(
                agent=agent,
                settings={},
                seed=seeds[search] if seeds else None,
                protocol=protocol,
                optimum=optimum,
                stop=ledger.STOP_REASONS[int(total[ledger.STOP])],
                proposals=int(total[ledger.PROPOSALS]),
                queries=int(total[ledger.QUERIES]),
                cost=float(total[ledger.SPENT]),
                seconds=float(total[ledger.SECONDS]),
                history=history,
                trials=trials,
                metrics=metrics,
                about=about,
            )
            records.append(record)
        return records

    # These two fill in the history's test scores, and return the metrics and the trials' notes.

    def _look_up(self, history: dict[str, Any]) -> tuple[Any, Any] | None:
        if not (task := self._task.lookup):
            return None
        valid = history["valid"]
        columns = np.full((len(task.metric_names), len(valid)), math.nan)
        if valid.any():
            choices = history["choices"][valid].astype(np.int64)
            history["test"][valid] = math.nan if (tests := task.test(choices)) is None else tests
            columns[:, valid] = task.metrics(choices).T
        return dict(zip(task.metric_names, columns, strict=True)), {}

    def _of_trials(self, search: int, history: dict[str, Any]) -> tuple[Any, Any]:
        task, trials = self._task.task, dict(self._by_proposal[search])
        if isinstance(task, TrainedTask) and (best := self._best.get(search)):
            trials[best.proposals] = task.tested(best.choices, best.outcome)
        outcomes = [trials.get(number) for number in history["proposals"].tolist()]
        history["test"][:] = [outcome.test if outcome else math.nan for outcome in outcomes]
        return metric_columns(outcomes), {number: o.notes() for number, o in trials.items()}
