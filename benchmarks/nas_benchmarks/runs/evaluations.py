"""From a record to the evaluations in it, and from stored evaluations to a record."""

import math
from collections import defaultdict

import numpy as np

from nas_gym.episodes.evaluator import Outcomes
from nas_gym.goals import Status
from nas_gym.outcome import Outcome
from nas_gym.search.accounts import Accounts, Evaluation
from nas_gym.search.history import records_of
from nas_gym.search.ledger import QUERIES
from nas_gym.search.record import Record
from nas_gym.search.rules import Rules
from nas_gym.trial_folders import FOLDER

PAST_COST = "past_cost"  # In the details of a trial from an earlier run: what it cost there.
_CHARGED_THE_PAST_AGAIN = "0.2.0"  # In this version's records, prices count from the first epoch.


def evaluations_in(record: Record) -> list[Evaluation]:
    """Return the valid entries of a history. A cost is that of the whole training."""
    history = {key: column.tolist() for key, column in record.history.items()}
    prices = np.diff(record.history["cost"], prepend=0).tolist()
    fidelity = record.about.fidelity
    paid: dict[tuple[int, ...], float] = defaultdict(float)
    found = []
    for index, choices in enumerate(history["choices"]):
        if history["status"][index] == Status.INVALID:
            continue
        number = history["proposals"][index]
        details = dict(record.trials.get(number, {}))
        training = tuple(fidelity.architectures(choices) if fidelity.carries_on else choices)
        paid[training] += prices[index]
        if fidelity.carries_on and record.protocol.get("version") != _CHARGED_THE_PAST_AGAIN:
            paid[training] = max(paid[training], details.get(PAST_COST, 0))
        failed = history["status"][index] == Status.FAILED
        outcome = Outcome(
            score=math.nan if failed else history["score"][index],
            cost=details.get(PAST_COST, paid[training]),
            test=history["test"][index],
            fault=details.pop("fault", ""),
            details=details,
            metrics={name: float(column[index]) for name, column in record.metrics.items()},
        )
        totals = (number, history["queries"][index], history["seconds"][index])
        found.append(Evaluation(*totals, choices, outcome))
    return found


def unfinished_record(
    blank: Record, seed: int, charged: list[Evaluation], outcomes: dict[tuple[int, ...], Outcome]
) -> Record | None:
    """Return the record so far. The epochs of trials that were cut short count as if charged."""
    fidelity = blank.about.fidelity
    evaluations = evaluations_in(blank) + charged
    epochs = []
    if fidelity.carries_on:
        epochs = sorted(outcomes.keys() - {tuple(each.choices) for each in charged})
    rows = np.array([each.choices for each in evaluations] + list(map(list, epochs)), np.int64)
    if not len(rows):
        return None
    # There is no space to ask for keys, so each architecture is known by its first row.
    first_rows: dict[bytes, int] = {}
    keys = []
    for index, row in enumerate(rows):
        architecture = fidelity.architectures(blank.about.active(row)).tobytes()
        first_row = first_rows.setdefault(architecture, index)
        keys.append(fidelity.key_at(first_row, int(fidelity.level(row))))

    out = Outcomes.new(1, len(blank.goal.names))
    accounts = Accounts(out, blank.goal, rows.shape[1], searches=1, real_trials=True)
    accounts.follow(Rules(cache="architecture", keep="proposals"))
    accounts.seeds = [seed]
    accounts.clock.hold(0.0)

    def charge(index: int, outcome: Outcome, free: bool = False) -> None:
        out.keys[0] = keys[index]
        out.evaluated[0] = True
        accounts.admit(rows[[index]])
        accounts.charge_outcomes(rows[[index]], range(1), {0: outcome}, free)

    for index, each in enumerate(evaluations):
        accounts.ledger.skip_to(each.proposals)
        accounts.clock.hold(float(each.seconds))
        charge(index, each.outcome, free=each.queries == accounts.ledger.totals[0, QUERIES])
    for index, choices in enumerate(epochs, len(evaluations)):
        outcome = outcomes[choices]
        if accounts.price(keys[index], list(choices), outcome) is not None:
            if FOLDER in outcome.details:  # Its next epoch may have begun.
                level = min(int(fidelity.level(choices)) + 1, fidelity.full)
                accounts.each[0].note_level(outcome.details[FOLDER], level)
            charge(index, outcome)
    (record,) = records_of(accounts, blank.about, blank.agent, blank.protocol)
    # A lookup has nothing to note, and so counts as no trial.
    trials = {number: notes for number, notes in record.trials.items() if notes != {"fault": ""}}
    return record.like(blank, optimum=blank.optimum, trials=trials)
