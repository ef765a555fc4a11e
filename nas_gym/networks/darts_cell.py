"""The two cells of DARTS (Liu et al., 2019): their rules, notation and picture.

A cell has two inputs, 0 and 1, and four nodes, 2 to 5. Each node is the sum of two operations on
different earlier nodes or inputs. The output joins the four nodes, so their order does not matter.
"""

import itertools
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from nas_gym import checks
from nas_gym.kernels.jit import Array
from nas_gym.pictures import INK, PALETTE, canvas, font
from nas_gym.space import UNDECIDED, Space

OPERATIONS = (
    *("max_pool_3x3", "avg_pool_3x3", "skip_connect"),
    *("sep_conv_3x3", "sep_conv_5x5", "dil_conv_3x3", "dil_conv_5x5"),
)
CELLS = ("normal", "reduce")
NODES = (2, 3, 4, 5)
EDGES = [f"{cell}_{node}{side}" for cell in CELLS for node in NODES for side in "ab"]
CHOICES: dict[str, Sequence[Any]] = {}
for _edge in EDGES:
    CHOICES[f"{_edge}_input"] = tuple(range(int(_edge[-2])))
    CHOICES[f"{_edge}_op"] = OPERATIONS
_SHORT_NAMES = ("max 3x3", "avg 3x3", "skip", "sep 3x3", "sep 5x5", "dil 3x3", "dil 5x5")
_FILLS = (PALETTE[2], PALETTE[2], "white", PALETTE[0], PALETTE[0], PALETTE[1], PALETTE[1])
_BASE = 6 * len(OPERATIONS)  # An edge is a digit: its input times the operations, plus its own.


class DartsSpace(Space):
    """Cells are equal if they differ only in the order of a node's edges, or of the nodes."""

    def __init__(self) -> None:
        super().__init__(CHOICES, ordered=dict.fromkeys(CHOICES, False))

    def identify(self, choices: Array, rows: Array, keys: Array) -> None:
        inputs = _edges(choices)[..., 0]
        valid = (inputs[..., 0] != inputs[..., 1]).all((1, 2))
        super().identify(self.canonical(choices), rows & valid, keys)

    def canonical(self, choices: Array) -> Array:
        """Of the orders of a cell's nodes in which no edge goes back, take the lowest in digits."""
        edges = _edges(choices)
        orders = np.array(list(itertools.permutations(range(len(NODES)))))
        numbers = np.column_stack([np.tile([0, 1], (len(orders), 1)), orders.argsort(1) + 2])
        moved = edges[:, :, orders]  # By row, cell, order, node and side.
        inputs = numbers[np.arange(len(orders))[:, None, None], moved[..., 0]]
        digits = np.sort(inputs * len(OPERATIONS) + moved[..., 1], -1)
        flat = digits.reshape(*digits.shape[:3], 2 * len(NODES))
        size = flat @ _BASE ** np.arange(2 * len(NODES))[::-1]
        goes_back = (inputs >= np.array(NODES)[:, None]).any((-1, -2))
        lowest = np.where(goes_back, np.iinfo(np.int64).max, size).argmin(-1)
        chosen = np.take_along_axis(flat, lowest[..., None, None], 2)
        return np.stack(np.divmod(chosen, len(OPERATIONS)), -1).reshape(choices.shape)

    def possible(self, partial: Array) -> Array:
        mask = super().possible(partial)
        for c in range(0, len(self.sizes), 2):
            other = partial[:, c ^ 2]  # The input of the same node's other edge.
            decided = np.flatnonzero(other != UNDECIDED)
            mask[decided, self.offsets[c] + other[decided]] = False
        return mask

    def features(self, choices: Array) -> list[Array]:
        """For each cell, the count of each operation, and of the edges from each of its inputs."""
        edges = _edges(choices).reshape(len(choices), len(CELLS), 2 * len(NODES), 2)
        operations = (edges[..., 1, None] == np.arange(len(OPERATIONS))).sum(2, np.float32)
        inputs = (edges[..., 0, None] == np.arange(2)).sum(2, np.float32)
        return [counts[:, cell] for counts in (operations, inputs) for cell in range(len(CELLS))]


def _edges(choices: Array | Sequence[int]) -> Array:
    """Return the input and the operation of each edge, by row, cell, node and side."""
    return np.asarray(choices, np.int64).reshape(-1, len(CELLS), len(NODES), 2, 2)


def to_genotype(choices: Sequence[int]) -> str:
    """Return both cells as the makers' code writes them."""
    parts = []
    for name, cell in zip(CELLS, _edges(choices)[0], strict=True):
        pairs = [(OPERATIONS[op], source) for source, op in cell.reshape(-1, 2).tolist()]
        parts.append(f"{name}={pairs}, {name}_concat={list(NODES)}")
    return f"Genotype({', '.join(parts)})"


def from_genotype(text: str) -> list[int]:
    """Return the choices of what `to_genotype` gives."""
    pairs = re.findall(r"""['"](\w+)['"]\s*,\s*(\d)""", text)
    joined = re.findall(r"concat\s*=\s*(\[.*?\]|range\(.*?\))", re.sub(r"\s", "", text))
    joins_all = all(each in ("[2,3,4,5]", "range(2,6)") for each in joined)
    if len(pairs) != len(EDGES) or not joins_all or any(op not in OPERATIONS for op, _ in pairs):
        checks.refuse("the notation", "a Genotype of DARTS's space, which joins four nodes", text)
    return [index for op, source in pairs for index in (int(source), OPERATIONS.index(op))]


def describe(choices: Sequence[int]) -> str:
    lines = []
    for name, cell in zip(CELLS, _edges(choices)[0].tolist(), strict=True):
        for node, edges in zip(NODES, cell, strict=True):
            terms = " + ".join(f"{OPERATIONS[op]}({source})" for source, op in edges)
            lines.append(f"{name:<6} {node} = {terms}")
    return "\n".join(lines)


def draw(choices: Sequence[int]) -> Array:
    """Each node is two boxes. One operation gets its input from above, and one from below."""
    scale = 2  # Drawn large and reduced, for smooth curves.
    image, pen = canvas(scale)
    xs = scale * np.array([34, 92, 172, 268, 364, 460])
    height = 18 * scale
    width = 32 * scale
    t = np.linspace(0, 1, 50)
    for number, (name, cell) in enumerate(zip(CELLS, _edges(choices)[0].tolist(), strict=True)):
        middle = image.height * (0.25 + 0.5 * number)
        pen.text((6 * scale, middle - 74 * scale), f"{name} cell", INK, font(13 * scale))
        for x, label in zip(xs[:2], ("k-2", "k-1"), strict=True):
            pen.ellipse((x - height, middle - height, x + height, middle + height), "white", INK)
            pen.text((x, middle), label, INK, font(13 * scale), "mm")
        for node, edges in zip(NODES, cell, strict=True):
            x = xs[node]
            for side, (source, op) in zip((-1, 1), edges, strict=True):
                rim = middle + side * height
                box = (x - width, min(middle, rim), x + width, max(middle, rim))
                pen.rectangle(box, _FILLS[op], INK, scale)
                pen.text((x, (middle + rim) / 2), _SHORT_NAMES[op], INK, font(13 * scale), "mm")
                start = xs[source] + (width / 2 if source >= NODES[0] else 0)
                along = start + (x - width / 2 - start) * (1 - np.cos(np.pi * t)) / 2
                across = rim + side * scale * (8 + 9 * (node - source)) * np.sin(np.pi * t)
                pen.line(list(zip(along, across, strict=True)), INK, scale + 1)
                tip = along[-1]
                back = rim + side * 7 * scale
                pen.polygon([(tip, rim), (tip - 5 * scale, back), (tip + 2 * scale, back)], INK)
    return np.array(image.reduce(scale))
