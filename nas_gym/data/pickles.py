"""Pickles that hold data. Loading one runs no code that the file names."""

import pickle
from collections import OrderedDict
from typing import IO, Any

import numpy as np

_NUMPY: dict[str, Any] = {
    "scalar": np.float64(0).__reduce__()[0],
    "_reconstruct": np.zeros(0).__reduce__()[0],
}
_ALLOWED = {
    ("collections", "OrderedDict"): OrderedDict,
    ("builtins", "set"): set,
    ("numpy", "dtype"): np.dtype,
    ("numpy", "ndarray"): np.ndarray,
    **{
        (f"numpy.{core}.multiarray", name): function
        for core in ("core", "_core")
        for name, function in _NUMPY.items()
    },
}


class _Plain(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _ALLOWED:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, which is not plain data")
        return _ALLOWED[module, name]


def load_plain(file: IO[bytes]) -> Any:
    """Built-in containers, numbers, text and NumPy arrays. Anything else is refused."""
    return _Plain(file).load()
