"""What a report calls its objectives, and the setting in which they were measured."""

from collections.abc import Iterable, Mapping

from nas_benchmarks.reporting.scores import Score
from nas_benchmarks.runs.naming import as_text
from nas_gym.search.record import Record


def objective(record: Record, name: str) -> str:
    """Return the name and unit of the score or of a metric."""
    if name == "score":
        return Score.of(record).name()
    return record.about.label(name, record.protocol)


def budget(record: Record, limits: Mapping[str, float]) -> str:
    """Return those limits in words, with the unit of that record's cost."""

    def amount(key: str, value: float) -> str:
        unit = record.about.cost_unit if key == "cost" else key
        if unit.startswith("the "):  # Such as "the table's unit".
            return f"a cost of {value:,.12g}"
        return f"{value:,.12g} {unit}"

    return " and ".join(amount(*item) for item in limits.items()) or "no stated budget"


def conditions(records: Iterable[Record]) -> str:
    """Return the budgets of those searches, with any limits and objectives."""
    records = list(records)
    budgets = (budget(record, record.protocol.get("budget") or {}) for record in records)
    parts = [" or ".join(dict.fromkeys(budgets))]
    for key in ("limit", "objectives"):
        values = (record.protocol.get(key) for record in records)
        if texts := dict.fromkeys(as_text(value).strip("[]") for value in values if value):
            parts.append(f"{key} {' or '.join(texts)}")
    return ", ".join(parts)
