"""The trials in a record, as the outcomes that they had."""

import math
from collections import defaultdict

from nas_gym.goals import Status
from nas_gym.outcome import Outcome
from nas_gym.search.record import Evaluation, Record

PAST_COST = "past_cost"  # In the details of a trial from an earlier run: what it cost there.


def evaluations_in(record: Record) -> list[Evaluation]:
    """Return the valid entries of a history. A cost is that of the whole training."""
    history = {key: column.tolist() for key, column in record.history.items()}
    paid: dict[tuple[int, ...], float] = defaultdict(float)
    found = []
    for place, choices in enumerate(history["choices"]):
        if history["status"][place] == Status.INVALID:
            continue
        number = history["proposals"][place]
        details = dict(record.trials.get(number, {}))
        training = tuple(choices[:-1] if record.about.fidelity.carries_on else choices)
        paid[training] += history["cost"][place] - (history["cost"][place - 1] if place else 0)
        failed = history["status"][place] == Status.FAILED
        outcome = Outcome(
            score=math.nan if failed else history["score"][place],
            cost=details.get(PAST_COST, paid[training]),
            test=history["test"][place],
            fault=details.pop("fault", ""),
            details=details,
            metrics={name: float(column[place]) for name, column in record.metrics.items()},
        )
        totals = (number, history["queries"][place], history["seconds"][place])
        found.append(Evaluation(*totals, choices, outcome))
    return found
