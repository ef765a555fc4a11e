"""The 21 choices of the Evo-NAS paper's Table 3."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nas_gym.choices import INACTIVE
from nas_gym.space import Space

_ACTIVATIONS = ("relu", "relu6", "leaky_relu", "swish", "sigmoid", "tanh")
_DROPOUTS = (0.0, 0.1, 0.2, 0.3, 0.4)
_RATES = (0.001, 0.005, 0.01, 0.05, 0.1, 0.5)
_WEIGHTS = (0.0, 0.0001, 0.001, 0.01)
CHOICES: dict[str, Sequence[Any]] = {
    "embedding": ("table-50", "table-128", "table-250", "encoder"),
    "fine_tune": (True, False),
    "convolution": (True, False),
    "conv_embedding_dropout": _DROPOUTS,
    "conv_activation": _ACTIVATIONS,
    "conv_batch_norm": (True, False),
    "conv_max_ngram": (2, 3),
    "conv_dropout": _DROPOUTS,
    "conv_filters": (32, 64, 128),
    "layers": (0, 1, 2, 3, 5),
    "hidden_size": (64, 128, 256),
    "hidden_activation": _ACTIVATIONS,
    "hidden_norm": ("none", "batch", "layer"),
    "hidden_dropout": (0.0, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5),
    "optimizer": ("adagrad", "lazy_adam"),
    "adam_batch": (128, 256),
    "deep_rate": _RATES,
    "deep_l2": _WEIGHTS,
    "wide_rate": _RATES,
    "wide_l1": _WEIGHTS,
    "samples": (100_000, 200_000, 500_000, 1_000_000, 2_000_000, 5_000_000),
}
# The choices whose names start so have an effect only under these values of another choice.
_SWITCHES: dict[str, dict[str, list[Any]]] = {
    "conv": {"convolution": [True]},
    "hidden": {"layers": [1, 2, 3, 5]},
    "adam": {"optimizer": ["lazy_adam"]},
}
_CONDITIONS = {name: rule for name in CHOICES if (rule := _SWITCHES.get(name.partition("_")[0]))}
SPACE = Space(CHOICES, conditions=_CONDITIONS)


def active_values(choices: Sequence[int]) -> dict[str, Any]:
    """Return the value of each choice that has an effect."""
    indices = zip(CHOICES.items(), SPACE.canonical(np.array([choices]))[0], strict=True)
    return {name: values[k] for (name, values), k in indices if k != INACTIVE}
