"""Each filter's highest response to the n-grams of a text, and its gradient.

A filter is a sum of one projection per position, so each distinct token of a batch is projected
once. Only the best n-gram of a text has a gradient, so the backward pass is sparse.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from nas_gym.kernels.jit import Array, kernel, simd_kernel
from nas_gym.text.bags import blank, product, transposed
from nas_gym.text.dropout import Mask, drop
from nas_gym.text.features import SEQUENCE, Bag


class Embedding(NamedTuple):
    """A token's vector is `table[token]`, plus `correction[slots[token]]` if there are slots."""

    table: Array
    correction: Array
    slots: Array


class Openings(NamedTuple):
    """The first tokens of a batch's texts."""

    tokens: Array  # The distinct ones, in ascending order.
    local: Array  # A row per text of indices in `tokens`. After the text's end, `len(tokens)`.
    lengths: Array

    @classmethod
    def of(cls, starts: Array, ids: Array, texts: Array, vocabulary: int) -> "Openings":
        seen = np.zeros(vocabulary, np.bool_)
        indices = np.empty(vocabulary, np.int32)
        _mark(starts, ids, texts, seen)
        tokens = seen.nonzero()[0]
        indices[tokens] = np.arange(len(tokens))
        local = np.full((len(texts), SEQUENCE), len(tokens), np.int32)
        _renumber(starts, ids, texts, indices, local)
        return cls(tokens, local, starts[texts + 1] - starts[texts])


class Convolution:
    """One batch's pass. The kernels are for 2-grams, 3-grams and so on: each has a column per
    filter for the first position, then for the second. `highest` has a row per text."""

    def __init__(
        self, openings: Openings, embedding: Embedding, mask: Mask, kernels: Sequence[Tensor]
    ) -> None:
        self._openings = openings
        self._embedding = embedding
        self._mask = mask
        self._kernels = [weights.detach() for weights in kernels]
        vectors = np.empty((len(openings.tokens) + 1, embedding.table.shape[1]), np.float32)
        _look_up(openings.tokens, embedding, mask, vectors)
        vectors[-1] = 0  # What follows the end of a short text.
        self._vectors = torch.from_numpy(vectors).to(kernels[0].device)
        filters = kernels[0].shape[1] // 2
        shape = (len(kernels), len(openings.lengths), filters)
        highest = np.empty(shape, np.float32)
        self._best = np.empty(shape, np.int32)
        for k, weights in enumerate(self._kernels):
            # On the CPU, NumPy's product is the quicker.
            flat = (self._vectors @ weights).cpu() if weights.is_cuda else vectors @ weights.numpy()
            projected = np.asarray(flat).reshape(len(vectors), k + 2, filters)
            _highest(openings, projected, np.empty(filters, np.float32), highest[k], self._best[k])
        self.highest = torch.from_numpy(np.concatenate(highest, 1))

    def backward(self, given: Tensor, tuned: tuple[Array, Array] | None) -> list[Tensor]:
        """The kernels' gradients. The correction's is added to `tuned`: gradients, and their rows
        in ascending order, which must include those of the batch's tokens."""
        sizes, texts, filters = self._best.shape
        gradient = given.numpy().reshape(texts, sizes, filters)
        live = np.count_nonzero(gradient, 0)  # Dropout and ReLU leave many at zero.
        routes = blank(np.concatenate([np.tile(live[k], k + 2) for k in range(sizes)]))
        _route(self._openings.local, self._best, gradient, routes)
        if tuned:
            used, back = transposed(routes, len(self._vectors))
            of_vectors = product(back, torch.cat([each.T for each in self._kernels])).cpu().numpy()
            rows = self._embedding.slots[self._openings.tokens]
            _add_to_rows(of_vectors, used, rows, self._mask, *tuned)
        widths = [weights.shape[1] for weights in self._kernels]
        return list(product(routes, self._vectors).T.split(widths, 1))


@kernel
def _mark(starts: Array, ids: Array, texts: Array, seen: Array) -> None:
    for text in texts:
        for k in range(starts[text], starts[text + 1]):
            seen[ids[k]] = True


@kernel
def _renumber(starts: Array, ids: Array, texts: Array, indices: Array, local: Array) -> None:
    for index, text in enumerate(texts):
        for k in range(starts[text + 1] - starts[text]):
            local[index, k] = indices[ids[starts[text] + k]]


@simd_kernel
def _look_up(tokens: Array, embedding: Embedding, mask: Mask, vectors: Array) -> None:
    for index, token in enumerate(tokens):
        vector = vectors[index]
        row = embedding.table[token]
        if len(embedding.slots):
            correction = embedding.correction[embedding.slots[token]]
            for c in range(len(row)):
                vector[c] = row[c] + correction[c]
        else:
            for c in range(len(row)):
                vector[c] = row[c]
        drop(mask, index, vector)


@simd_kernel
def _highest(
    openings: Openings, projected: Array, work: Array, highest: Array, best: Array
) -> None:
    _, n, filters = projected.shape
    for text in range(len(highest)):
        local = openings.local[text]
        top = highest[text]
        where = best[text]
        for start in range(max(1, openings.lengths[text] - n + 1)):
            first = projected[local[start], 0]
            second = projected[local[start + 1], 1]
            for f in range(filters):
                work[f] = first[f] + second[f]
            for j in range(2, n):
                later = projected[local[start + j], j]
                for f in range(filters):
                    work[f] += later[f]
            for f in range(filters):
                better = (start == 0) | (work[f] > top[f])
                top[f] = work[f] if better else top[f]
                where[f] = np.int32(start) if better else where[f]


@kernel
def _route(local: Array, best: Array, gradient: Array, routes: Bag) -> None:
    """A row for each column of the kernels: the tokens that it met in the texts' best n-grams."""
    sizes, texts, filters = best.shape
    index = 0
    end = len(routes.ids)
    for k in range(sizes):
        for j in range(k + 2):
            for f in range(filters):
                for text in range(texts):
                    if index < end:  # A zero is written and then overwritten, to spare a branch.
                        routes.ids[index] = local[text, best[k, text, f] + j]
                        routes.weights[index] = gradient[text, k, f]
                        index += gradient[text, k, f] != 0


@simd_kernel
def _add_to_rows(
    of_vectors: Array, used: Array, slots: Array, mask: Mask, totals: Array, rows: Array
) -> None:
    index = 0
    for k, token in enumerate(used):
        if token < len(slots):
            while rows[index] < slots[token]:
                index += 1
            given = of_vectors[k]
            total = totals[index]
            drop(mask, token, given)
            for c in range(len(given)):
                total[c] += given[c]
