"""Six small neural networks with conditions, whose learning rates span five decades.

A bad setting gives a poor score, and never a failure. A trial takes some milliseconds, and gives
the same score each time. The defaults of `bayes` were chosen on TUNING, and never on HELD_OUT.
"""

import itertools
from functools import cache, partial
from typing import Any

import numpy as np
from kept import Floats
from sklearn import datasets, preprocessing

from nas_gym import Float, Int, Objective

STEPS = 60
_ACTIVATIONS: dict[str, Any] = {  # Each with its slope, as a function of its output.
    "relu": (lambda x: np.maximum(x, 0), lambda y: y > 0),
    "tanh": (np.tanh, lambda y: 1 - y * y),
    "sigmoid": (lambda x: 0.5 + np.tanh(x / 2) / 2, lambda y: y * (1 - y)),
}


def _spirals() -> tuple[Floats, Any]:
    rng = np.random.default_rng(0)
    radius = rng.random(900)
    arm = rng.integers(3, size=900)
    angle = 6 * radius + arm * 2 * np.pi / 3 + rng.normal(0, 0.25, 900)
    return radius[:, None] * np.column_stack([np.sin(angle), np.cos(angle)]), arm


_CLUSTERS = partial(datasets.make_classification, 1000, 20, n_clusters_per_class=3, random_state=0)
_DATA: dict[str, Any] = {
    "digits": partial(datasets.load_digits, return_X_y=True),
    "spirals": _spirals,
    "clusters": partial(_CLUSTERS, n_informative=8, n_classes=4, class_sep=1.5),
    "shells": partial(
        datasets.make_gaussian_quantiles, n_samples=1000, n_features=5, random_state=0
    ),
}


@cache
def _split(name: str) -> tuple[Any, ...]:
    x, y = _DATA[name]()
    order = np.random.default_rng(0).permutation(len(y))
    x = preprocessing.scale(x)[order].astype(np.float32)
    y = y[order]
    return x[:500], y[:500], x[500:], y[500:]


def _outputs(weights: list[Any], x: Any, activation: str) -> list[Any]:
    """Return each layer's input, and then the chance of each class."""
    layers = [x]
    for number, (matrix, bias) in enumerate(zip(weights[::2], weights[1::2], strict=True), 1):
        z = layers[-1] @ matrix + bias
        layers.append(z if 2 * number == len(weights) else _ACTIVATIONS[activation][0](z))
    chances = np.exp(layers[-1] - layers[-1].max(1, keepdims=True))
    return [*layers[:-1], chances / chances.sum(1, keepdims=True)]


def _gradients(weights: list[Any], x: Any, y: Any, activation: str) -> list[Any]:
    *inputs, error = _outputs(weights, x, activation)
    error[np.arange(len(y)), y] -= 1
    error /= len(y)
    gradients: list[Any] = []
    for layer, matrix in zip(inputs[::-1], weights[-2::-2], strict=True):
        gradients[:0] = [layer.T @ error, error.sum(0)]
        error = error @ matrix.T * _ACTIVATIONS[activation][1](layer)
    return gradients


def _trained(name: str, measure: str, **given: Any) -> float:
    values: dict[str, Any] = {"activation": "relu", "batch": 32, "decay": 0, "scale": 1}
    values |= {"width_3": None} | given
    x, y, held_x, held_y = _split(name)
    rng = np.random.default_rng(0)
    sizes = [x.shape[1], *filter(None, (values[f"width_{k}"] for k in (1, 2, 3))), y.max() + 1]
    weights = []
    for a, b in itertools.pairwise(sizes):
        matrix = rng.normal(0, values["scale"] * a**-0.5, (a, b))
        weights += [matrix.astype(np.float32), np.zeros(b, np.float32)]
    means, squares = ([np.zeros_like(w) for w in weights] for _ in range(2))
    for step, batch in enumerate(rng.integers(len(y), size=(STEPS, values["batch"])), 1):
        gradients = _gradients(weights, x[batch], y[batch], values["activation"])
        for w, gradient, mean, square in zip(weights, gradients, means, squares, strict=True):
            gradient += values["decay"] * w
            if values["optimizer"] == "sgd":
                mean[:] = values["momentum"] * mean + gradient
                w -= values["rate"] * mean
            else:
                mean += 0.1 * (gradient - mean)
                square += 0.01 * (gradient**2 - square)
                spread = np.sqrt(square / (1 - 0.99**step)) + 1e-8
                w -= values["rate"] / (1 - 0.9**step) * mean / spread
    chances = np.nan_to_num(_outputs(weights, held_x, values["activation"])[-1])
    if measure == "accuracy":
        return float(np.mean(chances.argmax(1) == held_y))
    return float(-np.log(chances[np.arange(len(held_y)), held_y] + 1e-9).mean())


def _network(name: str, measure: str, layers: int, highest: float, **more: Any) -> Objective:
    choices = {
        "layers": Int(1, layers),
        **{f"width_{k + 1}": Int(4, 128, log=True) for k in range(layers)},
        "optimizer": ["sgd", "adam"],
        "rate": Float(highest / 1e5, highest, log=True),
        "momentum": Float(0, 0.99),
    }
    conditions: dict[str, Any] = {"momentum": {"optimizer": ["sgd"]}}
    conditions |= {f"width_{k}": {"layers": range(k, layers + 1)} for k in range(2, layers + 1)}

    def function(**values: Any) -> float:
        with np.errstate(all="ignore"):
            return _trained(name, measure, **values)

    return Objective(choices | more, function, minimise=measure == "loss", conditions=conditions)


_KINDS = list(_ACTIVATIONS)
_DECAY = Float(1e-7, 0.1, log=True)
_BATCH = [8, 16, 32, 64]
_SCALE = Float(0.1, 10, log=True)
TUNING = {
    "digits_net": _network("digits", "accuracy", 3, 1, activation=_KINDS, decay=_DECAY),
    "spirals_net": _network("spirals", "loss", 3, 10, activation=_KINDS, batch=_BATCH),
    "shells_net": _network("shells", "accuracy", 2, 1, scale=_SCALE, decay=_DECAY, batch=_BATCH),
}
HELD_OUT = {
    "clusters_net": _network("clusters", "accuracy", 3, 1, activation=_KINDS, batch=_BATCH),
    "digits_loss_net": _network("digits", "loss", 2, 10, scale=_SCALE, decay=_DECAY),
    "spirals_deep_net": _network("spirals", "accuracy", 3, 1, activation=_KINDS, decay=_DECAY),
}
