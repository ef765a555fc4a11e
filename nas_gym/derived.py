"""Spaces that are made from another, and keep all that it can do."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from nas_gym.kernels.jit import Array, inlined, kernel
from nas_gym.levels import Fidelity
from nas_gym.space import INVALID, Space

_PUBLIC = {name: member for name, member in inspect.getmembers(Space) if name[0] != "_"}


class DerivedSpace(Space):
    """The choices of `base`, and perhaps `more` after them.

    It takes over the base's settings, such as `snaps`. Every public method of `Space` that is not
    final asks the base, with `architectures(choices)` in place of a first argument `choices`. So
    a subclass overrides only the methods whose answers it changes.
    """

    def __init__(self, base: Space, more: Mapping[str, Sequence[object]] | None = None) -> None:
        super().__init__({**base.choices, **(more or {})}, ordered=base._overruled)
        self.base = base
        for name, member in _PUBLIC.items():
            if not hasattr(member, "__get__"):  # Properties follow from this space's own choices.
                setattr(self, name, getattr(base, name))

    def architectures(self, choices: Array | Sequence[int]) -> Array:
        """Return one row or a batch as the base takes it."""
        return np.ascontiguousarray(np.asarray(choices)[..., : len(self.base.sizes)])

    def answers(self, choices: Array) -> tuple[Array, Array]:
        return Space.answers(self, choices)  # A base's short cut would give the base's keys.


def _forwarded(method: Callable[..., object]) -> Callable[..., object]:
    takes_choices = list(inspect.signature(method).parameters)[1:2] == ["choices"]

    @functools.wraps(method)
    def forward(space: DerivedSpace, *arguments: Any, **named: Any) -> object:
        if "choices" in named:
            named["choices"] = space.architectures(named["choices"])
        elif takes_choices and len(space.sizes) > len(space.base.sizes):
            arguments = (space.architectures(arguments[0]), *arguments[1:])
        return getattr(space.base, method.__name__)(*arguments, **named)

    return forward


for _name, _member in _PUBLIC.items():
    _is_final = getattr(_member, "__final__", False)
    if inspect.isfunction(_member) and not _is_final and _name not in vars(DerivedSpace):
        setattr(DerivedSpace, _name, _forwarded(_member))


class ExtendedSpace(DerivedSpace):
    """The choices of `base`, and then one more, such as a fidelity or a data set.

    Samples, the list, and values that leave that choice out have its value of index `usual`.

    A key is the base's key times the number of that choice's values, plus the value's index. Keys
    that are hashes lose their top bits to make room, so a base's key cannot be had back from one.
    """

    def __init__(self, base: Space, name: str, values: Sequence[object], usual: int = 0) -> None:
        super().__init__(base, {name: tuple(values)})
        self.fidelity = Fidelity()  # Only a last choice is one.
        self._last = Space({name: tuple(values)})
        self._usual = usual

    @functools.cached_property
    def families(self) -> Array:
        return np.append(self.base.families, len(self.base.sizes))

    def identify(self, choices: Array, rows: Array, keys: Array) -> None:
        self._identify_architectures(choices, rows, keys)
        _add_last_choice(choices, int(self.sizes[-1]), keys)

    def _identify_architectures(self, choices: Array, rows: Array, keys: Array) -> None:
        self.base.identify(self.architectures(choices), rows, keys)

    def possible(self, partial: Array) -> Array:
        last = self._last.possible(partial[:, -1:])
        return np.hstack([self.base.possible(self.architectures(partial)), last])

    def sample(self, streams: Array, rows: Array, choices: Array) -> None:
        architectures = self.architectures(choices)
        self.base.sample(streams, rows, architectures)
        choices[:, :-1] = architectures
        choices[rows, -1] = self._usual

    def snap(self, choices: Array, rows: Array) -> None:
        architectures = self.architectures(choices)
        self.base.snap(architectures, rows)
        choices[:, :-1] = architectures

    def listed(self) -> Array | None:
        if (listed := self.base.listed()) is None:
            return None
        return np.column_stack([listed, np.full(len(listed), self._usual)])

    def canonical(self, choices: Array) -> Array:
        return np.column_stack([self.base.canonical(self.architectures(choices)), choices[:, -1]])

    def inactive(self, choices: Sequence[int]) -> list[bool]:
        return [*self.base.inactive(choices[:-1]), False]

    def values_of(self, choices: Sequence[int]) -> dict[str, Any]:
        return self.base.values_of(choices[:-1]) | self._last.values_of(choices[-1:])

    def indices_of(self, values: Mapping[str, Any]) -> list[int]:
        name = self.names[-1]
        indices = self.base.indices_of({k: v for k, v in values.items() if k != name})
        if name not in values:
            return [*indices, self._usual]
        return indices + self._last.indices_of({name: values[name]})


@inlined
def extended_key(key: int, count: int, value: int) -> int:
    """Return the key in an `ExtendedSpace`, whose last choice has `count` values."""
    room = 2**62 // count
    return (key if key < room else key % room) * count + value  # Division is slow.


@kernel
def _add_last_choice(choices: Array, count: int, keys: Array) -> None:
    for row in range(len(keys)):
        if keys[row] != INVALID:
            keys[row] = extended_key(keys[row], count, choices[row, -1])
