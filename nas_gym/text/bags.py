"""Products of a bag, which is a sparse matrix, with a table. The gradient is one such product too.

They read the table in place. Gathering a batch's rows first would cost more than the arithmetic.
"""

import numpy as np
import torch
from torch import Tensor

from nas_gym.kernels.jit import Array, kernel
from nas_gym.text.features import Bag


def blank(lengths: Array) -> Bag:
    """With room for rows of those lengths."""
    starts = np.zeros(len(lengths) + 1, np.int32)
    lengths.cumsum(out=starts[1:])
    return Bag(starts, np.empty(starts[-1], np.int32), np.empty(starts[-1], np.float32))


def batch_of(bag: Bag, texts: Array, slots: Array) -> Bag:
    """Return the rows of some texts, with each token replaced by `slots[token]`."""
    batch = blank(bag.starts[texts + 1] - bag.starts[texts])
    _copy(bag, texts, slots, batch)
    return batch


def product(bag: Bag, table: Tensor) -> Tensor:
    """For each row of the bag, the weighted sum of its rows of the table."""
    starts, ids, weights = (torch.from_numpy(part).to(table.device) for part in bag)
    return torch.embedding_bag(table, ids, starts[:-1], per_sample_weights=weights)[0]


def transposed(bag: Bag, columns: int) -> tuple[Array, Bag]:
    """The columns in use, and a row for each. `embedding_bag`'s own gradient is far slower."""
    counts = np.zeros(columns, np.int32)
    _count(bag.ids, counts)
    used = counts.astype(np.bool_).nonzero()[0]
    flipped = blank(counts[used])
    counts[used] = flipped.starts[:-1]
    _flip(bag, counts, flipped)
    return used, flipped


@kernel
def _copy(bag: Bag, texts: Array, slots: Array, batch: Bag) -> None:
    index = 0
    for text in texts:
        for k in range(bag.starts[text], bag.starts[text + 1]):
            batch.ids[index] = slots[bag.ids[k]]
            batch.weights[index] = bag.weights[k]
            index += 1


@kernel
def _count(ids: Array, counts: Array) -> None:
    for column in ids:
        counts[column] += 1


@kernel
def _flip(bag: Bag, indices: Array, flipped: Bag) -> None:
    for row in range(len(bag.starts) - 1):
        for k in range(bag.starts[row], bag.starts[row + 1]):
            index = indices[bag.ids[k]]
            flipped.ids[index] = row
            flipped.weights[index] = bag.weights[k]
            indices[bag.ids[k]] = index + 1
