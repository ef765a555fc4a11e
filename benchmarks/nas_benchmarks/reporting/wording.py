"""What a report calls its measures, and the setting in which they were measured."""

from collections.abc import Iterable

from nas_benchmarks.runs.naming import as_text
from nas_gym.search.record import Record


def measure(record: Record, of: str) -> str:
    """Return the name and unit of one of the curves' measures, on that record's task."""
    score = record.about.label("score", record.protocol)
    return {
        "score": f"validation {score}",
        "test": f"test {score}",
        "regret": f"regret in validation {score}",
        "hypervolume": "hypervolume",
        "gap": "gap to the true hypervolume",
    }[of]


def objective(record: Record, name: str) -> str:
    """Return the name and unit of the score or of a metric."""
    if name == "score":
        return measure(record, name)
    return record.about.label(name, record.protocol)


def _budget(record: Record) -> str:
    def amount(key: str, value: float) -> str:
        unit = record.about.cost_unit if key == "cost" else key
        if unit.startswith("the "):  # Such as "the table's unit".
            return f"a cost of {value:,.12g}"
        return f"{value:,.12g} {unit}"

    limits = record.protocol.get("budget") or {}
    return " and ".join(amount(*item) for item in limits.items()) or "no stated budget"


def conditions(records: Iterable[Record]) -> str:
    """Return the budgets of those searches, with any limits and objectives."""
    records = list(records)
    parts = [" or ".join(dict.fromkeys(map(_budget, records)))]
    for key in ("limit", "objectives"):
        values = (record.protocol.get(key) for record in records)
        if texts := dict.fromkeys(as_text(value).strip("[]") for value in values if value):
            parts.append(f"{key} {' or '.join(texts)}")
    return ", ".join(parts)
