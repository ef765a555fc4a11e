"""The wide and deep child model (Evo-NAS paper, 5.2), as a function of named tensors.

The pretrained table is never copied: fine-tuning learns a *correction* to the rows of the tokens
in the training texts. A step reads only its batch's rows of that and of the wide tower.
Those two stay in main memory, with compiled loops. A GPU, if there is one, has the dense tensors.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import optimize
from threadpoolctl import threadpool_limits
from torch import Tensor
from torch.nn import functional

from nas_gym.kernels.jit import Array
from nas_gym.text.bags import batch_of, product, transposed
from nas_gym.text.convolution import Convolution, Embedding, Openings
from nas_gym.text.dropout import Mask
from nas_gym.text.features import Bag, Features, Option, bag_of, pooled_name, stream_name
from nas_gym.trials.settings import on_cpu

# The lengths of each tower's input. They put the useful learning rates inside Table 3's range.
DEEP_SCALE = 4.0
WIDE_SCALE = 2.0
_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": functional.relu,
    "relu6": functional.relu6,
    "leaky_relu": lambda x: functional.leaky_relu(x, 0.2),
    "swish": functional.silu,
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
}
SPARSE = ("wide", "correction", "tuned")  # The tensors that stay in main memory.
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
        # A model may diverge.
        with on_cpu(), threadpool_limits(1, "blas"), np.errstate(all="ignore"):
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(threads)


def placed(tensors: Tensors) -> Tensors:
    """With the dense tensors on the best device."""
    device = best_device()
    return {k: v if k in SPARSE else v.to(device) for k, v in tensors.items()}


class Model:
    """`tensors` has all that a trial learns. While training, `rng` is set, and `backward` follows
    each call of `logits`."""

    def __init__(
        self, config: Mapping[str, Any], option: Option, features: Features, tensors: Tensors
    ) -> None:
        self.config = config
        self.tensors = tensors
        self.rng: np.random.Generator | None = None
        # What `backward` needs of the last pass. The sparse steps are outside PyTorch's graph.
        self._sums: dict[str, tuple[Bag, Tensor]] = {}
        self._filtered: Convolution | None = None
        self._table = features[option.table]
        self._pooled = features[pooled_name(option)]
        self._device = tensors["output.bias"].device
        stream = stream_name(option)
        self._openings = features[f"{stream}-opening-starts"], features[f"{stream}-opening-ids"]
        self._bags = {"wide": bag_of(features, "words"), "correction": bag_of(features, stream)}
        self._slots = {"wide": np.arange(len(tensors["wide"]), dtype=np.int32)}
        if config["fine_tune"]:  # Tokens that no training text has share the first row, of zeros.
            self._slots["correction"] = slots = np.zeros(len(self._table), np.int32)
            slots[tensors["tuned"].numpy()] = 1 + np.arange(len(tensors["tuned"]))

    def logits(self, rows: Array) -> Tensor:
        config = self.config
        x = torch.from_numpy(self._pooled[rows]).float()
        if config["fine_tune"]:
            shift = self._summed("correction", rows)
            spare = x.shape[1] - self._table.shape[1]
            x = x + (functional.pad(shift, (0, spare)) if spare else shift)
        x = DEEP_SCALE * x.to(self._device)
        if config["convolution"]:
            x = torch.cat([x, self._convolution(rows)], 1)
        for layer in range(config["layers"]):
            x = self._normalised(self._linear(x, f"layer{layer}"), f"layer{layer}")
            x = _ACTIVATIONS[config["hidden_activation"]](x)
            x = self._dropout(x, config["hidden_dropout"])
        # With few classes, the product is several times quicker with the kernel laid out by class.
        by_class = self.tensors["output.kernel"].T.contiguous()
        x = functional.linear(x, by_class, self.tensors["output.bias"])
        return x.add(self._summed("wide", rows).to(self._device), alpha=WIDE_SCALE)

    def _summed(self, name: str, rows: Array) -> Tensor:
        """Return each text's weighted sum of a sparse tensor's rows."""
        batch = batch_of(self._bags[name], rows, self._slots[name])
        sums = product(batch, self.tensors[name]).requires_grad_(bool(self.rng))
        self._sums[name] = batch, sums
        return sums

    def backward(self, logits: Tensor, given: Tensor) -> dict[str, tuple[Array, Array]]:
        """Given the gradient of the logits, add to the `grad` of each dense tensor, and return the
        sparse tensors' gradients, with the rows that they are of."""
        with torch.enable_grad():  # `logits.backward(given)` would import SymPy.
            (logits * given).sum().backward()
        found = {}
        for name, (batch, sums) in self._sums.items():
            assert sums.grad is not None
            used, back = transposed(batch, len(self.tensors[name]))
            found[name] = product(back, sums.grad).numpy(), used
        if self._filtered:
            assert self._filtered.highest.grad is not None
            parts = self._filtered.backward(self._filtered.highest.grad, found.get("correction"))
            for weights, part in zip(self._kernels(), parts, strict=True):
                weights.grad = part if weights.grad is None else weights.grad.add_(part)
        return found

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
        factors = Mask.of(len(x), x.shape[1], rate, self.rng).factors()
        return x * torch.from_numpy(factors).to(self._device)

    def _kernels(self) -> list[Tensor]:
        return [
            self.tensors[f"conv{n}.kernel"] for n in range(2, self.config["conv_max_ngram"] + 1)
        ]

    def _convolution(self, rows: Array) -> Tensor:
        config = self.config
        vocabulary, width = self._table.shape
        openings = Openings.of(*self._openings, rows, vocabulary)
        correction = self.tensors.get("correction", torch.zeros(0, 0)).numpy()
        slots = self._slots.get("correction", np.zeros(0, np.int32))
        mask = Mask.of(len(openings.tokens), width, config["conv_embedding_dropout"], self.rng)
        embedding = Embedding(self._table, correction, slots)
        self._filtered = Convolution(openings, embedding, mask, self._kernels())
        highest = self._filtered.highest.requires_grad_(bool(self.rng)).to(self._device)
        x = self.tensors["conv.bias"].add(highest, alpha=DEEP_SCALE)
        x = _ACTIVATIONS[config["conv_activation"]](self._normalised(x, "conv"))
        return self._dropout(x, config["conv_dropout"])

    def answers(self, rows: Array) -> Tensor:
        """Logits in double precision, so that confident probabilities seldom round to a tie."""
        with torch.no_grad():
            parts = [self.logits(rows[k : k + 1024]) for k in range(0, len(rows), 1024)]
        return torch.cat(parts).cpu().double()

    def probabilities(self, rows: Array, multi_label: bool) -> NDArray[np.float64]:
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


def loss_gradient(logits: Tensor, targets: Tensor, multi_label: bool) -> Tensor:
    """Return the gradient of `loss` in the logits."""
    return (logits.sigmoid() if multi_label else logits.softmax(1)).sub_(targets)


def initial_values(
    config: Mapping[str, Any], pooled: int, table: int, classes: int, rng: np.random.Generator
) -> Iterator[tuple[str, Array]]:
    """Yield the dense tensors, given the widths of the option's pooled vectors and of its table."""

    def kernel(shape: tuple[int, int], inputs: int, outputs: int) -> Array:
        limit = math.sqrt(6 / (inputs + outputs))  # Glorot's.
        return rng.uniform(-1, 1, shape) * limit

    def norm(name: str, kind: str, width: int) -> Iterator[tuple[str, Array]]:
        parts = {"none": 0, "layer": 2, "batch": 4}[kind]
        for part, value in [("gain", 1), ("shift", 0), ("mean", 0), ("variance", 1)][:parts]:
            yield f"{name}.{part}", np.full(width, value)

    width = pooled
    if config["convolution"]:
        filters = config["conv_filters"]
        sizes = range(2, config["conv_max_ngram"] + 1)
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


def calibration(logits: Tensor, targets: Array, multi_label: bool) -> tuple[float, Tensor]:
    """Return a scale, and a shift per class, that make `scale * logits + shift` fit the targets.

    This is Platt scaling. ROC-AUC rewards only the order of the texts, so a model that has barely
    left its starting point can order them well and still give every text the commonest label.

    The logits are stretched about their mean, first to a spread of at least 1. The logarithm of
    any further stretch, and the offsets, have standard normal priors, so that a few rows cannot
    make the model certain.
    """
    centre = logits.mean(0)
    wanted = torch.from_numpy(targets).to(logits)
    stretch = 1 / (logits - centre).std().clamp(1e-5, 1).item()
    spread = stretch * (logits - centre)

    @torch.enable_grad()
    def cost(point: Array) -> tuple[float, Array]:
        x = torch.tensor(point, requires_grad=True)
        total = loss(centre + x[0].exp() * spread + x[1:], wanted, multi_label) + x @ x / 2
        return total.item(), torch.autograd.grad(total, x)[0].numpy()

    bounds = [(-10, 10)] + [(None, None)] * len(centre)
    start = np.zeros(len(bounds))
    found = optimize.minimize(cost, start, jac=True, bounds=bounds, options={"maxiter": 30}).x
    scale = stretch * math.exp(found[0])
    return scale, (1 - scale) * centre + torch.from_numpy(found[1:])
