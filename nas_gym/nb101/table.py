"""Look up NAS-Bench-101 cells and all their stored metrics."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from nas_gym import checks
from nas_gym.errors import ArgumentError
from nas_gym.nb101.cell import METRICS, Matrix, cell_hash, decode
from nas_gym.nb101.files import OFFICIAL, open_file, open_official


@dataclass(frozen=True, eq=False)
class Cell:
    """A cell as the file stores it.

    Attributes:
        hash: The official hash.
        matrix: The adjacency matrix.
        operations: The label of each vertex.
        trainable_parameters: The size of the whole network.
        runs: By the number of epochs, the metrics of each training run.
    """

    hash: str
    matrix: Matrix
    operations: list[str]
    trainable_parameters: int
    runs: dict[int, list[dict[str, float]]]


class NASBench101:
    """The table of NAS-Bench-101, which is converted on first use.

    Args:
        data: A TFRecord file. By default the official one, which is downloaded.
        full: Whether to take the official file with all four epoch budgets, and not 108 alone.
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
        """Return the cell that those denote, after pruning and up to isomorphism.

        Args:
            matrix: The upper-triangular adjacency matrix, of up to seven vertices.
            operations: The label of each vertex, from "input" to "output".
        """
        return self.lookup_hash(cell_hash(matrix, operations))

    def lookup_hash(self, hash: str) -> Cell:
        """Return the cell that has an official hash.

        Args:
            hash: Its 32 hexadecimal digits.
        """
        if not isinstance(hash, str) or len(hash) != 32:
            checks.refuse("hash", "32 hexadecimal digits", hash)
        arrays = self.arrays
        wanted = hash.lower().encode()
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
