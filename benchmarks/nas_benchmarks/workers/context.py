"""What a worker takes over from its caller, so that it computes what the caller would have.

A worker imports the user's modules afresh. So it is given the caller's `sys.argv`, and every
variable of those modules that differs from what the import made of it. If what a job uses
still differs there, the job is refused.
"""

import enum
import importlib.abc
import importlib.machinery
import pickle
import sys
import zlib
from collections.abc import Iterator
from contextlib import suppress
from types import ModuleType
from typing import Any, NamedTuple

import cloudpickle

from nas_benchmarks.fingerprints.fingerprint import differences
from nas_benchmarks.fingerprints.own_modules import OURS, own_modules
from nas_benchmarks.fingerprints.walk import Digests, digests_by_module
from nas_gym import ArgumentError

MAX_BYTES = 32 * 2**20  # Of one variable. A larger one is only compared.


class Setting(NamedTuple):
    fingerprint: str
    pickled: bytes | None


class Context(NamedTuple):
    argv: list[str]
    settings: dict[str, dict[tuple[str, ...], Setting]]  # By module, then by path within it.
    expected: dict[str, Digests]  # Of all that the job uses in those modules, and in files.


def capture(function: object) -> Context:
    """Return what a worker needs to run the function as this process would."""
    settings = {
        module.__name__: {path: _setting(value) for path, value in _variables(module)}
        for module in own_modules()
    }
    prefixes = (*(f"{module}." for module in settings), "the file ")
    used = digests_by_module(function)
    expected = {name: each for name, each in used.items() if each and name.startswith(prefixes)}
    return Context(sys.argv.copy(), settings, expected)


def _variables(module: ModuleType) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Yield the module's variables, and those of the classes that it defines."""
    for name, value in list(vars(module).items()):
        ours = type(value).__module__.startswith(OURS)
        if name.isidentifier() and not name.startswith("__") and not ours:
            if not isinstance(value, ModuleType):
                yield (name,), value
            defined = isinstance(value, type) and value.__module__ == module.__name__
            if defined and not issubclass(value, enum.Enum):
                for key, member in list(vars(value).items()):
                    if not key.startswith("_") and not hasattr(member, "__get__"):
                        yield (name, key), member


class _Sink:
    def __init__(self) -> None:
        self.checksum = 0
        self.size = 0
        self.parts: list[bytes] = []

    def write(self, part: Any) -> None:
        part = part.raw() if isinstance(part, pickle.PickleBuffer) else part
        self.checksum = zlib.crc32(part, self.checksum)
        self.size += len(part)
        if self.size <= MAX_BYTES:
            self.parts.append(bytes(part))


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, item: Any) -> Any:
        """A tensor's own pickle holds its address, and so would differ in every process."""
        if (torch := sys.modules.get("torch")) and type(item) is torch.Tensor:
            with suppress(TypeError, RuntimeError):
                return torch.from_numpy, (item.numpy(),)
        return super().reducer_override(item)


def _setting(value: Any) -> Setting:
    sink = _Sink()
    try:
        _Pickler(sink).dump(value)
    except Exception:  # Pickling raises whatever the object does. Its type must do.
        return Setting(type(value).__name__, None)
    return Setting(str(sink.checksum), b"".join(sink.parts) if sink.size <= MAX_BYTES else None)


def _apply(module: ModuleType, settings: dict[tuple[str, ...], Setting]) -> None:
    here = dict(_variables(module))
    for path, (fingerprint, pickled) in settings.items():
        if path not in here or _setting(here[path]).fingerprint != fingerprint:
            with suppress(Exception):  # That matters only if the job uses it: see `verify`.
                owner = getattr(module, path[0]) if len(path) > 1 else module
                setattr(owner, path[-1], pickle.loads(pickled or b""))


class _Loader(importlib.machinery.SourceFileLoader):
    def __init__(self, name: str, path: str, settings: dict[tuple[str, ...], Setting]) -> None:
        super().__init__(name, path)
        self._settings = settings

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _apply(module, self._settings)


class _Adopter(importlib.abc.MetaPathFinder):
    """Gives each module the caller's settings as soon as it has been imported."""

    def __init__(self, context: Context) -> None:
        self._settings = context.settings

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        if name not in self._settings:
            return None
        found = (f.find_spec(name, path, target) for f in sys.meta_path if f is not self)
        spec: Any = next(filter(None, found), None)
        if spec and isinstance(spec.loader, importlib.machinery.SourceFileLoader):
            spec.loader = _Loader(name, spec.origin, self._settings[name])
        return spec


def adopt(context: Context) -> None:
    sys.argv[:] = context.argv
    sys.meta_path[:] = [_Adopter(context), *(f for f in sys.meta_path if type(f) is not _Adopter)]
    for name in context.settings.keys() & sys.modules.keys():
        _apply(sys.modules[name], context.settings[name])


_verified: set[str] = set()  # Once trials have run, they may have changed these.


def verify(context: Context, function: object) -> None:
    """Refuse a function that uses something which is not here what it is in the caller."""
    expected = {name: each for name, each in context.expected.items() if name not in _verified}
    if not expected:
        return
    here = digests_by_module(function)
    missing = expected.keys() - here.keys()
    late = [name for name in context.settings if any(k.startswith(f"{name}.") for k in missing)]
    if late:  # The function imports them itself.
        for module in late:
            with suppress(ImportError):
                importlib.import_module(module)
        here = digests_by_module(function)
    if differing := differences(expected, here):
        raise ArgumentError(
            f"{', '.join(differing[:5])} would differ in the workers, which import your modules "
            "afresh: a file was edited after its import, or a value is over 32 MB or cannot be "
            "pickled.\nRestart Python, set the value in its module or in the objective, or use "
            "workers=0."
        )
    _verified.update(expected)
