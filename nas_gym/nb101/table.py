"""Look up NAS-Bench-101 cells and all their stored metrics."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from nas_gym._core import checks
from nas_gym.errors import ArgumentError
from nas_gym.nb101.cell import Matrix, cell_hash, decode
from nas_gym.nb101.files import OFFICIAL, open_file, open_official
from nas_gym.nb101.layout import METRICS


@dataclass(frozen=True, eq=False)
class Cell:
    """A cell as the file stores it. `runs[epochs]` has the metrics of each training run."""

    hash: str
    matrix: Matrix
    operations: list[str]
    trainable_parameters: int
    runs: dict[int, list[dict[str, float]]]


class NASBench101:
    """The table in the TFRecord file `data`, or else the official one, downloaded on first use.

    `full` asks for the official file with all four epoch budgets, rather than 108 alone.
    """

    def __init__(self, data: str | os.PathLike[str] | None = None, *, full: bool = False) -> None:
        self.arrays = open_official(full) if data is None else open_file(data)
        self.checksum = self.arrays.folder.name
        self.official = any(self.checksum == file.checksum for file in OFFICIAL.values())
        self.epochs: tuple[int, ...] = self.arrays.epochs

    def __len__(self) -> int:
        return len(self.arrays["hashes"])

    def hashes(self) -> list[str]:
        """The hash of every cell, sorted."""
        hashes: list[str] = self.arrays["hashes"].astype(str).tolist()
        return hashes

    def lookup(self, matrix: ArrayLike, operations: Sequence[str]) -> Cell:
        """The cell that a matrix and operations denote, after pruning and up to isomorphism."""
        return self.lookup_hash(cell_hash(matrix, operations))

    def lookup_hash(self, hash: str) -> Cell:
        """The cell with that official hash."""
        if not isinstance(hash, str) or len(hash) != 32:
            checks.refuse("hash", "32 hexadecimal digits", hash)
        arrays, wanted = self.arrays, hash.lower().encode()
        row = min(int(np.searchsorted(arrays["hashes"], wanted)), len(self) - 1)
        if arrays["hashes"][row] != wanted:
            raise ArgumentError(f"this file has no cell with the hash {hash}")
        runs = {
            epochs: [
                dict(zip(METRICS, values, strict=True))
                for values in arrays["metrics"][arrays[f"records-{epochs}"][row]].tolist()
            ]
            for epochs in self.epochs
        }
        matrix, operations = decode(arrays["encodings"][row])
        return Cell(wanted.decode(), matrix, operations, int(arrays["parameters"][row]), runs)
