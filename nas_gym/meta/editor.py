"""Searches that make each trial by editing an earlier one, with no model and no candidates.

This is the reductions paper's Editor, for a whole search. LearnToSearch-v1 and the agents that
trained there share it. Nothing here can reach a task's scores: it is told the trials' results.
"""

import numpy as np

from nas_gym.errors import ArgumentError
from nas_gym.kernels.jit import Array, hot_kernel, inner, kernel
from nas_gym.kernels.simd import copy
from nas_gym.kernels.streams import seed_streams
from nas_gym.meta import edits, history
from nas_gym.meta.edits import FIRST_EDIT, FIRST_PARENT, NO_PARENT, UNIFORM, Drafts
from nas_gym.meta.memory import CAPACITY, NO_SLOT, Memory, remember, remembered
from nas_gym.meta.shapes import Shapes, SpaceView
from nas_gym.meta.trials import Resolve, Trials, is_seen
from nas_gym.space import INVALID, Space

_DRAWS = 4  # Of a uniform trial, at a time.
_ROUNDS = 250  # Of those, before a search whose space is used up repeats a trial.


class Editor(Trials):
    """A batch of searches, each in a space of its own with at most `width` choices.

    Call `act` until a search has a trial in `points`, and then `add` its result.

    With `exact_masks`, every last edit that the masks allow gives a valid and new architecture.
    That asks the space about every edit. Without it, the space is asked about the one that is
    taken; if it is rejected, it is masked, and the search acts again.

    Attributes:
        finishes: With `exact_masks`, they are worked out only once a last edit is rejected. The
            search must then take another last edit, if there is one, and cannot go on editing.
    """

    finishes = False

    def __init__(self, rows: int, width: int, most_edits: int, exact_masks: bool = True) -> None:
        super().__init__(rows, width)
        self.drafts = Drafts.empty(rows, width, most_edits)
        self.points = np.zeros((rows, width), np.int16)
        self.keys = np.zeros(rows, np.int64)  # Of those points.
        self.slots = np.zeros((rows, CAPACITY), np.int64)  # In the order of their trials.
        self._exact_masks = exact_masks
        room = max(most_edits, _DRAWS) if exact_masks else _DRAWS
        # The architectures that the space is asked about, and how many each search has.
        self._asked = np.zeros((rows, room, width), np.int16)
        self._keys = np.zeros((rows, room), np.int64)
        self._counts = np.zeros(rows, np.int64)
        self._streams = np.zeros((rows, _DRAWS), np.uint64)
        # What `act` has found of each search's action.
        self._drafting, self._final, self._uniform, self._tried = np.zeros((4, rows), np.bool_)

    def seed(self, rows: list[int], seeds: list[int]) -> None:
        self.drafts.streams[rows] = seed_streams(seeds, "editor")

    def begin(self, rows: Array) -> None:
        super().begin(rows)
        _begin(rows, self.shapes, self.memory, self.drafts)

    def act(self, actions: Array, rows: Array, resolve: Resolve) -> Array:
        """Take an action in each of those searches, and return a mask of those with a new trial.

        A masked action gives a uniform trial.
        """
        state = (self.shapes, self.memory, self.drafts)
        kinds = (self._drafting, self._final, self._uniform)
        _act(actions, rows, self.slots, *state, *kinds, self._asked, self._counts)
        self._tried[:] = False
        if self._final.any():
            self._accept(self._final, resolve, None)
            _settle(actions, self._final, self._tried, self.memory, self.drafts)
        if self._uniform.any():
            self._draw_uniformly(resolve)
        if self._exact_masks and self.finishes:
            self._offer_only_last_edits(self._final & ~self._tried, resolve)
        elif self._exact_masks:
            self._mask_exactly(self._drafting, resolve)
        return self._tried

    def _mask_exactly(self, rows: Array, resolve: Resolve) -> None:
        if rows.any():
            _list_edits(rows, self.shapes, self.drafts, self._asked, self._counts)
            resolve(rows, self._asked, self._counts, self._keys, None)
            _mask_rejected(rows, self._keys, self.seen, self.shapes, self.drafts)

    def _offer_only_last_edits(self, rows: Array, resolve: Resolve) -> None:
        if rows.any():
            self._mask_exactly(rows, resolve)
            masks = self.drafts.masks
            first_final = FIRST_EDIT + self.drafts.values.shape[1]
            masks[rows & masks[:, first_final:].any(1), FIRST_EDIT:first_final] = 0

    def _draw_uniformly(self, resolve: Resolve) -> None:
        waiting = self._uniform
        for attempt in range(2 * _ROUNDS):
            self.split_streams(waiting, self.drafts.streams, self._streams)
            self._counts[waiting] = _DRAWS
            if attempt == _ROUNDS:
                self.used_up |= waiting
            self._accept(waiting, resolve, self._streams)
            waiting = waiting & ~self._tried
            if not waiting.any():
                return
        self.refuse_empty_space()

    def _accept(self, rows: Array, resolve: Resolve, streams: Array | None) -> None:
        """Make the first fitting architecture that each search asks about its trial."""
        resolve(rows, self._asked, self._counts, self._keys, streams)
        asked = (self._asked, self._counts, self._keys)
        _take_first(rows, *asked, self.seen, self.used_up, self.points, self.keys, self._tried)
        self.exclude(rows & self._tried, self.keys)

    def add(self, rows: Array, points: Array, gains: Array) -> None:
        _add(rows, points, gains, self.slots, self.memory, self.drafts)


class SeenEditor(Editor):
    """An editor with the observations and masks of LearnToSearch-v1, whose sizes are fixed."""

    def __init__(self, rows: int, width: int = history.MAX_CHOICES) -> None:
        super().__init__(rows, width, history.MAX_EDITS)
        self._history = history.History.empty(rows, width)
        self.observation = dict(sorted(self._history._asdict().items()))  # It changes in place.
        self._is_shown = True

    def stop_showing(self) -> None:
        """Skip the observations and exact masks, for a policy that reads the state itself."""
        self._is_shown = False
        self._exact_masks = False

    def begin(self, rows: Array) -> None:
        super().begin(rows)
        history.show_spaces(rows, self.shapes, self.drafts, self._history)

    def add(self, rows: Array, points: Array, gains: Array) -> None:
        super().add(rows, points, gains)
        if self._is_shown:
            history.show_trials(rows, self.slots, self.shapes, self.memory, self._history, False)

    def show(self, rows: Array, queries: float) -> None:
        """Bring the observations of those searches up to date. `queries` is the budget."""
        state = (self.slots, self.shapes, self.memory, self.drafts)
        if self._is_shown:
            history.show_drafts(rows, float(queries), *state, self._history)


def editor_view(space: Space) -> SpaceView:
    """Return a space as a `SeenEditor` takes it, or refuse one that is too large for that."""
    count = edits.count_edits(space.sizes, space.ordered)
    length = len(space.without_fidelity.sizes)
    if length > history.MAX_CHOICES or count > history.MAX_EDITS:
        raise ArgumentError(
            f"the editor of LearnToSearch-v1 takes {history.MAX_CHOICES} choices and "
            f"{history.MAX_EDITS} edits, and this space has {length} and {count:,}. A "
            f"list has an edit for each value, and a range has {edits.MOST_LISTED}"
        )
    return SpaceView(space, space.ordered)


@kernel
def _begin(rows: Array, shapes: Shapes, memory: Memory, drafts: Drafts) -> None:
    for row in range(len(rows)):
        if rows[row]:
            edits.begin(row, shapes, drafts)
            edits.offer_parents(row, memory, drafts)


@hot_kernel
def _act(
    actions: Array,
    rows: Array,
    slots: Array,
    shapes: Shapes,
    memory: Memory,
    drafts: Drafts,
    drafting: Array,
    final: Array,
    uniform: Array,
    asked: Array,
    counts: Array,
) -> None:
    """Sort the actions into the three masks. A last edit is only written to `asked`."""
    for row in range(len(rows)):
        action = actions[row]
        uniform[row] = rows[row] and (action == UNIFORM or not drafts.masks[row, action])
        final[row] = rows[row] and not uniform[row] and action >= edits.first_final(drafts)
        drafting[row] = rows[row] and not uniform[row] and not final[row]
        if uniform[row]:
            edits.offer_parents(row, memory, drafts)
        elif final[row]:
            edit = action - edits.first_final(drafts)
            copy(drafts.points[row], asked[row, 0])
            asked[row, 0, edits.choice_of(edit, row, drafts)] = drafts.values[row, edit]
            counts[row] = 1
        elif drafting[row]:
            if action < FIRST_EDIT:
                edits.take_parent(slots[row, action - FIRST_PARENT], row, shapes, memory, drafts)
            else:
                edits.make_edit(action - FIRST_EDIT, row, shapes, drafts)
            edits.offer_final_edits(row, shapes, memory, drafts)


@kernel
def _take_first(
    rows: Array,
    asked: Array,
    counts: Array,
    keys: Array,
    seen: Array,
    may_repeat: Array,
    points: Array,
    taken_keys: Array,
    tried: Array,
) -> None:
    for row in range(len(rows)):
        if not rows[row]:
            continue
        for k in range(counts[row]):
            key = keys[row, k]
            if key != INVALID and (may_repeat[row] or not is_seen(seen, row, key)):
                copy(asked[row, k], points[row])
                taken_keys[row] = key
                tried[row] = True
                break


@hot_kernel
def _settle(actions: Array, final: Array, tried: Array, memory: Memory, drafts: Drafts) -> None:
    """End each draft whose last edit was accepted, and mask the edits that were not."""
    for row in range(len(final)):
        if final[row] and tried[row]:
            edits.offer_parents(row, memory, drafts)
        elif final[row]:
            drafts.masks[row, actions[row]] = 0


@hot_kernel
def _list_edits(rows: Array, shapes: Shapes, drafts: Drafts, asked: Array, counts: Array) -> None:
    """Write what each last edit that is not masked would give."""
    for row in range(len(rows)):
        if not rows[row]:
            continue
        final = drafts.masks[row, edits.first_final(drafts) :]
        count = 0
        for c in range(shapes.lengths[row]):
            for edit in range(drafts.offsets[row, c], drafts.offsets[row, c + 1]):
                if final[edit]:
                    copy(drafts.points[row], asked[row, count])
                    asked[row, count, c] = drafts.values[row, edit]
                    count += 1
        counts[row] = count


@hot_kernel
def _mask_rejected(rows: Array, keys: Array, seen: Array, shapes: Shapes, drafts: Drafts) -> None:
    """`keys` answers what `_list_edits` wrote."""
    for row in range(len(rows)):
        if not rows[row]:
            continue
        final = drafts.masks[row, edits.first_final(drafts) :]
        count = 0
        for edit in range(drafts.offsets[row, shapes.lengths[row]]):
            if final[edit]:
                key = keys[row, count]
                final[edit] = key != INVALID and not is_seen(seen, row, key)
                count += 1


@inner
def enter(
    point: Array, gain: float, earlier: int, row: int, slots: Array, memory: Memory, drafts: Drafts
) -> int:
    """Do as `remember` does, and offer a new trial as a parent."""
    before = remembered(row, memory)
    slot = remember(point, gain, earlier, row, memory)
    if earlier != NO_SLOT:
        return slot
    kept = 0
    for k in range(before):  # A full memory has given the new trial an old one's slot.
        if slots[row, k] != slot:
            slots[row, kept] = slots[row, k]
            kept += 1
    slots[row, kept] = slot
    drafts.children[row, slot] = 0
    if drafts.parents[row] == NO_PARENT:
        drafts.masks[row, FIRST_PARENT + kept] = 1
    return slot


@kernel
def _add(
    rows: Array, points: Array, gains: Array, slots: Array, memory: Memory, drafts: Drafts
) -> None:
    for row in range(len(rows)):
        if rows[row]:
            enter(points[row], gains[row], NO_SLOT, row, slots, memory, drafts)
