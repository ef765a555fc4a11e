"""All that only the records and runs of earlier formats need, apart from their databases.

Format 1 had no facts about the task and no metrics. Format 2 had no status, and format 3 no
fingerprint.
"""

import itertools
import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from nas_gym.goals import Flags, Status
from nas_gym.kernels.jit import Array
from nas_gym.task import SHORT_NAMES, find_task
from nas_gym.task_info import TaskInfo

_SEARCH_SETTINGS = ("sampler", "multi_fidelity", "time_limit", "package")


def upgraded(stored: dict[str, Any]) -> dict[str, Any]:
    """Return a stored record of an earlier format with every field of today's."""
    protocol = stored["protocol"]
    stored = {
        "metrics": {},
        "about": {},
        "expected": {},
        "benchmark": "",
        "fingerprint": {},
    } | stored
    if stored["about"] and stored["format"] < 3:
        # These two benchmarks have levels that are separate trainings.
        separate = protocol["task"] == "nb101" or (
            protocol["task"] == "nb201" and len(stored["about"]["choices"].get("fidelity", ())) == 2
        )
        added = {
            "task_keys": _task_keys(protocol),
            "carries_on": stored["about"]["fidelity"] and not separate,
        }
        stored["about"] = stored["about"] | added
    return stored


def _task_keys(protocol: Mapping[str, Any]) -> list[str]:
    """The task's keys came first in a protocol."""
    own = itertools.takewhile(lambda key: key not in ("reduction", "budget"), protocol)
    return [key for key in own if key not in _SEARCH_SETTINGS]


def guessed_info(protocol: Mapping[str, Any], choices: Array) -> TaskInfo:
    """Return what can be told of a task from a record that only names it."""
    keys = _task_keys(protocol)
    with suppress(KeyError, TypeError):
        path = SHORT_NAMES[protocol["task"]]
        task = find_task(path)
        listed = {name: list(values) for name, values in task.choices_of(protocol).items()}
        floor = None if math.isnan(task.floor) else task.floor
        return TaskInfo(listed, task.cost_unit, floor, drawn_by=path, task_keys=keys)
    tops = choices.max(0).tolist() if choices.size else []
    numbered = {f"choice {c + 1}": list(range(top + 1)) for c, top in enumerate(tops)}
    return TaskInfo(dict(protocol.get("choices") or numbered), task_keys=keys)


def guessed_status(
    history: Mapping[str, Array], trials: Mapping[int, Mapping[str, Any]], feasible: Flags
) -> Array:
    """Return the status of each entry of a history that has none."""
    faulty = [number for number, notes in trials.items() if notes.get("fault")]
    failed = np.isnan(history["score"]) | np.isin(history["proposals"], faulty)
    kinds = [history["valid"] & feasible, history["valid"], failed]
    statuses = [Status.SCORED, Status.OVER_LIMIT, Status.FAILED]
    return np.select(kinds, statuses, Status.INVALID).astype(np.int8)
