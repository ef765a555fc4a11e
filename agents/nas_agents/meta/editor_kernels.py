"""The network of `meta-editor`, and the gradient of its log probabilities.

To pick a parent, a small network scores each trial. To pick an edit:

1. Each trial is embedded from its rank, and from how far it is from the draft.
2. The embeddings go into bins by the trial's values. A pool of some bins is their mean, weighted
   in each unit by a gate: sum(gate² · value) / (1 + sum(gate²)).
3. One network, shared by all edits, scores each from six pools. Three are its choice's, and three
   its own. It gives two logits: to edit and go on, and to edit and try.

All that it reads is in the editor's observation: the space's shape, the trials' values and ranks,
and the draft.
"""

import math
from typing import NamedTuple

import numpy as np

from nas_agents.meta.dense import add_to, head_gradient, layer_gradient, pass_back, sums_of
from nas_agents.meta.editor_inputs import (
    describe_search,
    distance,
    edit_nearest,
    lead_of,
    saturated,
    standing_of,
)
from nas_gym.choices import INACTIVE
from nas_gym.kernels.jit import Array, inlined, simd_inner, simd_kernel
from nas_gym.kernels.lanes import LANES, above, aligned, load, maximum, spread, store, total
from nas_gym.kernels.simd import IMPOSSIBLE, clear, f32, pick, softmax
from nas_gym.kernels.streams import uniform
from nas_gym.meta.edits import (
    FIRST_EDIT,
    FIRST_PARENT,
    NO_PARENT,
    UNEDITED,
    UNIFORM,
    Drafts,
    by_steps,
    first_final,
)
from nas_gym.meta.memory import CAPACITY, Memory, remembered
from nas_gym.meta.shapes import Shapes

_POOLS = 3
_POOLED = _POOLS * LANES
_PARENT_INPUTS = 14
_TRIAL_INPUTS = 10
_CHOICE_INPUTS = _POOLED + 12
_EDIT_INPUTS = _POOLED + 4
# The inputs of each layer. Ordered and unordered choices have their own first layers.
LAYERS = {
    "parent": _PARENT_INPUTS,
    "parent hidden": LANES,
    "parent logit": 0,
    "trial": _TRIAL_INPUTS,
    "value": LANES,
    "gate": LANES,
    "unordered choice": _CHOICE_INPUTS,
    "ordered choice": _CHOICE_INPUTS,
    "unordered edit": _EDIT_INPUTS,
    "ordered edit": _EDIT_INPUTS,
    "edit hidden": LANES,
    "edit logit": 0,
    "final logit": 0,
}
(
    _PARENT,
    _PARENT_HIDDEN,
    _PARENT_LOGIT,
    _TRIAL,
    _VALUE,
    _GATE,
    _CHOICE,
    _ORDERED_CHOICE,
    _EDIT,
    _ORDERED_EDIT,
    _EDIT_HIDDEN,
    _EDIT_LOGIT,
    _FINAL_LOGIT,
    ROWS,
) = np.cumsum([0, *(inputs + 1 for inputs in LAYERS.values())]).tolist()
_SHARPNESS = f32(3)  # Multiplies the logits.
_NEGLIGIBLE = f32(2e-3)  # A logit whose gradient is smaller than this passes none back.
_NO_BIN = -1


class Workspace(NamedTuple):
    """The activations of one search. A *scorer* is an edit, or a choice seen from one side."""

    logits: Array
    probabilities: Array
    scratch: Array
    # For each trial:
    trial_inputs: Array
    trial_units: Array  # Those of its first layer, and then its second, or its value and gate.
    bins_of: Array  # For each choice, the bins that the trial goes into.
    # For each bin, its sum of gate² · value and its sum of gate², and then their gradients:
    bins: Array
    bin_gradients: Array
    # For each scorer:
    spans: Array  # The bins of each of its pools, as a start and an end.
    inputs: Array
    divisors: Array  # Of its pools.
    units: Array  # An edit's two layers. A choice's sum, and the gradient of that.
    choice_scorers: Array  # The one that an edit adds to its own first layer.

    @classmethod
    def empty(cls, width: int, edits: int) -> "Workspace":
        scorers = edits + 2 * width
        actions = max(2 * edits, CAPACITY + 1)
        return cls(
            logits=np.zeros(actions, f32),
            probabilities=np.zeros(actions, f32),
            scratch=aligned(_POOLED),
            trial_inputs=aligned(CAPACITY + 1, LANES),
            trial_units=aligned(CAPACITY + 1, 3, LANES),
            bins_of=np.zeros((CAPACITY, width, 3), np.int32),
            bins=aligned(3 * edits, 2, LANES),
            bin_gradients=aligned(3 * edits, 2, LANES),
            spans=np.zeros((scorers, _POOLS, 2), np.int32),
            inputs=aligned(scorers, _POOLED + LANES),
            divisors=aligned(scorers, _POOLED),
            units=aligned(scorers, 2, LANES),
            choice_scorers=np.zeros(edits, np.int32),
        )


# Picking a parent.


@simd_inner
def _parent_logits(
    row: int, shapes: Shapes, memory: Memory, drafts: Drafts, weights: Array, work: Workspace
) -> int:
    """Write a logit for each slot, and a last one for a uniform trial. Return how many."""
    count = remembered(row, memory)
    best = memory.points[row, memory.order[row, 0]]
    describe_search(row, shapes, memory, work.scratch)
    for slot in range(count + 1):
        inputs = work.trial_inputs[slot]
        clear(inputs)
        for j in range(5):
            inputs[j] = work.scratch[j]
        if slot == count:
            inputs[5] = 2
        else:
            apart = distance(memory.points[row, slot], best, row, shapes)
            inputs[6] = standing_of(slot, row, memory)
            inputs[7] = lead_of(slot, row, memory)
            inputs[8] = saturated(drafts.children[row, slot], 3)
            inputs[9] = saturated(drafts.children[row, slot], 15)
            inputs[10] = saturated(memory.trials[row] - memory.numbers[row, slot], 5)
            inputs[11] = 2 * apart / shapes.lengths[row]
            inputs[12] = slot == memory.order[row, 0]
            inputs[13] = memory.gains[row, slot] == memory.gains[row, memory.order[row, 0]]
        units = work.trial_units[slot]
        store(units, 0, maximum(sums_of(inputs, _PARENT_INPUTS, weights, _PARENT), 0))
        hidden = maximum(sums_of(units[0], LANES, weights, _PARENT_HIDDEN), 0)
        store(units, LANES, hidden)
        work.logits[slot] = _SHARPNESS * total(hidden * load(weights, _PARENT_LOGIT * LANES))
    return count + 1


@simd_inner
def _parent_gradient(count: int, weights: Array, work: Workspace, gradient: Array) -> None:
    """`work.probabilities` holds the gradient of the logits."""
    for slot in range(count):
        scale = _SHARPNESS * work.probabilities[slot]
        if abs(scale) > _NEGLIGIBLE:
            units = work.trial_units[slot]
            add_to(gradient, _PARENT_LOGIT, scale * load(units, LANES))
            delta = scale * load(weights, _PARENT_LOGIT * LANES)
            delta = head_gradient(delta, units, _PARENT_HIDDEN, weights, gradient, work.scratch)
            layer_gradient(work.trial_inputs[slot], _PARENT_INPUTS, delta, gradient, _PARENT)


# Picking an edit. With E edits, the first E bins have the trials with each edit's value. Where
# unordered choices share their values, the next E have the trials that took a value in place of
# the draft's, at any of those choices, and the last E those that gave it up.


@simd_inner
def _fill_bins(
    row: int, shapes: Shapes, memory: Memory, drafts: Drafts, weights: Array, work: Workspace
) -> None:
    length = shapes.lengths[row]
    offsets = drafts.offsets[row]
    edits = offsets[length]
    draft = drafts.points[row]
    parent = drafts.parents[row]
    clear(work.bins[: 3 * edits].reshape(-1))
    for slot in range(remembered(row, memory)):
        point = memory.points[row, slot]
        apart = distance(point, draft, row, shapes)
        standing = standing_of(slot, row, memory)
        inputs = work.trial_inputs[slot]
        inputs[0] = standing
        inputs[1] = lead_of(slot, row, memory)
        inputs[2] = standing - standing_of(parent, row, memory)
        inputs[3] = memory.gains[row, slot] == memory.gains[row, parent]
        inputs[4] = memory.gains[row, slot] == -np.inf
        inputs[5] = 3 / (1 + apart) - 1
        inputs[6] = 2 / (1 + apart * apart / 4) - 1
        inputs[7] = 3 * apart / length - 1
        inputs[8] = standing * standing * standing
        inputs[9] = saturated(memory.trials[row], 20)
        units = work.trial_units[slot]
        store(units, 0, maximum(sums_of(inputs, _TRIAL_INPUTS, weights, _TRIAL), 0))
        value = sums_of(units[0], LANES, weights, _VALUE)
        gate = sums_of(units[0], LANES, weights, _GATE)
        store(units, LANES, value)
        store(units, 2 * LANES, gate)
        for c in range(length):
            bins = work.bins_of[slot, c]
            bins[0] = bins[1] = bins[2] = _NO_BIN
            if point[c] == INACTIVE:
                continue
            bins[0] = edit_nearest(point[c], c, row, shapes, drafts)
            if not shapes.ordered[row, c] and point[c] != draft[c]:
                family = offsets[shapes.families[row, c]]
                bins[1] = edits + family + point[c]
                bins[2] = 2 * edits + family + draft[c]
            for k in range(3):
                if bins[k] != _NO_BIN:
                    add_to(work.bins, 2 * bins[k], gate * gate * value)
                    add_to(work.bins, 2 * bins[k] + 1, gate * gate)


@inlined
def _pool(scorer: int, pool: int, start: int, end: int, work: Workspace) -> None:
    """Make the bins from `start` up to `end` one of a scorer's inputs."""
    sums = spread(0)
    divisor = spread(1)
    for index in range(start, end):
        sums += load(work.bins, 2 * index * LANES)
        divisor += load(work.bins, (2 * index + 1) * LANES)
    work.spans[scorer, pool, 0] = start
    work.spans[scorer, pool, 1] = end
    store(work.divisors[scorer], pool * LANES, divisor)
    store(work.inputs[scorer], pool * LANES, sums / divisor)


@inlined
def _score_choice(
    c: int,
    row: int,
    shapes: Shapes,
    memory: Memory,
    drafts: Drafts,
    weights: Array,
    work: Workspace,
) -> None:
    """Fill in the scorers of choice c: one for edits down its order, and one for edits up."""
    edits = drafts.offsets[row, shapes.lengths[row]]
    first = drafts.offsets[row, c]
    end = drafts.offsets[row, c + 1]
    own = edit_nearest(drafts.points[row, c], c, row, shapes, drafts)
    shared = drafts.offsets[row, shapes.families[row, c]] + drafts.points[row, c]
    parent = drafts.parents[row]
    for up in range(1 + shapes.ordered[row, c]):
        scorer = edits + 2 * c + up
        _pool(scorer, 0, own, own + 1, work)
        if shapes.ordered[row, c]:  # The trials on the edit's side, and those on the other.
            _pool(scorer, 1 + up, first, own, work)
            _pool(scorer, 2 - up, own + 1, end, work)
        else:
            _pool(scorer, 1, edits + shared, edits + shared + 1, work)
            _pool(scorer, 2, 2 * edits + shared, 2 * edits + shared + 1, work)
        inputs = work.inputs[scorer, _POOLED:]
        for j in range(5):
            inputs[j] = work.scratch[j]
        inputs[5] = by_steps(c, row, shapes)
        inputs[6] = 4 / shapes.sizes[row, c] - 1
        inputs[7] = drafts.unset[row, c]
        inputs[8] = drafts.reach[row, c] != UNEDITED
        inputs[9] = saturated(drafts.counts[row], 1)
        inputs[10] = lead_of(parent, row, memory) - 1
        inputs[11] = saturated(drafts.children[row, parent], 6)
        layer = _ORDERED_CHOICE if shapes.ordered[row, c] else _CHOICE
        store(work.units[scorer], 0, sums_of(work.inputs[scorer], _CHOICE_INPUTS, weights, layer))


@inlined
def _describe_edit(
    edit: int, c: int, row: int, shapes: Shapes, drafts: Drafts, work: Workspace
) -> None:
    edits = drafts.offsets[row, shapes.lengths[row]]
    value = drafts.values[row, edit]
    own = work.spans[edits + 2 * c, 0, 0]
    inputs = work.inputs[edit, _POOLED:]
    _pool(edit, 0, edit, edit + 1, work)
    work.choice_scorers[edit] = edits + 2 * c
    if not shapes.ordered[row, c]:
        shared = drafts.offsets[row, shapes.families[row, c]] + value
        _pool(edit, 1, edits + shared, edits + shared + 1, work)
        _pool(edit, 2, 2 * edits + shared, 2 * edits + shared + 1, work)
        inputs[0] = inputs[1] = inputs[2] = inputs[3] = 0
        return
    if edit > own:  # The trials between the draft and the edit, and those beyond it.
        work.choice_scorers[edit] += 1
        _pool(edit, 1, own + 1, edit, work)
        _pool(edit, 2, edit + 1, drafts.offsets[row, c + 1], work)
    else:
        _pool(edit, 1, edit + 1, own, work)
        _pool(edit, 2, drafts.offsets[row, c], edit, work)
    last = shapes.sizes[row, c] - 1
    inputs[0] = 3 * math.sqrt(abs(value - drafts.points[row, c]) / last) - 1.5
    inputs[1] = 4 * abs(value / last - 0.5) - 1
    inputs[2] = value == 0 or value == last
    inputs[3] = abs(edit - own) == 1


@simd_inner
def _edit_logits(
    row: int, shapes: Shapes, memory: Memory, drafts: Drafts, weights: Array, work: Workspace
) -> int:
    """Write a logit for each edit, and then for each as the last one. Return how many."""
    edits = drafts.offsets[row, shapes.lengths[row]]
    masks = drafts.masks[row]
    _fill_bins(row, shapes, memory, drafts, weights, work)
    describe_search(row, shapes, memory, work.scratch)
    for c in range(shapes.lengths[row]):
        _score_choice(c, row, shapes, memory, drafts, weights, work)
        layer = _ORDERED_EDIT if shapes.ordered[row, c] else _EDIT
        for edit in range(drafts.offsets[row, c], drafts.offsets[row, c + 1]):
            work.logits[edit] = work.logits[edits + edit] = IMPOSSIBLE
            if not masks[FIRST_EDIT + edit] and not masks[first_final(drafts) + edit]:
                continue
            _describe_edit(edit, c, row, shapes, drafts, work)
            sums = sums_of(work.inputs[edit], _EDIT_INPUTS, weights, layer)
            sums += load(work.units[work.choice_scorers[edit]], 0)
            units = work.units[edit]
            store(units, 0, maximum(sums, 0))
            hidden = maximum(sums_of(units[0], LANES, weights, _EDIT_HIDDEN), 0)
            store(units, LANES, hidden)
            if masks[FIRST_EDIT + edit]:
                work.logits[edit] = _SHARPNESS * total(hidden * load(weights, _EDIT_LOGIT * LANES))
            if masks[first_final(drafts) + edit]:
                logit = total(hidden * load(weights, _FINAL_LOGIT * LANES))
                work.logits[edits + edit] = _SHARPNESS * logit
    return int(2 * edits)


@inlined
def _scorer_gradient(
    scorer: int, count: int, layer: int, weights: Array, work: Workspace, gradient: Array
) -> None:
    """Go back from the gradient of a scorer's sums, in its second row of units, to the bins."""
    delta = load(work.units[scorer], LANES)
    layer_gradient(work.inputs[scorer], count, delta, gradient, layer)
    for pool in range(_POOLS):
        start, end = work.spans[scorer, pool]
        if start < end:
            of_sums = pass_back(delta, weights, layer + pool * LANES, work.scratch)
            of_sums = of_sums / load(work.divisors[scorer], pool * LANES)
            of_divisor = -1 * of_sums * load(work.inputs[scorer], pool * LANES)
            for index in range(start, end):
                add_to(work.bin_gradients, 2 * index, of_sums)
                add_to(work.bin_gradients, 2 * index + 1, of_divisor)


@simd_inner
def _edit_gradient(
    row: int,
    shapes: Shapes,
    memory: Memory,
    drafts: Drafts,
    weights: Array,
    work: Workspace,
    gradient: Array,
) -> None:
    """`work.probabilities` holds the gradient of the logits."""
    edits = drafts.offsets[row, shapes.lengths[row]]
    clear(work.bin_gradients[: 3 * edits].reshape(-1))
    for c in range(shapes.lengths[row]):
        is_ordered = shapes.ordered[row, c]
        store(work.units[edits + 2 * c], LANES, 0)
        store(work.units[edits + 2 * c + 1], LANES, 0)
        for edit in range(drafts.offsets[row, c], drafts.offsets[row, c + 1]):
            going_on = _SHARPNESS * work.probabilities[edit]
            final = _SHARPNESS * work.probabilities[edits + edit]
            if abs(going_on) + abs(final) <= _NEGLIGIBLE:
                continue
            units = work.units[edit]
            add_to(gradient, _EDIT_LOGIT, going_on * load(units, LANES))
            add_to(gradient, _FINAL_LOGIT, final * load(units, LANES))
            delta = going_on * load(weights, _EDIT_LOGIT * LANES)
            delta += final * load(weights, _FINAL_LOGIT * LANES)
            delta = head_gradient(delta, units, _EDIT_HIDDEN, weights, gradient, work.scratch)
            store(units, LANES, delta)
            add_to(work.units[work.choice_scorers[edit]], 1, delta)
            layer = _ORDERED_EDIT if is_ordered else _EDIT
            _scorer_gradient(edit, _EDIT_INPUTS, layer, weights, work, gradient)
        for up in range(1 + is_ordered):
            layer = _ORDERED_CHOICE if is_ordered else _CHOICE
            _scorer_gradient(edits + 2 * c + up, _CHOICE_INPUTS, layer, weights, work, gradient)
    for slot in range(remembered(row, memory)):
        _trial_gradient(slot, shapes.lengths[row], weights, work, gradient)


@inlined
def _trial_gradient(
    slot: int, length: int, weights: Array, work: Workspace, gradient: Array
) -> None:
    of_sums = of_divisor = spread(0)
    for c in range(length):
        for index in work.bins_of[slot, c]:
            if index != _NO_BIN:
                of_sums += load(work.bin_gradients, 2 * index * LANES)
                of_divisor += load(work.bin_gradients, (2 * index + 1) * LANES)
    units = work.trial_units[slot]
    gate = load(units, 2 * LANES)
    of_value = of_sums * gate * gate
    of_gate = 2 * gate * (of_sums * load(units, LANES) + of_divisor)
    layer_gradient(units[0], LANES, of_value, gradient, _VALUE)
    layer_gradient(units[0], LANES, of_gate, gradient, _GATE)
    delta = pass_back(of_value, weights, _VALUE, work.scratch)
    delta += pass_back(of_gate, weights, _GATE, work.scratch)
    delta *= above(load(units, 0), 0)
    layer_gradient(work.trial_inputs[slot], _TRIAL_INPUTS, delta, gradient, _TRIAL)


@simd_kernel
def act(
    rows: Array,
    slots: Array,
    shapes: Shapes,
    memory: Memory,
    drafts: Drafts,
    weights: Array,
    temperature: float,
    work: Workspace,
    streams: Array,
    actions: Array,
    log_probs: Array,
    gradients: Array | None,
) -> None:
    """Draw an action for each of those searches.

    The gradient of its log probability is added to `gradients`. With None, that is not compiled.
    """
    for row in range(len(rows)):
        if not rows[row]:
            continue
        has_draft = drafts.parents[row] != NO_PARENT
        if has_draft:
            count = _edit_logits(row, shapes, memory, drafts, weights, work)
        else:
            count = _parent_logits(row, shapes, memory, drafts, weights, work)
        for k in range(count):
            work.logits[k] /= f32(temperature)
        probabilities = work.probabilities[:count]
        softmax(work.logits[:count], probabilities)
        taken = pick(probabilities, uniform(streams, row))
        actions[row] = _action_of(taken, count, row, slots, drafts)
        log_probs[row] = math.log(probabilities[taken])
        if not drafts.masks[row, actions[row]]:  # No edit is left.
            actions[row] = UNIFORM
        elif gradients is not None:
            for k in range(count):
                probabilities[k] = (k == taken) - probabilities[k]
            if has_draft:
                _edit_gradient(row, shapes, memory, drafts, weights, work, gradients[row])
            else:
                _parent_gradient(count, weights, work, gradients[row])


@simd_inner
def _action_of(taken: int, count: int, row: int, slots: Array, drafts: Drafts) -> int:
    """Return the action that one of `count` logits stands for."""
    if drafts.parents[row] != NO_PARENT:
        edits = count // 2
        return FIRST_EDIT + taken if taken < edits else first_final(drafts) + taken - edits
    for k in range(count - 1):
        if slots[row, k] == taken:
            return FIRST_PARENT + k
    return UNIFORM
