"""Two tables that tell which cell any encoding denotes, with no hashing."""

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nas_gym.nb101.cell import EDGES, INNER, OPERATIONS, VERTICES, is_valid, prune, unpack


def number_cells() -> tuple[NDArray[np.int16], NDArray[np.int32]]:
    """Return tables such that `cells[shapes[mask], operations]` numbers the distinct cells from 0.

    A shape is a valid pruned mask; `shapes` is -1 for invalid masks. Two encodings are one cell if
    some order of the inner vertices turns one into the other, so each is named by its smallest
    mask over all orders, and then by the smallest operations over the orders that give that mask.
    """
    pruned = prune(np.arange(1 << len(EDGES), dtype=np.int32))
    masks = np.flatnonzero(pruned == np.arange(len(pruned))).astype(np.int32)
    masks = masks[is_valid(masks)]
    shape_of_pruned = np.full(len(pruned), -1, np.int16)
    shape_of_pruned[masks] = np.arange(len(masks))

    has = (masks[:, None] >> np.arange(len(EDGES))) & 1
    live = has @ np.array([[v in edge for v in range(1, VERTICES - 1)] for edge in EDGES]) > 0
    orders = np.array(list(itertools.permutations(range(INNER))))
    backwards = 1 << len(EDGES)  # Outweighs any mask, so an order that reverses an edge never wins.
    weights = {edge: 1 << k for k, edge in enumerate(EDGES)}
    renamings = [[0, *(order + 1), VERTICES - 1] for order in orders]
    moved = has @ np.array(
        [[weights.get((p[i], p[j]), backwards) for p in renamings] for i, j in EDGES]
    )
    smallest = moved.min(1)

    kinds = len(OPERATIONS)
    digits = np.arange(kinds**INNER)[:, None] // kinds ** np.arange(INNER) % kinds
    operations = np.full((len(masks), len(digits)), len(digits), np.int32)
    for order, gives_smallest in zip(orders, (moved == smallest[:, None]).T, strict=True):
        rows = np.flatnonzero(gives_smallest)
        operations[rows] = np.minimum(operations[rows], (live[rows] * kinds**order) @ digits.T)

    names = np.unique(smallest, return_inverse=True)[1][:, None] * len(digits) + operations
    used = np.zeros(names.max() + 1, np.bool_)
    used[names] = True
    return shape_of_pruned[pruned], (np.cumsum(used, dtype=np.int32) - 1)[names]


def every_cell() -> dict[str, NDArray[Any]]:
    """Return the tables of `number_cells`, and an encoding of each cell, with no data file."""
    shapes, cells = number_cells()
    # Pruning only takes edges away, so a shape's own mask is the lowest that has that shape.
    valid = np.flatnonzero(shapes >= 0)
    masks = valid[np.unique(shapes[valid], return_index=True)[1]]
    first = np.empty(cells.max() + 1, np.int64)
    first[cells.ravel()[::-1]] = np.arange(cells.size)[::-1]
    shape, operations = np.divmod(first, cells.shape[1])
    return {"shapes": shapes, "cells": cells, "encodings": unpack(masks[shape], operations)}
