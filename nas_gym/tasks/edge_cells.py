"""Cells of four nodes with an operation on each edge, as in NAS-Bench-201 and TransNAS."""

from collections.abc import Sequence

import numpy as np

from nas_gym.kernels.jit import Array
from nas_gym.listed import ListedSpace
from nas_gym.pictures import FADED, INK, PALETTE, canvas, font

EDGES = [(source, node) for node in (1, 2, 3) for source in range(node)]
_ROUTES = ((3,), (0, 4), (1, 5), (0, 2, 5))  # The edges of each way from the input to the output.


class EdgeCellSpace(ListedSpace):
    """The choices are the operations of EDGES. The first operation is "none"."""

    def graph(self, choices: Array) -> dict[str, Array]:
        """The vertices are the input, the six edges and the output. Only their operations vary."""
        ends = [(-1, 0), *EDGES, (3, -2)]
        adjacency = np.array([[a[1] == b[0] for b in ends] for a in ends], np.float32)
        count = int(self.sizes[0])
        kinds = np.empty((len(choices), len(ends)), np.int64)
        kinds[:, 0] = count
        kinds[:, 1:-1] = choices
        kinds[:, -1] = count + 1
        return {
            "adjacency": np.tile(adjacency, (len(choices), 1, 1)),
            "operations": np.eye(count + 2, dtype=np.float32)[kinds],
        }

    def paths(self, choices: Array) -> Array:
        count = int(self.sizes[0]) - 1
        found = np.zeros((len(choices), count + count**2 + count**3), np.float32)
        for route in _ROUTES:
            operations = choices[:, route]
            whole = operations.all(1)
            found[whole, operations[whole] @ count ** np.arange(len(route)) - 1] = 1
        return found


def draw_cell(choices: Sequence[int]) -> Array:
    """Draw the nodes, and each edge with its operation. One that is "none" is only a faint line."""
    spots = np.array([(42, 160), (185, 40), (327, 280), (470, 160)])
    names = ("none", "skip", "conv 1x1", "conv 3x3", "avg pool")
    fills = (None, "white", *PALETTE)
    image, pen = canvas()
    for (source, node), operation in zip(EDGES, choices, strict=True):
        start = spots[source]
        end = spots[node]
        pen.line([*start, *end], INK if operation else FADED, 2 if operation else 1)
        if operation:
            along = (end - start) / np.linalg.norm(end - start)
            across = 5 * np.array([along[1], -along[0]])
            head = end - 30 * along, end - 44 * along + across, end - 44 * along - across
            pen.polygon([tuple(corner) for corner in head], INK)
    for (source, node), operation in zip(EDGES, choices, strict=True):
        share = 0.3 if (source, node) in ((0, 3), (1, 2)) else 0.47  # Those two cross midway.
        x, y = spots[source] + share * (spots[node] - spots[source])
        if operation:
            pen.rounded_rectangle((x - 35, y - 13, x + 35, y + 13), 8, fills[operation], INK)
            pen.text((x, y), names[operation], INK, font(14), "mm")
    for (x, y), label in zip(spots, ("input", "1", "2", "output"), strict=True):
        pen.ellipse((x - 29, y - 29, x + 29, y + 29), "white", INK)
        pen.text((x, y), label, INK, font(14), "mm")
    return np.array(image)
