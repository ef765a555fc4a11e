"""`value`, `choice` and `repeat`, and what they do while a network is being built."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextvars import ContextVar
from functools import partial
from typing import Any, NamedTuple, NoReturn, TypeAlias, TypeVar

from torch import nn

from nas_gym import checks
from nas_gym.choices import checked_choices
from nas_gym.errors import ArgumentError

Values: TypeAlias = dict[str, Any]  # By the name of each choice.
MakeModule: TypeAlias = Callable[[], nn.Module]
_T = TypeVar("_T")
_K = TypeVar("_K", bound=Hashable)
_MAX_REPEATS = 1000
_builder: ContextVar["Builder"] = ContextVar("builder")


def value(name: str, options: Sequence[_T]) -> _T:
    """Return the chosen one of some plain values, such as a width.

    Args:
        name: The choice's name. One name used twice is one choice.
        options: A list, an `Int` or a `Float`.
    """
    listed = checked_choices({name: options})[name]
    if any(isinstance(option, nn.Module) for option in listed):
        raise ArgumentError(f"the values of {name!r} are modules: give them to choice instead")
    chosen: _T = _current(name).value(name, listed)
    return chosen


def choice(name: str, options: Mapping[_K, MakeModule]) -> nn.Module:
    """Return the chosen one of some modules. Choices inside an option count only with that option.

    Args:
        name: The choice's name. One name used twice is one choice, with a module for each use.
        options: By name, functions that give a module, so that only the chosen one is built.
    """
    are_functions = isinstance(options, Mapping) and all(
        callable(option) and not isinstance(option, nn.Module) for option in options.values()
    )
    if not are_functions:
        accepted = 'functions by name, like {"conv": lambda: Conv2d(8, 8, 1), "skip": Identity}'
        checks.refuse(f"the options of {name!r}", accepted, options)
    keys = checked_choices({name: list(options)})[name]
    return _current(name).choice(name, keys, list(options.values()))


def repeat(name: str, block: Callable[[int], nn.Module], counts: Sequence[int]) -> nn.Sequential:
    """Return the chosen number of blocks. Choices inside a block count only if it is reached.

    Args:
        name: The choice's name.
        block: A function from a block's index, from 0, to a module.
        counts: A list or an `Int`.
    """
    if isinstance(counts, tuple) and len(counts) == 2:
        raise ArgumentError(
            f"the counts of {name!r} may be a range or two values: write Int{counts} or {[*counts]}"
        )
    listed = checked_choices({name: counts})[name]
    for count in listed:
        checks.integer(f"each count of {name!r}", count, 0, _MAX_REPEATS)
    if not callable(block) or isinstance(block, nn.Module):
        checks.refuse(f"the block of {name!r}", "a function from an index to a module", block)
    return _current(name).repeat(name, block, listed)


def _current(name: str) -> "Builder":
    builder = _builder.get(None)
    if builder is None:
        raise ArgumentError(
            f"the choice {name!r} is made while no ModelSpace is building. Choices stand in the "
            "function that a ModelSpace is given, or in a constructor that it calls"
        )
    return builder


class Needs(NamedTuple):
    """What lies in an option or a block is there only if that choice has one of these values."""

    name: str
    values: tuple[Any, ...]


class Use(NamedTuple):
    """A choice, and the options and blocks that it stands in, the outermost first."""

    name: str
    scope: tuple[Needs, ...]


class Builder:
    """Builds one network, with those values.

    Attributes:
        declared: The options of every choice that is known. With `explores`, it gains new ones,
            and a choice that has no value takes its first.
        uses: Each choice that the network has made, in order.
        as_values: The names that `value` was called with.
    """

    def __init__(
        self, values: Values, declared: dict[str, Sequence[Any]], explores: bool = False
    ) -> None:
        self.values = dict(values)
        self.declared = declared
        self.uses: list[Use] = []
        self.as_values: set[str] = set()
        self._explores = explores
        self._scope: tuple[Needs, ...] = ()

    def run(self, network: MakeModule) -> nn.Module:
        token = _builder.set(self)
        try:
            return _module("the network's function", network())
        finally:
            _builder.reset(token)

    def value(self, name: str, options: Sequence[Any]) -> Any:
        self.as_values.add(name)
        return self._chosen(name, options)

    def choice(self, name: str, keys: Sequence[Any], makers: Sequence[MakeModule]) -> nn.Module:
        key = self._chosen(name, keys)
        return self._inside(Needs(name, (key,)), makers[keys.index(key)])

    def repeat(
        self, name: str, block: Callable[[int], nn.Module], counts: Sequence[int]
    ) -> nn.Sequential:
        return nn.Sequential(*self._blocks(name, block, counts, self._chosen(name, counts)))

    def _blocks(
        self, name: str, block: Callable[[int], nn.Module], counts: Sequence[int], count: int
    ) -> list[nn.Module]:
        blocks = []
        for index in range(count):
            reaching = tuple(dict.fromkeys(each for each in counts if each > index))
            blocks.append(self._inside(Needs(name, reaching), partial(block, index)))
        return blocks

    def _inside(self, needs: Needs, make: MakeModule) -> nn.Module:
        outer = self._scope
        self._scope = (*outer, needs)
        try:
            return _module(f"each function of {needs.name!r}", make())
        finally:
            self._scope = outer

    def _chosen(self, name: str, options: Sequence[Any]) -> Any:
        if self._explores:
            self.declared.setdefault(name, options)
            self.values.setdefault(name, options[0])
        if name not in self.values:
            refuse_hidden(name, self.values.items())
        if tuple(options) != tuple(self.declared[name]):
            raise DeclarationError(
                f"the choice {name!r} has two meanings: {self.declared[name]!r:.100} and "
                f"{options!r:.100}. Give each a name of its own, and options that never change"
            )
        self.uses.append(Use(name, self._scope))
        return self.values[name]


class DeclarationError(ArgumentError):
    """The choices of a network contradict each other."""


def _module(maker: str, made: object) -> nn.Module:
    if not isinstance(made, nn.Module):
        raise DeclarationError(f"{maker} must return a torch.nn.Module, not {made!r:.100}")
    return made


def as_text(values: Iterable[tuple[str, object]]) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in values)


def refuse_hidden(name: str, deciding: Iterable[tuple[str, object]]) -> NoReturn:
    """Refuse a choice that is made with some values and not with others, for no declared reason."""
    raise DeclarationError(
        f"an ordinary if or loop hides the choice {name!r}: see {as_text(deciding):.300}. Move it "
        "into an option of nas.choice or a block of nas.repeat, or make it before the if"
    )
