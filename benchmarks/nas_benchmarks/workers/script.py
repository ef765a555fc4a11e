"""The main module of a worker, in which copies of the user's script's functions are found by name.

Its own names start with an underscore, so that they hide none of those.
"""

import gc as _gc
import types as _types
import typing as _typing


def __getattr__(name: str) -> _typing.Any:
    """`pickle` and `multiprocessing` look here for whatever says that it is from `__main__`."""
    if name.startswith("__"):
        raise AttributeError(name)
    if __name__ == "__mp_main__":
        return _out_of_reach(name)
    for item in _gc.get_objects():
        named = issubclass(type(item), _types.FunctionType | type) and item.__qualname__ == name
        if named and item.__module__ == "__main__":
            return item
    raise AttributeError(name)


def _out_of_reach(name: str) -> _typing.Any:
    """A trial's child that was not forked has no copies. If it failed to load its job, a pool would
    wait for ever. So it loads this, and the job fails."""

    class OutOfReach:
        def __call__(self, *_: object, **__: object) -> None:
            raise RuntimeError(
                f"a process that is not forked cannot find {name}, which is defined in your "
                "script: move it to a module, or use workers=0"
            )

        __init__ = __call__

    return OutOfReach


if __name__ == "__main__":
    from nas_benchmarks.workers.worker import main as _main

    _main()
