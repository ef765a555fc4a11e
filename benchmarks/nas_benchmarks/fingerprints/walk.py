"""Following the user's code to all of their own code and values that it uses."""

import ast
import datetime
import functools
import inspect
import os
import random
import sys
import types
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath
from typing import Any, TypeGuard

import numpy as np

from nas_benchmarks.fingerprints import bytecode, source
from nas_benchmarks.fingerprints.bytecode import Effect, Step, Use, short_digest
from nas_benchmarks.fingerprints.contents import (
    NUMBERS,
    SEQUENCES,
    Contents,
    Opaque,
    Unordered,
    closure_of,
    contents_of,
    is_own_class,
    is_own_module,
    library_name,
)
from nas_benchmarks.fingerprints.source import Namespace

# A value has a digest for each way to read it, and is unchanged if one of them is. Most have one.
# The four ways are source code with paths from the user's file, from the working folder and as they
# are, and compiled code. So an upgrade of Python changes nothing, and neither does a move.
Digests = tuple[str, ...]
_DEEPEST_NAME = 8  # Whatever lies deeper counts as a part of what holds it.
_SCALARS = (str, int, float, PurePath, datetime.date, uuid.UUID)
_GENERATORS = (random.Random, np.random.Generator, np.random.RandomState)
_GROWING = (*SEQUENCES, set, dict)
_MISSING = object()


def digests_of(parts: Mapping[str, object]) -> dict[str, Digests]:
    """Return the digests of those parts, and of all that they use, by name.

    The variables of the first module that is met go without its name, so a script may be renamed
    or imported. What cannot be compared has no digests.
    """
    walk = _Walk(unnamed_module=None)
    for name, value in parts.items():
        walk.add(name, value)
        if isinstance(value, types.FunctionType) and name in walk.found:
            walk.found[f"{name} {value.__name__}"] = walk.found[name]
    walk.set_state_aside()
    return walk.found


def digests_by_module(value: object) -> dict[str, Digests]:
    """Return the digests of all that the value uses, with each module's under its name."""
    walk = _Walk(unnamed_module="")
    walk.add("it", value)
    walk.set_state_aside()
    return walk.functions | walk.found


def _combined(text: str, parts: Iterable[Digests], ordered: bool = True) -> Digests:
    parts = list(parts)
    ways = max(map(len, parts), default=1)
    columns = ([part[way % len(part)] for part in parts] for way in range(ways))
    return tuple(short_digest(repr([text, each if ordered else sorted(each)])) for each in columns)


def _opaque_digests(value: object) -> Digests:
    return (library_name(type(value)),)


def _inside(name: str, suffix: str) -> str:
    """Return the name of a part, such as "config.rate" or "the agent's rate"."""
    is_phrase = name.startswith("the ") and "'s " not in name
    return f"{name}'s {suffix[1:]}" if is_phrase and suffix.startswith(".") else name + suffix


class _Walk:
    def __init__(self, unnamed_module: str | None) -> None:
        self.found: dict[str, Digests] = {}
        self.functions: dict[str, Digests] = {}  # The code of each, by the name that imports it.
        self._unnamed_module = unnamed_module
        self._script: Namespace = vars(sys.modules["__main__"])
        self._namespace: Namespace = self._script  # That of the code which is being followed.
        self._followed: dict[object, object] = {}  # Holding each object keeps its id its own.
        self._open: set[int] = set()  # The ids of the values that the walk is inside.
        self._folded: dict[int, tuple[object, Digests]] = {}
        self._read: dict[int, list[source.Source]] = {}  # By the id of a namespace.
        self._opaque = 0  # How many values could not be read.
        self._will_run = True  # A class or a module also has functions that no trial calls.
        # State is what the code itself writes to, such as a cache or a counter.
        self._values: dict[str, object] = {}
        self._grown: dict[int, tuple[str, Namespace]] = {}
        self._assigned: dict[str, tuple[str, Namespace]] = {}
        self._lines: set[tuple[object, int | None]] = set()  # Of the code, with their module.
        self._mentioned: set[str] = set()  # Every name and string in the code.
        self._parts: dict[str, str] = {}  # The key of each entry that is only a part of a value.

    # Values.

    def add(self, name: str, value: object, key: object = None, depth: int = 0) -> None:
        """Give the value an entry. `key` is its variable, attribute or key in the source."""
        if not self._is_new((name, id(value)), value):
            return
        if isinstance(value, _SCALARS) and source.is_volatile(str(key), self._sources()):
            return
        if isinstance(value, _GENERATORS) and self._add_definition(name, key):
            return
        digests = self._digests(value, name, depth)
        is_opaque = digests == _opaque_digests(value)
        if is_opaque and not self._add_definition(name, key) and callable(value):
            digests = ()
        self._values[name] = value
        if self.found.get(name, digests) != digests:  # Two classes of one factory share a name.
            digests = _combined(name, filter(None, [self.found[name], digests]))
        self.found[name] = digests

    def _is_new(self, key: object, held: object) -> bool:
        is_new = key not in self._followed
        self._followed[key] = held
        return is_new

    def _digests(self, value: object, name: str | None = None, depth: int = 0) -> Digests:
        """With a name, the value's named parts get entries of their own, and are not counted."""
        if type(value) in NUMBERS:
            return (repr(value),) if name is None else (short_digest(repr(value)),)
        if isinstance(value, str | PurePath):
            return self._of_text(str(value))
        if name is None and id(value) in self._folded:
            return self._folded[id(value)][1]
        if id(value) in self._open:
            return ("itself",)
        self._open.add(id(value))
        try:
            digests = self._of_anything(value, name if depth < _DEEPEST_NAME else None, depth)
        except (Opaque, RecursionError):
            self._opaque += 1
            return _opaque_digests(value)
        finally:
            self._open.remove(id(value))
        if name is None:
            self._folded[id(value)] = (value, digests)
        return digests

    def _of_anything(self, value: Any, name: str | None, depth: int) -> Digests:
        if isinstance(value, types.ModuleType):
            self._follow_module(value)
            return (value.__name__,)
        if isinstance(value, type) and is_own_class(value):
            self._follow_class(value)
            return (value.__qualname__,)
        if _is_own_function(value):
            return self._of_function(value, {}, name, depth)
        if type(value) is functools.partial and _is_own_function(value.func):
            with suppress(TypeError):
                signature = inspect.signature(value.func, follow_wrapped=False)
                bound = signature.bind_partial(*value.args, **value.keywords).arguments
                names = repr(list(bound))
                return _combined(names, [self._of_function(value.func, bound, name, depth)])
        if isinstance(value, Unordered):
            return _combined("", map(self._digests, value.values), ordered=False)
        return self._of_contents(contents_of(value), name, depth)

    def _of_contents(self, contents: Contents, name: str | None, depth: int) -> Digests:
        opaque = self._opaque
        parts = list(map(self._digests, contents.unnamed))
        if contents.is_sealed and self._opaque > opaque:
            raise Opaque  # It is a handle, such as a log's writer, whose other parts come and go.
        for suffix, part in sorted(contents.named.items(), key=lambda item: item[0]):
            if suffix and name is not None:
                key = self._parts[_inside(name, suffix)] = suffix.strip(".[]'")
                self.add(_inside(name, suffix), part, key, depth + 1)
            else:
                parts.append(self._digests(part, None if suffix else name, depth + 1))
        return _combined(contents.text + repr(sorted(contents.named)), parts)

    def _of_text(self, text: str) -> Digests:
        self._follow_scripts(text)
        whole = short_digest(text)
        if len(text) > 4096 or not os.path.isabs(text):  # noqa: PTH117
            return (whole,)
        try:
            relative = [os.path.relpath(text, start) for start in (self._folder(), Path.cwd())]
        except ValueError:
            return (whole,)
        return (*(short_digest(f"from here: {path}") for path in relative), whole, whole)

    # Code.

    def _of_function(
        self,
        function: types.FunctionType,
        bound: Mapping[str, object],
        name: str | None,
        depth: int,
    ) -> Digests:
        code = function.__code__
        held = _defaults_of(function) | closure_of(function) | dict(bound)
        held.pop("__class__", None)
        parts = []
        with self._within(function.__globals__):
            for each in bytecode.nested(code):
                self._mentioned.update(each.co_names, each.co_varnames, bytecode.texts_in(each))
                module = function.__globals__.get("__name__")
                self._lines.update((module, line) for *_, line in each.co_lines())
            uses = list(bytecode.uses_in(code))
            if any(use.is_global and use.name in ("locals", "vars", "eval") for use in uses):
                uses += [Use(variable, False, (), Effect.READS) for variable in held]
            for use in uses:
                if use.is_global:
                    self._follow_global(use, code)
                elif use.name in held and name is not None:
                    self._follow(f"{name}'s {use.name}", held[use.name], use, depth + 1)
                elif use.name in held:
                    parts.append(self._digests(held[use.name]))
            self._follow_files(code)
            parts.append(self._digests(dict(vars(function))) if vars(function) else ("",))
        compiled = bytecode.code_digest(code)
        written = source.source_of(code.co_filename).function_digest(code) or compiled
        digests = (written, written, written, compiled)
        if "<" not in code.co_qualname:
            self.functions[f"{function.__globals__.get('__name__')}.{code.co_qualname}()"] = digests
        return _combined("function", [digests, *parts])

    @contextmanager
    def _within(self, namespace: Namespace, will_run: bool = True) -> Iterator[None]:
        outer = (self._namespace, self._will_run)
        self._namespace = namespace
        self._will_run = self._will_run and will_run
        if self._unnamed_module is None:
            self._unnamed_module = str(namespace.get("__name__"))
        try:
            yield
        finally:
            self._namespace, self._will_run = outer

    def _name_of(self, variable: str, module: object) -> str:
        return variable if module == self._unnamed_module else f"{module}.{variable}"

    def _follow_global(self, use: Use, code: types.CodeType) -> None:
        namespace = self._namespace
        if use.name in namespace or use.effect is Effect.ASSIGNS:
            if not use.name.startswith("__"):
                name = self._name_of(use.name, namespace.get("__name__"))
                self._follow(name, namespace.get(use.name), use, 0)
        elif use.name in ("globals", "eval", "exec"):
            named = set(bytecode.texts_in(code))
            self._follow_variables(k for k, v in namespace.items() if k in named or _is_code(v))

    def _follow(self, name: str, value: object, use: Use, depth: int) -> None:
        """Go as far along the use's steps as can be gone without running any code."""
        key: object = use.name
        namespace = self._namespace
        steps = list(use.steps)
        while steps:
            inner = _step_into(value, steps[0])
            is_assigned = use.effect is Effect.ASSIGNS and len(steps) == 1
            if inner is _MISSING and not (is_assigned and _has_plain_parts(value)):
                break
            if is_assigned and self._will_run and isinstance(value, dict):
                self._grown[id(value)] = (str(key), namespace)
            key, is_attribute = steps.pop(0)
            if isinstance(value, types.ModuleType):
                namespace = vars(value) if value is not sys else namespace
                name = self._name_of(str(key), value.__name__)
            else:
                name = _inside(name, f".{key}" if is_attribute else f"[{key!r}]")
            value = inner
        is_container = isinstance(value, dict) or (isinstance(value, _GROWING) and len(steps) < 2)
        if use.effect is Effect.ASSIGNS and not steps:
            if self._will_run:
                self._assigned[name] = (str(key), namespace)
        elif use.effect is not Effect.READS and is_container:
            if self._will_run:
                self._grown[id(value)] = (str(key), namespace)
        elif value is sys.argv:
            self._add_command_line()
        else:
            with self._within(namespace):
                self.add(name, value, key, depth)

    def _add_command_line(self) -> None:
        if self._will_run:
            self.add("the command line", " ".join(sys.argv[1:]))

    def _follow_variables(self, variables: Iterable[str]) -> None:
        for variable in sorted(variables):
            if not variable.startswith("__"):
                name = self._name_of(variable, self._namespace.get("__name__"))
                self.add(name, self._namespace[variable], variable)

    def _follow_module(self, module: types.ModuleType) -> None:
        """The module itself is handed on, as to `getattr`, so any part of it may be used."""
        if is_own_module(vars(module)) and self._is_new(id(module), module):
            with self._within(vars(module), will_run=False):
                if module.__name__ in ("__main__", self._unnamed_module):  # It runs the search too.
                    self._follow_variables(k for k, v in vars(module).items() if _is_code(v))
                else:
                    self._follow_variables(vars(module))

    def _follow_class(self, cls: type) -> None:
        if not self._is_new(id(cls), cls):
            return
        module = sys.modules.get(cls.__module__)
        with self._within(vars(module) if module else {"__name__": cls.__module__}, will_run=False):
            name = self._name_of(cls.__qualname__, cls.__module__)
            members = {k: v for k, v in vars(cls).items() if _counts_in_class(k, v)}
            bases = [self._digests(base) for base in cls.__bases__]
            self.found[f"the class {name}"] = _combined(repr(sorted(members)), bases)
            for key, member in sorted(members.items()):
                self.add(f"{name}.{key}", member, key)

    # What is known by its source.

    def _sources(self) -> list[source.Source]:
        """Return those of the present module, and then the script's, which may set its values."""
        key = id(self._namespace)
        if key not in self._read:
            self._read[key] = source.sources_of(self._namespace) + source.sources_of(self._script)
        return self._read[key]

    def _folder(self) -> Path:
        file = self._namespace.get("__file__")
        return Path(file).absolute().parent if isinstance(file, str) else Path.cwd()

    def _add_definition(self, name: str, key: object) -> bool:
        """Let the source that first gives a value stand for it. Say whether there is any."""
        definitions = source.definitions_of(str(key), source.sources_of(self._namespace))
        if definitions:
            text = repr([ast.unparse(each) for each in definitions])
            self.found[f"the definition of {name}"] = (short_digest(text),)
        for definition in definitions:
            with suppress(SyntaxError):
                code = compile(ast.unparse(definition), "", "eval")
                for use in bytecode.uses_in(code):
                    if use.is_global:
                        self._follow_global(use, code)
        return bool(definitions)

    def _follow_files(self, code: types.CodeType) -> None:
        """A module that a function imports may not have been loaded, and a script never is."""
        names = {name for each in bytecode.nested(code) for name in each.co_names}
        modules = list(bytecode.imports_in(code))
        if names & {"parse_args", "parse_known_args"}:
            self._add_command_line()
        self._follow_scripts(" ".join(bytecode.texts_in(code)))
        for text in bytecode.texts_in(code):
            self._follow_scripts(text)
            if "import_module" in names and text.replace(".", "").isidentifier():
                for path in source.module_files(text, self._folder()):
                    self._follow_file(path)
                    if text.endswith("."):
                        for sibling in path.parent.glob("*.py"):
                            self._follow_file(sibling)
        for module in modules:
            for path in source.module_files(module, self._folder()):
                self._follow_file(path)
                if source.parses_arguments(path):
                    self._add_command_line()
            loaded = vars(sys.modules[module]) if module in sys.modules else None
            if loaded and is_own_module(loaded):
                with self._within(loaded):
                    self._follow_variables(names & loaded.keys())

    def _follow_scripts(self, text: str) -> None:
        if ".py" in text or ".sh" in text or "-m " in text:
            for path in source.scripts_named_in(text, self._folder()):
                self._follow_file(path)

    def _follow_file(self, path: Path) -> None:
        running = Path(str(self._script.get("__file__"))).resolve()
        if self._is_new(path, None) and path.resolve() != running:
            digest, others = source.read_script(path)
            self.found[f"the file {os.path.relpath(path, self._folder())}"] = (digest,)
            for other in others:
                self._follow_file(other)

    def set_state_aside(self) -> None:
        """Leave out what cannot change a score: what a run is given, and what trials write to.

        A value that the code writes to is state only if it begins blank, as a counter or a cache
        does. Any other is an input too. A dictionary's items count if both fingerprints have them.
        """
        options = source.run_options(source.sources_of(self._script)) - self._mentioned
        aside = [name for name, key in self._parts.items() if key in options]
        written = {k: self._grown[id(v)] for k, v in self._values.items() if id(v) in self._grown}
        for name, (key, namespace) in (written | self._assigned).items():
            sources = source.sources_of(namespace) + source.sources_of(self._script)
            given = source.values_given_to(key, sources)
            module = namespace.get("__name__")
            first = [each for each in given if (module, each.lineno) not in self._lines] or given
            is_list = not given and isinstance(self._values.get(name), SEQUENCES)
            if name in self.found and (is_list or (given and all(map(source.is_blank, first)))):
                self.found[name] = (short_digest(repr(sorted(set(map(ast.unparse, first))))),)
                if name in self._assigned:
                    insides = tuple(name + mark for mark in (".", "[", "'s "))
                    aside += [other for other in self.found if other.startswith(insides)]
        for name in aside:
            self.found.pop(name, None)


def _is_own_function(value: object) -> TypeGuard[types.FunctionType]:
    return isinstance(value, types.FunctionType) and is_own_module(value.__globals__)


def _is_code(value: object) -> bool:
    return _is_own_function(value) or (isinstance(value, type) and is_own_class(value))


def _defaults_of(function: types.FunctionType) -> dict[str, object]:
    code = function.__code__
    positional = reversed(code.co_varnames[: code.co_argcount])
    defaults = dict(zip(positional, reversed(function.__defaults__ or ()), strict=False))
    return defaults | (function.__kwdefaults__ or {})


def _counts_in_class(key: str, member: object) -> bool:
    """Python and its libraries add members of their own, which differ between versions."""
    if isinstance(member, types.MemberDescriptorType | types.GetSetDescriptorType):
        return False
    if key.startswith("_") and key.endswith("_"):
        return _is_own_function(member) and "__annotat" not in key
    return not key.startswith("_abc_")


def _has_plain_parts(value: object) -> bool:
    if isinstance(value, types.ModuleType):
        return is_own_module(vars(value))
    return isinstance(value, dict) or isinstance(getattr(value, "__dict__", None), Mapping)


def _step_into(value: object, step: Step) -> object:
    """Return a part that is plain data, and else _MISSING. A method may use all of its object."""
    if value is sys and step.key == "argv":
        return sys.argv
    if value is sys.argv and isinstance(step.key, int) and 0 < step.key < len(sys.argv):
        return sys.argv[step.key]
    if not step.is_attribute:
        is_plain = type(value) is dict and isinstance(step.key, str | int)
        return value.get(step.key, _MISSING) if is_plain else _MISSING  # type: ignore[attr-defined]
    if not _has_plain_parts(value) or isinstance(value, dict) or _is_own_function(value):
        return _MISSING
    if isinstance(value, type) and not is_own_class(value):
        return _MISSING
    inner = vars(value).get(str(step.key), _MISSING)
    return _MISSING if isinstance(value, type) and hasattr(inner, "__get__") else inner
