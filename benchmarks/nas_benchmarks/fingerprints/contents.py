"""What a value is made of, in terms that are the same in every process."""

import argparse
import collections
import contextlib
import copyreg
import dis
import enum
import functools
import hashlib
import logging
import os
import sys
import types
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nas_benchmarks.fingerprints.own_modules import OURS, is_own
from nas_gym import Objective
from nas_gym.files import file_digest
from nas_gym.ranges import Ordered
from nas_gym.stored_values import storable

_MOST_READ = 2**30  # Bytes. A larger file is known by its size and time.
NUMBERS = (type(None), bool, int, float, complex)
SEQUENCES = (list, tuple, collections.deque)


class Contents(NamedTuple):
    """A value's own text, and the values inside it."""

    text: str
    named: Mapping[str, object] = {}  # By what follows the value's name, such as ".rate".
    unnamed: tuple[object, ...] = ()
    is_sealed: bool = False  # Whether the parts are a library's, which only count all together.


class Opaque(Exception):
    """Nothing can be read of this value. It is a lock, an open file, a connection or the like."""


def is_own_module(namespace: Mapping[str, object]) -> bool:
    """Say whether these are the variables of a script, a notebook or a module of the user's."""
    name = str(namespace.get("__name__", "__main__"))
    file = namespace.get("__file__")
    if isinstance(file, str) and name != "__main__":
        return is_own(name, file)
    if path := list(namespace.get("__path__", ())):  # type: ignore[call-overload]
        return is_own(name, f"{path[0]}/__init__.py")
    package = name.partition(".")[0]
    if package != name and package in sys.modules:
        return is_own_module(vars(sys.modules[package]))
    return package not in sys.stdlib_module_names


def is_own_class(cls: type) -> bool:
    """Say whether the user wrote this class."""
    module = sys.modules.get(cls.__module__)
    return is_own_module(vars(module) if module else {"__name__": cls.__module__})


def library_name(item: object) -> str:
    """Return the package and name of a class or function. Releases move them within a package."""
    package = str(getattr(item, "__module__", "")).partition(".")[0]
    return f"{package}.{getattr(item, '__qualname__', None) or getattr(item, '__name__', '')}"


def contents_of(value: Any) -> Contents:
    """Return the contents of anything but text, a path, a module, or the user's own code."""
    cls = type(value)
    if cls in NUMBERS or cls in (range, slice):
        return Contents(repr(value))
    if isinstance(value, enum.Enum):
        return Contents(value.name, unnamed=(cls, value.value))
    if isinstance(value, bytes | bytearray):
        return Contents(hashlib.sha256(value).hexdigest())
    if isinstance(value, types.MethodType):
        return Contents("method", {"": value.__self__}, (value.__func__,))
    if isinstance(value, staticmethod | classmethod):
        return Contents(cls.__name__, unnamed=(value.__func__,))
    if isinstance(value, property):
        return Contents("property", unnamed=(value.fget, value.fset))
    if isinstance(value, functools.cached_property):
        return Contents("cached property", unnamed=(value.func,))
    if isinstance(value, functools.partial):
        return Contents("partial", _attributes(value.keywords), (value.func, value.args))
    if isinstance(value, type | np.ufunc):
        return Contents(library_name(value))
    if isinstance(value, logging.Logger) or value is os.environ:
        return Contents(library_name(cls))
    if isinstance(value, types.FunctionType):
        return _of_library_function(value)
    return _of_array(value) or _of_ours(value) or _of_object(value)


def _attributes(variables: Mapping[str, object]) -> dict[str, object]:
    return {f".{name}": value for name, value in variables.items()}


def _of_library_function(function: types.FunctionType) -> Contents:
    """A decorator's wrapper, or a closure, may hold the user's code and values."""
    if isinstance(registry := getattr(function, "registry", None), Mapping):  # By singledispatch.
        return Contents("dispatch", unnamed=(dict(registry),))
    if hasattr(function, "__wrapped__"):
        return Contents(function.__code__.co_qualname, {"": function.__wrapped__})
    if "<locals>" not in function.__qualname__:
        return Contents(library_name(function))
    return Contents(library_name(function), {}, tuple(closure_of(function).values()), True)


def closure_of(function: types.FunctionType) -> dict[str, object]:
    """Return the function's free variables that have a value."""
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    return {name: cell.cell_contents for name, cell in cells if _is_filled(cell)}


def _is_filled(cell: types.CellType) -> bool:
    try:
        cell.cell_contents  # noqa: B018
    except ValueError:
        return False
    return True


def _of_array(value: Any) -> Contents | None:
    """Pickles of these hold addresses and caches, which differ between processes."""
    torch = sys.modules.get("torch")
    pandas = sys.modules.get("pandas")
    if isinstance(value, np.lib.npyio.NpzFile):
        return Contents("arrays", {f"[{name!r}]": array for name, array in value.items()})
    if isinstance(value, np.memmap) and value.filename:
        layout = f"{value.dtype} {value.shape} {value.offset}"
        return Contents(layout, {}, (_file_being_read(value) or value.filename,))
    if type(value) in (np.ndarray, np.memmap) or isinstance(value, np.generic):
        if value.dtype.hasobject or value.dtype.kind == "T":
            return Contents(str(value.shape), unnamed=(value.ravel().tolist(),))
        data = np.ascontiguousarray(value).reshape(-1).view(np.uint8).data
        return Contents(f"{value.dtype} {value.shape} {hashlib.sha256(data).hexdigest()}")
    if torch and isinstance(value, torch.Tensor):
        return _of_tensor(value, torch)
    if torch and isinstance(value, torch.nn.Module):
        public = {k: v for k, v in vars(value).items() if not k.startswith("_") and k != "training"}
        if not is_own_class(type(value)):  # A library's layer may hold its optimiser, or a space.
            public = {k: v for k, v in public.items() if isinstance(v, (*NUMBERS, str, tuple))}
        held = (value._parameters, value._buffers, value._modules)  # TorchScript's are no dicts.
        parts = public | {name: part for each in held for name, part in each.items()}
        return Contents("module", _attributes(parts), (type(value),))
    if pandas and isinstance(value, pandas.DataFrame):
        columns = {f"[{name!r}]": column.to_numpy() for name, column in value.items()}
        return Contents("frame", columns, (list(value.columns), value.index.to_numpy()))
    if pandas and isinstance(value, pandas.Series):
        return Contents("series", unnamed=(value.to_numpy(), value.index.to_numpy()))
    return None


def _of_tensor(tensor: Any, torch: types.ModuleType) -> Contents:
    try:
        if tensor.layout != torch.strided:
            sparse = tensor.detach().to_sparse().coalesce()
            return Contents(str(tensor.shape), unnamed=(sparse.indices(), sparse.values()))
        data = tensor.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy()
    except (RuntimeError, ValueError, TypeError):  # It has no data yet, or none as bytes.
        raise Opaque from None
    return Contents(f"{tensor.dtype} {tuple(tensor.shape)}", unnamed=(data,))


def _of_ours(value: Any) -> Contents | None:
    """Only the user's parts count, so that a new version of nas-gym changes nothing."""
    cls = type(value)
    ours = {base.__name__ for base in cls.__mro__ if base.__module__.startswith(OURS)}
    if not ours:
        return None
    if isinstance(value, Objective):
        return Contents("objective", _attributes(parts_of(value)))
    if isinstance(value, Ordered):
        return Contents(repr(value))
    if hasattr(cls, "made_of"):  # A model space, or one of its functions.
        return Contents("parts", _attributes(value.made_of()))
    if "Record" in ours:
        return Contents("record", {".values": value.values, ".score": value.score})
    if is_own_class(cls) or "Agent" in ours:
        held = vars(value) | dict(getattr(value, "_given", {}))
        held.pop("_attempt", None)  # It is made on demand, from a task's trainer.
        set_by_us = _set_by_us(cls.__mro__)
        own = {name: each for name, each in held.items() if name not in set_by_us or callable(each)}
        return Contents("object", {f".{k.lstrip('_')}": each for k, each in own.items()}, (cls,))
    if "Task" in ours:
        return Contents(value.name, unnamed=(value.arguments,))
    if "Arm" in ours:
        return Contents("arm", unnamed=(value.agent, value.spec.kwargs, value.wrappers))
    if ours & {"Attempt", "Caller"}:  # These take a trainer to a worker.
        return _as_pickled(value)
    return Contents(cls.__name__)


@functools.cache
def _set_by_us(bases: tuple[type, ...]) -> set[str]:
    """Return the attributes that a class's bases in nas-gym set, which change between versions."""
    names = set()
    for base in (base for base in bases if base.__module__.startswith(OURS)):
        for name, member in vars(base).items():
            if isinstance(member, functools.cached_property):
                names.add(name)
            elif isinstance(function := getattr(member, "__func__", member), types.FunctionType):
                stores = (i for i in dis.get_instructions(function) if i.opname == "STORE_ATTR")
                names |= {store.argval for store in stores}
    return names


def parts_of(objective: Objective) -> dict[str, object]:
    """Return what an objective's results depend on, by the names that a message gives them.

    Its ranges and plain values are left out, since a later search may widen them.
    """
    parts: dict[str, object] = {"the objective": objective.function}
    for name, function in objective.known.items():
        parts[f"the known metric {name}"] = function
    for name, values in objective.choices.items():
        if not isinstance(values, Ordered):
            for label, value in zip(storable(values), values, strict=True):
                if not isinstance(value, (*NUMBERS, str)):
                    parts[f"the value {label} of {name}"] = value
    return parts


def _of_object(value: Any) -> Contents:
    cls = type(value)
    own = is_own_class(cls)
    variables = dict(getattr(value, "__dict__", None) or {})
    if "__wrapped__" in variables and not own:  # As `functools.cache` makes.
        return Contents(library_name(cls), {"": variables["__wrapped__"]})
    named = _attributes(variables) if own else {}
    if isinstance(value, dict | types.MappingProxyType):
        items = dict(value)
        if len(items) <= 256 and all(isinstance(key, str | int) for key in items):
            return Contents("dict", named | {f"[{k!r}]": v for k, v in items.items()}, (cls,))
        return Contents("dict", named, (cls, Unordered(list(items.items()))))
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return Contents("tuple", _attributes(value._asdict()), (cls,))  # type: ignore[attr-defined]
    if isinstance(value, SEQUENCES):
        return Contents("list", named, (cls, *value))
    if isinstance(value, set | frozenset):
        return Contents("set", named, (cls, Unordered(list(value))))
    if own or isinstance(value, types.SimpleNamespace | argparse.Namespace):
        return Contents("object", _attributes(variables | _slots(value)), (cls,))
    return _as_pickled(value)


class Unordered(NamedTuple):
    """Values whose order may differ between processes, as that of a set of strings does."""

    values: list[object]


def _slots(value: object) -> dict[str, object]:
    members = (item for base in type(value).__mro__ for item in vars(base).items())
    names = (name for name, member in members if isinstance(member, types.MemberDescriptorType))
    return {name: getattr(value, name, None) for name in names if not name.startswith("__")}


def _file_being_read(value: object) -> str | None:
    """Return a digest of the file that an object has open for reading, if it has one."""
    with contextlib.suppress(AttributeError, TypeError, OSError, ValueError):
        if value.mode in ("r", "rb", "c"):  # type: ignore[attr-defined]
            path = Path(getattr(value, "filename", None) or value.name)  # type: ignore[attr-defined]
            status = path.stat()
            if status.st_size > _MOST_READ:
                return f"{status.st_size} bytes at {status.st_mtime_ns}"
            return file_digest(path) if path.is_file() else None
    return None


def _as_pickled(value: object) -> Contents:
    reduce = copyreg.dispatch_table.get(type(value))
    try:
        reduced = reduce(value) if reduce else value.__reduce_ex__(4)
        if isinstance(reduced, str):
            return Contents(reduced)
        parts = [list(part or ()) if k >= 3 else part for k, part in enumerate(reduced[:5])]
    except Exception:  # Pickling raises whatever the object does.
        if file := _file_being_read(value):
            return Contents(file)
        raise Opaque from None
    return Contents(library_name(type(value)), unnamed=tuple(parts[1:]), is_sealed=True)
