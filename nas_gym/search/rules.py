"""The limits at which a search ends."""

from nas_gym import checks

BUDGETS = ("proposals", "queries", "cost", "minutes")
MAX_COUNT = 10**15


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
