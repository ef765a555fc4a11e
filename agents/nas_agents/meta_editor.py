"""A policy that does all of its searching itself, and learnt how by RL on made-up tasks alone.

    next trial = a parent that the network picks, with the edits that it picks

It sees only the space's shape and the trials' values and ranks, as in LearnToSearch-v1's editor.
The weights come with the package; meta/editor_training.py makes them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from nas_agents.base import Problem
from nas_agents.meta.editing import EditingAgent
from nas_agents.meta.editor_network import EditorNetwork, Policy
from nas_agents.transfer.folder import check_setting
from nas_gym.meta.editor import Editor

TEMPERATURE = 0.5  # Training needs more varied actions than a search does.


class MetaEditor(EditingAgent["MetaEditor.Settings"]):
    """A policy that learnt to edit earlier trials. It has no model, and needs no setting."""

    name = "meta-editor"

    @dataclass(frozen=True)
    class Settings:
        weights: str | None = None  # A folder made by nas-gym train, in place of those shipped.

        def __post_init__(self) -> None:
            check_setting(self.weights, "weights")

    def network(self) -> EditorNetwork:
        return EditorNetwork.load(self._given.get("weights"))

    def notes(self, problem: Problem) -> dict[str, Any]:
        return {
            "trained_checksum": self.network().checksum,
            "trained_on_this": problem.source.get("task") == "generated",
        }

    def policy(
        self, editor: Editor, seeds: Sequence[int], settings: "MetaEditor.Settings"
    ) -> Policy:
        # Where the nearest row answers, most small edits are rejected. In training few were, and
        # the network would go on editing far more often than it means to.
        editor.finishes = True
        return Policy(self.network(), editor, seeds, TEMPERATURE)
