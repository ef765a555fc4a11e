"""What a policy sees in the editor: the space, the trials so far, and the draft.

A value is given as (its rank + 1) / the number of its choice's values, and 0 stands for none.
"""

from typing import NamedTuple

import numpy as np

from nas_gym.kernels.jit import Array, hot_kernel, inner
from nas_gym.kernels.simd import clear
from nas_gym.meta.edits import MOST_LISTED, NO_PARENT, UNEDITED, Drafts, by_steps
from nas_gym.meta.memory import CAPACITY, Memory, remembered
from nas_gym.meta.shapes import Shapes

MAX_CHOICES = 32  # Not counting a fidelity.
MAX_EDITS = MAX_CHOICES * MOST_LISTED
# The columns of each array, apart from "architectures", which has one for each choice.
CHOICE_FEATURES = ("present", "ordered", "by steps", "family", "one value's share")
EDIT_FEATURES = ("choice", "value")
TRIAL_FEATURES = ("made", "scored", "rank", "score", "times the parent", "is the parent")
DRAFT_FEATURES = ("value", "edited")
SEARCH_FEATURES = ("budget left", "trials", "stagnation", "drafting", "edits")


class History(NamedTuple):
    """The observations of a batch of searches. Every array has a row per search."""

    choices: Array
    edits: Array
    trials: Array
    architectures: Array
    draft: Array
    search: Array

    @classmethod
    def empty(cls, rows: int, width: int) -> "History":
        return cls(
            choices=np.zeros((rows, width, len(CHOICE_FEATURES)), np.float32),
            edits=np.zeros((rows, MAX_EDITS, len(EDIT_FEATURES)), np.float32),
            trials=np.zeros((rows, CAPACITY, len(TRIAL_FEATURES)), np.float32),
            architectures=np.zeros((rows, CAPACITY, width), np.float32),
            draft=np.zeros((rows, width, len(DRAFT_FEATURES)), np.float32),
            search=np.zeros((rows, len(SEARCH_FEATURES)), np.float32),
        )


@hot_kernel
def show_spaces(rows: Array, shapes: Shapes, drafts: Drafts, history: History) -> None:
    """Begin the observations of searches that have no trials yet."""
    width = history.choices.shape[1]
    for row in range(len(rows)):
        if not rows[row]:
            continue
        clear(history.choices[row].reshape(-1))
        clear(history.edits[row].reshape(-1))
        clear(history.trials[row].reshape(-1))
        clear(history.architectures[row].reshape(-1))
        for c in range(shapes.lengths[row]):
            features = history.choices[row, c]
            features[0] = 1
            features[1] = shapes.ordered[row, c]
            features[2] = by_steps(c, row, shapes)
            features[3] = (shapes.families[row, c] + 1) / width
            features[4] = 1 / shapes.sizes[row, c]
            for edit in range(drafts.offsets[row, c], drafts.offsets[row, c + 1]):
                history.edits[row, edit, 0] = (c + 1) / width


@hot_kernel
def show_trials(
    rows: Array, slots: Array, shapes: Shapes, memory: Memory, history: History, any_changed: bool
) -> None:
    """Enter the latest trial of those searches. Until one is forgotten, no other has moved, and
    none has other values unless `any_changed`."""
    for row in range(len(rows)):
        if not rows[row]:
            continue
        count = remembered(row, memory)
        gains = memory.gains[row]
        highest = gains[memory.order[row, 0]]
        lowest = highest
        for slot in range(count):
            if gains[slot] > -np.inf:
                lowest = min(lowest, gains[slot])
        for k in range(count):
            slot = slots[row, k]
            features = history.trials[row, k]
            is_scored = gains[slot] > -np.inf
            features[0] = 1
            features[1] = is_scored
            features[2] = (memory.ranks[row, slot] + 0.5) / count
            features[3] = is_scored
            if is_scored and highest > lowest:
                features[3] = (gains[slot] - lowest) / (highest - lowest)
            if any_changed or k == count - 1 or memory.trials[row] > CAPACITY:
                for c in range(shapes.lengths[row]):
                    value = memory.points[row, slots[row, k], c]
                    history.architectures[row, k, c] = (value + 1) / shapes.sizes[row, c]


@hot_kernel
def show_drafts(
    rows: Array,
    queries: float,
    slots: Array,
    shapes: Shapes,
    memory: Memory,
    drafts: Drafts,
    history: History,
) -> None:
    """Fill in all that an action may change. `queries` is the budget."""
    for row in range(len(rows)):
        if not rows[row]:
            continue
        trials = memory.trials[row]
        stagnant = trials - memory.improved[row]
        search = history.search[row]
        search[0] = max(1 - trials / queries, 0)
        search[1] = trials / (trials + 25)
        search[2] = stagnant / (stagnant + 10)
        search[3] = drafts.parents[row] != NO_PARENT
        search[4] = drafts.counts[row] / (drafts.counts[row] + 2)
        for k in range(remembered(row, memory)):
            children = drafts.children[row, slots[row, k]]
            history.trials[row, k, 4] = children / (children + 4)
            history.trials[row, k, 5] = slots[row, k] == drafts.parents[row]
        _show_draft(row, shapes, drafts, history)


@inner
def _show_draft(row: int, shapes: Shapes, drafts: Drafts, history: History) -> None:
    has_draft = drafts.parents[row] != NO_PARENT
    clear(history.draft[row].reshape(-1))
    for c in range(shapes.lengths[row]):
        if has_draft and not drafts.unset[row, c]:
            history.draft[row, c, 0] = (drafts.points[row, c] + 1) / shapes.sizes[row, c]
            history.draft[row, c, 1] = drafts.reach[row, c] != UNEDITED
        for edit in range(drafts.offsets[row, c], drafts.offsets[row, c + 1]):
            value = drafts.values[row, edit]
            history.edits[row, edit, 1] = (value + 1) / shapes.sizes[row, c] if has_draft else 0
