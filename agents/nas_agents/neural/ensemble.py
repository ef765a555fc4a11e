"""The predictors of `bananas`: small deep networks, trained side by side in PyTorch."""

import itertools
from typing import Any

import numpy as np
import torch

from nas_gym.kernels.jit import Array

BATCH = 32


def predictions(
    inputs: Array, targets: Array, unseen: Array, settings: Any, rng: np.random.Generator
) -> Array:
    """Train fresh networks, and return a row of predictions for `unseen` from each.

    They differ in their first weights and in the order of the examples. The loss is the mean
    relative error, which weighs the good architectures most.
    """
    count = settings.ensemble
    sizes = [inputs.shape[1], *[settings.width] * settings.layers, 1]
    layers = []
    for a, b in itertools.pairwise(sizes):
        weights = rng.uniform(-1, 1, (count, a, b)) * (6 / (a + b)) ** 0.5
        layers.append([torch.tensor(weights, dtype=torch.float32), torch.zeros(count, 1, b)])
    parameters = [each.requires_grad_() for layer in layers for each in layer]

    def predict(x: torch.Tensor) -> torch.Tensor:
        for weight, bias in layers[:-1]:
            x = torch.baddbmm(bias, x, weight).relu_()
        weight, bias = layers[-1]
        return torch.baddbmm(bias, x, weight)[..., 0]

    x, y = torch.from_numpy(inputs), torch.tensor(targets, dtype=torch.float32)
    optimiser = torch.optim.Adam(parameters, settings.learning_rate, (0.9, 0.99), fused=True)
    with torch.enable_grad():
        for _ in range(settings.epochs):
            order = rng.permuted(np.tile(np.arange(len(y)), (count, 1)), axis=1)
            for rows in torch.from_numpy(order).split(BATCH, 1):
                optimiser.zero_grad()
                (predict(x[rows]) / y[rows] - 1).abs().mean(1).sum().backward()
                optimiser.step()
    found: Array = predict(torch.from_numpy(unseen).expand(count, -1, -1)).detach().numpy()
    return found
