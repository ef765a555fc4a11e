"""Numbers that describe a pruned cell's graph, and that isomorphic cells share."""

import math

import numpy as np

from nas_gym.kernels.jit import Array, kernel
from nas_gym.nb101.cell import EDGES, VERTICES

# Where each group starts. Paths are counted by their operations, in base 3: the edge from input
# to output, then 3 paths of one operation, 9 of two and 27 of three.
_STARTS = np.cumsum([0, 3, 3, 3, 1, 1, 1, 1, 1, 40]).tolist()
_OPERATIONS, _FIRST, _LAST, _SKIP, _DEPTH, _FAN_OUT, _FAN_IN, _WEIGHTS, _PATHS, _END = _STARTS
_OUTPUT = VERTICES - 1
_EDGE_COUNT = len(EDGES)


def structure(pruned: Array) -> list[Array]:
    """Counts of operations, of those after the input, and of those before the output; the edge
    from input to output; the depth; the input's and the output's degree; the logarithm of the
    number of weights; and counts of short paths.
    """
    out = np.zeros((len(pruned), _END), np.float32)
    _measure(pruned, np.zeros((VERTICES, VERTICES)), np.zeros((2, VERTICES)), out)
    return np.split(out, _STARTS[1:-1], 1)


@kernel
def _measure(cells: Array, edge: Array, work: Array, out: Array) -> None:
    channels = work[0]
    depth = work[1]
    for row in range(len(cells)):
        k = 0
        for i in range(VERTICES):
            for j in range(i + 1, VERTICES):
                edge[i, j] = cells[row, k]
                k += 1
        found = out[row]
        operation = cells[row, _EDGE_COUNT - 1 :]  # Indexed by vertex.
        found[_SKIP] = found[_PATHS] = edge[0, _OUTPUT]
        for v in range(1, _OUTPUT):
            found[_FAN_OUT] += edge[0, v]
            found[_FAN_IN] += edge[v, _OUTPUT]
        weights = 0.05 + edge[0, _OUTPUT]
        for v in range(_OUTPUT - 1, 0, -1):
            # The output joins its inputs' channels. Other vertices are as wide as what they feed.
            channels[v] = edge[v, _OUTPUT] / max(found[_FAN_IN], 1.0)
            depth[v] = 1
            a = operation[v]
            found[_PATHS + 1 + a] += edge[0, v] * edge[v, _OUTPUT]
            for w in range(v + 1, _OUTPUT):
                if edge[v, w]:
                    depth[v] = max(depth[v], depth[w] + 1)
                    if not edge[v, _OUTPUT]:
                        channels[v] = max(channels[v], channels[w])
                    pair = 3 * a + operation[w]
                    found[_PATHS + 4 + pair] += edge[0, v] * edge[w, _OUTPUT]
                    for x in range(w + 1, _OUTPUT):
                        whole = edge[0, v] * edge[w, x] * edge[x, _OUTPUT]
                        found[_PATHS + 13 + 3 * pair + operation[x]] += whole
            if channels[v]:
                found[_OPERATIONS + a] += 1
                found[_FIRST + a] += edge[0, v]
                found[_LAST + a] += edge[v, _OUTPUT]
                found[_DEPTH] = max(found[_DEPTH], depth[v])
                weights += channels[v] * (edge[0, v] + channels[v] * (9 if a == 0 else a == 1))
        found[_WEIGHTS] = math.log(weights)
