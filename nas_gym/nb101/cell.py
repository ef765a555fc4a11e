"""The rules of a NAS-Bench-101 cell: its encoding, pruning, validity and official hash.

A cell is encoded as 26 choices: 21 edges between 7 vertices, then the 5 inner operations. Its edges
also pack into a *mask*, in which bit k is edge k.
"""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nas_gym import checks
from nas_gym.errors import ArgumentError

VERTICES = 7
INNER = VERTICES - 2
MAX_EDGES = 9
CELLS = 423_624  # Distinct valid cells.
EDGES = [(i, j) for i in range(VERTICES) for j in range(i + 1, VERTICES)]
OPERATIONS = ("conv3x3-bn-relu", "conv1x1-bn-relu", "maxpool3x3")
# What the table holds of each training run of a cell.
_MEASURED = ("epoch", "training_time", "train_accuracy", "validation_accuracy", "test_accuracy")
_MOMENTS = ("start", "halfway", "final")
METRICS = (*(f"{moment}_{name}" for moment in _MOMENTS for name in _MEASURED), "total_time")
Matrix = NDArray[np.int8]


def prune(masks: NDArray[np.int32]) -> NDArray[np.int32]:
    """Keep only the edges that lie on a path from input to output."""
    has = [((masks >> k) & 1).astype(np.bool_) for k in range(len(EDGES))]
    from_input = np.zeros((VERTICES, len(masks)), np.bool_)
    to_output = np.zeros((VERTICES, len(masks)), np.bool_)
    from_input[0] = to_output[-1] = True
    for k, (i, j) in enumerate(EDGES):
        from_input[j] |= has[k] & from_input[i]
    for k, (i, j) in reversed(list(enumerate(EDGES))):
        to_output[i] |= has[k] & to_output[j]
    pruned = np.zeros_like(masks)
    for k, (i, j) in enumerate(EDGES):
        pruned |= (has[k] & from_input[i] & to_output[j]).astype(np.int32) << k
    return pruned


def is_valid(pruned: NDArray[np.int32]) -> NDArray[np.bool_]:
    """Say whether each pruned mask has a path, and no more edges than allowed."""
    edges = sum((pruned >> k) & 1 for k in range(len(EDGES)))
    valid: NDArray[np.bool_] = (pruned != 0) & (edges <= MAX_EDGES)
    return valid


def pack(choices: ArrayLike) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Return each row's mask, and its operations as the digits of a base-3 number."""
    rows = np.atleast_2d(choices).astype(np.int32)
    masks = rows[:, : len(EDGES)] @ (1 << np.arange(len(EDGES), dtype=np.int32))
    return masks, rows[:, len(EDGES) :] @ (3 ** np.arange(INNER, dtype=np.int32))


def unpack(masks: NDArray[Any], operations: NDArray[Any]) -> NDArray[Any]:
    """Return the rows of choices that `pack` gave those numbers for."""
    kinds = len(OPERATIONS)
    edges = [(masks >> k & 1).astype(np.uint8) for k in range(len(EDGES))]
    inner = [(operations // kinds**k % kinds).astype(np.uint8) for k in range(INNER)]
    return np.stack(edges + inner, 1)


def live_edges(choices: ArrayLike) -> list[tuple[int, int]]:
    """Return the edges of one cell that survive pruning."""
    pruned = int(prune(pack(choices)[0])[0])
    return [edge for k, edge in enumerate(EDGES) if pruned >> k & 1]


def fault(choices: ArrayLike) -> str:
    """Return why a cell is invalid, or an empty string."""
    if is_valid(prune(pack(choices)[0]))[0]:
        return ""
    if edges := len(live_edges(choices)):
        return f"{edges} edges after pruning, over the limit of {MAX_EDGES}"
    return "no path from input to output"


def encode(matrix: ArrayLike, operations: Sequence[str]) -> NDArray[np.int64]:
    """Return the 26 choices of a cell that is given as the official API takes it.

    Args:
        matrix: The upper-triangular adjacency matrix, of up to seven vertices.
        operations: The label of each vertex, from "input" to "output".
    """
    try:
        edges: NDArray[Any] = np.asarray(matrix, float)
    except (TypeError, ValueError):
        edges = np.zeros(0)
    size = len(edges) if edges.ndim == 2 else 0
    if not 2 <= size <= VERTICES or edges.shape != (size, size):
        checks.refuse("matrix", f"square, with 2 to {VERTICES} rows", matrix)
    if not np.isin(edges, (0, 1)).all() or np.tril(edges).any():
        checks.refuse("matrix", "of 0s and 1s, with 1s only above the diagonal", matrix)
    if len(operations) != size or (operations[0], operations[-1]) != ("input", "output"):
        checks.refuse("operations", f"{size} names from 'input' to 'output'", operations)
    vertices = [*range(size - 1), VERTICES - 1]
    full = np.zeros((VERTICES, VERTICES), np.int64)
    full[np.ix_(vertices, vertices)] = edges
    inner = [
        OPERATIONS.index(checks.one_of("each inner operation", name, OPERATIONS))
        for name in operations[1:-1]
    ]
    return np.array([*(full[edge] for edge in EDGES), *inner, *[0] * (VERTICES - size)], np.int64)


def decode(choices: ArrayLike) -> tuple[Matrix, list[str]]:
    """Return the pruned matrix and the operations of a valid cell.

    Args:
        choices: Its 26 choices: 21 edges, and then five operations.
    """
    values = np.asarray(choices)
    sizes = [2] * len(EDGES) + [len(OPERATIONS)] * INNER
    integers = values.shape == (len(sizes),) and values.dtype.kind in "iu"
    if not integers or (values < 0).any() or (values >= sizes).any():
        checks.refuse("choices", "21 edges (0 or 1), then 5 operations (0, 1 or 2)", choices)
    if reason := fault(values):
        raise ArgumentError(f"the cell is invalid: {reason}")
    edges = live_edges(values)
    live = sorted({vertex for edge in edges for vertex in edge})
    matrix = np.zeros((len(live), len(live)), np.int8)
    for i, j in edges:
        matrix[live.index(i), live.index(j)] = 1
    inner = [OPERATIONS[values[len(EDGES) + vertex - 1]] for vertex in live[1:-1]]
    return matrix, ["input", *inner, "output"]


def _md5(text: str) -> str:
    return hashlib.md5(text.encode(), usedforsecurity=False).hexdigest()


def cell_hash(matrix: ArrayLike, operations: Sequence[str]) -> str:
    """Return the official hash of a valid cell, which isomorphic cells share.

    Args:
        matrix: The upper-triangular adjacency matrix, of up to seven vertices.
        operations: The label of each vertex, from "input" to "output".
    """
    pruned, names = decode(encode(matrix, operations))
    labels = [-1, *map(OPERATIONS.index, names[1:-1]), -2]
    inputs = [np.flatnonzero(column).tolist() for column in pruned.T]
    outputs = [np.flatnonzero(row).tolist() for row in pruned]
    vertices = range(len(labels))
    hashes = [_md5(str((len(outputs[v]), len(inputs[v]), labels[v]))) for v in vertices]
    for _ in vertices:
        before = ["".join(sorted(hashes[u] for u in inputs[v])) for v in vertices]
        after = ["".join(sorted(hashes[u] for u in outputs[v])) for v in vertices]
        hashes = [_md5(f"{before[v]}|{after[v]}|{hashes[v]}") for v in vertices]
    return _md5(str(sorted(hashes)))
