"""The network of DARTS's cells for small images, after appendix A.1 of Liu et al. (2019).

The auxiliary head and path dropout belong to the paper's way of training, and are left out.
"""

from functools import partial

import torch
from torch import Tensor, nn

from nas_gym.networks.darts_cell import NODES, OPERATIONS
from nas_gym.networks.declaring import choice


def network(channels: int, classes: int, width: int, cells: int) -> nn.Module:
    return _Network(channels, classes, width, cells)


class _Network(nn.Module):
    """Three stages of normal cells, with a reduction cell between each two."""

    def __init__(self, channels: int, classes: int, width: int, cells: int) -> None:
        super().__init__()
        older = newer = 3 * width
        self.stem = nn.Sequential(
            nn.Conv2d(channels, newer, 3, padding=1, bias=False), nn.BatchNorm2d(newer)
        )
        self.cells = nn.ModuleList()
        stage = ["normal"] * cells
        follows_reduction = False
        for kind in [*stage, "reduce", *stage, "reduce", *stage]:
            if kind == "reduce":
                width *= 2
            self.cells.append(_Cell(kind, older, newer, width, follows_reduction))
            follows_reduction = kind == "reduce"
            older = newer
            newer = len(NODES) * width
        self.head = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(newer, classes))

    def forward(self, x: Tensor) -> Tensor:
        older = newer = self.stem(x)
        for cell in self.cells:
            older, newer = newer, cell(older, newer)
        logits: Tensor = self.head(newer)
        return logits


class _Cell(nn.Module):
    def __init__(
        self, kind: str, older: int, newer: int, width: int, follows_reduction: bool
    ) -> None:
        super().__init__()
        self.older = _Halving(older, width) if follows_reduction else _projection(older, width)
        self.newer = _projection(newer, width)
        self.edges = nn.ModuleList()
        for node in NODES:
            for side in "ab":
                name = f"{kind}_{node}{side}"
                edge = partial(_Edge, name, width, kind == "reduce")
                options = {source: partial(edge, source) for source in range(node)}
                self.edges.append(choice(f"{name}_input", options))

    def forward(self, older: Tensor, newer: Tensor) -> Tensor:
        nodes = [self.older(older), self.newer(newer)]
        for k in range(len(NODES)):
            nodes.append(self.edges[2 * k](nodes) + self.edges[2 * k + 1](nodes))
        return torch.cat(nodes[2:], 1)


class _Edge(nn.Module):
    """An operation on one earlier node. In a reduction cell, those on its inputs have stride 2."""

    def __init__(self, name: str, width: int, reduces: bool, source: int) -> None:
        super().__init__()
        self.source = source
        stride = 2 if reduces and source < NODES[0] else 1
        options = {op: partial(_operation, op, width, stride) for op in OPERATIONS}
        self.operation = choice(f"{name}_op", options)

    def forward(self, nodes: list[Tensor]) -> Tensor:
        output: Tensor = self.operation(nodes[self.source])
        return output


def _operation(name: str, width: int, stride: int) -> nn.Module:
    if name == "max_pool_3x3":
        return nn.MaxPool2d(3, stride, 1)
    if name == "avg_pool_3x3":
        return nn.AvgPool2d(3, stride, 1, count_include_pad=False)
    if name == "skip_connect":
        return nn.Identity() if stride == 1 else _Halving(width, width)
    size = int(name[-1])
    if name.startswith("dil"):
        return _separable(width, size, stride, dilation=2)
    return nn.Sequential(_separable(width, size, stride), _separable(width, size, 1))


def _separable(width: int, size: int, stride: int, dilation: int = 1) -> nn.Module:
    padding = dilation * (size // 2)
    return nn.Sequential(
        nn.ReLU(),
        nn.Conv2d(width, width, size, stride, padding, dilation, groups=width, bias=False),
        nn.Conv2d(width, width, 1, bias=False),
        nn.BatchNorm2d(width),
    )


def _projection(inputs: int, outputs: int) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, 1, bias=False)
    return nn.Sequential(nn.ReLU(), convolution, nn.BatchNorm2d(outputs))


class _Halving(nn.Module):
    """Half of the channels come from the even pixels, and half from the odd ones."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.activation = nn.ReLU()
        self.shift = nn.ZeroPad2d((-1, 1, -1, 1))
        self.even = nn.Conv2d(inputs, outputs // 2, 1, 2, bias=False)
        self.odd = nn.Conv2d(inputs, outputs - outputs // 2, 1, 2, bias=False)
        self.norm = nn.BatchNorm2d(outputs)

    def forward(self, x: Tensor) -> Tensor:
        x = self.activation(x)
        output: Tensor = self.norm(torch.cat([self.even(x), self.odd(self.shift(x))], 1))
        return output
