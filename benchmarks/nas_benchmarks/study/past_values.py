"""The values of a past's trials, in the terms of a space that may since have grown or shrunk.

An old score belongs to the old value. So a range takes the old values into its grid, and a trial
whose values the new space cannot give is left out. A choice that only one of the two spaces has
needs nothing where it is inactive. Elsewhere only the user knows its value: `past_values`.
"""

import json
import shlex
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from nas_gym import ArgumentError
from nas_gym.choices import INACTIVE
from nas_gym.ranges import Ordered
from nas_gym.space import Space
from nas_gym.stored_values import storable, stored_name
from nas_gym.task import Task
from nas_gym.task_info import TaskInfo
from nas_gym.trials.objective_task import ObjectiveTask

Values = dict[str, Any]  # By name, as JSON holds them. An inactive choice is None.
_ABSENT = object()  # In place of a value that the old trial did not choose.


class Misfit(Exception):
    """A trial has no place in the new space. The text completes "N trials ..."."""


class _Unknown(Exception):
    """Only the user can say which values a trial had for these names."""


def including(task: Task, trials: Sequence[Values]) -> Task:
    """Return the task with those trials' values in its ranges."""
    if not isinstance(task, ObjectiveTask):
        return task
    return task.including({name: [each.get(name) for each in trials] for name in task.space.names})


class Indices:
    """Finds stored values in a space, exactly."""

    def __init__(self, space: Space) -> None:
        self._space = space
        self.stored = dict(zip(space.names, map(storable, space.values), strict=True))
        self._indices = {
            name: {self._text(name, value): k for k, value in reversed(list(enumerate(values)))}
            for name, values in self.stored.items()
        }

    def _text(self, name: str, value: Any) -> str:
        """In a range, 2 and 2.0 are one value."""
        in_range = isinstance(self._space.choices[name], Ordered) and type(value) is int
        return json.dumps(float(value) if in_range else value)

    def find(self, name: str, value: Any) -> int | None:
        return self._indices[name].get(self._text(name, value))

    def of(self, values: Values) -> list[int]:
        """Return the indices of values that fit the space."""
        return [self.find(name, values[name]) or 0 for name in self._indices]


class Translated(NamedTuple):
    values: list[Values | Misfit]  # For each old trial.
    edits: list[str]  # Changes to the space that may have changed scores.


def translated(
    task: Task,
    trials: Sequence[tuple[TaskInfo, list[int]]],
    given: Mapping[str, Any],
    defaults: Mapping[str, Any],
    advice: str,
) -> Translated:
    """Return each trial's values in the task's space, or refuse if only the user knows some.

    Args:
        task: The new search's.
        trials: The choices of each, after the facts of the run that it is from.
        given: The user's `past_values`.
        defaults: Those of the function's parameters, which a refusal suggests.
        advice: What a refusal ends with.
    """
    abouts = list({id(about): about for about, _ in trials}.values())
    _check_names(task.space, abouts, given)
    said = {name: _as_listed(task.space, name, value) for name, value in given.items()}
    old = [_values_of(about, choices, said) for about, choices in trials]
    translator = _Translator(including(task, [*old, said]).space, said)
    found: list[Values | Misfit] = []
    unknown: dict[str, Any] = {}  # With a value to suggest.
    for (about, _), values in zip(trials, old, strict=True):
        try:
            found.append(translator(about, values))
        except Misfit as misfit:
            found.append(misfit)
        except _Unknown as names:
            for name in names.args:
                if name not in unknown:
                    unknown[name] = _suggestion(task.space, name, values, defaults)
    if unknown:
        raise _refusal(task.space, unknown, said, advice)
    if all(isinstance(each, Misfit) for each in found):
        translator.refuse_unlisted()
    return Translated(found, list(translator.edits))


def _check_names(space: Space, abouts: Sequence[TaskInfo], given: Mapping[str, Any]) -> None:
    """A name that says nothing new is a mistake, which would otherwise pass unseen."""
    useful: set[str] = set()
    for about in abouts:
        names = list(about.choices)
        useful |= set(names) ^ set(space.names)
        useful |= {names[choice] for choice, *_ in about.switches}
    for name in given:
        if abouts and name not in useful:
            who = "both past and this search have" if name in space.names else "neither space has"
            raise ArgumentError(f"past_values has {name!r}, a choice that {who}")


def _as_listed(space: Space, name: str, value: Any) -> Any:
    """Return the stored name of a value that the user gave, either as itself or by that name."""
    listed = space.choices.get(name, ())
    if not isinstance(listed, Ordered):
        for each, stored in zip(listed, storable(listed), strict=True):
            if each is value:
                return stored
    return stored_name(value)


def _values_of(about: TaskInfo, choices: list[int], said: Values) -> Values:
    """What the user has said also holds where a choice was inactive, and is so no longer."""
    pairs = zip(about.choices.items(), about.active(choices), strict=True)
    return {
        name: None if index == INACTIVE else values[index]
        for (name, values), index in pairs
        if index != INACTIVE or name not in said
    }


def _twin(value: Any) -> Any:
    """Return 2.0 for 2, 2 for 2.0, and any other value as it is."""
    if type(value) is int and abs(value) <= 2**53:
        return float(value)
    return int(value) if type(value) is float and value.is_integer() else value


def _lists(values: Sequence[Any], value: Any) -> bool:
    return any(type(each) is type(value) and each == value for each in values)


class _Translator:
    def __init__(self, space: Space, said: Values) -> None:
        self._space = space
        self._said = said
        self._indices = Indices(space)
        self.edits: dict[str, None] = {}

    def __call__(self, about: TaskInfo, old: Values) -> Values:
        """Return a trial's new values, or raise `Misfit` or `_Unknown`."""
        names = self._space.names
        found = {name: self._index(name, old, about) for name in names}
        for name in names:
            if found[name] is None and old.get(name) is not None:
                raise Misfit(f"have a {name} that this space lacks")
        dropped = {k: value for k, value in old.items() if k not in found and value is not None}
        for name in dropped.keys() & self._said.keys():
            if dropped[name] != self._said[name]:
                raise Misfit(f"have another {name} than past_values")
        inactive = self._space.inactive([index or 0 for index in found.values()])
        active = [name for name, is_off in zip(names, inactive, strict=True) if not is_off]
        gained = [name for name in active if name not in old]
        if unknown := [name for name in (*gained, *dropped) if name not in self._said]:
            raise _Unknown(*unknown)
        values: Values = dict.fromkeys(names)
        for name, index in found.items():
            if name not in active:
                if old.get(name) is not None:
                    raise Misfit(f"have a {name}, which is now inactive there")
            elif index is not None:
                values[name] = self._indices.stored[name][index]
            elif name in gained:
                raise Misfit(f"have a {name} that this space lacks")
            else:
                raise Misfit(f"have no {name}, which past_values can give")
        for name in active:
            if old.get(name) == 1 and type(old[name]) is not type(values[name]):
                self._note_if_a_share(name, old[name], about.choices[name])
        return values

    def _index(self, name: str, old: Values, about: TaskInfo) -> int | None:
        """A whole number may have been rewritten, unless the past listed it in both ways."""
        value = old.get(name, self._said.get(name, _ABSENT))
        if value is _ABSENT:
            return None
        index = self._indices.find(name, value)
        if index is None and not _lists(about.choices.get(name, ()), _twin(value)):
            return self._indices.find(name, _twin(value))
        return index

    def _note_if_a_share(self, name: str, one: float, listed_before: Sequence[Any]) -> None:
        """As in scikit-learn's `max_features`, 1 may be a count and 1.0 the whole."""
        of_the_float = listed_before if type(one) is float else self._indices.stored[name]
        if not any(type(each) is float and each > 1 for each in of_the_float):
            self.edits[f"{name}={one} (now {_twin(one)}, which a function may tell apart)"] = None

    def refuse_unlisted(self) -> None:
        for name, value in self._said.items():
            if name in self._space.names and self._index(name, {}, TaskInfo()) is None:
                raise ArgumentError(
                    f"past_values has {name}={value!r}, which this search's {name} lacks: add it "
                    "to that choice"
                )


def _suggestion(space: Space, name: str, old: Values, defaults: Mapping[str, Any]) -> Any:
    if defaults.get(name) is not None:
        return _as_listed(space, name, defaults[name])
    return old[name] if name in old else storable(space.choices[name])[0]


def _refusal(space: Space, unknown: Values, said: Values, advice: str) -> ArgumentError:
    clauses = []
    if gained := [name for name in unknown if name in space.names]:
        clauses.append(f"the trials of past have no {', '.join(gained):.300}")
    if dropped := [name for name in unknown if name not in space.names]:
        clauses.append(f"this search has no {', '.join(dropped):.300}, and past has")
    example = said | unknown
    return ArgumentError(
        f"{'; '.join(clauses)}. Say which value was fixed, as in past_values={example!r} "
        f"(--past-values {shlex.quote(json.dumps(example))}){advice}"
    )
