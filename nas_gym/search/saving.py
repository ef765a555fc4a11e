"""Saving what a search leaves: its record file, and its winner's model."""

import logging
from collections.abc import Sequence
from pathlib import Path

from nas_gym.episodes.evaluator import TaskEvaluator
from nas_gym.errors import ArgumentError
from nas_gym.files import new_folder
from nas_gym.search import ledger
from nas_gym.search.accounts import Accounts, Evaluation
from nas_gym.search.history import History
from nas_gym.search.record_files import save_records
from nas_gym.task import TrainedTask

_log = logging.getLogger(__name__)


class Saver:
    """Each record and each model is saved once."""

    def __init__(self, evaluator: TaskEvaluator, accounts: Accounts, history: History) -> None:
        self._evaluator = evaluator
        self._accounts = accounts
        self._history = history
        self._saved_winner: Evaluation | None = None
        self.saved: set[int] = set()  # The searches whose records have been written.
        self.folder: Path | None = None  # Without one, no record is written.
        self.keeps_model = True  # A study keeps only the best model of all its searches.

    def save(self, searches: Sequence[int]) -> None:
        """Write the records of those searches, and keep the model, if they are new."""
        if self.folder:
            unsaved = [search for search in searches if search not in self.saved]
            if self._accounts.ledger.totals[unsaved, ledger.PROPOSALS].any():
                records = self._history.records()
                save_records([records[search] for search in unsaved], self.folder)
                self.saved.update(unsaved)
        is_new = self._accounts.each[0].winner is not self._saved_winner
        if searches and self.keeps_model and is_new and self.has_model:
            folder = new_folder(self._evaluator.folders.made_root(), "model")
            self.save_model(folder)
            _log.warning(f"The best model is in {folder}")

    @property
    def has_model(self) -> bool:
        """Whether `save_model` has something to save."""
        winner = self._accounts.each[0].winner
        if len(self._accounts.each) > 1 or winner is None or not winner.outcome.model:
            return False
        task = self._evaluator.task
        return isinstance(task, TrainedTask) and type(task).save_model is not TrainedTask.save_model

    def save_model(self, folder: Path) -> None:
        task = self._evaluator.task
        winner = self._accounts.each[0].winner
        if not self.has_model or not winner or not isinstance(task, TrainedTask):
            raise ArgumentError(
                "there is no model to save: this search has trained none, or is many"
            )
        task.save_model(winner.choices, winner.outcome, folder)
        self._saved_winner = winner
