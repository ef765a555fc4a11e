"""Searches in which a policy edits earlier trials, as it does in LearnToSearch-v1's editor."""

from collections.abc import Callable, Sequence

from nas_agents.meta.choosing import Told
from nas_gym.kernels.jit import Array, flags, integers
from nas_gym.meta.editor import Editor
from nas_gym.meta.edits import UNIFORM, count_edits
from nas_gym.meta.shapes import SpaceView
from nas_gym.space import Space

# Takes a mask of the searches that must act, and returns an action for each.
ActOn = Callable[[Array], Array]


class Editing(Told):
    """`act` reads the editor, which makes as many steps as each search needs for a proposal."""

    def __init__(self, view: SpaceView, editor: Editor, seeds: Sequence[int], act: ActOn) -> None:
        super().__init__(view, editor, seeds)
        self._editor = editor
        self._act = act

    def ask(self, active: Array) -> Array:
        editor = self._editor
        waiting = flags(active)
        while waiting.any():
            actions = integers(self._act(waiting & ~editor.used_up))
            actions[editor.used_up] = UNIFORM
            waiting = waiting & ~editor.act(actions, waiting, self._view.resolve_masked)
        return self._view.choices_of(editor.points)


def editor_for(space: Space, searches: int) -> Editor:
    """Return an editor for a space of any size, which asks the space as little as it can.

    A space that snaps rejects most edits, so there it is quicker to ask about them all at once.
    """
    edits = count_edits(space.sizes, space.ordered)
    return Editor(searches, len(space.sizes), edits, exact_masks=space.snaps)
