"""Record files: a record per line, as JSON."""

import itertools
import json
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, get_origin

import numpy as np
from numpy.typing import NDArray

from nas_gym.errors import DataError
from nas_gym.files import staged, writable_folder
from nas_gym.search import old_formats
from nas_gym.search.record import Record
from nas_gym.task_info import TaskInfo

FORMAT = 4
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
    "status": np.int8,
}


def to_json(record: Record) -> dict[str, Any]:
    def listed(column: NDArray[Any]) -> Any:
        return np.where(np.isfinite(column), column, None).tolist()  # type: ignore[call-overload]

    history = {key: values.tolist() for key, values in record.history.items()}
    history |= {key: listed(record.history[key]) for key in ("score", "test")}
    changed = {
        "history": history,
        "metrics": {name: listed(column) for name, column in record.metrics.items()},
        "expected": {name: listed(column) for name, column in record.expected.items()},
        "about": record.about.stored(),
    }
    return {"format": FORMAT, **vars(record), **changed}


def _is_of_kind(value: object, annotation: Any) -> bool:
    """JSON has a dictionary for a dataclass, and may have an integer for a float."""
    if annotation is TaskInfo or get_origin(annotation) is dict:
        return isinstance(value, dict)
    return isinstance(value, annotation) or (type(value) is int and isinstance(0.0, annotation))


def from_json(stored: dict[str, Any]) -> Record:
    columns = dict(_COLUMNS)
    if stored["format"] in range(1, FORMAT):
        stored = old_formats.upgraded(stored)
        if stored["format"] < 3:
            del columns["status"]  # `Record` works it out.
    elif stored["format"] != FORMAT:
        raise ValueError(f"it has format {stored['format']}, and this nas-gym reads 1 to {FORMAT}")
    values = {field.name: stored[field.name] for field in fields(Record)}
    for field in fields(Record):
        if not _is_of_kind(values[field.name], field.type):
            raise ValueError(f"its {field.name} is of the wrong type")
    if "task" not in values["protocol"]:
        raise KeyError("task")
    history = {key: np.array(stored["history"][key], kind) for key, kind in columns.items()}
    lengths = set(map(len, history.values()))
    for key in ("metrics", "expected"):
        values[key] = {name: np.array(column, np.float64) for name, column in values[key].items()}
        lengths |= set(map(len, values[key].values()))
    if len(lengths) > 1:
        raise ValueError("its history's columns differ in length")
    flat = all(column.ndim == 1 for key, column in history.items() if key != "choices")
    if not flat or history["choices"].ndim != (2 if len(history["valid"]) else 1):
        raise ValueError("a column of its history has the wrong shape")
    values["history"] = history
    values["trials"] = {int(number): dict(notes) for number, notes in values["trials"].items()}
    values["about"] = TaskInfo.from_stored(values["about"])
    return Record(**values)


def save_records(records: Sequence[Record], folder: str | os.PathLike[str]) -> Path:
    """Write records to a new file, named after the agent. Nothing is overwritten.

    Args:
        records: The records.
        folder: It is made if need be.
    """
    folder = writable_folder(folder)
    stem = re.sub(r"[^\w.-]+", "_", records[0].agent).lstrip(".")[:60]
    for copy in itertools.count(1):
        path = folder / f"{stem}{f'-{copy}' if copy > 1 else ''}{SUFFIX}"
        try:
            path.touch(exist_ok=False)  # Claims the name against other processes.
            break
        except FileExistsError:
            continue
    with staged(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(to_json(record)) + "\n" for record in records)
    return path


def _read(path: Path) -> Iterable[Record]:
    try:
        lines = path.read_text(encoding="utf-8-sig").split("\n")
    except UnicodeDecodeError:
        raise DataError(f"{path} is not a record file: it is not UTF-8 text") from None
    for number, line in enumerate(lines, 1):
        try:
            if line.strip():
                yield from_json(json.loads(line))
        except KeyError as error:
            raise DataError(f"{path}, line {number}, is not a record: it lacks {error}") from None
        except (ValueError, TypeError, OverflowError) as error:
            raise DataError(f"{path}, line {number}, is not a record: {error}") from None


def load_records(path: str | os.PathLike[str]) -> list[Record]:
    """Return the records that `RecordSearch` or `save_records` wrote.

    Args:
        path: A record file, or a folder of them.
    """
    path = Path(path).expanduser()
    if not path.exists():
        raise DataError(f"{path} does not exist")
    files = sorted(path.glob(f"*{SUFFIX}")) if path.is_dir() else [path]
    records = [record for file in files for record in _read(file)]
    if not records:
        raise DataError(f"{path} holds no records (files named *{SUFFIX})")
    return records
