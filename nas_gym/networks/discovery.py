"""Finding a network's choices and their conditions, by building it with many values."""

import itertools
import math
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from nas_gym.choices import MAX_CHOICES, Choices, UserFunction, alternatives_of
from nas_gym.errors import ArgumentError
from nas_gym.networks.blueprint import Blueprint
from nas_gym.networks.declaring import (
    Builder,
    DeclarationError,
    Use,
    Values,
    as_text,
    refuse_hidden,
)

Way = dict[str, list[Any]]  # Values of other choices, under which a choice is active.
_MOST_TRIED = 16  # Values of one choice, if none of them opens an option.
_MOST_COMBINATIONS = 64  # Of more, only half this many are tried.


class Found(NamedTuple):
    """A network's space.

    Attributes:
        choices: The options of each choice.
        conditions: As an `Objective` takes them.
        as_values: The choices that are plain values somewhere in the network.
        samples: Allowed values of all choices. Between them, they reach every option and block.
    """

    choices: dict[str, Sequence[Any]]
    conditions: dict[str, list[Way]]
    as_values: set[str]
    samples: list[Values]


class _Run(NamedTuple):
    values: Values
    made: set[str]  # The choices that the network made.
    error: Exception | None


def discover(blueprint: Blueprint, allowed: Callable[..., object] | None) -> Found:
    """Return the space of a network, or refuse one whose choices or forward pass are faulty."""
    explorer = _Explorer(blueprint)
    explorer.explore([{}])
    explorer.explore(explorer.combinations())
    choices = explorer.choices
    if not choices:
        if error := explorer.runs[0].error:
            raise ArgumentError(f"the network fails on the example: {error!r:.500}") from error
        raise ArgumentError("the network makes no choice: use nas.value, nas.choice or nas.repeat")
    conditions = _conditions(explorer.uses, choices)
    rules = Choices(choices, conditions, allowed)
    is_allowed = UserFunction("allowed", allowed or (lambda: True), rules.names, bool)
    first = {name: options[0] for name, options in choices.items()}

    def passes(values: Values) -> bool:
        return is_allowed(rules.values_of(rules.indices_of(first | values)))

    runs = [run for run in explorer.runs if passes(run.values)]
    for run in runs:
        if run.error:
            _refuse_failure(run, run.error, explorer, passes)
    for run in runs:
        inactive = rules.inactive(rules.indices_of(first | run.values))
        for name, is_inactive in zip(rules.names, inactive, strict=True):
            if not is_inactive and name not in run.made:
                refuse_hidden(name, _deciding(name, run, explorer.runs))
    return Found(choices, conditions, explorer.as_values, [first | run.values for run in runs])


class _Explorer:
    """Wherever it meets a choice for the first time, it tries the other options there."""

    def __init__(self, blueprint: Blueprint) -> None:
        self._blueprint = blueprint
        self.choices: dict[str, Sequence[Any]] = {}
        self.as_values: set[str] = set()
        self.uses: dict[Use, None] = {}
        self.runs: list[_Run] = []

    def explore(self, starts: Iterator[Values] | list[Values]) -> None:
        todo = deque(starts)
        while todo:
            builder, run = self.attempt(todo.popleft())
            if len(self.choices) > MAX_CHOICES:
                raise ArgumentError(f"the network has over {MAX_CHOICES} choices")
            self.runs.append(run)
            self.as_values |= builder.as_values
            for use in builder.uses:
                if use not in self.uses:
                    self.uses[use] = None
                    todo += self.edits(run.values, use.name)

    def attempt(self, values: Values) -> tuple[Builder, _Run]:
        builder = Builder(values, self.choices, explores=True)
        failure = None
        try:
            self._blueprint.try_out(builder)
        except ArgumentError:
            raise
        except Exception as error:  # The user's network may raise anything.
            failure = error
        return builder, _Run(builder.values, {use.name for use in builder.uses}, failure)

    def edits(self, values: Values, name: str) -> list[Values]:
        """Return the values with each other option of one choice, or a few of many numbers."""
        options = list(self.choices[name])
        if len(options) > _MOST_TRIED and all(isinstance(each, int | float) for each in options):
            options = [sorted(options)[k] for k in np.linspace(0, len(options) - 1, 5, dtype=int)]
        return [values | {name: option} for option in options if option != values[name]]

    def combinations(self) -> Iterator[Values]:
        """Yield all combinations of the options, or some random ones."""
        choices = dict(self.choices)
        if math.prod(map(len, choices.values())) <= _MOST_COMBINATIONS:
            for options in itertools.product(*choices.values()):
                yield dict(zip(choices, options, strict=True))
            return
        generator = np.random.default_rng(0)
        for _ in range(_MOST_COMBINATIONS // 2):
            yield drawn(choices, generator)


def drawn(choices: Mapping[str, Sequence[Any]], generator: np.random.Generator) -> Values:
    """Return a uniform draw of every choice."""
    return {name: each[int(generator.integers(len(each)))] for name, each in choices.items()}


def _conditions(
    uses: Mapping[Use, None], choices: Mapping[str, Sequence[Any]]
) -> dict[str, list[Way]]:
    """A choice is active if any place where it stands is reached."""
    ways: dict[str, list[Way]] = {}
    for name, scope in uses:
        way: Way = {}
        for parent, values in scope:
            way[parent] = [value for value in values if value in way.get(parent, values)]
        if name not in way:  # Or it stands inside itself, which adds no way to reach it.
            way = {k: on for k, on in way.items() if not set(choices[k]) <= set(on)}
            ways.setdefault(name, []).append(way)
    return {name: _widest(each) for name, each in ways.items() if all(each)}


def _widest(ways: list[Way]) -> list[Way]:
    """Leave out each way that another includes."""

    def includes(wide: Way, narrow: Way) -> bool:
        return all(name in narrow and set(narrow[name]) <= set(on) for name, on in wide.items())

    kept: list[Way] = []
    for way in ways:
        if not any(includes(other, way) for other in kept):
            kept = [other for other in kept if not includes(way, other)] + [way]
    return kept


def fixing(found: Found, fixed: Values) -> Found:
    """Return the space in which those choices have only that value."""
    choices = found.choices | {name: (value,) for name, value in fixed.items()}
    conditions = {}
    for name, ways in alternatives_of(found.conditions).items():
        open_ways = [way for way in ways if all(fixed[k] in way[k] for k in way.keys() & fixed)]
        rest = [{k: on for k, on in way.items() if k not in fixed} for way in open_ways]
        if not rest:
            del choices[name]
        elif all(rest):
            conditions[name] = rest
    samples = [{name: (values | fixed)[name] for name in choices} for values in found.samples]
    return Found(choices, conditions, found.as_values & choices.keys(), samples)


def _deciding(name: str, run: _Run, runs: list[_Run]) -> list[tuple[str, Any]]:
    """Return the values by which a run differs from the nearest one that made the choice."""

    def differences(other: _Run) -> list[tuple[str, Any]]:
        shared = [key for key in run.values if key in run.made & other.made]
        return [(key, run.values[key]) for key in shared if run.values[key] != other.values[key]]

    return min((differences(other) for other in runs if name in other.made), key=len)


def _refuse_failure(
    run: _Run, error: Exception, explorer: _Explorer, passes: Callable[[Values], bool]
) -> NoReturn:
    """Name the choices that mend the network if one of them is changed, or else all."""
    made = [name for name in run.values if name in run.made]
    mending = [
        name
        for name in made
        if any(
            passes(values) and not explorer.attempt(values)[1].error
            for values in explorer.edits(run.values, name)
        )
    ]
    named = as_text((name, run.values[name]) for name in mending or made)
    cause = " ".join(f"{type(error).__name__}: {error}".split())
    advice = "Mend it, or rule such values out with allowed="
    if not mending and isinstance(error, TypeError):
        advice = "The example is the network's one argument, or a tuple of its arguments in order."
    raise DeclarationError(
        f"the network fails on the example with {named:.300}: {cause:.500}\n{advice}"
    ) from error
