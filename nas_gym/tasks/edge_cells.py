"""Cells of four nodes with an operation on each edge, as in NAS-Bench-201 and TransNAS."""

import numpy as np

from nas_gym.kernels.jit import Array
from nas_gym.tasks.listed import ListedSpace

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
