"""Where a study keeps the best model of each of its tasks."""

import logging
import re
from pathlib import Path

from nas_benchmarks.study.arms import Arm
from nas_benchmarks.study.tally import Tally
from nas_gym.search.record import Record, best_record
from nas_gym.search.search import Search

_log = logging.getLogger(__name__)


class BestModels:
    """The model of a study with one task is ROOT/model. With several, each is in ROOT/models."""

    def __init__(self, tally: Tally) -> None:
        self._tally = tally
        self._saved: set[Path] = set()

    def keep(self, arm: Arm, seed: int, search: Search, record: Record) -> None:
        """Save the search's model if a report would name its record as the best so far."""
        latest = self._tally.latest
        latest[arm.label, seed] = record
        if not search.saver.has_model:
            return
        labels = [each.label for each in self._tally.arms if each.task is arm.task]
        keys = [(label, each) for label in labels for each in self._tally.plan.seeds]
        if best_record([latest[key] for key in keys if key in latest]) is record:
            folder = self._folder(arm)
            search.save_model(folder)
            self._saved.add(folder)

    def _folder(self, arm: Arm) -> Path:
        root = arm.folders.made_root()
        first_arms: dict[int, Arm] = {}
        for each in self._tally.arms:
            first_arms.setdefault(id(each.task), each)
        if len(first_arms) == 1:
            return root / "model"
        first = first_arms[id(arm.task)]
        number = list(first_arms).index(id(arm.task)) + 1
        name = re.sub(r"\W+", "-", first.benchmark or first.label).strip("-")[:60]
        return root / "models" / f"{number}-{name}"

    def announce(self) -> None:
        """Name each folder that a model was saved in."""
        for folder in sorted(self._saved):
            _log.warning(f"The best model is in {folder}")
