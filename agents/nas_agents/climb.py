"""A hand-written rule for LearnToSearch-v1's editor: the control for a policy trained there.

After a few uniform trials, the parent is the best trial that has not been edited too often. Then:

    edit = the highest  evidence for its value - evidence for the draft's + novelty - step + noise

The evidence for a value is the mean rank of the trials that have it, with the nearer ones and the
leaders counting for more. A longer space gets more edits in a trial.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nas_agents.meta.editing import ActOn, EditingAgent
from nas_agents.meta.editor_inputs import distance, edit_nearest
from nas_gym.choices import INACTIVE
from nas_gym.kernels.jit import Array, flags, hot_kernel, inner
from nas_gym.kernels.streams import seed_streams, uniform
from nas_gym.meta.editor import Editor
from nas_gym.meta.edits import FIRST_EDIT, FIRST_PARENT, NO_PARENT, UNIFORM, Drafts, first_final
from nas_gym.meta.memory import Memory, remembered
from nas_gym.meta.shapes import Shapes


class Rule(NamedTuple):
    """The rule's constants, which benchmarks/quality/editor.py tuned."""

    start: float = 3.95  # Uniform trials.
    patience: float = 20.28  # A parent loses one place in the order for so many children.
    further: float = 0.23  # The odds of one more edit, for every eight choices.
    locality: float = 0.55  # How fast a trial's weight falls with its distance from the draft.
    leaders: float = 0.23  # What the best trial gets on top of its rank. The k-th gets 1/k of it.
    prior: float = 0.24  # The weight of an imagined trial of middling rank.
    own: float = 0.3  # The weight of the evidence for the draft's value.
    spill: float = 0.45  # The share of a trial that counts for the values next to its own.
    shared: float = 0.32  # The share that counts for its value at other choices of one family.
    novelty: float = 0.25
    step: float = 0.24  # The cost of a step across a whole ordered choice.
    noise: float = 0.32


class Climb(EditingAgent[object]):
    """A tuned hill climber, with the inputs and the actions that `meta-editor` has."""

    name = "climb"
    rule = Rule()

    def policy(self, editor: Editor, seeds: Sequence[int], settings: object) -> ActOn:
        streams = seed_streams(seeds, "policy")
        state = (editor.slots, editor.shapes, editor.memory, editor.drafts)
        sums, weights = np.zeros((2, 2, editor.drafts.values.shape[1]))
        actions = np.zeros(len(seeds), np.int64)

        def act(rows: Array) -> Array:
            _act(flags(rows), *state, self.rule, streams, sums, weights, actions)
            return actions

        return act


@hot_kernel
def _act(
    rows: Array,
    slots: Array,
    shapes: Shapes,
    memory: Memory,
    drafts: Drafts,
    rule: Rule,
    streams: Array,
    sums: Array,
    weights: Array,
    actions: Array,
) -> None:
    for row in range(len(rows)):
        if not rows[row]:
            continue
        if memory.trials[row] < rule.start:
            actions[row] = UNIFORM
        elif drafts.parents[row] == NO_PARENT:
            actions[row] = _parent(row, slots, memory, drafts, rule)
        else:
            _weigh_evidence(row, shapes, memory, drafts, rule, sums, weights)
            odds = rule.further * shapes.lengths[row] / 8
            action = UNIFORM
            if uniform(streams, row) * (1 + odds) >= odds:
                first = first_final(drafts)
                action = _edit(first, row, shapes, drafts, rule, streams, sums, weights)
            if action == UNIFORM:
                action = _edit(FIRST_EDIT, row, shapes, drafts, rule, streams, sums, weights)
            actions[row] = action


@inner
def _parent(row: int, slots: Array, memory: Memory, drafts: Drafts, rule: Rule) -> int:
    """Of equals, take the latest, which moves along a plateau."""
    highest = -np.inf
    action = UNIFORM
    for k in range(remembered(row, memory)):
        slot = slots[row, k]
        score = memory.ranks[row, slot] - drafts.children[row, slot] / rule.patience
        if score >= highest:
            highest = score
            action = FIRST_PARENT + k
    return action


@inner
def _weigh_evidence(
    row: int,
    shapes: Shapes,
    memory: Memory,
    drafts: Drafts,
    rule: Rule,
    sums: Array,
    weights: Array,
) -> None:
    """Fill in each edit's sum of weighted ranks, and of weights. A second row is for families."""
    offsets = drafts.offsets[row]
    count = remembered(row, memory)
    for edit in range(offsets[shapes.lengths[row]]):
        sums[0, edit] = sums[1, edit] = weights[0, edit] = weights[1, edit] = 0
    for slot in range(count):
        point = memory.points[row, slot]
        rank = memory.ranks[row, slot]
        standing = (2 * rank + 1) / count - 1 + rule.leaders / (count - rank)
        weight = (1 + distance(point, drafts.points[row], row, shapes)) ** -rule.locality
        for c in range(shapes.lengths[row]):
            if point[c] == INACTIVE:
                continue
            edit = edit_nearest(point[c], c, row, shapes, drafts)
            sums[0, edit] += weight * standing
            weights[0, edit] += weight
            if not shapes.ordered[row, c]:
                shared = offsets[shapes.families[row, c]] + point[c]
                sums[1, shared] += rule.shared * weight * standing
                weights[1, shared] += rule.shared * weight
                continue
            for other in (edit - 1, edit + 1):
                if offsets[c] <= other < offsets[c + 1]:
                    sums[0, other] += rule.spill * weight * standing
                    weights[0, other] += rule.spill * weight


@inner
def _evidence(
    edit: int,
    c: int,
    row: int,
    shapes: Shapes,
    drafts: Drafts,
    rule: Rule,
    sums: Array,
    weights: Array,
) -> float:
    total = sums[0, edit]
    weight = weights[0, edit] + rule.prior
    if not shapes.ordered[row, c]:
        shared = drafts.offsets[row, shapes.families[row, c]] + drafts.values[row, edit]
        total += sums[1, shared]
        weight += weights[1, shared]
    return float(total / weight)


@inner
def _edit(
    first: int,
    row: int,
    shapes: Shapes,
    drafts: Drafts,
    rule: Rule,
    streams: Array,
    sums: Array,
    weights: Array,
) -> int:
    """Return the best of the edits whose actions start at `first`, or UNIFORM if all are masked."""
    highest = -np.inf
    action = UNIFORM
    for c in range(shapes.lengths[row]):
        value = drafts.points[row, c]
        own = edit_nearest(value, c, row, shapes, drafts)
        loss = rule.own * _evidence(own, c, row, shapes, drafts, rule, sums, weights)
        for edit in range(drafts.offsets[row, c], drafts.offsets[row, c + 1]):
            if not drafts.masks[row, first + edit]:
                continue
            score = _evidence(edit, c, row, shapes, drafts, rule, sums, weights) - loss
            score += rule.novelty / math.sqrt(1 + weights[0, edit] / rule.prior)
            if shapes.ordered[row, c]:
                score -= rule.step * abs(drafts.values[row, edit] - value) / shapes.sizes[row, c]
            score -= rule.noise * math.log(1e-12 - math.log(1 - uniform(streams, row)))
            if score > highest:
                highest = score
                action = first + edit
    return action
