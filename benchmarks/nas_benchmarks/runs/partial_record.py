"""The record of a search that has not finished, from its stored evaluations."""

import dataclasses
import math

import numpy as np

from nas_gym.outcome import Outcome
from nas_gym.search.record import Evaluation, Record, metric_columns


def partial_record(blank: Record, seed: int, stored: list[Evaluation]) -> Record:
    totals = ("proposals", "queries", "cost", "seconds")
    history = {key: np.array([getattr(e, key) for e in stored]) for key in (*totals, "choices")}
    score, test = np.array([(e.outcome.score, e.outcome.test) for e in stored]).T
    floor = math.nan if blank.about.floor is None else blank.about.floor
    history |= {"valid": ~np.isnan(score), "score": np.nan_to_num(score, nan=floor), "test": test}
    trials = {
        e.proposals: e.outcome.notes() for e in stored if e.outcome.details or e.outcome.fault
    }
    metrics = metric_columns([e.outcome for e in stored])
    last = {key: getattr(stored[-1], key) for key in totals}
    return dataclasses.replace(
        blank, seed=seed, history=history, trials=trials, metrics=metrics, **last
    )


def uncharged_epochs(
    stored: list[Evaluation], outcomes: dict[tuple[int, ...], Outcome]
) -> list[Evaluation]:
    """The epochs that trials had reported before they were cut short, as if each were charged."""
    reached = {tuple(e.choices[:-1]): e for e in sorted(stored, key=lambda e: e.choices[-1])}
    last, added = stored[-1] if stored else Evaluation(0, 0, 0, 0, [], Outcome()), []
    for choices, outcome in sorted(outcomes.items()):
        before = reached.get(choices[:-1])
        if not before or before.choices[-1] < choices[-1]:
            cost = last.cost + max(outcome.cost - (before.outcome.cost if before else 0), 0)
            counts = (last.proposals + 1, last.queries + 1)
            last = reached[choices[:-1]] = Evaluation(
                *counts, cost, last.seconds, list(choices), outcome
            )
            added.append(last)
    return added
