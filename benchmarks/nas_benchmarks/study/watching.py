"""What a study says of its trials as they end, and which of their folders it keeps."""

import logging
import sys
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import numpy as np

from nas_benchmarks.runs.naming import as_text
from nas_benchmarks.study.arms import Arm
from nas_benchmarks.study.tally import Tally
from nas_gym.goals import Integers, Status
from nas_gym.outcome import ENDED_AT
from nas_gym.protocol import with_caveat
from nas_gym.search.accounts import Evaluation
from nas_gym.search.record import Record
from nas_gym.search.search import Search
from nas_gym.trial_folders import FOLDER

_log = logging.getLogger(__name__)


class Watcher:
    """Follows the searches of one study on a trained task."""

    def __init__(self, tally: Tally) -> None:
        self._run = tally.run
        self._bar = tally.bar
        self._compute = tally.plan.compute
        self._alone = tally.total == 1
        self.under_way: dict[tuple[str, int], tuple[Arm, Search]] = {}
        # For each search, whether each of its architectures has failed.
        self._failed: dict[tuple[str, int], dict[tuple[int, ...], bool]] = {}
        self._said_epoch = False

    def watch(self, arm: Arm, seed: int, search: Search) -> None:
        """Follow a search from its start."""
        self.under_way[arm.label, seed] = (arm, search)
        self._failed[arm.label, seed] = {}
        search.on_trial = partial(self._note, arm, seed, search)

    def _note(self, arm: Arm, seed: int, search: Search, trial: Evaluation, new: bool) -> None:
        about = arm.blank_record.about
        fidelity = about.fidelity
        outcome = trial.outcome
        architecture = fidelity.architectures(about.active(trial.choices)).tolist()
        self._failed[arm.label, seed][tuple(architecture)] = bool(outcome.fault)
        if not self._bar.disable:
            self._bar.set_postfix_str(self._counts(arm, search), refresh=False)
        if not new:
            return
        whose = "" if self._alone else f" of {arm.label}, seed {seed},"
        reached = about.values_of(outcome.reached(trial.choices, fidelity))
        values = {name: value for name, value in reached.items() if value is not None}
        scored = with_caveat(f"scored {outcome.score:.6g}", arm.blank_record.protocol)
        ended = f"failed: {outcome.fault}" if outcome.fault else scored
        line = f"Trial {trial.queries}{whose} with {as_text(values)} {ended}"
        if self._compute.verbose:
            self._bar.write(line, sys.stderr)
        elif outcome.fault:
            self._bar.clear()
            _log.warning(line)
        is_over = fidelity.level(trial.choices) == fidelity.full
        if self._compute.keep_folders == "winners" and is_over:
            record = search.record()
            _remove(_folders(record, _trained_to_the_end(record)), record, arm)

    def _counts(self, arm: Arm, search: Search) -> str:
        has_epochs = bool(arm.blank_record.about.fidelity)
        failed = [each for by_search in self._failed.values() for each in by_search.values()]
        parts = []
        if self._alone and has_epochs:
            parts.append(f"{search.queries} trials")
        parts.append(f"{len(failed)} architectures" if has_epochs else f"{len(failed)} trials")
        if any(failed):
            parts.append(f"{sum(failed)} failed")
        if self._alone and search.best is not None:
            parts.append(with_caveat(f"best {search.best:.4g}", arm.blank_record.protocol))
        return ", ".join(parts)

    def finish(self, arm: Arm, seed: int, record: Record) -> None:
        """Take leave of a search whose record is stored."""
        del self.under_way[arm.label, seed]
        if self._compute.keep_folders == "winners":
            folders = set(arm.folders.existing(arm.label, seed))
            _remove(folders - self._yet_to_count(arm, seed), record, arm)
        if not self._said_epoch and (note := _better_epoch(record)):
            self._said_epoch = True
            self._bar.clear()
            _log.warning(note)

    def _yet_to_count(self, arm: Arm, seed: int) -> set[Path]:
        """Return the folders of results that came after the budget, and may win under a larger."""
        if not self._run:
            return set()
        fidelity = arm.blank_record.about.fidelity
        paid: dict[str | None, int] = {}  # By folder, the highest level that was charged.
        for _, each in self._run.evaluations(arm.label, str(seed), models=False):
            folder = each.outcome.details.get(FOLDER)
            paid[folder] = max(paid.get(folder, 0), int(fidelity.level(each.choices)))
        spared = set()
        for choices, outcome in self._run.outcomes(arm.label, str(seed), models=False).items():
            folder = outcome.details.get(FOLDER)
            if folder and not outcome.fault and fidelity.level(choices) > paid.get(folder, -1):
                spared.add(Path(folder))
        return spared


def _trained_to_the_end(record: Record) -> Integers:
    fidelity = record.about.fidelity
    in_full = fidelity.level(record.history["choices"]) == fidelity.full
    ended = [number for number, notes in record.trials.items() if ENDED_AT in notes]
    return np.flatnonzero(in_full | np.isin(record.history["proposals"], ended))


def _folders(record: Record, indices: Iterable[int]) -> set[Path]:
    notes = (record.trials.get(int(record.history["proposals"][index]), {}) for index in indices)
    return {Path(each[FOLDER]) for each in notes if FOLDER in each}


def _remove(folders: Iterable[Path], record: Record, arm: Arm) -> None:
    """Spare the winner's, those of the front, and whatever is not this search's own."""
    for folder in set(folders) - _folders(record, record.winners()):
        if folder.parent == arm.folders.of_search(arm.label, record.seed or 0):
            arm.folders.remove(folder)


def _better_epoch(record: Record) -> str | None:
    scored = record.history["proposals"][record.history["status"] == Status.SCORED].tolist()
    curves = (record.trials.get(number, {}).get("curve", ()) for number in scored)
    points = [(record.sign * y, epoch) for curve in curves for epoch, y in enumerate(curve, 1)]
    if not points or record.score is None or max(points)[0] <= record.sign * record.score:
        return None
    gain, epoch = max(points)
    return (
        f"A trial scored {record.sign * gain:.6g} at epoch {epoch}, which beats the winner's "
        f"{record.score:.6g} at epoch {record.fidelity}. To judge each trial by its best epoch, "
        "report its best score so far."
    )
