"""What a study says of its trials as they end, and which of their folders it keeps."""

import logging
import sys
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from nas_benchmarks.reporting.estimates import number
from nas_benchmarks.reporting.fairness import stopped_short
from nas_benchmarks.runs.naming import as_text
from nas_benchmarks.study.arms import Arm
from nas_benchmarks.study.front import LiveFront
from nas_benchmarks.study.tally import Tally
from nas_gym.goals import Status
from nas_gym.outcome import ENDED_AT
from nas_gym.protocol import caveat_of, with_caveat
from nas_gym.search.accounts import Evaluation
from nas_gym.search.record import Record
from nas_gym.search.search import Search
from nas_gym.trial_folders import FOLDER

_log = logging.getLogger(__name__)


class _Followed:
    """What is known of one search so far, kept up trial by trial and never from its history."""

    def __init__(self, arm: Arm, seed: int, search: Search) -> None:
        self.arm = arm
        self.seed = seed
        self.search = search
        self.tried: set[tuple[int, ...]] = set()  # Architectures.
        self.failed: set[tuple[int, ...]] = set()
        self._goal = arm.blank_record.goal
        self._front = LiveFront(self._goal)
        self._finished: set[Path] = set()  # The folders, not yet deleted, of ended trainings.
        for choices, outcome in arm.past:
            self._front.add(choices, outcome)

    def add(self, trial: Evaluation) -> None:
        fidelity = self._goal.fidelity
        outcome = trial.outcome
        active = self.arm.blank_record.about.active(trial.choices)
        architecture = tuple(fidelity.architectures(active).tolist())
        self.tried.add(architecture)
        if outcome.fault:
            self.failed.add(architecture)
        else:
            self.failed.discard(architecture)
        self._front.add(trial.choices, outcome)
        has_ended = trial.level(fidelity) == fidelity.full or ENDED_AT in outcome.details
        if has_ended and FOLDER in outcome.details:
            self._finished.add(Path(outcome.details[FOLDER]))

    def remove_losers(self) -> None:
        """Delete the folders of the trainings that have ended, and that can no longer win."""
        (account,) = self.search.accounts.each
        losers = self._finished - _folders(outcome.details for outcome in self._front.outcomes)
        losers -= {account.winners_folder(self._goal.fidelity)}
        _remove(losers, self.arm, self.seed)
        self._finished -= losers

    def standing(self) -> str:
        """Return the best of each objective, or else the winner's score and limited metrics."""
        goal = self._goal
        if members := self._front.outcomes:
            each = zip(goal.objectives, self._front.best(), strict=True)
            best = [f"best {name} {value:.4g}" for name, value in each]
            return ", ".join([f"front of {len(members)}", *best])
        (account,) = self.search.accounts.each
        if not account.winner:
            return "none within the limit" if goal.limits else ""
        outcome = account.winner.outcome
        parts = [f"best {outcome.score:.4g}"]
        for name, value in zip(goal.names, outcome.measures(goal.names), strict=True):
            parts.append(f"its {name} {number(value)}")
        return ", ".join(parts)


class Watcher:
    """Follows the searches of one study on a trained task."""

    def __init__(self, tally: Tally) -> None:
        self._run = tally.run
        self._bar = tally.bar
        self._compute = tally.plan.compute
        self._alone = tally.total == 1
        self.under_way: dict[tuple[str, int], tuple[Arm, Search]] = {}
        self._followed: dict[tuple[str, int], _Followed] = {}
        self._tried_before = 0  # Architectures, by the searches that have finished.
        self._failed_before = 0
        self._said_epoch = False

    def watch(self, arm: Arm, seed: int, search: Search) -> None:
        """Follow a search from its start."""
        self.under_way[arm.label, seed] = (arm, search)
        followed = _Followed(arm, seed, search)
        self._followed[arm.label, seed] = followed
        search.on_trial = partial(self._note, followed)

    def _note(self, followed: _Followed, trial: Evaluation, new: bool) -> None:
        followed.add(trial)
        if not self._bar.disable:
            self._bar.set_postfix_str(self._progress(followed), refresh=False)
        if not new:
            return
        if self._compute.verbose:
            self._bar.write(self._line(followed, trial), sys.stderr)
        elif trial.outcome.fault:
            self._bar.clear()
            _log.warning(self._line(followed, trial))
        if self._compute.keep_folders == "winners":
            followed.remove_losers()

    def _line(self, followed: _Followed, trial: Evaluation) -> str:
        blank = followed.arm.blank_record
        outcome = trial.outcome
        whose = "" if self._alone else f" of {followed.arm.label}, seed {followed.seed},"
        reached = blank.values_of(outcome.reached(trial.choices, blank.about.fidelity))
        values = {name: value for name, value in reached.items() if value is not None}
        start = f"Trial {trial.queries}{whose} with {as_text(values)}"
        if outcome.fault:
            return f"{start} failed: {outcome.fault}"
        names = blank.goal.names
        parts = [with_caveat(f"scored {outcome.score:.6g}", blank.protocol)]
        for name, value in zip(names, outcome.measures(names), strict=True):
            parts.append(f"{name} {number(value)}")
        return f"{start} {', '.join(parts)}"

    def _progress(self, latest: _Followed) -> str:
        has_epochs = bool(latest.arm.blank_record.about.fidelity)
        tried = self._tried_before + sum(len(each.tried) for each in self._followed.values())
        failed = self._failed_before + sum(len(each.failed) for each in self._followed.values())
        parts = []
        if self._alone and has_epochs:
            parts.append(f"{latest.search.queries} trials")
        parts.append(f"{tried} architectures" if has_epochs else f"{tried} trials")
        if failed:
            parts.append(f"{failed} failed")
        if self._alone and (standing := latest.standing()):
            # The caveat comes first, since a narrow terminal cuts off the end of the line.
            caveat = caveat_of(latest.arm.blank_record.protocol)
            parts.append(f"{caveat}: {standing}" if caveat else standing)
        return ", ".join(parts)

    def finish(self, arm: Arm, seed: int, record: Record) -> None:
        """Take leave of a search whose record is stored."""
        del self.under_way[arm.label, seed]
        followed = self._followed.pop((arm.label, seed))
        self._tried_before += len(followed.tried)
        self._failed_before += len(followed.failed)
        if self._compute.keep_folders == "winners":
            winners = record.history["proposals"][record.winners()].tolist()
            spared = _folders(record.trials.get(proposal, {}) for proposal in winners)
            spared |= self._yet_to_count(arm, seed)
            _remove(set(arm.folders.existing(arm.label, seed)) - spared, arm, seed)
        if not self._said_epoch and (note := _short_winner(record) or _better_epoch(record)):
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


def _folders(notes: Iterable[Mapping[str, Any]]) -> set[Path]:
    return {Path(each[FOLDER]) for each in notes if FOLDER in each}


def _remove(folders: Iterable[Path], arm: Arm, seed: int) -> None:
    """Spare whatever is not this search's own."""
    for folder in folders:
        if folder.parent == arm.folders.of_search(arm.label, seed):
            arm.folders.remove(folder)


def _short_winner(record: Record) -> str | None:
    if not stopped_short(record):
        return None
    return f"The winner was not trained in full: its score is that of epoch {record.fidelity}."


def _better_epoch(record: Record) -> str | None:
    scored = record.history["proposals"][record.history["status"] == Status.SCORED].tolist()
    curves = (record.trials.get(proposal, {}).get("curve", ()) for proposal in scored)
    points = [(record.sign * y, epoch) for curve in curves for epoch, y in enumerate(curve, 1)]
    if not points or record.score is None or max(points)[0] <= record.sign * record.score:
        return None
    gain, epoch = max(points)
    return (
        f"A trial scored {record.sign * gain:.6g} at epoch {epoch}, which beats the winner's "
        f"{record.score:.6g} at epoch {record.fidelity}. To judge each trial by its best epoch, "
        "report its best score so far."
    )
