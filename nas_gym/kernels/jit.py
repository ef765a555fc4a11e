"""Compilation of the batched loops, and a clock that leaves compilation out."""

import functools
import gc
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
from numba.core import caching, event
from numba.core.runtime import rtsys
from numba.extending import register_jitable
from numpy.typing import NDArray

from nas_gym.errors import NASGymError
from nas_gym.kernels.compiler import InnerCompiler, KernelCompiler
from nas_gym.version import __version__

Array: TypeAlias = NDArray[Any]
F = TypeVar("F", bound=Callable[..., Any])


# Kernels only write into arrays that they are given. Without Numba's runtime they cannot allocate,
# and in return skip reference counting, which halves the cost of a call.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_PATIENCE = 30  # Seconds that a process waits for another to compile a kernel.

if numba.config.DISABLE_JIT:  # Some kernels are written in vector instructions, not in Python.
    raise NASGymError("nas-gym cannot run without Numba's compiler: unset NUMBA_DISABLE_JIT")


@functools.cache
def say_compiling() -> None:
    """Explain the wait, once in a process."""
    logging.getLogger(__name__).info("Compiling on first use. Later runs start sooner.")


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    """Numba's own first imports all that its compiler could need, SciPy included. That takes a
    third of a short command's time, and a kernel that is compiled already needs none of it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        """Files are named after the function. With the version in that name, none is read that an
        earlier release left behind, whose types may be gone."""
        name = function.__qualname__
        function.__qualname__ = f"{name}-{__version__}"
        try:
            super().__init__(function)
        finally:
            function.__qualname__ = name
        self._name = f"{function.__module__}.{name}"
        self._held = ExitStack()

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Return the stored kernel, or None. Then Numba compiles it, while other processes wait."""
        rtsys.initialize(context)
        if (found := self._stored(signature, context)) is not None:
            return found
        from filelock import FileLock

        say_compiling()
        if gc.isenabled():  # The compiler makes so many objects that collections cost it a sixth.
            gc.disable()
            self._held.callback(gc.enable)
        with suppress(OSError):  # Without the lock, the work is merely done twice.
            path = f"{self.cache_path}/{self._name}.lock"
            self._held.enter_context(FileLock(path, timeout=_PATIENCE))
        return self._stored(signature, context)

    def _stored(self, signature: Any, context: Any) -> Any:
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)

    def unlocking(self, compile_kernel: Callable[[Any], Any]) -> Callable[[Any], Any]:
        """Return a function that does the same, and then gives up what a compilation held."""

        def compile_and_unlock(signature: Any) -> Any:
            with self._held:
                return compile_kernel(signature)

        return compile_and_unlock


def kernel(function: F, **options: bool) -> F:
    """Compile a function with Numba on its first call, with exact floating-point arithmetic.

    Args:
        function: It cannot allocate, and so writes into the arrays that it is given.
        **options: Further options for Numba.
    """
    dispatcher = numba.njit(pipeline_class=KernelCompiler, **_OPTIONS, **options)(function)
    with suppress(RuntimeError):  # Neither the package's folder nor the user's cache is writable.
        dispatcher._cache = cache = _Cache(function)
        dispatcher.compile = cache.unlocking(dispatcher.compile)
    return cast(F, dispatcher)


def inner(function: F, **options: bool) -> F:
    """A function that only kernels call. With no Python entry point, it compiles much sooner."""
    jitable = register_jitable(pipeline_class=InnerCompiler, **_OPTIONS, **options)
    return cast(F, jitable(function))


def inlined(function: F) -> F:
    """An inner function that is too short to be worth a call that passes a named tuple."""
    return inner(function, forceinline=True)


def hot_kernel(function: F, **options: bool) -> F:
    """A kernel that is called at every step, and takes its arrays in named tuples.

    Numba needs a microsecond to work out the types in a named tuple. This does so on the first
    call only. So every call must pass the same types: arrays that the package made, or that have
    just been through `flags`, `integers` or `floats`.
    """
    dispatcher: Any = kernel(function, **options)
    compiled = dispatcher

    def first(*arguments: Any) -> Any:
        nonlocal compiled
        compiled = dispatcher.compile(tuple(map(numba.typeof, arguments)))
        return compiled(*arguments)

    compiled = first
    return cast(F, functools.wraps(function)(lambda *arguments: compiled(*arguments)))


flags = functools.partial(np.ascontiguousarray, dtype=np.bool_)
integers = functools.partial(np.ascontiguousarray, dtype=np.int64)
floats = functools.partial(np.ascontiguousarray, dtype=np.float64)


def hot_simd_kernel(function: F) -> F:
    return hot_kernel(function, fastmath=True)


def simd_kernel(function: F) -> F:
    """A kernel whose sums may be reordered, so that they vectorise."""
    return kernel(function, fastmath=True)


def simd_inner(function: F) -> F:
    return inner(function, fastmath=True)


class _CompileTime(event.Listener):  # type: ignore[misc]
    """Time spent under Numba's compiler lock, which also covers loading from its cache."""

    seconds = 0.0
    _depth = 0
    _start = 0.0

    def on_start(self, _: object) -> None:
        if self._depth == 0:
            self._start = time.perf_counter()
        self._depth += 1

    def on_end(self, _: object) -> None:
        self._depth -= 1
        if self._depth == 0:
            self.seconds += time.perf_counter() - self._start


_compiling = _CompileTime()
event.register("numba:compiler_lock", _compiling)


def clock() -> float:
    """Seconds on a wall clock that stands still during compilation."""
    return time.perf_counter() - _compiling.seconds


@contextmanager
def clock_stopped() -> Iterator[None]:
    """For other work that is done once, and that no search should pay for."""
    _compiling.on_start(None)
    try:
        yield
    finally:
        _compiling.on_end(None)
