"""Numbers that describe a pruned cell's graph, and that isomorphic cells share."""

import math

import numpy as np

from nas_gym.jit import Array, kernel
from nas_gym.nb101.cell import EDGES, VERTICES

# Where each group starts. An operation takes one of 3 places, and a pair of them one of 9.
_STARTS = np.cumsum([0, 3, 3, 3, 3, 9, 9, 5, 1, 1, 1, 1, 1]).tolist()
_OPERATIONS, _FIRST, _LAST, _ALONE, _PAIRS, _TWOS, _LENGTHS = _STARTS[:7]
_SKIP, _DEPTH, _FAN_OUT, _FAN_IN, _WEIGHTS, _END = _STARTS[7:]
_OUTPUT, _EDGE_COUNT = VERTICES - 1, len(EDGES)


def structure(pruned: Array) -> list[Array]:
    """Counts of: operations; those after the input, before the output, and both; pairs in a row,
    and those that are a whole path; paths by length. Then: the edge from input to output, the
    depth, the input's and the output's degree, and the logarithm of the weights' number."""
    out = np.zeros((len(pruned), _END), np.float32)
    _measure(pruned, np.zeros((VERTICES, VERTICES)), np.zeros((VERTICES, VERTICES + 1)), out)
    return np.split(out, _STARTS[1:-1], 1)


@kernel
def _measure(cells: Array, edge: Array, work: Array, out: Array) -> None:
    """`work[v, k]` counts paths from v to the output past k more vertices; last, its channels."""
    for row in range(len(cells)):
        k = 0
        for i in range(VERTICES):
            for j in range(i + 1, VERTICES):
                edge[i, j] = cells[row, k]
                k += 1
        found, weights, fan_in = out[row], 0.05 + edge[0, _OUTPUT], 0.0
        for v in range(1, _OUTPUT):
            fan_in += edge[v, _OUTPUT]
        for v in range(_OUTPUT - 1, -1, -1):
            for k in range(VERTICES):
                work[v, k] = 0
            work[v, 0] = edge[v, _OUTPUT]
            # The output joins its inputs' channels. Other vertices are as wide as what they feed.
            channels = edge[v, _OUTPUT] / max(fan_in, 1.0)
            a = cells[row, _EDGE_COUNT + v - 1]
            for w in range(v + 1, _OUTPUT):
                if edge[v, w]:
                    for k in range(1, _OUTPUT):
                        work[v, k] += work[w, k - 1]
                    if not edge[v, _OUTPUT]:
                        channels = max(channels, work[w, VERTICES])
                    if v:
                        pair = 3 * a + cells[row, _EDGE_COUNT + w - 1]
                        found[_PAIRS + pair] += 1
                        found[_TWOS + pair] += edge[0, v] * edge[w, _OUTPUT]
            work[v, VERTICES] = channels
            if v and channels:
                found[_OPERATIONS + a] += 1
                found[_FIRST + a] += edge[0, v]
                found[_LAST + a] += edge[v, _OUTPUT]
                found[_ALONE + a] += edge[0, v] * edge[v, _OUTPUT]
                found[_FAN_OUT] += edge[0, v]
                weights += channels * (edge[0, v] + channels * (9 if a == 0 else a == 1))
        for k in range(1, _OUTPUT):
            found[_LENGTHS + k - 1] = work[0, k]
            if work[0, k]:
                found[_DEPTH] = k
        found[_SKIP], found[_FAN_IN] = edge[0, _OUTPUT], fan_in
        found[_WEIGHTS] = math.log(weights)
