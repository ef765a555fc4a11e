"""Find the converted table of a file, downloading and converting only when there is none."""

import contextlib
import hashlib
import json
import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nas_gym.data.arrays import Mapped
from nas_gym.data.downloads import Download, home
from nas_gym.data.tabular import existing_file
from nas_gym.errors import DataError
from nas_gym.files import publish, scratch_in
from nas_gym.nb101.cell import METRICS

_BASE_URL = "https://storage.googleapis.com/nasbench"
OFFICIAL = {
    "nb101": Download(
        f"{_BASE_URL}/nasbench_only108.tfrecord",
        "nasbench_only108.tfrecord",
        "522,767,376 bytes",
        "4c39c3936e36a85269881d659e44e61a245babcb72cb374eacacf75d0e5f4fd1",
    ),
    "nb101-full": Download(
        f"{_BASE_URL}/nasbench_full.tfrecord",
        "nasbench_full.tfrecord",
        "1.95 GB",
        "3d64db8180fb1b0207212f9032205064312b6907a3bbc81eabea10db2f5c7e9c",
    ),
}
OFFICIAL_EPOCHS = (4, 12, 36, 108)


def tables_folder() -> Path:
    """Return the folder that has a table for each source file, named by that file's SHA-256."""
    return home() / "nb101-format-1"


class Arrays(Mapped):
    """The arrays of a converted table."""

    def __init__(self, folder: Path) -> None:
        summary = json.loads((folder / "table.json").read_bytes())
        self.epochs = tuple(summary["epochs"])
        names = ["shapes", "cells", "hashes", "encodings", "parameters"]
        names += [f"{n}-{e}" for n in ("records", "runs", "mean", "test") for e in self.epochs]
        super().__init__(folder, names)
        shape = (summary["records"], len(METRICS))
        metrics = np.memmap(folder / "metrics.bin", np.float64, "r", shape=shape)
        self._arrays["metrics"] = np.asarray(metrics)

    def contents(self) -> dict[str, NDArray[Any]]:
        unused = ("metrics", "records", "hashes")  # By a search.
        return {k: v for k, v in super().contents().items() if not k.startswith(unused)}


def converted(checksum: str) -> Arrays | None:
    """Return the table of the file with that SHA-256, if it is there and whole."""
    with contextlib.suppress(OSError, ValueError, EOFError, KeyError):
        return Arrays(tables_folder() / checksum)
    return None


def open_official(full: bool) -> Arrays:
    """Return the official table. The full file also serves where only 108 epochs are needed."""
    files = [OFFICIAL["nb101-full"]] if full else list(OFFICIAL.values())
    for file in files:
        if arrays := converted(str(file.checksum)):
            return arrays
    return open_file(next((file for file in files if file.path.exists()), files[0]).fetch())


def open_file(data: str | os.PathLike[str]) -> Arrays:
    source = existing_file("data", data)
    # Checksumming half a gigabyte on every start would be slow, so a note remembers the checksum
    # for as long as the file is untouched.
    stat = source.stat()
    identity = (os.fsencode(source.resolve()), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
    note = tables_folder() / f"{hashlib.sha256(repr(identity).encode()).hexdigest()}.source"
    try:
        return _noted(note) or _convert_once(source, note)
    except OSError as error:
        raise DataError(
            f"could not convert {source} into {tables_folder()} (NAS_GYM_HOME moves it): {error}"
        ) from None


def _noted(note: Path) -> Arrays | None:
    return converted(note.read_text()) if note.exists() else None


def _convert_once(source: Path, note: Path) -> Arrays:
    """Convert in a scratch folder and publish it by renaming, so that a kill leaves no table."""
    from filelock import FileLock

    from nas_gym.nb101.convert import convert

    tables = tables_folder()
    tables.mkdir(parents=True, exist_ok=True)
    with FileLock(tables / "lock"):
        if arrays := _noted(note):
            return arrays
        with scratch_in(tables, "table") as scratch:
            checksum = convert(source, scratch)
            if not converted(checksum):
                publish(scratch, tables / checksum)
        note.write_text(checksum)
        return Arrays(tables / checksum)
