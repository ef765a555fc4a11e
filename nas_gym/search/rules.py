"""The rules that the wrappers give a search: its cache, its limits and what it keeps."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nas_gym import checks
from nas_gym.goals import Floats

BUDGETS = ("proposals", "queries", "cost", "minutes")
MAX_COUNT = 10**15


@dataclass(frozen=True)
class Rules:
    """Each rule has the value that its wrapper was given, or None if there is no such wrapper."""

    cache: str | None = None
    patience: int | None = None
    budget: dict[str, float] | None = None
    keep: str | None = None

    @cached_property
    def limits(self) -> Floats:
        """The most proposals, queries, cost and seconds, and then the patience."""
        budget = self.budget or {}
        proposals, queries, cost, minutes = (budget.get(name, math.inf) for name in BUDGETS)
        return np.array([proposals, queries, cost, 60 * minutes, self.patience or math.inf], float)


def checked_budget(**limits: float | None) -> dict[str, float]:
    """Return the limits that are set, each checked."""
    budget: dict[str, float] = {}
    for name, value in limits.items():
        if value is not None and name in ("queries", "proposals"):
            whole = isinstance(value, float) and value.is_integer()  # Such as 1e4.
            budget[name] = checks.integer(name, int(value) if whole else value, 1, MAX_COUNT)
        elif value is not None:
            budget[name] = checks.positive(name, value)
    return budget
