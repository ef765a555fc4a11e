"""What a benchmark's score measures, on which data, and under which budgets and limits.

Every table, axis and file takes its words for a score from here. They follow from a record's
protocol and its task's class, so they are right for the runs of every release.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from nas_benchmarks.runs.naming import as_text
from nas_gym.goals import Goal, parts_of
from nas_gym.protocol import SAME_SCORES, caveat_of
from nas_gym.search.record import Record
from nas_gym.tables.headers import names_a_score, split_named_in
from nas_gym.task_info import TaskInfo

STAND_IN = "stand-in"


@dataclass(frozen=True)
class Score:
    """The score that guides the searches of one benchmark."""

    split: str  # "validation", "test" or "training".
    metric: str  # With its unit.
    tested: str  # The same, of the test score that a winner may have as well.
    stand_in: bool  # Whether the data is known not to be the benchmark's official file.
    test_metrics: tuple[str, ...]  # Test scores among the objectives, limits and known metrics.
    caveat: str = ""  # If it is not the score of a network that was trained alone.

    @classmethod
    def of(cls, record: Record) -> "Score":
        return cls.of_task(record.about, record.protocol)

    @classmethod
    def of_task(cls, about: TaskInfo, protocol: Mapping[str, Any]) -> "Score":
        """It is a validation score, unless the task's name for it says otherwise."""
        name = about.label("score", protocol)
        split = split_named_in(name) or "validation"
        metric = name.removeprefix(f"{split} ")
        tested = metric
        if protocol["task"] == "table" and (column := protocol.get("test")):
            tested = about.label("score", {**protocol, "score": column})
            split = "test" if column == protocol["score"] else split
        goal = Goal.parse(protocol.get("limit"), protocol.get("objectives"))
        seen = dict.fromkeys([*goal.names, *parts_of("known", protocol.get("known"))])
        tests = tuple(k for k in seen if split_named_in(k) == "test" and names_a_score(k))
        stand_in = protocol.get("official") is False
        return cls(split, metric, tested, stand_in, tests, caveat_of(protocol))

    def __str__(self) -> str:
        return f"{self.name()}, from a {STAND_IN}" if self.stand_in else self.name()

    def name(self, of: str = "score") -> str:
        """Return the name and unit of one of the curves' measures."""
        return {
            "score": f"{self.split} {self.metric}",
            "test": f"test {self.tested}",
            "regret": f"regret in {self.split} {self.metric}",
            "hypervolume": "hypervolume",
            "gap": "gap to the true hypervolume",
        }[of]

    def heading(self, of: str = "score") -> str:
        """Return a short name of the measure, for a column."""
        searched = "test (searched)" if self.split == "test" else self.split
        heading = {"score": searched, "gap": "hypervolume gap"}.get(of, of)
        return f"{heading} ({self.caveat})" if self.caveat and of in ("score", "test") else heading

    @property
    def mark(self) -> str:
        """What the corner of a figure must say, if anything."""
        return STAND_IN if self.stand_in else self.caveat

    def titled(self, benchmark: str) -> str:
        """Return the benchmark's name, as tables show it."""
        return f"{benchmark} {STAND_IN}" if self.stand_in else benchmark

    def definition(self) -> list[str]:
        """Return a sentence for a table that has only the `heading`, if the `notes` lack it."""
        if self.metric == "score" or self.split != "validation" or self.caveat:
            return []
        return [f"The score is {self.name()}."]

    def notes(self, benchmark: str) -> list[str]:
        """Return what any table must say if it counts this score."""
        notes = []
        if self.stand_in:
            notes.append(f"The data of {benchmark} is a {STAND_IN}, and NOT an official file.")
        if self.caveat:
            notes.append(
                f"The networks of {benchmark} are scored {self.caveat}. "
                "Trained alone, they may score and rank differently."
            )
        if self.split != "validation":
            notes.append(f"{benchmark} is searched on {self.name()}.")
        for name in self.test_metrics:
            notes.append(f"The search of {benchmark} also sees {name}, which is a test score.")
        return notes


def edit_notes(protocols: Iterable[Mapping[str, Any]]) -> list[str]:
    """Return a sentence if any of those runs went on after an edit of the user's code."""
    names = dict.fromkeys(name for protocol in protocols for name in protocol.get(SAME_SCORES, ()))
    if not names:
        return []
    return [
        f"The run went on with same_scores after {', '.join(names)} changed, so it has results "
        "from before and after that edit."
    ]


def objective_name(record: Record, name: str) -> str:
    """Return the name and unit of the score or of a metric."""
    if name == "score":
        return Score.of(record).name()
    return record.about.label(name, record.protocol)


def budget_text(record: Record, limits: Mapping[str, float]) -> str:
    """Return those limits in words, with the unit of that record's cost."""

    def amount(key: str, value: float) -> str:
        unit = record.about.cost_unit if key == "cost" else key
        if unit.startswith("the "):  # Such as "the table's unit".
            return f"a cost of {value:,.12g}"
        return f"{value:,.12g} {unit}"

    return " and ".join(amount(*item) for item in limits.items()) or "no stated budget"


def conditions(records: Sequence[Record]) -> str:
    """Return the budgets of those searches, with any limits and objectives."""
    budgets = (budget_text(record, record.protocol.get("budget") or {}) for record in records)
    parts = [" or ".join(dict.fromkeys(budgets))]
    for key in ("limit", "objectives"):
        values = (record.protocol.get(key) for record in records)
        if texts := dict.fromkeys(as_text(value).strip("[]") for value in values if value):
            parts.append(f"{key} {' or '.join(texts)}")
    return ", ".join(parts)
