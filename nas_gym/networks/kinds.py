"""The ready cells: their choices, which of them are equal, and how they are written and drawn."""

import functools
import itertools
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from nas_gym import checks
from nas_gym.kernels.jit import Array
from nas_gym.listed import index_encodings
from nas_gym.nb101 import cell as nb101
from nas_gym.nb101 import rendering
from nas_gym.nb101.isomorphism import every_cell
from nas_gym.nb101.task import CellSpace, CellTask
from nas_gym.networks import darts_cell
from nas_gym.space import UNDECIDED, Space
from nas_gym.tasks import nb201
from nas_gym.tasks.edge_cells import EdgeCellSpace, draw_cell


class Kind(NamedTuple):
    """The functions take or give the index of each choice's value.

    Attributes:
        width: The channels of the first stage in the paper.
        least_width: The fewest that every cell works with.
        cells: The cells of each stage in the paper.
    """

    choices: Mapping[str, Sequence[Any]]
    width: int
    least_width: int
    cells: int
    space: Callable[[], Space]
    notation: Callable[[Sequence[int]], str | None]
    parse: Callable[[str], Sequence[int]]
    describe: Callable[[Sequence[int]], str]
    draw: Callable[[Sequence[int]], Array]


class _AllCells(CellSpace):
    """Every cell of NAS-Bench-101, with masks. The paper's environments have none."""

    def __init__(self) -> None:
        super().__init__(every_cell(), "cells")
        self._is_valid = self._shapes >= 0
        self._bits = 1 << np.arange(len(nb101.EDGES))
        routes = []
        for count in range(nb101.INNER + 1):
            for inner in itertools.combinations(range(1, nb101.VERTICES - 1), count):
                edges = itertools.pairwise([0, *inner, nb101.VERTICES - 1])
                routes.append(sum(self._bits[nb101.EDGES.index(edge)] for edge in edges))
        self._routes = np.array(routes)

    def possible(self, partial: Array) -> Array:
        """More edges never make a pruned cell smaller. So a cell can be completed if the edges that
        it has, and those of one route from input to output, make a valid cell."""
        edges = partial[:, : len(self._bits)]
        present = (edges == 1) @ self._bits
        absent = ((edges != 1) & (edges != UNDECIDED)) @ self._bits
        completed = present[:, None] | self._routes  # By row and route.
        is_open = (absent[:, None] & self._routes) == 0
        avoids = (self._routes[:, None] & self._bits) == 0  # By route and edge.
        without = (is_open & self._is_valid[completed]) @ avoids
        with_it = (is_open[..., None] & self._is_valid[completed[..., None] | self._bits]).any(1)
        mask = super().possible(partial)
        mask[:, : 2 * len(self._bits)] = np.stack([without, with_it], -1).reshape(len(partial), -1)
        return mask

    def __reduce__(self) -> tuple[Any, ...]:
        return _nb101_space, ()


@functools.cache
def _nb101_space() -> Space:
    return _AllCells()


def _parse_nb101(text: str) -> list[int]:
    try:
        cell = json.loads(text)
        matrix = cell["matrix"]
        operations = cell["ops"]
    except (ValueError, KeyError, TypeError):
        checks.refuse("the notation", 'JSON with "matrix" and "ops"', text)
    choices: list[int] = nb101.encode(matrix, operations).tolist()
    return choices


@functools.cache
def _nb201_space() -> Space:
    cells = np.array(list(map(nb201.from_index, range(nb201.CELLS))))
    order, _, owners = nb201.isomorphic(cells, nb201.parameters(cells, classes=10))
    return EdgeCellSpace(nb201.CHOICES, index_encodings(cells[order], owners))


KINDS = {
    "nb101": Kind(
        choices=CellTask.choices_of({}),
        width=128,
        least_width=nb101.INNER,
        cells=3,
        space=_nb101_space,
        notation=functools.partial(CellTask.notation, protocol={}),
        parse=_parse_nb101,
        describe=rendering.describe,
        draw=rendering.draw,
    ),
    "nb201": Kind(
        choices=nb201.CHOICES,
        width=nb201.WIDTHS[0],
        least_width=1,
        cells=nb201.DEPTH,
        space=_nb201_space,
        notation=nb201.to_string,
        parse=nb201.from_string,
        describe=functools.partial(nb201.NB201Task.describe, protocol={"choices": nb201.CHOICES}),
        draw=draw_cell,
    ),
    "darts": Kind(
        choices=darts_cell.CHOICES,
        width=36,
        least_width=2,
        cells=6,
        space=functools.cache(darts_cell.DartsSpace),
        notation=darts_cell.to_genotype,
        parse=darts_cell.from_genotype,
        describe=darts_cell.describe,
        draw=darts_cell.draw,
    ),
}
