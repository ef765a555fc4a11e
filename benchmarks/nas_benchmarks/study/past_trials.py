"""The results that earlier runs hold: which still have their files, and which are repeats."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from nas_benchmarks.runs.evaluations import evaluations_in
from nas_gym.averaging import PAST_REPEATS, mean_of
from nas_gym.outcome import ENDED_AT, SEED, Outcome
from nas_gym.search.accounts import Evaluation
from nas_gym.search.record import Record
from nas_gym.trial_folders import FOLDER

FOLDER_GONE = "folder_gone"  # In the details of a past trial that had files, and has them no more.


def trials_in(record: Record) -> list[Evaluation]:
    """Return a record's results. Each keeps its folder only if that still has its own files."""
    found = evaluations_in(record)
    if record.trials:  # The others were answered from the cache.
        found = [each for each in found if each.proposals in record.trials]
    fidelity = record.about.fidelity
    furthest: dict[str | None, int] = {}  # By folder. A longer training overwrites the files.
    for each in found:
        folder = each.outcome.details.get(FOLDER)
        furthest[folder] = max(furthest.get(folder, 0), each.level(fidelity))
    for index, each in enumerate(found):
        details = dict(each.outcome.details)
        folder = details.pop(FOLDER, None)
        if folder and (furthest[folder] > each.level(fidelity) or not Path(folder).exists()):
            outcome = replace(each.outcome, details=details | {FOLDER_GONE: True})
            found[index] = each._replace(outcome=outcome)
    return found


def has_lost_its_files(outcome: Outcome) -> bool:
    return FOLDER_GONE in outcome.details


def averaged(outcomes: Sequence[Outcome], sign: int) -> Outcome:
    """Return one architecture's results as one, with the notes of the best that has its files.

    A trial counts once, though a run that built on its own has a copy of it, or of its mean.
    """
    longest = max(each.details.get(ENDED_AT, math.inf) for each in outcomes)
    outcomes = [each for each in outcomes if each.details.get(ENDED_AT, math.inf) == longest]
    outcomes.sort(key=lambda each: (has_lost_its_files(each), -sign * _repeats_in(each)[0].score))
    distinct: dict[tuple[int | None, float], Outcome] = {}
    for outcome in outcomes:
        for repeat in _repeats_in(outcome):
            distinct.setdefault((repeat.details[SEED], repeat.score), repeat)
    repeats = list(distinct.values())
    if len(repeats) == len(_repeats_in(outcomes[0])):
        return outcomes[0]
    mean = mean_of(repeats)
    details = outcomes[0].details | {PAST_REPEATS: list(map(_as_note, repeats))}
    return replace(mean, cost=mean.cost / len(repeats), details=details)


def _repeats_in(outcome: Outcome) -> list[Outcome]:
    """Return the numbers and the seed of each trial behind a result."""
    return [
        Outcome(
            score=note["score"],
            cost=note["cost"],
            test=note.get("test", math.nan),
            details={SEED: note[SEED]},
            metrics=note["metrics"],
        )
        for note in outcome.details.get(PAST_REPEATS) or [_as_note(outcome)]
    ]


def _as_note(outcome: Outcome) -> dict[str, Any]:
    """JSON has no NaN, so what is missing is left out."""
    note = {SEED: outcome.details.get(SEED), "score": outcome.score, "cost": outcome.cost}
    if math.isfinite(outcome.test):
        note["test"] = outcome.test
    metrics = {name: value for name, value in outcome.metrics.items() if math.isfinite(value)}
    return note | {"metrics": metrics}
