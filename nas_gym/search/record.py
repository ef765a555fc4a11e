"""The record of one search, and its file format."""

import itertools
import json
import math
import os
import re
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nas_gym import checks
from nas_gym.errors import DataError
from nas_gym.outcome import Outcome

FORMAT = 1
SUFFIX = ".records.jsonl"
_COLUMNS: dict[str, Any] = {
    "proposals": np.int64,
    "queries": np.int64,
    "cost": np.float64,
    "seconds": np.float64,
    "valid": np.bool_,
    "score": np.float64,
    "test": np.float64,
    "choices": np.int16,
}


class Evaluation(NamedTuple):
    """The first evaluation of an architecture, after the search's running totals at that moment."""

    proposals: int
    queries: int
    cost: float
    seconds: float
    choices: list[int]
    outcome: Outcome


@dataclass(frozen=True, eq=False)
class Record:
    """What one search spent and found.

    `history` has an entry per kept proposal: the running totals `proposals`, `queries`, `cost` and
    `seconds` after it, and its own `valid`, `score`, `test` (NaN if it has none) and `choices`.
    `trials` has, by its `proposals`, each real trial's `fault` (empty if it succeeded) and times.
    """

    agent: str
    settings: dict[str, Any]
    seed: int | None
    protocol: dict[str, Any]
    optimum: float | None
    stop: str
    proposals: int
    queries: int
    cost: float
    seconds: float
    history: dict[str, NDArray[Any]]
    trials: dict[int, dict[str, Any]] = field(default_factory=dict)

    @property
    def sign(self) -> int:
        """-1 if lower scores are better, and otherwise 1."""
        return -1 if self.protocol.get("minimise") else 1

    def improving(self) -> NDArray[np.intp]:
        """The places in the history that bettered the best validation score."""
        scores = np.where(self.history["valid"], self.sign * self.history["score"], -math.inf)
        best_before = np.maximum.accumulate(np.concatenate([[-math.inf], scores]))[:-1]
        return np.flatnonzero(scores > best_before)

    def select(self, places: NDArray[np.intp]) -> "Record":
        """The record with only those places of its history."""
        return replace(self, history={key: column[places] for key, column in self.history.items()})

    @property
    def tested_throughout(self) -> bool:
        """Whether every architecture that was once the best has a test score."""
        return not np.isnan(self.history["test"][self.improving()]).any()

    def _chosen(self, column: str) -> Any:
        rows = self.improving()
        return self.history[column][rows[-1]].tolist() if len(rows) else None

    @property
    def choices(self) -> list[int] | None:
        """The chosen architecture: the first with the best validation score, if any was valid."""
        choices: list[int] | None = self._chosen("choices")
        return choices

    @property
    def score(self) -> float | None:
        """The validation score of the chosen architecture."""
        score: float | None = self._chosen("score")
        return score

    @property
    def test(self) -> float | None:
        """The test score of the chosen architecture, if the task has test scores."""
        test = self._chosen("test")
        return None if test is None or math.isnan(test) else float(test)


def to_line(record: Record) -> str:
    history = {key: values.tolist() for key, values in record.history.items()}
    for key in ("score", "test"):
        history[key] = [value if math.isfinite(value) else None for value in history[key]]
    return json.dumps({"format": FORMAT, **vars(record), "history": history}) + "\n"


_KINDS: dict[str, Any] = {
    "agent": str,
    "settings": dict,
    "seed": int | None,
    "protocol": dict,
    "optimum": int | float | None,
    "stop": str,
    "proposals": int,
    "queries": int,
    "cost": int | float,
    "seconds": int | float,
    "history": dict,
    "trials": dict,
}


def from_line(line: str) -> Record:
    stored = json.loads(line)
    if stored["format"] != FORMAT:
        raise ValueError(f"it has format {stored['format']}, and this nas-gym reads {FORMAT}")
    values = {field.name: stored[field.name] for field in fields(Record)}
    for name, kind in _KINDS.items():
        if not isinstance(values[name], kind):
            raise ValueError(f"its {name} is of the wrong type")
    if "task" not in values["protocol"]:
        raise KeyError("task")
    history = {key: np.array(stored["history"][key], kind) for key, kind in _COLUMNS.items()}
    if len({len(column) for column in history.values()}) > 1:
        raise ValueError("its history's columns differ in length")
    flat = all(column.ndim == 1 for key, column in history.items() if key != "choices")
    if not flat or history["choices"].ndim != (2 if len(history["valid"]) else 1):
        raise ValueError("a column of its history has the wrong shape")
    trials = {int(number): dict(notes) for number, notes in values["trials"].items()}
    values |= {"history": history, "trials": trials}
    return Record(**values)


def writable_folder(folder: str | os.PathLike[str]) -> Path:
    """Create the folder and prove that it takes files, before a search spends anything."""
    if not isinstance(folder, str | os.PathLike):
        checks.refuse("out", "the path of a folder", folder)
    path = Path(folder).expanduser().absolute()
    try:
        path.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path).close()
    except OSError as error:
        raise DataError(f"cannot write to the folder {folder}: {error.strerror}") from None
    return path


def save_records(records: Sequence[Record], folder: str | os.PathLike[str]) -> Path:
    """Write the records to a new file in the folder, named after the agent. Never overwrites."""
    folder = writable_folder(folder)
    stem = re.sub(r"[^\w.-]+", "_", records[0].agent).lstrip(".")[:60]
    for copy in itertools.count(1):
        path = folder / f"{stem}{f'-{copy}' if copy > 1 else ''}{SUFFIX}"
        try:
            path.touch(exist_ok=False)  # Claims the name against other processes.
            break
        except FileExistsError:
            continue
    partial = path.with_suffix(".partial")
    with partial.open("w", encoding="utf-8") as file:
        file.writelines(map(to_line, records))
    return partial.replace(path)


def _read(path: Path) -> Iterable[Record]:
    try:
        lines = path.read_text(encoding="utf-8-sig").split("\n")
    except UnicodeDecodeError:
        raise DataError(f"{path} is not a record file: it is not UTF-8 text") from None
    for number, line in enumerate(lines, 1):
        try:
            if line.strip():
                yield from_line(line)
        except KeyError as error:
            raise DataError(f"{path}, line {number}, is not a record: it lacks {error}") from None
        except (ValueError, TypeError, OverflowError) as error:
            raise DataError(f"{path}, line {number}, is not a record: {error}") from None


def load_records(path: str | os.PathLike[str]) -> list[Record]:
    """The records in a file, or in all the record files of a folder."""
    path = Path(path).expanduser()
    if not path.exists():
        raise DataError(f"{path} does not exist")
    files = sorted(path.glob(f"*{SUFFIX}")) if path.is_dir() else [path]
    records = [record for file in files for record in _read(file)]
    if not records:
        raise DataError(f"{path} holds no records (files named *{SUFFIX})")
    return records
