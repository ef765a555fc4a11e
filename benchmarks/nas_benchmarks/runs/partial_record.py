"""The record of a search that has not finished, from what its run folder holds."""

import math
from dataclasses import replace

import numpy as np

from nas_benchmarks.runs.past import evaluations_in
from nas_gym.goals import Status
from nas_gym.outcome import Outcome
from nas_gym.search.payments import Payments
from nas_gym.search.record import Evaluation, Record, history_columns, metric_columns


def partial_record(
    blank: Record, seed: int, charged: list[Evaluation], outcomes: dict[tuple[int, ...], Outcome]
) -> Record | None:
    """Return the record so far. The epochs of trials that were cut short count as if charged."""
    payments = Payments()

    def price(choices: list[int], outcome: Outcome) -> float | None:
        if not blank.about.fidelity.carries_on:
            return outcome.cost
        return payments.pay(tuple(choices[:-1]), outcome.reached(choices)[-1], outcome.cost)

    past = evaluations_in(blank)
    entries = past + charged
    prices = [0.0] * len(past) + [price(entry.choices, entry.outcome) or 0.0 for entry in charged]
    for choices, outcome in sorted(outcomes.items()) if blank.about.fidelity.carries_on else ():
        if (added := price(list(choices), outcome)) is not None:
            last = entries[-1] if entries else Evaluation(0, 0, 0.0, [], outcome)
            counts = (last.proposals + 1, last.queries + 1)
            entries.append(Evaluation(*counts, last.seconds, list(choices), outcome))
            prices.append(added)
    return _record_of(blank, seed, entries, np.cumsum(prices).tolist()) if entries else None


def _record_of(blank: Record, seed: int, entries: list[Evaluation], spent: list[float]) -> Record:
    outcomes = [entry.outcome.measured(blank.goal.names) for entry in entries]
    score = np.array([outcome.score for outcome in outcomes])
    named = [[each.metrics.get(name, math.nan) for name in blank.goal.names] for each in outcomes]
    status = np.where(blank.goal.feasible(np.array(named)), Status.SCORED, Status.OVER_LIMIT)
    status[np.isnan(score)] = Status.FAILED
    totals = [
        (e.proposals, e.queries, cost, e.seconds) for e, cost in zip(entries, spent, strict=True)
    ]
    choices = np.array([entry.outcome.reached(entry.choices) for entry in entries])
    history = history_columns(np.array(totals), status, score, choices, blank.about.floor)
    history["test"][:] = [outcome.test for outcome in outcomes]
    trials = [entry for entry in entries if entry.outcome.details or entry.outcome.fault]
    return replace(
        blank,
        seed=seed,
        proposals=entries[-1].proposals,
        queries=entries[-1].queries,
        cost=spent[-1],
        seconds=entries[-1].seconds,
        history=history,
        trials={entry.proposals: entry.outcome.notes() for entry in trials},
        metrics=metric_columns(outcomes),
        expected={},
    )
