"""Platt scaling of a trained model's logits.

ROC-AUC rewards only the order of the texts. A model that has barely left its starting point can
order them well and still give every text the commonest label.
"""

import math

import numpy as np
import torch
from scipy import optimize
from torch import Tensor

from nas_gym.kernels.jit import Array
from nas_gym.text.model import loss


def calibration(logits: Tensor, targets: Array, multi_label: bool) -> tuple[float, Tensor]:
    """One scale, and a shift per class, that make `scale * logits + shift` fit the targets.

    The logits are stretched about their mean, first to a spread of at least 1. The logarithm of
    any further stretch, and the offsets, have standard normal priors, so that a few rows cannot
    make the model certain.
    """
    centre, wanted = logits.mean(0), torch.from_numpy(targets).to(logits)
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
