"""Keeping the settings and random states of a trial apart from its caller's."""

import contextvars
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import ModuleType
from typing import Any, TypeVar

from nas_gym.trials import settings
from nas_gym.trials.settings import GENERATORS, OF_PROCESS, OF_THREAD, Values

_T = TypeVar("_T")


class Isolation(MetaPathFinder):
    """One trial starts from its caller's settings, with the global generators seeded from `seed`.

    What it then changes holds only during its own turns. The exception is what an import changes:
    no later trial would run that module again, so that goes to the caller too.
    """

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._variables = contextvars.copy_context()
        self._callers: Values = {}
        self._own: Values | None = None  # Between its turns.
        self._thread: int | None = None  # The trial's.
        self._finding = False
        self._importing = False

    @contextmanager
    def turn(self) -> Iterator[None]:
        """The caller holds this open while the trial runs, in whichever thread that is."""
        settings.apply_awaiting()
        self._callers = settings.read()
        if self._own is None:
            settings.seed_generators(self._seed)
        else:
            settings.write(self._own, self._callers)
        sys.meta_path.insert(0, self)
        try:
            yield
        finally:
            with suppress(ValueError):
                sys.meta_path.remove(self)
            present = settings.read()
            self._own = {name: present[name] for name in present if name not in OF_THREAD}
            settings.write(self._callers, present)

    def call(self, function: Callable[[], _T]) -> _T:
        """Call the trial's function in this thread, during the first turn."""
        self._thread = threading.get_ident()

        def begin() -> _T:
            settings.write(self._callers, settings.read(OF_THREAD))
            return function()

        return self._variables.run(begin)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        """Find the module as the other finders do, and arrange to be there when it is run."""
        if self._finding or threading.get_ident() != self._thread:
            return None
        if self._importing and not settings.awaits(name):
            return None
        self._finding = True
        try:
            finders = [finder for finder in sys.meta_path if hasattr(finder, "find_spec")]
            spec = next(filter(None, (f.find_spec(name, path, target) for f in finders)), None)
        finally:
            self._finding = False
        if spec and isinstance(spec.loader, SourceFileLoader):
            self._watch(spec.loader)
        return spec

    def _watch(self, loader: SourceFileLoader) -> None:
        def exec_module(module: ModuleType) -> None:
            del vars(loader)["exec_module"]
            outermost = self in sys.meta_path and not self._importing
            with self._import() if outermost else nullcontext():
                loader.exec_module(module)
                settings.apply_awaiting()

        vars(loader)["exec_module"] = exec_module

    @contextmanager
    def _import(self) -> Iterator[None]:
        self._importing = True  # Reading a setting may import a module too.
        before = settings.read()
        try:
            yield
        finally:
            self._after_import(before, settings.read())
            self._importing = False

    def _after_import(self, before: Values, after: Values) -> None:
        new = after.keys() - before.keys()
        for name in new:
            self._callers[name] = after[name]
        for name in before.keys() & after.keys() & {*OF_THREAD, *OF_PROCESS}:
            if after[name] != before[name]:
                self._callers[name] = _changed(self._callers.get(name), before[name], after[name])
        # A trial must draw the same numbers whether or not it is the one that imports a module.
        settings.seed_generators(self._seed, new)
        settings.write({name: before[name] for name in GENERATORS if name in before}, after)


def _changed(value: Any, before: Any, after: Any) -> Any:
    """Return the value with the change from `before` to `after` made to it."""
    if not isinstance(value, dict):
        return after
    changes = {key: after[key] for key in after if key not in before or after[key] != before[key]}
    return changes | {key: value[key] for key in value if key not in changes}
