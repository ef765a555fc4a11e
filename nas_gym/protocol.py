"""A protocol: all that must be equal for two results to be comparable, as one dictionary."""

from collections.abc import Mapping
from typing import Any

from nas_gym.task import Task

# What the user has edited, and has said to change no score. Such results stay comparable.
SAME_SCORES = "same_scores"
# A task's key for what its scores come from, such as "shared weights", if not from a training each.
SCORED_WITH = "scored_with"
# The keys that environments, searches and studies add. A task's own key of such a name is
# prefixed with "task.", and a reduction's with "reduction.".
_EDITOR_KEYS = {"horizon", "start", "stop_action"}
_RESERVED = {
    *("task", "minimise", "reduction", "observation", "reward", "limit", "objectives", "version"),
    *("known", SAME_SCORES),
    *("cache", "patience", "budget", "wrappers", "first", "past", "simulate", "parallel"),
}


def task_protocol(task: Task) -> dict[str, Any]:
    """Return the task's part of a protocol."""
    protocol: dict[str, Any] = {"task": task.name}
    for key, value in task.protocol.items():
        is_direction = key == "minimise" and value == task.minimise
        taken = key in _RESERVED | _EDITOR_KEYS and not is_direction
        protocol[f"task.{key}" if taken else key] = value
    if task.minimise:
        protocol["minimise"] = True
    return protocol


def caveat_of(protocol: Mapping[str, Any]) -> str:
    """Return what must stand beside each score, if it is not that of a network trained alone."""
    return f"with {protocol[SCORED_WITH]}, not trained alone" if SCORED_WITH in protocol else ""


def with_caveat(text: str, protocol: Mapping[str, Any]) -> str:
    """Return a text that gives or names a score, followed by any caveat."""
    caveat = caveat_of(protocol)
    return f"{text} ({caveat})" if caveat else text


def source_of(task: Task) -> dict[str, Any]:
    """Return what tells whether an agent was trained on this task."""
    protocol = task_protocol(task)
    return {key: protocol.get(key) for key in ("task", "space", "dataset", "checksum")}


def task_keys(task: Task) -> list[str]:
    """Return the keys that tell one benchmark from another."""
    return [key for key in task_protocol(task) if key not in task.search_settings]


def reduction_protocol(task: Task, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return a reduction's part of a protocol."""
    taken = _RESERVED | task_protocol(task).keys()
    return {f"reduction.{key}" if key in taken else key: value for key, value in settings.items()}
