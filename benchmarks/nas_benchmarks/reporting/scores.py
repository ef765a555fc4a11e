"""What a benchmark's score is: what it measures, on which data, and whether that data is real.

Every table, axis and file takes its words for a score from here. They follow from a record's
protocol and its task's class, so they are right for the runs of every release.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from nas_gym.protocol import SAME_SCORES
from nas_gym.search.record import Record
from nas_gym.task_info import TaskInfo

STAND_IN = "stand-in"
# The data that a score was measured on, by the words with which its name can say so.
_SPLITS = {
    "validation": {"val", "valid", "validation", "dev"},
    "test": {"test", "testing"},
    "training": {"train", "training"},
}


def stands_in(protocol: Mapping[str, Any]) -> bool:
    """Say whether the data is known not to be the benchmark's official file."""
    return protocol.get("official") is False


def _split_named_in(name: str) -> str:
    words = {word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}
    return next((split for split, names in _SPLITS.items() if words & names), "validation")


@dataclass(frozen=True)
class Score:
    """The score that guides the searches of one benchmark."""

    split: str  # "validation", "test" or "training".
    metric: str  # With its unit.
    tested: str  # The same, of the test score that a winner may have as well.
    stand_in: bool

    @classmethod
    def of(cls, record: Record) -> "Score":
        return cls.of_task(record.about, record.protocol)

    @classmethod
    def of_task(cls, about: TaskInfo, protocol: Mapping[str, Any]) -> "Score":
        """It is a validation score, unless the task's name for it says otherwise."""
        name = about.label("score", protocol)
        split = _split_named_in(name)
        metric = name.removeprefix(f"{split} ")
        tested = metric
        if protocol["task"] == "table" and (column := protocol.get("test")):
            tested = about.label("score", {**protocol, "score": column})
            split = "test" if column == protocol["score"] else split
        return cls(split, metric, tested, stands_in(protocol))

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
        return {"score": searched, "gap": "hypervolume gap"}.get(of, of)

    def titled(self, benchmark: str) -> str:
        """Return the benchmark's name, as tables show it."""
        return f"{benchmark} {STAND_IN}" if self.stand_in else benchmark

    def definition(self) -> list[str]:
        """Return a sentence for a table that has only the `heading`, if the `notes` lack it."""
        if self.metric == "score" or self.split != "validation":
            return []
        return [f"The score is {self.name()}."]

    def notes(self, benchmark: str) -> list[str]:
        """Return what any table must say if it counts this score."""
        notes = []
        if self.stand_in:
            notes.append(f"The data of {benchmark} is a {STAND_IN}, and NOT an official file.")
        if self.split != "validation":
            notes.append(f"{benchmark} is searched on {self.name()}.")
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
