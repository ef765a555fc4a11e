"""Turn a TFRecord file into a table: a folder of arrays, with a row per cell in hash order.

| Array | Shape | Content |
|---|---|---|
| shapes | 2**21 | the shape of each edge mask, or -1 |
| cells | shapes, 3**5 | the row of each shape under each set of operations, or -1 |
| hashes | cells | the official hash |
| encodings | cells, 26 | the choices of the cell as the file stores it |
| parameters | cells | trainable parameters |
| records-E | cells, runs | for the epoch budget E, rows of metrics.bin |
| runs-E | cells, runs, 2 | final validation accuracy and training time |
| mean-E | cells, 1, 2 | their means over the runs |
| test-E | cells | mean final test accuracy |

`metrics.bin` holds a row of METRICS per record, as float64, in the order of the source file.
"""

import hashlib
import itertools
import json
import os
from collections import defaultdict
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import BinaryIO

import numpy as np

from nas_gym.data.arrays import save_array
from nas_gym.data.progress import progress_bar
from nas_gym.errors import DataError
from nas_gym.kernels.jit import Array
from nas_gym.nb101.cell import (
    CELLS,
    EDGES,
    METRICS,
    OPERATIONS,
    VERTICES,
    encode,
    pack,
    unpack,
)
from nas_gym.nb101.isomorphism import number_cells
from nas_gym.nb101.tfrecord import read_batches

_MISPLACED = 1 << len(EDGES)
_FINAL = [
    METRICS.index(f"final_{name}")
    for name in ("validation_accuracy", "training_time", "test_accuracy")
]


class _Packer:
    """Packs the adjacency and operations text of many records at once, as `pack` does choices."""

    def __init__(self) -> None:
        # What a 1 at each entry of a matrix of each size adds to the mask; too much if misplaced.
        self._weights = np.full((VERTICES + 1, VERTICES**2), _MISPLACED, np.float32)
        known = {}
        for size in range(2, VERTICES + 1):
            for inner in itertools.product(OPERATIONS, repeat=size - 2):
                names = ["input", *inner, "output"]
                operations = pack(encode(np.zeros((size, size)), names))[1].item()
                known[",".join(names).encode()] = (size, operations)
            for i, j in itertools.combinations(range(size), 2):
                matrix = np.zeros((size, size))
                matrix[i, j] = 1
                self._weights[size, i * size + j] = pack(encode(matrix, names))[0].item()
        self._numbers = {label: k for k, label in enumerate(known)}
        self._sizes, self._operations = np.array(list(known.values())).T

    def __call__(self, text: Array) -> tuple[Array, Array]:
        try:
            labels = map(self._numbers.__getitem__, text["operations"].tolist())
            numbers = np.fromiter(labels, np.intp, len(text))
        except KeyError as error:
            raise ValueError(f"unknown operations, {error}") from None
        sizes = self._sizes[numbers]
        adjacency = np.ascontiguousarray(text["adjacency"])
        letters = adjacency.view(np.uint8).reshape(len(text), -1)
        ones = letters == ord("1")
        masks = np.einsum("rk,rk->r", self._weights[sizes], ones.astype(np.float32))
        binary = np.count_nonzero(ones | (letters == ord("0"))) == np.count_nonzero(letters)
        if (
            not binary
            or (np.char.str_len(adjacency) != sizes**2).any()
            or masks.max() >= _MISPLACED
        ):
            raise ValueError("an adjacency matrix that is not that of an acyclic cell")
        return masks.astype(np.int32), self._operations[numbers].astype(np.uint8)


def convert(source: Path, folder: Path) -> str:
    """Fill the empty folder, and return the source's SHA-256."""
    # Numbering and checksumming run beside the reader, which starts by being compiled.
    with ThreadPoolExecutor(1) as pool, source.open("rb") as file:
        numbering = pool.submit(number_cells)
        digest = pool.submit(hashlib.file_digest, file, "sha256")
        try:
            with (folder / "metrics.bin").open("wb") as metrics:
                records, hashes = _read(source, numbering, metrics)
                metrics.flush()
                flushed = pool.submit(os.fsync, metrics)  # So that `publish` need not wait for it.
                _write(source, folder, records, hashes, *numbering.result())
                flushed.result()
            return digest.result().hexdigest()
        finally:
            pool.shutdown(cancel_futures=True)


def _read(
    source: Path, numbering: Future[tuple[Array, Array]], metrics: BinaryIO
) -> tuple[dict[str, Array], Array]:
    """Columns with a row per record, and the hash of each numbered cell that the file holds."""
    packer = _Packer()
    hashes = np.zeros(CELLS, "S32")
    parts = defaultdict(list)
    size = source.stat().st_size
    with progress_bar(f"Converting {source.name}", size, unit="B", unit_scale=True, delay=1) as bar:
        for batch in read_batches(source):
            try:
                masks, operations = packer(batch.text)
            except ValueError as error:
                raise DataError(f"{source} is not NAS-Bench-101: a record has {error}") from None
            shapes, numbers = numbering.result()
            if (shapes[masks] < 0).any():
                raise DataError(f"{source} is not NAS-Bench-101: it holds an invalid cell")
            cells = numbers[shapes[masks], operations]
            unseen = hashes[cells] == b""
            hashes[cells[unseen]] = batch.text["hash"][unseen]
            if hashes[cells].tobytes() != batch.text["hash"].tobytes():
                raise DataError(f"{source} is not NAS-Bench-101: it gives one cell two hashes")
            final = batch.metrics[:, _FINAL]
            if not ((final >= 0) & (final <= [1, 1e12, 1])).all():
                raise DataError(f"{source} has an accuracy outside 0 to 1, or an impossible time")
            metrics.write(batch.metrics.data)
            parts["cell"].append(cells)
            parts["mask"].append(masks)
            parts["operations"].append(operations)
            parts["epochs"].append(batch.epochs.astype(np.int32))
            parts["parameters"].append(batch.parameters.astype(np.int32))
            parts["final"].append(final)
            bar.update(batch.size)
    return {name: np.concatenate(parts.pop(name)) for name in list(parts)}, hashes


def _write(
    source: Path,
    folder: Path,
    records: dict[str, Array],
    hashes: Array,
    shapes: Array,
    numbers: Array,
) -> None:
    a_record_of = np.full(CELLS, -1)
    a_record_of[records["cell"]] = np.arange(len(records["cell"]))
    present = np.flatnonzero(a_record_of >= 0)
    present = present[np.argsort(hashes[present], kind="stable")]
    first = a_record_of[present]
    hashes = hashes[present]
    if hashes.tobytes().translate(None, b"0123456789abcdef") or (hashes[1:] == hashes[:-1]).any():
        raise DataError(f"{source} is not NAS-Bench-101: its hashes are malformed or not distinct")
    row_of = np.full(CELLS, -1, np.int32)
    row_of[present] = np.arange(len(present))

    save_array(folder, "shapes", shapes)
    save_array(folder, "cells", row_of[numbers])
    save_array(folder, "hashes", hashes)
    save_array(folder, "encodings", unpack(records["mask"][first], records["operations"][first]))
    save_array(folder, "parameters", records["parameters"][first])
    rows = row_of[records["cell"]]
    budgets = np.unique(records["epochs"]).tolist()
    for epochs in budgets:
        selected = np.flatnonzero(records["epochs"] == epochs).astype(np.int32)
        runs = np.bincount(rows[selected], minlength=len(hashes))
        if runs.min() != runs.max():
            raise DataError(
                f"{source} is incomplete or truncated: at {epochs} epochs, cell "
                f"{hashes[runs.argmin()].decode()} has {runs.min()} runs and another {runs.max()}"
            )
        index = selected[np.argsort(rows[selected], kind="stable")].reshape(len(hashes), -1)
        final = records["final"][index]
        save_array(folder, f"records-{epochs}", index)
        save_array(folder, f"runs-{epochs}", final[:, :, :2])
        save_array(folder, f"mean-{epochs}", final[:, :, :2].mean(1, keepdims=True))
        save_array(folder, f"test-{epochs}", final[:, :, 2].mean(1))
    (folder / "table.json").write_text(json.dumps({"epochs": budgets, "records": len(rows)}))
