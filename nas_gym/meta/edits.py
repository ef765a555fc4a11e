"""The edits that can be made to a draft, and the actions that stand for them.

An edit gives one choice another value. A list has an edit for each of its values. A long ordered
choice, such as a range, has one for each of several steps up and down from the draft's value.
"""

import math
from typing import NamedTuple

import numpy as np

from nas_gym.choices import INACTIVE
from nas_gym.kernels.jit import Array, inlined, inner
from nas_gym.kernels.streams import below
from nas_gym.meta.memory import CAPACITY, Memory, remembered
from nas_gym.meta.shapes import Shapes

# As shares of a choice's values. No step is over three times the one before it, so steps that
# shrink can reach every value of up to 4,096.
STEPS = (0.001, 0.003, 0.009, 0.027, 0.06, 0.11, 0.18, 0.28, 0.5)
NO_STEP = len(STEPS)  # The middle edit, which stands for the draft's own value.
MOST_LISTED = 2 * NO_STEP + 1  # An ordered choice with more values than this is edited by steps.

# The actions: a uniform trial, a parent for each trial, and then every edit in two forms.
UNIFORM = 0
FIRST_PARENT = 1
FIRST_EDIT = FIRST_PARENT + CAPACITY
NO_PARENT = -1
UNEDITED = NO_STEP + 1


class Drafts(NamedTuple):
    """What each search of a batch is about to try. Every array has a row per search."""

    streams: Array
    parents: Array  # The slot of the trial that the draft began as, or NO_PARENT between drafts.
    counts: Array  # Of the edits that have been made to it.
    masks: Array  # Of the actions.
    children: Array  # For each slot, how often its trial has been the parent.
    # For each choice:
    points: Array
    unset: Array  # Whether it is inactive in the parent and unedited. Its value is then uniform.
    reach: Array  # Further steps must be smaller than this one. 0 allows no further edit.
    offsets: Array  # Its first edit. A last entry has the number of edits.
    # For each edit:
    values: Array

    @classmethod
    def empty(cls, rows: int, width: int, edits: int) -> "Drafts":
        return cls(
            streams=np.zeros(rows, np.uint64),
            parents=np.full(rows, NO_PARENT),
            counts=np.zeros(rows, np.int64),
            masks=np.zeros((rows, FIRST_EDIT + 2 * edits), np.int8),
            children=np.zeros((rows, CAPACITY), np.int64),
            points=np.zeros((rows, width), np.int16),
            unset=np.zeros((rows, width), np.bool_),
            reach=np.zeros((rows, width), np.int64),
            offsets=np.zeros((rows, width + 1), np.int64),
            values=np.zeros((rows, edits), np.int16),
        )


def count_edits(sizes: Array, ordered: Array) -> int:
    """Return how many edits a space has."""
    return int(np.where(ordered, np.minimum(sizes, MOST_LISTED), sizes).sum())


@inlined
def by_steps(c: int, row: int, shapes: Shapes) -> bool:
    return bool(shapes.ordered[row, c] and shapes.sizes[row, c] > MOST_LISTED)


@inlined
def first_final(drafts: Drafts) -> int:
    """Return the first action that makes an edit and then tries the draft."""
    return int(FIRST_EDIT + drafts.values.shape[1])


@inner
def begin(row: int, shapes: Shapes, drafts: Drafts) -> None:
    """Lay out the edits of a search's new space."""
    offsets = drafts.offsets[row]
    for c in range(shapes.lengths[row]):
        count = MOST_LISTED if by_steps(c, row, shapes) else shapes.sizes[row, c]
        offsets[c + 1] = offsets[c] + count


@inner
def offer_parents(row: int, memory: Memory, drafts: Drafts) -> None:
    """End the draft, if there is one."""
    mask = drafts.masks[row]
    drafts.parents[row] = NO_PARENT
    drafts.counts[row] = 0
    for action in range(len(mask)):
        mask[action] = 0
    for action in range(FIRST_PARENT + remembered(row, memory)):
        mask[action] = 1


@inner
def take_parent(slot: int, row: int, shapes: Shapes, memory: Memory, drafts: Drafts) -> None:
    """Begin a draft as a copy of the trial in that slot."""
    drafts.parents[row] = slot
    drafts.children[row, slot] += 1
    for action in range(FIRST_PARENT, FIRST_EDIT):
        drafts.masks[row, action] = 0
    for c in range(shapes.lengths[row]):
        value = memory.points[row, slot, c]
        drafts.unset[row, c] = value == INACTIVE
        if value == INACTIVE:
            value = below(drafts.streams, row, shapes.sizes[row, c])
        drafts.points[row, c] = value
        drafts.reach[row, c] = UNEDITED
        _offer_edits(c, row, shapes, drafts)


@inner
def choice_of(edit: int, row: int, drafts: Drafts) -> int:
    """Return the choice that an edit changes."""
    c = 0
    while drafts.offsets[row, c + 1] <= edit:
        c += 1
    return c


@inner
def make_edit(edit: int, row: int, shapes: Shapes, drafts: Drafts) -> None:
    """Change the draft. A list is edited once, and steps must shrink, so a draft has an end."""
    c = choice_of(edit, row, drafts)
    step = abs(edit - drafts.offsets[row, c] - NO_STEP)
    drafts.points[row, c] = drafts.values[row, edit]
    drafts.unset[row, c] = False
    drafts.reach[row, c] = step if by_steps(c, row, shapes) else 0
    drafts.counts[row] += 1
    _offer_edits(c, row, shapes, drafts)


@inner
def _offer_edits(c: int, row: int, shapes: Shapes, drafts: Drafts) -> None:
    """Fill in the values of one choice's edits, and mask those that may not be made."""
    first = drafts.offsets[row, c]
    values = drafts.values[row, first:]
    mask = drafts.masks[row, FIRST_EDIT + first :]
    own = drafts.points[row, c]
    size = shapes.sizes[row, c]
    reach = drafts.reach[row, c]
    if not by_steps(c, row, shapes):
        for value in range(size):
            values[value] = value
            mask[value] = reach > 0 and (value != own or drafts.unset[row, c])
        return
    values[NO_STEP] = own
    mask[NO_STEP] = 0
    longest = 1
    for step in range(1, NO_STEP + 1):
        length = min(longest, math.ceil(STEPS[step - 1] * (size - 1) - 1e-9))
        longest *= 3
        for side in (-1, 1):
            edit = NO_STEP + side * step
            values[edit] = min(max(own + side * length, 0), size - 1)
            mask[edit] = step < reach and values[edit] != own


@inner
def offer_final_edits(row: int, shapes: Shapes, memory: Memory, drafts: Drafts) -> None:
    """Allow each edit as the last one, unless it gives a remembered trial to the letter."""
    length = shapes.lengths[row]
    offsets = drafts.offsets[row]
    final = drafts.masks[row, first_final(drafts) :]
    for edit in range(offsets[length]):
        final[edit] = drafts.masks[row, FIRST_EDIT + edit]
    for slot in range(remembered(row, memory)):
        trial = memory.points[row, slot]
        differing = 0
        last = 0
        for c in range(length):
            if trial[c] != drafts.points[row, c] and trial[c] != INACTIVE:
                differing += 1
                last = c
        if differing == 1:
            for edit in range(offsets[last], offsets[last + 1]):
                if drafts.values[row, edit] == trial[last]:
                    final[edit] = 0
