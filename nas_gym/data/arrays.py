"""Folders of memory-mapped arrays in the cache, which processes share."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nas_gym.errors import DataError
from nas_gym.files import publish, scratch_in


class Mapped:
    """The arrays of a folder, by name. A pickle holds the folder's path, not its contents."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        # Plain arrays, since Numba dispatches slowly on the memmap subclass.
        self._arrays = {p.stem: np.asarray(np.load(p, mmap_mode="r")) for p in folder.glob("*.npy")}

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self._arrays[name]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.folder,)

    def contents(self) -> dict[str, NDArray[Any]]:
        """Return what stands in for this object on a machine that lacks the folder."""
        return dict(self._arrays)


def digest(*facts: object) -> str:
    """Return the SHA-256 of some JSON values."""
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()


def save_array(folder: Path, name: str, array: NDArray[Any]) -> None:
    np.save(folder / f"{name}.npy", np.ascontiguousarray(array))


def built_once(folder: Path, fill: Callable[[Path], None]) -> Path:
    """Return a folder of the cache, which the first process to need it fills."""
    if not folder.exists():
        from filelock import FileLock

        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"):
            if not folder.exists():
                _build(folder, fill)
    return folder


def _build(folder: Path, fill: Callable[[Path], None]) -> None:
    try:
        with scratch_in(folder.parent, folder.name) as scratch:
            fill(scratch)
            publish(scratch, folder)
    except OSError as error:
        raise DataError(f"could not write {folder}: {error}") from None
