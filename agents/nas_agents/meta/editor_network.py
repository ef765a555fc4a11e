"""The weights of `meta-editor`'s network, and the policy that they give an editor."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from nas_agents.meta.editor_kernels import LAYERS, ROWS, Workspace, act
from nas_agents.meta.weights import SHIPPED, WeightsFile
from nas_gym.kernels.jit import Array, flags
from nas_gym.kernels.lanes import LANES, aligned
from nas_gym.kernels.streams import seed_streams
from nas_gym.meta.editor import Editor

FILE = WeightsFile("meta-editor", {name: (inputs + 1, LANES) for name, inputs in LAYERS.items()})


@dataclass(frozen=True)
class EditorNetwork:
    """`weights` has the rows of all layers, one after another."""

    weights: Array
    checksum: str = ""

    @staticmethod
    def of(layers: list[Array], checksum: str = "") -> "EditorNetwork":
        weights = aligned(ROWS, LANES)
        weights[:] = np.vstack(layers)
        return EditorNetwork(weights, checksum)

    @staticmethod
    def untrained(seed: int) -> "EditorNetwork":
        """Return a network whose actions are nearly uniform."""
        generator = np.random.default_rng(seed)
        layers = []
        for name, inputs in LAYERS.items():
            layers.append(generator.normal(0, 1 / math.sqrt(max(inputs, 1)), (inputs, LANES)))
            bias = generator.normal(0, 0.03, (1, LANES))
            layers.append(bias + 0.5 if name == "gate" else bias)
        return EditorNetwork.of(layers)

    @staticmethod
    def load(folder: str | Path | None) -> "EditorNetwork":
        """Read the weights in a folder, or those that come with the package."""
        return _shipped() if folder is None else EditorNetwork.of(*FILE.read(folder))

    def save(self, folder: Path, training: dict[str, Any]) -> None:
        """Write the file in one step, with the facts of its training."""
        ends = np.cumsum([shape[0] for shape in FILE.shapes.values()])
        FILE.write(folder, {"training": training}, np.split(self.weights, ends[:-1]))


@functools.cache
def _shipped() -> EditorNetwork:
    return EditorNetwork.load(SHIPPED)


class Policy:
    """Draws the network's actions for the searches of an editor.

    Attributes:
        log_probs: Of each search's latest action.
        gradients: If it `learns`, each search's sum of the gradients of those log probabilities.
    """

    def __init__(
        self,
        network: EditorNetwork,
        editor: Editor,
        seeds: Sequence[int],
        temperature: float = 1.0,
        learns: bool = False,
    ) -> None:
        self._weights = network.weights
        self._state = (editor.slots, editor.shapes, editor.memory, editor.drafts)
        self._temperature = float(temperature)
        self._work = Workspace.empty(editor.points.shape[1], editor.drafts.values.shape[1])
        self._streams = seed_streams(seeds, "policy")
        self._actions = np.zeros(len(seeds), np.int64)
        self.log_probs = np.zeros(len(seeds))
        self.gradients = aligned(len(seeds) if learns else 0, ROWS, LANES)

    def __call__(self, rows: Array) -> Array:
        """Return an action for each flagged search."""
        network = (self._weights, self._temperature, self._work)
        gradients = self.gradients if len(self.gradients) else None
        outputs = (self._actions, self.log_probs, gradients)
        act(flags(rows), *self._state, *network, self._streams, *outputs)
        return self._actions
