"""Folders of memory-mapped arrays in the cache, which processes share."""

import hashlib
import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nas_gym.errors import DataError
from nas_gym.files import publish, scratch_in


class Mapped:
    """The arrays of a folder, by name. A pickle holds the folder's path, not its contents."""

    def __init__(self, folder: Path, names: Iterable[str] | None = None) -> None:
        self.folder = folder
        names = [path.stem for path in folder.glob("*.npy")] if names is None else names
        self._arrays = {  # Plain arrays, since Numba dispatches slowly on the memmap subclass.
            name: np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r")) for name in names
        }

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self._arrays[name]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.folder,)

    def contents(self) -> dict[str, NDArray[Any]]:
        """What stands in for this object on a machine that lacks the folder."""
        return {name: self[name] for name in self._arrays}


def digest(*facts: object) -> str:
    """The SHA-256 of some JSON values."""
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()


def save_array(folder: Path, name: str, array: NDArray[Any]) -> None:
    np.save(folder / f"{name}.npy", np.ascontiguousarray(array))


def built_once(folder: Path, fill: Callable[[Path], None]) -> Path:
    """A folder of the cache, which the first process to need it fills."""
    if folder.exists():
        return folder
    from filelock import FileLock

    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        try:
            if not folder.exists():
                with scratch_in(folder.parent, folder.name) as scratch:
                    fill(scratch)
                    publish(scratch, folder)
        except OSError as error:
            raise DataError(f"could not write {folder}: {error}") from None
    return folder
