"""The network of a NAS-Bench-101 cell in PyTorch, after section 2 of Ying et al. (2019)."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from nas_gym.nb101.cell import Matrix, decode
from nas_gym.nb101.task import CellTask
from nas_gym.networks.declaring import value


def network(channels: int, classes: int, width: int, cells: int) -> nn.Sequential:
    """Three stacks of cells. Each has twice the channels of the one before, and half the size."""
    choices = CellTask.choices_of({}).items()
    matrix, operations = decode([options.index(value(name, options)) for name, options in choices])
    layers: list[nn.Module] = [_convolution(channels, width, 3)]
    channels = width
    for outputs in (width, 2 * width, 4 * width):
        if outputs != channels:
            layers.append(nn.MaxPool2d(2, ceil_mode=True))
        for _ in range(cells):
            layers.append(Cell(matrix, operations, channels, outputs))
            channels = outputs
    head = (nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, classes))
    return nn.Sequential(*layers, *head)


def _convolution(inputs: int, outputs: int, size: int) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, size, padding=size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


class Cell(nn.Module):
    """Tensors that meet at an inner vertex are summed. Those that reach the output are joined,
    and share its channels. Every edge from the input is a 1x1 projection."""

    def __init__(
        self, matrix: Matrix, operations: Sequence[str], inputs: int, outputs: int
    ) -> None:
        super().__init__()
        last = len(matrix) - 1
        self.sources = [[u for u in range(1, v) if matrix[u, v]] for v in range(last + 1)]
        self.widths = widths = [0] * last + [outputs]
        joined = self.sources[last]
        for index, v in enumerate(joined):
            widths[v] = outputs // len(joined) + (index < outputs % len(joined))
        for v in range(last - 1, 0, -1):  # Any other vertex is as wide as its widest reader.
            widths[v] = widths[v] or max(widths[w] for w in np.flatnonzero(matrix[v]))
        self.projections = nn.ModuleDict(
            {str(v): _convolution(inputs, widths[v], 1) for v in np.flatnonzero(matrix[0])}
        )
        self.operations = nn.ModuleList(
            nn.MaxPool2d(3, 1, 1)
            if name == "maxpool3x3"
            else _convolution(width, width, 3 if name.startswith("conv3x3") else 1)
            for name, width in zip(operations[1:-1], widths[1:-1], strict=True)
        )

    def forward(self, x: Tensor) -> Tensor:
        values = [x]
        for v, width in enumerate(self.widths[1:], 1):
            inner = v <= len(self.operations)
            terms = [values[u][:, :width] for u in self.sources[v]]  # One may be a channel wider.
            if terms and not inner:
                terms = [torch.cat(terms, 1)]
            if str(v) in self.projections:
                terms.append(self.projections[str(v)](x))
            total = sum(terms[1:], terms[0])
            values.append(self.operations[v - 1](total) if inner else total)
        return values[-1]
