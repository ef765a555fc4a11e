"""From KEY=VALUE on a command line to a value of the type that its receiver declares."""

import contextlib
import inspect
import os
import typing
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from nas_gym import ArgumentError

_WORDS = {"true": True, "false": False, "none": None}


def pairs(flag: str, items: Sequence[str]) -> dict[str, str]:
    """Return each value as it was typed."""
    found = {}
    for item in items:
        key, equals, text = item.partition("=")
        if not key or not equals:
            raise ArgumentError(f"{flag} takes KEY=VALUE, not {item!r}")
        found[key] = text
    return found


def typed(texts: Mapping[str, str], receivers: Iterable[type]) -> dict[str, Any]:
    """Read numbers, true, false and none, except where a constructor takes only text.

    A data set or a column may well be called 2024.
    """
    kinds: dict[str, set[Any]] = {}
    for receiver in receivers:
        kinds |= _accepted_types(receiver)
    return {key: _value(text, kinds.get(key, set())) for key, text in texts.items()}


def _accepted_types(receiver: type) -> dict[str, set[Any]]:
    """Return, for each parameter, the types that its annotation names, or else its default's."""
    constructor = receiver.__init__  # type: ignore[misc]
    hints = {}
    with contextlib.suppress(NameError, TypeError):
        hints = typing.get_type_hints(constructor)
    found = {}
    for name, parameter in inspect.signature(constructor).parameters.items():
        hint = hints.get(name, type(parameter.default))
        found[name] = {typing.get_origin(each) or each for each in (hint, *typing.get_args(hint))}
    return found


def _value(text: str, kinds: set[Any]) -> Any:
    if kinds & {str, os.PathLike} and not kinds & {int, float, bool}:
        return None if text.lower() == "none" and type(None) in kinds else text
    for parse in (int, float):
        with contextlib.suppress(ValueError):
            return parse(text)
    return _WORDS.get(text.lower(), text)


def environment_arguments(items: Sequence[str], environments: Iterable[str]) -> dict[str, Any]:
    """Read the items of --set, for the tasks of those environments."""
    if not items:
        return {}
    from nas_benchmarks.study.environments import task_of  # It loads Numba.

    tasks = [task for task in map(task_of, environments) if isinstance(task, type)]
    return typed(pairs("--set", items), tasks)
