"""The papers' cells as model spaces, at the user's sizes."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from nas_gym import checks
from nas_gym.choices import checked_choices
from nas_gym.errors import ArgumentError
from nas_gym.kernels.streams import seed_streams
from nas_gym.networks import darts, nb101, nb201
from nas_gym.networks.declaring import Builder, Values, value
from nas_gym.networks.discovery import Found, drawn
from nas_gym.networks.kinds import KINDS
from nas_gym.networks.model_space import ModelSpace
from nas_gym.networks.supernet import Supernet
from nas_gym.space import INVALID

Size = int | Sequence[int]
_NETWORKS = {"nb101": nb101.network, "nb201": nb201.network, "darts": darts.network}
_SAMPLES = 4


def network(cell: str, channels: int, classes: int, width: Size, cells: Size) -> nn.Module:
    """Build the network of a ready cell. A size with several values is a choice."""
    if not isinstance(width, int):
        width = value("width", width)
    if not isinstance(cells, int):
        cells = value("cells", cells)
    return _NETWORKS[cell](channels, classes, width, cells)


class CellSpace(ModelSpace):
    """The networks of a ready cell. `cells` makes it."""

    cell: str

    def __init__(self, cell: str, example: Tensor, classes: int, sizes: dict[str, Size]) -> None:
        self.cell = cell
        self._sizes = {name: size for name, size in sizes.items() if not isinstance(size, int)}
        super().__init__(partial(network, cell, example.shape[1], classes, **sizes), example)

    def _discover(self) -> Found:
        self.blueprint.outside.stop_looking()
        self.choices = {**KINDS[self.cell].choices, **self._sizes}
        generator = np.random.default_rng(0)
        samples = [self._draw(generator) for _ in range(_SAMPLES)]
        try:
            self.blueprint.try_out(Builder(samples[0], self.choices))
        except RuntimeError as error:
            raise ArgumentError(f"the network fails on the example: {error!s:.300}") from None
        return Found(self.choices, {}, set(self._sizes), samples)

    def _draw(self, generator: np.random.Generator) -> Values:
        space = KINDS[self.cell].space()
        cell = np.zeros((1, len(space.sizes)), np.int64)
        streams = seed_streams([int(generator.integers(2**62))], "cell")
        space.sample(streams, np.ones(1, np.bool_), cell)
        sizes = drawn({name: self.choices[name] for name in self._sizes}, generator)
        return space.values_of(space.canonical(cell)[0].tolist()) | sizes

    def plain(self, model: nn.Module) -> nn.Module:
        """Tracing leaves only PyTorch's own layers, and the code that joins them."""
        return torch.fx.symbolic_trace(model)

    def from_notation(self, notation: str) -> Values:
        """Return the values of a cell that is written as its makers do, like `record.notation`.

        Args:
            notation: NAS-Bench-201's string, DARTS's Genotype, or JSON with "matrix" and "ops".
        """
        kind = KINDS[self.cell]
        space = kind.space()
        cell = np.array([kind.parse(checks.text("notation", notation))])
        if (cell >= space.sizes).any() or space.keys(cell)[0] == INVALID:
            checks.refuse("the notation", "that of a valid cell", notation)
        return space.values_of(cell[0].tolist())

    def supernet(self, **fixed: Any) -> Supernet:
        if self.cell == "nb101":
            raise ArgumentError(
                "NAS-Bench-101's cells cannot share weights: a vertex's channels depend on the "
                'whole graph. "nb201" and "darts" can'
            )
        checks.known_keys("the supernet of a cell", fixed, self._sizes)
        return super().supernet(**fixed)


def cells(
    name: str, example: Tensor, classes: int, width: Size | None = None, cells: Size | None = None
) -> CellSpace:
    """Return the space of a paper's cells, as a `ModelSpace` of networks that classify images.

    Args:
        name: "nb101", "nb201" or "darts".
        example: A batch of images, of shape (batch, channels, height, width).
        classes: The number of logits.
        width: The channels of the first of three stages, or a list or an `Int` to search. By
            default, the paper's.
        cells: The same for the number of cells in each stage.
    """
    kind = KINDS[checks.one_of("name", name, KINDS)]
    if not isinstance(example, Tensor) or example.ndim != 4:
        accepted = "a tensor of shape (batch, channels, height, width)"
        checks.refuse("example", accepted, getattr(example, "shape", example))
    sizes = {
        "width": _checked_size("width", kind.width if width is None else width, kind.least_width),
        "cells": _checked_size("cells", kind.cells if cells is None else cells, 1),
    }
    return CellSpace(name, example, checks.integer("classes", classes, 1, 10**6), sizes)


def _checked_size(name: str, size: Size, least: int) -> Size:
    if not isinstance(size, Sequence | Mapping):
        return checks.integer(name, size, least, 4096)
    options = checked_choices({name: size})[name]
    for option in options:
        checks.integer(f"each value of {name}", option, least, 4096)
    return options
