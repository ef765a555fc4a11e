"""The reductions of a search space to an MDP (reductions paper, 2.1), over a batch of rows.

The kernels know nothing of a space's own masks. If it has any, they narrow `mask` after each call.
"""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

import numpy as np

from nas_gym import checks, names
from nas_gym.errors import ArgumentError
from nas_gym.kernels.jit import Array, hot_kernel, inner, integers
from nas_gym.space import UNDECIDED, Space

MAX_HORIZON = 4096
MAX_STATE = 2**28  # Observation values in one batch: 1 GB.
BAD_ACTION = -1


class State(NamedTuple):
    """A reduction's arrays, as kernels take them."""

    choices: Array
    observation: Array
    mask: Array
    steps: Array
    done: Array


class Layout(NamedTuple):
    """The actions from `offsets[c]` up to `offsets[c + 1]` are those of choice c."""

    sizes: Array
    offsets: Array
    choice_of: Array

    @staticmethod
    def of(space: Space, counts: Array) -> "Layout":
        offsets = np.concatenate([[0], np.cumsum(counts)])
        return Layout(space.sizes, offsets, np.repeat(np.arange(len(counts)), counts))


class Reduction(ABC):
    """The state of every row's episode. `reset` and `step` update the arrays in place.

    A subclass takes `space` and `rows`, and then arguments of its own with defaults, which it
    copies into `settings`.

    Args:
        space: The space whose architectures the episodes build.
        rows: The number of episodes side by side.
        features: The length of an observation.
        actions: The number of discrete actions, or 0 for one that sets every choice.
        steps: The most steps that an episode can take.
    """

    settings: dict[str, Any]
    checks_actions: ClassVar[bool] = False  # Whether `step` itself refuses with BAD_ACTION.
    continuous: ClassVar[bool] = False  # Whether an action is a float for each choice.

    def __init__(self, space: Space, rows: int, *, features: int, actions: int, steps: int) -> None:
        checks.integer("num_envs", rows, 1, MAX_STATE // features)
        self.space = space
        self.settings = {}
        self.actions = actions  # Size of the Discrete action space; 0 for MultiDiscrete.
        self.max_steps = steps
        self.choices = np.zeros((rows, len(space.sizes)), np.int64)
        self.observation = np.zeros((rows, features), np.float32)
        self.mask = np.ones((rows, actions), np.int8)
        self.steps = np.zeros(rows, np.int64)
        self.done = np.zeros(rows, np.bool_)
        self._state = State(self.choices, self.observation, self.mask, self.steps, self.done)

    @abstractmethod
    def reset(self, rows: Array, streams: Array) -> None:
        """Start new episodes in the flagged rows.

        Args:
            rows: Flags the rows to handle.
            streams: A random stream for each row.
        """

    @abstractmethod
    def step(self, actions: Array, rows: Array) -> int:
        """Act in the flagged rows, set `done` in every row, and return how many episodes ended.

        Args:
            actions: An action for each row.
            rows: Flags the rows to handle.
        """


@inner
def _outside(actions: Array, rows: Array, count: int) -> bool:
    bad = False
    for row in range(len(rows)):
        bad |= rows[row] & ((actions[row] < 0) | (actions[row] >= count))
    return bad


@hot_kernel
def _restart(rows: Array, first_observation: Array, first_mask: Array, state: State) -> None:
    """Put rows in the start state that they all share, with every choice at 0."""
    choices, observation, mask, steps, _ = state
    for row in range(len(rows)):
        if rows[row]:
            steps[row] = 0
            for c in range(choices.shape[1]):
                choices[row, c] = 0
            for k in range(len(first_observation)):
                observation[row, k] = first_observation[k]
            for k in range(len(first_mask)):
                mask[row, k] = first_mask[k]


class Bandit(Reduction):
    """One action makes every choice."""

    checks_actions = True

    def __init__(self, space: Space, rows: int) -> None:
        super().__init__(space, rows, features=1, actions=0, steps=1)
        self.observation[:] = 1

    def reset(self, rows: Array, streams: Array) -> None:
        _clear(rows, self.choices)

    def step(self, actions: Array, rows: Array) -> int:
        return _bandit_step(actions, rows, self.space.sizes, self._state)


@hot_kernel
def _clear(rows: Array, choices: Array) -> None:
    for row in range(len(rows)):
        if rows[row]:
            for c in range(choices.shape[1]):
                choices[row, c] = 0


@hot_kernel
def _bandit_step(actions: Array, rows: Array, sizes: Array, state: State) -> int:
    choices, _, _, _, done = state
    signs = 0  # Negative if any value is below 0 or above its largest; cheaper than comparing.
    for row in range(len(rows)):
        if rows[row]:
            for c in range(len(sizes)):
                signs |= actions[row, c] | (sizes[c] - 1 - actions[row, c])
    if signs < 0:
        return BAD_ACTION
    ended = 0
    for row in range(len(rows)):
        done[row] = rows[row]
        if rows[row]:
            ended += 1
            for c in range(len(sizes)):
                choices[row, c] = actions[row, c]
    return ended


class Box(Bandit):
    """One action makes every choice, with a number from -1 to 1 for each.

    That range is cut into an equal part for each value. A number outside it counts as its end.
    """

    continuous = True

    def step(self, actions: Array, rows: Array) -> int:
        if np.isnan(actions[rows]).any():
            raise ArgumentError("action must be numbers from -1 to 1, and not NaN")
        sizes = self.space.sizes
        indices = (np.nan_to_num(actions).clip(-1, 1) + 1) / 2 * sizes
        return super().step(integers(np.minimum(indices, sizes - 1)), rows)


class Editor(Reduction):
    """Each action sets one choice of a complete architecture to one value."""

    checks_actions = True

    def __init__(
        self,
        space: Space,
        rows: int,
        horizon: int = 12,
        start: str = "random",
        stop_action: bool = False,
    ) -> None:
        horizon = checks.integer("horizon", horizon, 1, MAX_HORIZON)
        start = checks.one_of("start", start, ("random", "zero"))
        stop_action = checks.flag("stop_action", stop_action)
        edits = int(space.offsets[-1])
        super().__init__(
            space, rows, features=edits + 1, actions=edits + stop_action, steps=horizon
        )
        self.settings = {"horizon": horizon, "start": start, "stop_action": stop_action}
        self._random_start = start == "random"
        self._layout = Layout.of(space, space.sizes)

    def reset(self, rows: Array, streams: Array) -> None:
        if self._random_start:
            self.space.sample(streams, rows, self.choices)
        elif self.space.has_masks:
            self.choices[rows] = self.space.completed(np.full_like(self.choices[:1], UNDECIDED))
        else:
            _clear(rows, self.choices)
        _editor_reset(rows, self.space.offsets, self._state)
        if self.space.has_masks:
            self._narrow(rows)

    def step(self, actions: Array, rows: Array) -> int:
        ended = _editor_step(actions, rows, self._layout, self.max_steps, self._state)
        if self.space.has_masks:
            self._narrow(rows)
        return ended

    def _narrow(self, rows: Array) -> None:
        held = self.observation[rows, :-1] == 1
        edits = self.space.possible_edits(self.choices[rows]) & ~held
        # Where no edit is possible, those that change nothing are, so that no mask is empty.
        self.mask[rows, : held.shape[1]] = np.where(edits.any(1, keepdims=True), edits, held)


@hot_kernel
def _editor_reset(rows: Array, offsets: Array, state: State) -> None:
    choices, observation, mask, steps, _ = state
    for row in range(len(rows)):
        if rows[row]:
            steps[row] = 0
            for k in range(observation.shape[1]):
                observation[row, k] = 0
            observation[row, -1] = 1
            for k in range(mask.shape[1]):
                mask[row, k] = 1
            for c in range(choices.shape[1]):
                held = offsets[c] + choices[row, c]
                observation[row, held] = 1
                # A choice's only value stays allowed, so that the mask is never empty.
                mask[row, held] = offsets[c + 1] - offsets[c] == 1


@hot_kernel
def _editor_step(actions: Array, rows: Array, layout: Layout, horizon: int, state: State) -> int:
    _, offsets, choice_of = layout
    choices, observation, mask, steps, done = state
    if _outside(actions, rows, mask.shape[1]):
        return BAD_ACTION
    ended = 0
    for row in range(len(rows)):
        done[row] = False
        if not rows[row]:
            continue
        action = actions[row]
        is_eval = action == len(choice_of)
        if not is_eval:
            c = choice_of[action]
            held = offsets[c] + choices[row, c]
            if held != action and mask[row, action]:
                observation[row, held] = 0
                observation[row, action] = 1
                mask[row, held] = 1
                mask[row, action] = 0
                choices[row, c] = action - offsets[c]
        steps[row] += 1
        observation[row, -1] = 1 - steps[row] / horizon
        done[row] = is_eval or steps[row] == horizon
        ended += done[row]
    return ended


class Tree(Reduction):
    """Each action decides one choice for good, or is EVAL.

    What is left undecided takes its first possible value, which is 0 in a space without masks.
    A two-valued choice has the one action "add edge"; other choices have an action per value.
    """

    checks_actions = True

    def __init__(self, space: Space, rows: int) -> None:
        counts = np.where(space.sizes == 2, 1, space.sizes)
        decisions = int(counts.sum())
        # Masked actions decide nothing, so a step limit must end a policy that repeats them.
        limit = 2 * len(counts)
        super().__init__(space, rows, features=decisions + 1, actions=decisions + 1, steps=limit)
        self._layout = Layout.of(space, counts)
        self._first_observation = np.zeros(decisions + 1, np.float32)
        self._first_observation[-1] = 1
        self._first_mask = np.ones(decisions + 1, np.int8)
        # The column of the space's masks that each action decides. It is never a 0 of two values.
        self._columns = np.delete(
            np.arange(space.offsets[-1]), space.offsets[:-1][space.sizes == 2]
        )
        nothing_decided = np.full_like(self.choices[:1], UNDECIDED)
        self._first_mask[:-1] = space.possible(nothing_decided)[0, self._columns]

    def reset(self, rows: Array, streams: Array) -> None:
        _restart(rows, self._first_observation, self._first_mask, self._state)

    def step(self, actions: Array, rows: Array) -> int:
        ended = _tree_step(actions, rows, self._layout, self.max_steps, self._state)
        if self.space.has_masks and ended != BAD_ACTION and rows.any():
            decided = np.add.reduceat(self.observation[:, :-1], self._layout.offsets[:-1], 1) > 0
            partial = np.where(decided, self.choices, UNDECIDED)
            self.mask[rows, :-1] &= self.space.possible(partial[rows])[:, self._columns]
            self.choices[self.done] = self.space.completed(partial[self.done])
        return ended


@hot_kernel
def _tree_step(actions: Array, rows: Array, layout: Layout, limit: int, state: State) -> int:
    sizes, offsets, choice_of = layout
    choices, observation, mask, steps, done = state
    if _outside(actions, rows, mask.shape[1]):
        return BAD_ACTION
    ended = 0
    for row in range(len(rows)):
        done[row] = False
        if not rows[row]:
            continue
        action = actions[row]
        is_eval = action == len(choice_of)
        if not is_eval and mask[row, action]:
            c = choice_of[action]
            choices[row, c] = 1 if sizes[c] == 2 else action - offsets[c]
            observation[row, action] = 1
            for k in range(offsets[c], offsets[c + 1]):
                mask[row, k] = 0
        undecided = 0
        for k in range(len(choice_of)):
            undecided |= mask[row, k]
        steps[row] += 1
        observation[row, -1] = 1 - steps[row] / limit
        done[row] = is_eval or not undecided or steps[row] == limit
        ended += done[row]
    return ended


class Sequence(Reduction):
    """Each action is the value of the next choice. A masked one wraps to the next possible."""

    checks_actions = True

    def __init__(self, space: Space, rows: int) -> None:
        values = int(space.offsets[-1])
        length = len(space.sizes)
        widest = int(space.sizes.max())
        super().__init__(space, rows, features=values + length, actions=widest, steps=length)
        self._layout = Layout.of(space, space.sizes)
        self._first_observation = np.zeros(values + length, np.float32)
        self._first_observation[values] = 1
        self._first_mask = self._next_values(self.choices[:1], self.steps[:1])[0].astype(np.int8)

    def reset(self, rows: Array, streams: Array) -> None:
        _restart(rows, self._first_observation, self._first_mask, self._state)

    def step(self, actions: Array, rows: Array) -> int:
        ended = _sequence_step(actions, rows, self._layout, self._state)
        if self.space.has_masks and ended != BAD_ACTION and (going := rows & ~self.done).any():
            self.mask[going] = self._next_values(self.choices[going], self.steps[going])
        return ended

    def _next_values(self, choices: Array, steps: Array) -> Array:
        """Return a mask of the possible values of each row's next choice. It is never empty."""
        space = self.space
        partial = np.where(np.arange(len(space.sizes)) < steps[:, None], choices, UNDECIDED)
        exists = np.arange(self.actions) < space.sizes[steps, None]
        columns = np.where(exists, space.offsets[steps, None] + np.arange(self.actions), 0)
        possible = exists & np.take_along_axis(space.possible(partial), columns, 1)
        return np.where(possible.any(1, keepdims=True), possible, exists)


@hot_kernel
def _sequence_step(actions: Array, rows: Array, layout: Layout, state: State) -> int:
    sizes, offsets, _ = layout
    choices, observation, mask, steps, done = state
    if _outside(actions, rows, mask.shape[1]):
        return BAD_ACTION
    ended = 0
    for row in range(len(rows)):
        done[row] = False
        if not rows[row]:
            continue
        c = steps[row]
        value = actions[row] % sizes[c]
        while not mask[row, value]:
            value = (value + 1) % sizes[c]
        choices[row, c] = value
        observation[row, offsets[c] + value] = 1
        observation[row, offsets[-1] + c] = 0
        steps[row] += 1
        if c + 1 == len(sizes):
            done[row] = True
            ended += 1
        else:
            observation[row, offsets[-1] + c + 1] = 1
            for k in range(mask.shape[1]):
                mask[row, k] = k < sizes[c + 1]
    return ended


REDUCTIONS: dict[str, type[Reduction]] = {
    "bandit": Bandit,
    "editor": Editor,
    "tree": Tree,
    "sequence": Sequence,
    "box": Box,
}


def reduction_class(reduction: object) -> type[Reduction]:
    """Return the class for a built-in name, "my_module:MyReduction", or the class itself."""
    found = reduction
    if isinstance(reduction, str) and ":" in reduction:
        found = names.load("reduction", reduction)
    if isinstance(found, type) and issubclass(found, Reduction):
        return found
    if not isinstance(reduction, str) or reduction not in REDUCTIONS:
        accepted = f"one of {', '.join(map(repr, REDUCTIONS))}, or a subclass of Reduction"
        checks.refuse("reduction", accepted, reduction)
    return REDUCTIONS[reduction]


def reduction_name(cls: type[Reduction]) -> str:
    return next((k for k, ours in REDUCTIONS.items() if ours is cls), names.import_name(cls))
