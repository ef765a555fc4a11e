"""What a compiled function reads, writes and imports. This needs no source."""

import dis
import enum
import functools
import hashlib
from collections.abc import Iterator, Sequence
from types import CodeType
from typing import NamedTuple

_GLOBAL_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS")
_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD")
_CONSTANT_LOADS = ("LOAD_CONST", "LOAD_SMALL_INT")
_GROWING_METHODS = ("add", "append", "appendleft", "extend", "insert", "setdefault", "update")


class Effect(enum.Enum):
    """What a use does to the value at the end of its steps."""

    READS = enum.auto()
    GROWS = enum.auto()  # It adds to a container.
    ASSIGNS = enum.auto()


class Step(NamedTuple):
    """An attribute, or an item with a constant key."""

    key: object
    is_attribute: bool


class Use(NamedTuple):
    """A variable and the steps that follow it, as in `config.sizes["small"]`."""

    name: str
    is_global: bool
    steps: tuple[Step, ...]
    effect: Effect


def short_digest(text: str) -> str:
    """Return 16 hexadecimal digits that stand for the text."""
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:16]


def nested(code: CodeType) -> Iterator[CodeType]:
    """Yield the code, and that of every function, class and comprehension inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)


def code_digest(code: CodeType) -> str:
    """Return a digest that ignores the code's name, file and line numbers."""
    counts = (code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount)
    names = (code.co_names, code.co_varnames, code.co_freevars)
    constants = [_constant_text(constant) for constant in code.co_consts]
    return short_digest(repr([code.co_code, code.co_exceptiontable, counts, names, constants]))


def _constant_text(constant: object) -> str:
    if isinstance(constant, CodeType):
        return code_digest(constant)
    if isinstance(constant, frozenset):
        return repr(sorted(map(repr, constant)))
    return repr(constant)


@functools.lru_cache(4096)
def _instructions(code: CodeType) -> list[dis.Instruction]:
    return [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]


def texts_in(code: CodeType) -> Iterator[str]:
    """Yield the strings that the code uses. A docstring is not among them."""
    for each in nested(code):
        for instruction in _instructions(each):
            if instruction.opname == "LOAD_CONST":
                value = instruction.argval
                values = value if isinstance(value, tuple) else [value]
                yield from (text for text in values if isinstance(text, str))


def imports_in(code: CodeType) -> Iterator[str]:
    """Yield the name of each module that the code may import. A relative one starts with dots."""
    for each in nested(code):
        instructions = _instructions(each)
        for index, instruction in enumerate(instructions):
            if instruction.opname == "IMPORT_NAME":
                dots = "." * instructions[index - 2].argval
                members = instructions[index - 1].argval or ()
                yield from imported_names(dots, instruction.argval, members)


def imported_names(dots: str, module: str, members: Sequence[str]) -> list[str]:
    """Return the modules that `from module import members` may stand for."""
    prefix = f"{dots}{module}." if module else dots
    return [dots + module, *(prefix + member for member in members)]


def uses_in(code: CodeType) -> Iterator[Use]:
    """Yield each use of a global variable, and of the code's own parameters and free variables."""
    instructions = _instructions(code)
    stores = {_start(each): each for each in instructions if _is_store_into(each)}
    stores.pop(None, None)
    for index, instruction in enumerate(instructions):
        operation = instruction.opname
        if operation in ("STORE_GLOBAL", "STORE_DEREF"):
            is_global = operation == "STORE_GLOBAL"
            if is_global or instruction.argval in code.co_freevars:
                yield Use(instruction.argval, is_global, (), Effect.ASSIGNS)
        elif operation in _GLOBAL_LOADS or "LOAD_FAST" in operation or "DEREF" in operation:
            # From Python 3.13, one instruction may load two variables.
            paired = isinstance(instruction.argval, tuple)
            *others, name = instruction.argval if paired else [instruction.argval]
            yield from (Use(other, False, (), Effect.READS) for other in others)
            store = None if paired else stores.get(_start(instruction))
            steps, effect = _steps_from(instructions, index + 1, store)
            yield Use(name, operation in _GLOBAL_LOADS, steps, effect)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from (use for use in uses_in(inner) if _is_outer(use, inner))


def _is_outer(use: Use, inner: CodeType) -> bool:
    return use.is_global or use.name in inner.co_freevars


def _is_store_into(instruction: dis.Instruction) -> bool:
    return instruction.opname in ("STORE_ATTR", "STORE_SUBSCR")


def _start(instruction: dis.Instruction) -> tuple[int | None, int] | None:
    """In `cache[key] = value`, the store starts at the same column as the load of `cache`."""
    positions = instruction.positions
    if positions is None or positions.col_offset is None:
        return None
    return positions.lineno, positions.col_offset


def _steps_from(
    instructions: list[dis.Instruction], index: int, store: dis.Instruction | None
) -> tuple[tuple[Step, ...], Effect]:
    steps = []
    while True:
        this = instructions[index]
        is_constant = this.opname in _CONSTANT_LOADS
        if this.opname in _ATTRIBUTE_LOADS:
            steps.append(Step(this.argval, is_attribute=True))
            index += 1
        elif is_constant and _is_subscript(instructions[index + 1]):
            steps.append(Step(this.argval, is_attribute=False))
            index += 2
        else:
            break
    if store and store.opname == "STORE_ATTR" and this.opname in ("STORE_ATTR", "COPY"):
        return (*steps, Step(store.argval, is_attribute=True)), Effect.ASSIGNS
    if store and is_constant and instructions[index + 1].opname in ("STORE_SUBSCR", "COPY"):
        return (*steps, Step(this.argval, is_attribute=False)), Effect.ASSIGNS
    if store:
        return tuple(steps), Effect.GROWS
    if steps and steps[-1].is_attribute and steps[-1].key in _GROWING_METHODS:
        return tuple(steps), Effect.GROWS
    return tuple(steps), Effect.READS


def _is_subscript(instruction: dis.Instruction) -> bool:
    return instruction.opname == "BINARY_SUBSCR" or instruction.argrepr == "[]"
