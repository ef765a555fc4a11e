"""The network of a NAS-Bench-201 cell in PyTorch, after section 2.1 of Dong and Yang (2020)."""

from functools import partial

import torch
from torch import Tensor, nn

from nas_gym.networks.declaring import choice
from nas_gym.tasks.edge_cells import EDGES
from nas_gym.tasks.nb201 import CHOICES, OPERATIONS


def network(channels: int, classes: int, width: int, cells: int) -> nn.Sequential:
    """Three stages of cells. Each has twice the channels of the one before, and half the size."""
    layers = [nn.Conv2d(channels, width, 3, padding=1, bias=False), nn.BatchNorm2d(width)]
    channels = width
    for outputs in (width, 2 * width, 4 * width):
        if outputs != channels:
            layers.append(Downsampling(channels, outputs))
        layers += [Cell(outputs) for _ in range(cells)]
        channels = outputs
    layers += [nn.BatchNorm2d(channels), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    return nn.Sequential(*layers, nn.Linear(channels, classes))


def _convolution(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(nn.ReLU(), convolution, nn.BatchNorm2d(outputs))


class Zero(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return torch.mul(x, 0)  # Unlike new zeros, this leaves every weight with a gradient.


def _operation(name: str, width: int) -> nn.Module:
    if name.startswith("nor_conv"):
        return _convolution(width, width, int(name[-1]))
    if name == "avg_pool_3x3":
        return nn.AvgPool2d(3, 1, 1, count_include_pad=False)
    return nn.Identity() if name == "skip_connect" else Zero()


class Cell(nn.Module):
    """Each node is the sum of an operation on every earlier node."""

    def __init__(self, width: int) -> None:
        super().__init__()
        options = {name: partial(_operation, name, width) for name in OPERATIONS}
        self.edges = nn.ModuleList(choice(edge, options) for edge in CHOICES)

    def forward(self, x: Tensor) -> Tensor:
        nodes = {0: x}
        for (source, node), edge in zip(EDGES, self.edges, strict=True):
            term = edge(nodes[source])
            nodes[node] = nodes[node] + term if node in nodes else term
        return nodes[node]


class Downsampling(nn.Module):
    """A residual block that halves the height and width."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            _convolution(inputs, outputs, 3, 2), _convolution(outputs, outputs, 3)
        )
        self.shortcut = nn.Sequential(
            nn.AvgPool2d(2, ceil_mode=True), nn.Conv2d(inputs, outputs, 1, bias=False)
        )

    def forward(self, x: Tensor) -> Tensor:
        return torch.add(self.body(x), self.shortcut(x))
