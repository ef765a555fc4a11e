"""The wide and deep child model (Evo-NAS paper, 5.2), as a function of named tensors.

The pretrained table is never copied: fine-tuning learns a *correction* to the rows of the tokens
in the training texts. A step reads only its batch's rows of that and of the wide tower.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor
from torch.nn import functional

from nas_gym.text.embeddings import Option
from nas_gym.text.features import Features, pooled_name, stream_name

# The lengths of each tower's input. They put the useful learning rates inside Table 3's range.
DEEP_SCALE, WIDE_SCALE = 4.0, 2.0
_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": functional.relu,
    "relu6": functional.relu6,
    "leaky_relu": lambda x: functional.leaky_relu(x, 0.2),
    "swish": functional.silu,
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
}
Tensors = dict[str, Tensor]


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@contextmanager
def small_steps() -> Iterator[None]:
    """One thread, and no subnormal numbers, into which dead units decay and which are very slow.

    More threads gain little on such small tensors, and on a busy machine they cost a hundredfold,
    waiting for each other. One also gives the same sums whatever the number of cores.
    """
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(threads)


def lazy_zeros(shape: tuple[int, ...], device: torch.device) -> Tensor:
    """On the CPU, NumPy's zeros take neither time nor memory until their rows are written."""
    if device.type == "cpu":
        return torch.from_numpy(np.zeros(shape, np.float32))
    return torch.zeros(shape, device=device)


def _spans(starts: NDArray[Any], rows: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The places of the rows' items in a ragged array, and how many each row has."""
    counts = starts[rows + 1] - starts[rows]
    return np.repeat(starts[rows + 1] - counts.cumsum(), counts) + np.arange(counts.sum()), counts


def _renumber(ids: NDArray[Any], size: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """As `np.unique` with its inverse, without sorting."""
    seen, places = np.zeros(size, np.bool_), np.empty(size, np.int64)
    seen[ids] = True
    distinct = np.flatnonzero(seen)
    places[distinct] = np.arange(len(distinct))
    return distinct, places[ids]


class _SparseProduct(torch.autograd.Function):
    """`embedding_bag`, with a gradient that is the same product, transposed: PyTorch's own sorts
    the batch's tokens, and takes several times as long."""

    @staticmethod
    def forward(context: Any, matrix: Any, dense: Tensor) -> Tensor:
        context.matrix = matrix
        return _SparseProduct.product(matrix, dense)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[None, Tensor]:
        return None, _SparseProduct.product(context.matrix.T.tocsr(), gradient.contiguous())

    @staticmethod
    def product(matrix: Any, dense: Tensor) -> Tensor:
        ids, offsets, weights = (
            torch.from_numpy(part).to(dense.device)
            for part in (matrix.indices, matrix.indptr[:-1], matrix.data)
        )
        return functional.embedding_bag(
            ids, dense.detach(), offsets, mode="sum", per_sample_weights=weights
        )


class Model:
    """`tensors` has all that a trial learns. While training, `rng` is set, and `touched` collects
    the rows that a pass reads of each sparse tensor, as leaves of the graph."""

    def __init__(
        self, config: Mapping[str, Any], option: Option, features: Features, tensors: Tensors
    ) -> None:
        self.config, self.features, self.tensors = config, features, tensors
        self.rng: np.random.Generator | None = None
        self.touched: dict[str, tuple[Tensor, Tensor]] = {}
        self._stream, self._pooled = stream_name(option), pooled_name(option)
        self._table = features[option.table]
        self._device = tensors["wide"].device
        if config["fine_tune"]:  # Tokens that no training text has share the first row, of zeros.
            self._slots = np.zeros(len(self._table), np.int64)
            self._slots[tensors["tuned"].cpu().numpy()] = 1 + np.arange(len(tensors["tuned"]))

    def _tensor(self, array: NDArray[Any]) -> Tensor:
        return torch.from_numpy(array).to(self._device)

    def logits(self, rows: NDArray[Any]) -> Tensor:
        config, tensors = self.config, self.tensors
        x = self._tensor(self.features[self._pooled][rows]).float()
        correction = None
        if config["fine_tune"]:
            tokens, summed = self._bag(self._stream, rows, len(self._table))
            correction = tokens, self._rows("correction", self._slots[tokens])
            shift = summed(correction[1])
            x = x + functional.pad(shift, (0, x.shape[1] - shift.shape[1]))
        x = DEEP_SCALE * x
        if config["convolution"]:
            x = torch.cat([x, self._convolution(rows, correction)], 1)
        for layer in range(config["layers"]):
            x = self._normalised(self._linear(x, f"layer{layer}"), f"layer{layer}")
            x = _ACTIVATIONS[config["hidden_activation"]](x)
            x = self._dropout(x, config["hidden_dropout"])
        words, summed = self._bag("words", rows, len(tensors["wide"]))
        return self._linear(x, "output") + WIDE_SCALE * summed(self._rows("wide", words))

    def _bag(
        self, name: str, rows: NDArray[Any], size: int
    ) -> tuple[NDArray[Any], Callable[[Tensor], Tensor]]:
        """The tokens of the batch, and the weighted sum per text of a vector for each of them."""
        places, counts = _spans(self.features[f"{name}-starts"], rows)
        tokens, local = _renumber(self.features[f"{name}-ids"][places], size)
        weights, starts = self.features[f"{name}-weights"][places], np.append(0, counts.cumsum())
        matrix = sparse.csr_array((weights, local, starts), (len(rows), len(tokens)))
        return tokens, partial(_SparseProduct.apply, matrix)

    def _rows(self, name: str, places: NDArray[Any]) -> Tensor:
        index = self._tensor(places)
        rows = self.tensors[name].index_select(0, index)
        if self.rng:
            self.touched[name] = index, rows.requires_grad_()
        return rows

    def _linear(self, x: Tensor, name: str) -> Tensor:
        return torch.addmm(self.tensors[f"{name}.bias"], x, self.tensors[f"{name}.kernel"])

    def _normalised(self, x: Tensor, name: str) -> Tensor:
        gain, shift, mean, variance = (
            self.tensors.get(f"{name}.{part}") for part in ("gain", "shift", "mean", "variance")
        )
        if mean is not None:
            return functional.batch_norm(x, mean, variance, gain, shift, self.rng is not None)
        return x if gain is None else functional.layer_norm(x, x.shape[1:], gain, shift)

    def _dropout(self, x: Tensor, rate: float) -> Tensor:
        if not self.rng or not rate:
            return x
        # A byte per unit is several times quicker to draw than a float.
        draws = self.rng.bit_generator.random_raw(x.numel() // 8 + 1).view(np.uint8)[: x.numel()]
        dropped = round(256 * rate)
        factors = np.multiply(draws >= dropped, 256 / (256 - dropped), dtype=np.float32)
        return x * self._tensor(factors).view(x.shape)

    def _convolution(
        self, rows: NDArray[Any], correction: tuple[NDArray[Any], Tensor] | None
    ) -> Tensor:
        """Each filter's highest response to the text's n-grams.

        A filter is a sum of one projection per position, so each distinct token is projected once.
        The best n-gram is found without a graph, and only that one is then differentiated.
        """
        config, filters = self.config, self.config["conv_filters"]
        places, lengths = _spans(self.features[f"{self._stream}-opening-starts"], rows)
        ids = self.features[f"{self._stream}-opening-ids"][places]
        tokens, local = _renumber(ids, len(self._table))
        vectors = self._tensor(self._table[tokens])
        if correction:
            within = self._tensor(correction[0].searchsorted(tokens))
            vectors = vectors + correction[1].index_select(0, within)
        vectors = self._dropout(vectors, config["conv_embedding_dropout"])
        vectors = functional.pad(vectors, (0, 0, 0, 1))  # Zeros follow the end of a short text.
        padded = np.full((len(rows), max(3, lengths.max())), len(tokens))
        padded[np.arange(padded.shape[1]) < lengths[:, None]] = local

        pooled = []
        for n in range(2, config["conv_max_ngram"] + 1):
            projected = (vectors @ self.tensors[f"conv{n}.kernel"]).view(-1, filters)
            # A text's last n-gram repeats to fill its row, which leaves the maximum as it is.
            last = np.maximum(lengths - n, 0)[:, None]
            first = np.minimum(np.arange(padded.shape[1] - n + 1), last)
            first += padded.shape[1] * np.arange(len(rows))[:, None]
            windows = self._tensor(np.stack([padded.take(first + j) * n + j for j in range(n)], 2))
            with torch.no_grad():
                responses = functional.embedding_bag(
                    windows.view(-1, n), projected.detach(), mode="sum"
                )
                grid = responses.view(len(rows), 1, -1, filters).permute(0, 3, 1, 2)
                best = functional.adaptive_max_pool2d(grid, 1, True)[1].view(len(rows), 1, filters)
            taps = windows.transpose(1, 2).gather(2, best.expand(-1, n, -1)).view(-1, filters)
            pooled.append(projected.gather(0, taps).view(len(rows), n, filters).sum(1))
        x = DEEP_SCALE * torch.cat(pooled, 1) + self.tensors["conv.bias"]
        x = _ACTIVATIONS[config["conv_activation"]](self._normalised(x, "conv"))
        return self._dropout(x, config["conv_dropout"])

    def answers(self, rows: NDArray[Any]) -> Tensor:
        """Logits in double precision, so that confident probabilities seldom round to a tie."""
        with torch.no_grad():
            parts = [self.logits(rows[k : k + 256]) for k in range(0, len(rows), 256)]
        return torch.cat(parts).cpu().double()

    def probabilities(self, rows: NDArray[Any], multi_label: bool) -> NDArray[np.float64]:
        logits = self.answers(rows)
        return (logits.sigmoid() if multi_label else logits.softmax(1)).numpy()

    def rescale(self, scale: float, shift: Tensor) -> None:
        """Change the weights so that the logits become `scale * logits + shift`."""
        with torch.no_grad():
            for name in ("wide", "output.kernel", "output.bias"):
                self.tensors[name].mul_(scale)
            self.tensors["output.bias"].add_(shift.to(self.tensors["output.bias"]))


def loss(logits: Tensor, targets: Tensor, multi_label: bool) -> Tensor:
    """Cross-entropy, summed over the rows."""
    if multi_label:
        return functional.binary_cross_entropy_with_logits(logits, targets, reduction="sum")
    return functional.cross_entropy(logits, targets, reduction="sum")


def initial_values(
    config: Mapping[str, Any], pooled: int, table: int, classes: int, rng: np.random.Generator
) -> Iterator[tuple[str, NDArray[Any]]]:
    """The dense tensors, given the widths of the option's pooled vectors and of its table."""

    def kernel(shape: tuple[int, int], inputs: int, outputs: int) -> NDArray[Any]:
        limit = math.sqrt(6 / (inputs + outputs))  # Glorot's.
        return rng.uniform(-1, 1, shape) * limit

    def norm(name: str, kind: str, width: int) -> Iterator[tuple[str, NDArray[Any]]]:
        parts = {"none": 0, "layer": 2, "batch": 4}[kind]
        for part, value in [("gain", 1), ("shift", 0), ("mean", 0), ("variance", 1)][:parts]:
            yield f"{name}.{part}", np.full(width, value)

    width = pooled
    if config["convolution"]:
        filters, sizes = config["conv_filters"], range(2, config["conv_max_ngram"] + 1)
        for n in sizes:
            yield f"conv{n}.kernel", kernel((table, n * filters), n * table, filters)
        yield "conv.bias", np.zeros(len(sizes) * filters)
        kind = "batch" if config["conv_batch_norm"] else "none"
        yield from norm("conv", kind, len(sizes) * filters)
        width += len(sizes) * filters
    for layer in range(config["layers"]):
        size = config["hidden_size"]
        yield f"layer{layer}.kernel", kernel((width, size), width, size)
        yield f"layer{layer}.bias", np.zeros(size)
        yield from norm(f"layer{layer}", config["hidden_norm"], size)
        width = size
    # Zeros, so that a deep tower that learns slowly adds no noise to the wide one.
    yield "output.kernel", np.zeros((width, classes))
    yield "output.bias", np.zeros(classes)
