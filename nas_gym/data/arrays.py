"""Folders of memory-mapped arrays in the cache, which processes share."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from nas_gym.errors import DataError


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


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def save_array(folder: Path, name: str, array: NDArray[Any]) -> None:
    with (folder / f"{name}.npy").open("wb") as file:
        np.save(file, np.ascontiguousarray(array))
        flush(file)


def flush(file: BinaryIO) -> None:
    """Reach the disk before the folder is published, so that a power cut cannot hollow it."""
    file.flush()
    os.fsync(file.fileno())


def publish(folder: Path, fill: Callable[[Path], None]) -> None:
    """Fill a scratch folder and rename it, so that a kill never leaves half of `folder`."""
    scratch = folder.with_name(f"{folder.name}.partial")
    shutil.rmtree(scratch, ignore_errors=True)
    try:
        scratch.mkdir(parents=True)
        fill(scratch)
        shutil.rmtree(folder, ignore_errors=True)
        scratch.rename(folder)
    except OSError as error:
        raise DataError(f"could not write {folder}: {error}") from None
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def built_once(folder: Path, fill: Callable[[Path], None]) -> Path:
    """A folder of the cache, which the first process to need it fills."""
    if not folder.exists():
        from filelock import FileLock

        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"):
            if not folder.exists():
                publish(folder, fill)
    return folder
