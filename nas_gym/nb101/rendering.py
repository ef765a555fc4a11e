"""A cell as text and as a picture, with its pruned parts."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nas_gym.nb101.cell import EDGES, OPERATIONS, VERTICES, cell_hash, decode, fault, live_edges
from nas_gym.pictures import FADED, INK, PALETTE, canvas, font

_NAMES = [name.removesuffix("-bn-relu") for name in OPERATIONS]
_SHORT_NAMES = ("conv\n3x3", "conv\n1x1", "pool\n3x3")


class _Graph:
    def __init__(self, choices: Sequence[int]) -> None:
        self.edges = [edge for edge, chosen in zip(EDGES, choices, strict=False) if chosen]
        self.live_edges = live_edges(choices)
        self.live = {0, VERTICES - 1}.union(*self.live_edges)
        self.operations = choices[len(EDGES) :]
        reason = fault(choices)
        self.title = f"invalid: {reason}" if reason else f"cell {cell_hash(*decode(choices))}"


def describe(choices: Sequence[int]) -> str:
    graph = _Graph(choices)
    names = ["input", *(_NAMES[operation] for operation in graph.operations), "output"]
    lines = [graph.title]
    for vertex, name in enumerate(names):
        kept = [str(j) for i, j in graph.live_edges if i == vertex]
        cut = [str(j) for i, j in graph.edges if i == vertex and (i, j) not in graph.live_edges]
        line = f"{vertex} {name:<10}" + (f" -> {', '.join(kept)}" if kept else "")
        if vertex not in graph.live:
            line += " (pruned" + (f", with its edges to {', '.join(cut)})" if cut else ")")
        elif cut:
            line += f" (pruned: -> {', '.join(cut)})"
        lines.append(line.rstrip())
    return "\n".join(lines)


def draw(choices: Sequence[int]) -> NDArray[Any]:
    """Vertices in a row from input to output, joined by arcs. Pruned parts are grey."""
    graph = _Graph(choices)
    scale = 2  # Drawn large and reduced, for smooth curves.
    image, pen = canvas(scale)
    radius = 22 * scale
    middle = image.height / 2
    xs = np.linspace(2 * radius, image.width - 2 * radius, VERTICES)

    for i, j in sorted(graph.edges, key=graph.live_edges.__contains__):
        colour = INK if (i, j) in graph.live_edges else FADED
        t = np.linspace(0, 1, 200)
        height = 0 if j == i + 1 else (20 * (j - i) + 6) * scale * (-1) ** (i + 1)
        curve = xs[i] + (xs[j] - xs[i]) * t + 1j * (middle + 4 * height * t * (1 - t))
        curve = curve[abs(curve - curve[-1]) > radius]
        pen.line([(p.real, p.imag) for p in curve], colour, 2 * scale)
        back = (curve[-3] - curve[-1]) / abs(curve[-3] - curve[-1]) * 10 * scale
        head = [curve[-1], curve[-1] + back * (1 + 0.4j), curve[-1] + back * (1 - 0.4j)]
        pen.polygon([(p.real, p.imag) for p in head], colour)

    labels = ["in", *(_SHORT_NAMES[operation] for operation in graph.operations), "out"]
    fills = ["white", *(PALETTE[operation] for operation in graph.operations), "white"]
    for vertex, x in enumerate(xs):
        fill, ink = (fills[vertex], INK) if vertex in graph.live else ("white", FADED)
        pen.ellipse((x - radius, middle - radius, x + radius, middle + radius), fill, ink, scale)
        pen.text((x, middle), labels[vertex], ink, font(12 * scale), "mm", 2, "center")
    pen.text((10 * scale, 6 * scale), graph.title, INK, font(13 * scale))
    if len(graph.live) < VERTICES:
        pen.text((10 * scale, image.height - 22 * scale), "grey: pruned", "grey", font(13 * scale))
    return np.array(image.reduce(scale))
