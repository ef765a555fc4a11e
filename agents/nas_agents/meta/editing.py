"""Searches in which a policy edits earlier trials, as it does in LearnToSearch-v1's editor."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

from nas_agents.base import Problem, S, problem_of
from nas_agents.meta.choosing import Told
from nas_agents.proposing import Proposer, ProposingAgent
from nas_gym.kernels.jit import Array, integers
from nas_gym.meta.editor import Editor
from nas_gym.meta.edits import UNIFORM, count_edits
from nas_gym.meta.shapes import SpaceView

# Takes a mask of the searches that must act, and returns an action for each.
ActOn = Callable[[Array], Array]


class Editing(Told):
    """`act` reads the editor, which makes as many steps as each search needs for a proposal."""

    def __init__(self, view: SpaceView, editor: Editor, seeds: Sequence[int], act: ActOn) -> None:
        # An editor that finds nothing new goes on with single samples, which are mostly quick.
        super().__init__(view, editor, seeds, backs_off=view.space.slow)
        self._editor = editor
        self._act = act

    def _next_points(self, rows: Array) -> Array:
        editor = self._editor
        waiting = rows
        while waiting.any():
            actions = integers(self._act(waiting & ~editor.used_up))
            actions[editor.used_up] = UNIFORM
            waiting = waiting & ~editor.act(actions, waiting, self._resolve)
        return editor.points


class EditingAgent(ProposingAgent[S]):
    """An agent that reads the editor itself, and so takes a space of any size."""

    keeps_arrays = False

    @abstractmethod
    def policy(self, editor: Editor, seeds: Sequence[int], settings: S) -> ActOn:
        """Return what gives the actions of that editor's searches."""

    def searches_at_once(self, env: Any) -> int:
        return max(1, min(512, 16384 // len(problem_of(env).space.sizes)))

    def proposer(self, problem: Problem, seeds: Sequence[int], settings: S) -> Proposer:
        space = problem.space
        edits = count_edits(space.sizes, space.ordered)
        # A space that snaps rejects most edits, so there it is quicker to ask about them all.
        editor = Editor(len(seeds), len(space.sizes), edits, exact_masks=space.snaps)
        act = self.policy(editor, seeds, settings)
        return Editing(SpaceView(space, space.ordered), editor, seeds, act)
