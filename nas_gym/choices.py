"""Named choices, with the conditions that switch some off and the rule that forbids others."""

import graphlib
import inspect
import itertools
import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import fields, is_dataclass
from functools import cached_property, partial
from numbers import Real
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from nas_gym import checks
from nas_gym.errors import ArgumentError
from nas_gym.ranges import MAX_VALUES, Ordered

MAX_CHOICES = 256
INACTIVE = -1
FEW = 12  # See `Choices.numeric`.
_T = TypeVar("_T")
_PROBES = 10_000  # Combinations that are tried before a space is said to allow nothing.
# For a choice, the values of other choices under which it has an effect. A list means "or".
Conditions: TypeAlias = Mapping[str, Mapping[str, Any] | Sequence[Mapping[str, Any]]]
# A choice, its parent, the parent's indices that switch it on, and the number of the alternative.
Switch: TypeAlias = tuple[int, int, list[int], int]
_Alternative: TypeAlias = list[tuple[int, NDArray[np.bool_]]]


def alternatives_of(conditions: Conditions) -> dict[str, list[Mapping[str, Any]]]:
    """Return, for each choice that has a condition, the ways in which it can be active."""
    accepted = 'like {"momentum": {"optimizer": ["sgd"]}}, with a list of those inside for "or"'
    if not isinstance(conditions, Mapping):
        checks.refuse("conditions", accepted, conditions)
    found: dict[str, list[Any]] = {}
    for name, given in conditions.items():
        found[name] = ways = list(given) if isinstance(given, list | tuple) else [given]
        if not ways or not all(isinstance(way, Mapping) for way in ways):
            checks.refuse("conditions", accepted, conditions)
    return found


def checked_choices(choices: Mapping[str, Iterable[Any]]) -> dict[str, Sequence[Any]]:
    """Return a user's choices, each as a range or a tuple."""
    if not isinstance(choices, Mapping) or not 1 <= len(choices) <= MAX_CHOICES:
        checks.refuse("choices", f"a dictionary of 1 to {MAX_CHOICES} named lists", choices)
    listed: dict[str, Sequence[Any]] = {}
    for name, values in choices.items():
        is_list = hasattr(values, "__getitem__") and not isinstance(values, str | bytes | Mapping)
        if not is_list or not 1 <= len(values) <= MAX_VALUES:  # type: ignore[arg-type]
            accepted = f"a list of 1 to {MAX_VALUES:,} values, an Int or a Float"
            checks.refuse(f"the choice {name!r}", accepted, values)
        checks.text("each choice's name", name)
        if isinstance(values, Ordered):
            listed[name] = values
            continue
        listed[name] = tuple(map(checks.plain, values))
        if _holds_range(listed[name]):
            raise ArgumentError(
                f"the choice {name!r} has a range inside a value. Make the range a choice of its "
                "own, and switch it on with conditions"
            )
    return listed


def _holds_range(values: Iterable[object]) -> bool:
    """Say whether a range lies at any depth in those values, where nothing would draw from it."""
    left = list(values)
    seen: dict[int, object] = {}
    while left:
        value = left.pop()
        if isinstance(value, Ordered):
            return True
        if id(value) not in seen:
            seen[id(value)] = value
            left += _parts_of(value)
    return False


def _parts_of(value: object) -> Iterable[object]:
    if isinstance(value, Mapping):
        return value.values()
    if isinstance(value, list | tuple | set | frozenset):
        return value
    if isinstance(value, partial):
        return [*value.args, *value.keywords.values()]
    if is_dataclass(value) and not isinstance(value, type):
        return [getattr(value, field.name, None) for field in fields(value)]
    if callable(value) or inspect.ismodule(value):
        return ()
    return getattr(value, "__dict__", {}).values()


class UserFunction(Generic[_T]):
    """A user's function of an architecture. It takes some choices by name, or one dictionary.

    It may be slow, so `answers` keeps what `remembered` has had from it.
    """

    def __init__(
        self,
        name: str,
        function: Callable[..., object],
        choices: Sequence[str],
        convert: Callable[[Any], _T],
    ) -> None:
        self._name = name
        self._function = function
        self._convert = convert
        self._parameters = self._parameters_among(choices)
        self.answers: dict[Hashable, _T] = {}

    def _parameters_among(self, choices: Sequence[str]) -> Sequence[str] | None:
        """Return the choices that the function takes by name, or None for one dictionary."""
        if hasattr(self._function, "takes_choices"):  # No signature can hold a name like "a.b".
            return list(self._function.takes_choices)
        with suppress(TypeError, ValueError):
            signature = inspect.signature(self._function)
            named = [name for name in choices if name in signature.parameters]
            for parameters in (choices, named):
                with suppress(TypeError):
                    signature.bind(**dict.fromkeys(parameters))
                    return parameters
            signature.bind({})
            return None
        checks.refuse(self._name, f"a function of some of {', '.join(choices)}", self._function)

    def __call__(self, values: dict[str, Any]) -> _T:
        try:
            if self._parameters is None:
                return self._convert(self._function(values))
            return self._convert(self._function(**{k: values[k] for k in self._parameters}))
        except Exception as error:
            raise ArgumentError(f"{self._name} raised {error!r} on {values}") from error

    def reads(self, name: str) -> bool:
        """Say whether the function is given that choice."""
        return self._parameters is None or name in self._parameters

    def remembered(self, key: Hashable, space: "Choices", choices: Sequence[int]) -> _T:
        """Return the answer for an architecture, which is asked for only once for each key."""
        if key not in self.answers:
            self.answers[key] = self(space.values_of(choices))
        return self.answers[key]


class Choices:
    """The part of a `Space` that needs no compiler.

    An architecture is a row of integers: for each choice, the index of its value in the list.
    An array with an entry for every value of every choice, such as `ranks`, has that of choice c
    and index k at `offsets[c] + k`.
    """

    def __init__(
        self,
        choices: Mapping[str, Sequence[object]],
        conditions: Conditions | None = None,
        allowed: Callable[..., object] | None = None,
        merge_repeats: bool = False,
        ordered: Mapping[str, bool] | None = None,
    ) -> None:
        self.choices = dict(choices)
        self.names = tuple(choices)
        self.values = tuple(tuple(values) for values in choices.values())
        self.sizes = np.array([len(values) for values in self.values], np.int64)
        self.offsets = np.concatenate([[0], np.cumsum(self.sizes)])
        self.is_range = np.array([isinstance(each, Ordered) for each in choices.values()], bool)
        if not isinstance(ordered or {}, Mapping):
            checks.refuse("ordered", 'like {"input": False}', ordered)
        self._overruled = dict(ordered or {})
        for name, is_ordered in self._overruled.items():
            checks.one_of("each name in ordered", name, self.names)
            checks.flag(f"ordered[{name!r}]", is_ordered)
        for name, size in zip(self.names, self.sizes, strict=True):
            if not 1 <= size < 2**15:
                raise ArgumentError(f"the choice {name!r} has {size:,} values, not 1 to 32,767")
        # For a choice that lists a value twice, the first index of each value.
        self._firsts = {
            c: np.array(firsts)
            for c, values in enumerate(self.values)
            if merge_repeats or self.is_range[c]
            if (firsts := first_indices(values)) != list(range(len(values)))
        }
        self._switches = self._switches_of(conditions or {})
        self._allowed: UserFunction[bool] | None = None
        if allowed is not None:
            self._allowed = UserFunction("allowed", allowed, self.names, bool)
            self._find_allowed(self._allowed)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self.names)} choices>"

    @cached_property
    def _numbers(self) -> list[NDArray[np.float64]]:
        """Each choice's values, with NaN for what is no number."""
        return [_numbers_of(values) for values in self.choices.values()]

    @cached_property
    def _number_counts(self) -> NDArray[np.int64]:
        return np.array([np.count_nonzero(~np.isnan(numbers)) for numbers in self._numbers])

    @cached_property
    def ordered(self) -> NDArray[np.bool_]:
        """Whether each choice's values have an order. Unless overruled, three numbers give one."""
        rule = zip(self.names, self._number_counts >= 3, strict=True)
        return np.array([self._overruled.get(name, found) for name, found in rule], bool)

    @cached_property
    def numeric(self) -> NDArray[np.bool_]:
        """The narrower rule that `meta-rl` was trained under, which nothing overrules: three or
        more values that are all numbers, or over FEW numbers. All else reads `ordered`."""
        counts = self._number_counts
        return np.where(counts == self.sizes, counts >= 3, counts > FEW)

    @cached_property
    def ranks(self) -> NDArray[np.int64]:
        """Each value's rank in its choice, from 0. Three or more numbers ascend, and what is no
        number, such as None, comes after them. Any other choice is ranked as it is listed."""
        ranks = [
            numbers.argsort(kind="stable").argsort() if count >= 3 else np.arange(len(numbers))
            for numbers, count in zip(self._numbers, self._number_counts, strict=True)
        ]
        return np.concatenate(ranks)

    @cached_property
    def by_rank(self) -> NDArray[np.int64]:
        """The reverse of `ranks`: `by_rank[offsets[c] + rank]` is the index of a value."""
        return np.concatenate([own.argsort() for own in np.split(self.ranks, self.offsets[1:-1])])

    @cached_property
    def positions(self) -> NDArray[np.float64]:
        """Where each value lies from 0 to 1: on a range's own scale, or else evenly by rank."""
        positions = self.ranks / np.maximum(self.sizes - 1, 1).repeat(self.sizes)
        for c, values in enumerate(self.choices.values()):
            if isinstance(values, Ordered):
                positions[self.offsets[c] : self.offsets[c + 1]] = values.positions
        return positions

    @cached_property
    def families(self) -> NDArray[np.int64]:
        """For each choice, the first choice that has the same values."""
        texts = [repr(values) for values in self.values]
        return np.array([texts.index(text) for text in texts], np.int64)

    def _switches_of(self, conditions: Conditions) -> list[tuple[int, list[_Alternative]]]:
        """Return each choice that has a condition, with its alternatives. Parents come first."""
        ways = alternatives_of(conditions)
        parents = {name: list(itertools.chain(*each)) for name, each in ways.items()}
        for name in itertools.chain(parents, *parents.values()):
            checks.one_of("each name in conditions", name, self.names)
        try:
            order = list(graphlib.TopologicalSorter(parents).static_order())
        except graphlib.CycleError as error:
            circle = " needs ".join(reversed(error.args[1]))
            raise ArgumentError(f"the conditions are circular: {circle}") from None

        def masks(name: str, way: Mapping[str, Any]) -> _Alternative:
            return [(self.names.index(k), self._switching_on(name, k, on)) for k, on in way.items()]

        return [
            (self.names.index(name), [masks(name, way) for way in ways[name]])
            for name in order
            if name in ways and all(ways[name])
        ]

    def _switching_on(self, name: str, parent: str, wanted: object) -> NDArray[np.bool_]:
        """Return a mask of the parent's values that are `wanted`."""
        values = self.values[self.names.index(parent)]
        if isinstance(wanted, Ordered):
            mask = [isinstance(v, Real) and wanted[0] <= v <= wanted[-1] for v in values]
        else:
            listed = wanted if isinstance(wanted, list | tuple | set | range) else [wanted]
            for value in listed:
                if not isinstance(wanted, range) and not any(_equal(value, v) for v in values):
                    raise ArgumentError(
                        f"the condition on {name!r} names {value!r}, not a value of {parent!r}"
                    )
            mask = [any(_equal(value, known) for value in listed) for known in values]
        if not any(mask):
            raise ArgumentError(f"{name!r} is never active: no value of {parent!r} switches it on")
        return np.array(mask)

    def _find_allowed(self, allowed: UserFunction[bool]) -> None:
        tried: Iterable[Sequence[int]] = itertools.product(*map(range, self.sizes))
        what = "every combination of the choices"
        if math.prod(self.sizes.tolist()) > _PROBES:
            drawn = np.random.default_rng(0).integers(self.sizes, size=(_PROBES, len(self.sizes)))
            tried = [*drawn[:-2].tolist(), [0] * len(self.sizes), (self.sizes - 1).tolist()]
            what = f"all of {_PROBES:,} random combinations"
        if not any(allowed(self.values_of(choices)) for choices in tried):
            raise ArgumentError(f"nothing is allowed: the function `allowed` rejects {what}")

    def canonical(self, choices: NDArray[Any]) -> NDArray[Any]:
        """Return one encoding for each valid architecture, with -1 for an inactive choice."""
        return self._merged(choices)

    def _merged(self, choices: NDArray[Any]) -> NDArray[Any]:
        if not self._firsts and not self._switches:
            return choices
        merged = choices.copy()
        for c, firsts in self._firsts.items():
            merged[:, c] = firsts[merged[:, c]]
        for c, alternatives in self._switches:
            active = np.zeros(len(merged), np.bool_)
            for alternative in alternatives:
                met = [(merged[:, k] != INACTIVE) & on[merged[:, k]] for k, on in alternative]
                active |= np.logical_and.reduce(met)
            merged[~active, c] = INACTIVE
        return merged

    def inactive(self, choices: Sequence[int]) -> list[bool]:
        """Say of each choice whether a condition switches it off."""
        return [k == INACTIVE for k in self._merged(np.array([choices]))[0].tolist()]

    def switches(self) -> list[Switch]:
        """Return the conditions as JSON can hold them, with parents first."""
        return [
            (c, parent, np.flatnonzero(on).tolist(), number)
            for c, alternatives in self._switches
            for number, alternative in enumerate(alternatives)
            for parent, on in alternative
        ]

    def values_of(self, choices: Sequence[int]) -> dict[str, Any]:
        """Return an architecture by name. An inactive choice is None, and a container a copy."""
        indices = self._merged(np.array([choices]))[0].tolist()
        return {
            name: None if k == INACTIVE else copied(values[k])
            for name, values, k in zip(self.names, self.values, indices, strict=True)
        }

    def indices_of(self, values: Mapping[str, Any]) -> list[int]:
        """Reverse `values_of`. Inactive choices may be left out; a range gives its nearest one."""
        if not isinstance(values, Mapping):
            checks.refuse("an architecture", "a dictionary of values by name", values)
        checks.known_keys("this space", values, self.names)
        found = {name: _index(self.choices[name], value) for name, value in values.items()}
        indices = [found.get(name) or 0 for name in self.names]
        for name, is_inactive in zip(self.names, self.inactive(indices), strict=True):
            if found.get(name) is None and not is_inactive:
                if name not in values:
                    raise ArgumentError(f"{dict(values)} lacks a value for {name!r}")
                checks.refuse(name, f"one of {self.choices[name]!r:.200}", values[name])
        return indices


def _numbers_of(values: Sequence[object]) -> NDArray[np.float64]:
    if not isinstance(values, Ordered):
        values = [v if isinstance(v, Real) and not isinstance(v, bool) else np.nan for v in values]
    return np.fromiter(values, float)


def _index(listed: Sequence[Any], value: Any) -> int | None:
    if isinstance(listed, Ordered):
        inside = isinstance(value, Real) and listed[0] <= value <= listed[-1]
        return int(np.abs(np.subtract(listed.values, value)).argmin()) if inside else None
    equal = [k for k, known in enumerate(listed) if _equal(known, value)]
    return min(equal, key=lambda k: type(listed[k]) is not type(value), default=None)


def _equal(a: object, b: object) -> bool:
    with suppress(ValueError, TypeError, RuntimeError):  # Arrays and tensors have no truth value.
        return a is b or bool(a == b)
    return False


def first_indices(values: Sequence[object]) -> list[int]:
    """Return where each value is first listed. 1, 1.0 and True differ, inside lists too."""

    def identity(value: object) -> object:
        if isinstance(value, (str, int, float)):
            return type(value), value
        if isinstance(value, list | tuple):
            return type(value), *map(identity, value)
        if isinstance(value, dict):
            return type(value), *map(identity, value.items())
        return id(value)

    seen: dict[object, int] = {}
    return [seen.setdefault(identity(value), index) for index, value in enumerate(values)]


def copied(value: Any, models: bool = False) -> Any:
    """Copy lists and dictionaries, so that a trial which changes one does so for itself alone.

    With `models`, whatever can be trained is copied too, as a module or an estimator can.
    """
    if type(value) in (list, tuple):
        return type(value)(copied(each, models) for each in value)
    if isinstance(value, dict):
        copy = value.copy()
        for key in copy:
            copy[key] = copied(copy[key], models)
        return copy
    if models and (hasattr(type(value), "state_dict") or hasattr(type(value), "fit")):
        return deepcopy(value)
    return value.copy() if isinstance(value, list | set | bytearray | np.ndarray) else value
