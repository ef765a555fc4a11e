"""Reading what an objective's function returns, yields or reports."""

import json
import math
import reprlib
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from nas_gym.outcome import ENDED_AT, RECOMPUTED, SEED, TIMES, Outcome
from nas_gym.trial_folders import FOLDER

NOT_KEPT = "not_kept"  # In a trial's details, the keys of its result that no record can hold.
REFUSED = "refused"  # In a trial's details, if it shows that other trials' scores mislead too.
_OUR_DETAILS = (
    *("fault", "traceback", "mistake", "curve"),
    *(NOT_KEPT, REFUSED, ENDED_AT, RECOMPUTED, FOLDER, SEED, *TIMES),
)


def as_number(value: Any) -> float | None:
    with suppress(TypeError, ValueError, RuntimeError):
        return None if isinstance(value, str | bytes) else float(value)
    return None


def mistake(result: Any, fault: str) -> Outcome:
    """A result of the wrong shape, which says that the function is wrong, not the architecture."""
    returned = f"the objective returned {reprlib.repr(result)}"
    return Outcome(fault=f"{returned}, {fault}", details={"mistake": True})


def read_result(result: Any) -> Outcome:
    """Further numbers are metrics, with None for a missing one. Other plain values are notes."""
    parts = dict(result) if isinstance(result, Mapping) else {"score": result}
    score = as_number(parts.pop("score", None))
    cost = as_number(parts.pop("cost", 1))
    given = parts.pop("test", None)
    test = math.nan if given is None else as_number(given)
    if score is None or cost is None or test is None or not 0 <= cost < math.inf:
        wanted = 'a number, or a dictionary with a number under "score"'
        return mistake(result, f"not {wanted}" if score is None else "with a wrong test or cost")
    if not math.isfinite(score):
        return Outcome(cost=cost, fault=f"the objective returned {score}, not a finite number")
    metrics = {}
    notes = {}
    for name, value in parts.items():
        number = math.nan if value is None else as_number(value)
        if number is not None:
            metrics[str(name)] = number if math.isfinite(number) else math.nan
        elif name not in _OUR_DETAILS:
            with suppress(TypeError, ValueError):
                notes[str(name)] = json.loads(json.dumps(value, allow_nan=False))
    if lost := [str(name) for name in parts if str(name) not in metrics | notes]:
        notes[NOT_KEPT] = lost
    return Outcome(score, cost, test, details=notes, metrics=metrics)


def plain_result(result: Any) -> dict[str, Any] | None:
    """Return a dictionary of plain values that reads as that result does, or None if it failed."""
    outcome = read_result(result)
    if outcome.fault:
        return None
    notes = {name: note for name, note in outcome.details.items() if name != NOT_KEPT}
    numbers = {"score": outcome.score, "cost": outcome.cost, "test": outcome.test}
    return notes | outcome.metrics | numbers
