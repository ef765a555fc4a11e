"""Copies of a user's policy and wrappers, which further training does not change."""

import contextlib
import copy
import functools
import io
import pickle
import sys
from collections.abc import Callable
from types import CellType, FunctionType, MethodType, ModuleType
from typing import Any, TypeVar

from gymnasium import Env
from gymnasium.vector import VectorEnv

from nas_gym import ArgumentError

T = TypeVar("T")


def is_module(value: object) -> bool:
    """Say whether this is a PyTorch module, without importing PyTorch."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.nn.Module)


def is_model(value: object) -> bool:
    """Say whether this is a Stable-Baselines3 model."""
    return hasattr(value, "predict") and is_module(getattr(value, "policy", None))


def is_environment(value: object) -> bool:
    """Say whether this is an environment or a wrapper, of Gymnasium or of Stable-Baselines3."""
    vectors = sys.modules.get("stable_baselines3.common.vec_env")
    kinds = (Env, VectorEnv, vectors.VecEnv) if vectors else (Env, VectorEnv)
    return isinstance(value, kinds)


def frozen(policy: Any) -> Any:
    """Return the policy with a copy, in evaluation mode, of each PyTorch module that it uses."""
    return _with_modules(policy, lambda module: _copy_of(module).eval())


def modules_of(policy: Any) -> list[Any]:
    """Return the modules that `frozen` copies."""
    found = []

    def note(module: Any) -> Any:
        found.append(module)
        return module

    _with_modules(policy, note)
    return found


def _with_modules(value: Any, change: Callable[[Any], Any], depth: int = 4) -> Any:
    """Change the modules that a function or an object refers to, and share all else with it."""
    if is_module(value):
        return change(value)
    if not depth or isinstance(value, type | ModuleType):
        return value
    parts = _parts_of(value)
    changed = {name: _with_modules(part, change, depth - 1) for name, part in parts.items()}
    changed = {name: part for name, part in changed.items() if part is not parts[name]}
    return _rebuilt(value, changed) if changed else value


def _parts_of(value: Any) -> dict[Any, Any]:
    if isinstance(value, MethodType):
        return {"self": value.__self__}
    if isinstance(value, functools.partial):
        return dict(enumerate([value.func, *value.args])) | value.keywords
    if isinstance(value, FunctionType):
        return _variables_of(value) | dict(enumerate(value.__defaults__ or ()))
    if type(value) in (list, tuple):
        return dict(enumerate(value))
    if type(value) is dict:
        return value
    return {} if is_environment(value) else dict(getattr(value, "__dict__", {}))


def _variables_of(function: FunctionType) -> dict[Any, Any]:
    code = function.__code__
    variables = {k: function.__globals__[k] for k in code.co_names if k in function.__globals__}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # It has no value yet.
            variables[name] = cell.cell_contents
    return variables


def _rebuilt(value: Any, changed: dict[Any, Any]) -> Any:
    """Return the like of the value, with those parts changed."""
    parts = _parts_of(value) | changed
    numbered = [part for name, part in parts.items() if isinstance(name, int)]
    if isinstance(value, MethodType):
        return MethodType(value.__func__, parts["self"])
    if isinstance(value, functools.partial):
        keywords = {name: parts[name] for name in value.keywords}
        return functools.partial(numbered[0], *numbered[1:], **keywords)
    if isinstance(value, FunctionType):
        return _rebuilt_function(value, changed, tuple(numbered))
    if isinstance(value, list):
        return numbered
    if isinstance(value, tuple):
        return tuple(numbered)
    if type(value) is dict:
        return parts
    rebuilt = copy.copy(value)
    vars(rebuilt).update(changed)
    return rebuilt


def _rebuilt_function(
    function: FunctionType, changed: dict[Any, Any], defaults: tuple[object, ...]
) -> FunctionType:
    code = function.__code__
    cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
    closure = tuple(CellType(changed[name]) if name in changed else cell for name, cell in cells)
    namespace = function.__globals__
    if variables := {name: changed[name] for name in code.co_names if name in changed}:
        namespace = namespace | variables
    rebuilt = FunctionType(code, namespace, function.__name__, defaults, closure)
    rebuilt.__kwdefaults__ = function.__kwdefaults__
    vars(rebuilt).update(vars(function))
    return rebuilt


def _copy_of(value: T) -> T:
    """Return a deep copy that shares code with the original, and has None for any environment.

    `copy.deepcopy` refuses a module that holds a tensor from its last pass, as most policies do.
    """
    shared: list[object] = []

    class Writer(pickle.Pickler):
        def persistent_id(self, part: object) -> int | None:
            if isinstance(part, type | FunctionType | ModuleType):
                shared.append(part)
            elif is_environment(part):
                shared.append(None)
            elif is_module(part) and hasattr(part, "__deepcopy__"):  # Those cannot be pickled.
                shared.append(copy.deepcopy(part))
            else:
                return None
            return len(shared) - 1

    class Reader(pickle.Unpickler):
        def persistent_load(self, index: int) -> object:
            return shared[index]

    stream = io.BytesIO()
    try:
        Writer(stream).dump(value)
    except TypeError as error:
        raise ArgumentError(f"the policy's network cannot be copied: {error}") from None
    stream.seek(0)
    copied: T = Reader(stream).load()
    return copied
