"""A search space: named choices, and which assignments are the same architecture."""

from collections.abc import Callable
from typing import final

import numpy as np

from nas_gym.choices import Choices
from nas_gym.errors import ArgumentError
from nas_gym.kernels.jit import Array, inner, kernel
from nas_gym.kernels.streams import below, mix
from nas_gym.levels import Fidelity

INVALID = -1
UNDECIDED = -1  # A choice of a partial architecture.
_ATTEMPTS = 51  # At a sample that `allowed` accepts.
_MOST_MASKED = 2**24  # Entries in the mask of one call to `possible`, from `edits`.
_REMEMBERED = 200_000  # Answers of `allowed`, which may be slow to give them.


class Space(Choices):
    """Named choices, such as `Space({"depth": Int(1, 8), "norm": ["none", "batch"]})`.

    For rules of validity or sameness beyond the arguments, override `identify`. To keep searches
    away from what it calls invalid, override `possible` too. Methods work on a batch: `choices`
    has a row per architecture, and the mask `rows` says which to handle.

    Args:
        choices: For each name, a list of values, an `Int` or a `Float`.
        conditions: When each choice has an effect, as for an `Objective`.
        allowed: A function of the values. What it rejects is invalid.
        merge_repeats: Whether a value that is listed twice is one value.
        ordered: A choice counts as ordered if it has three or more numbers. This overrules
            that by name: `{"input": False}` for numbers that are labels, or `{"size": True}` for
            values that are listed in order.
    """

    snaps: bool = False  # Whether proposals go through `snap`.
    has_masks: bool = False  # Whether `possible` rules anything out. Overriding it sets this.
    slow: bool = False  # Whether `identify` calls a slow function for each new architecture.
    fidelity: Fidelity = Fidelity()

    def __init_subclass__(cls) -> None:
        cls.has_masks = cls.possible is not Space.possible

    @property
    def without_fidelity(self) -> "Space":
        """The space of the architectures alone."""
        return self

    def identify(self, choices: Array, rows: Array, keys: Array) -> None:
        """Write a key for each row, which is equal for equal architectures.

        Args:
            choices: A row of integers for each architecture.
            rows: Flags the rows to handle.
            keys: Takes the keys, and -1 for a row that is invalid or not flagged.
        """
        if not (self._firsts or self._switches or self._allowed):
            hash_encodings(choices, rows, keys)
            return
        hash_encodings(np.maximum(self._merged(choices), 0), rows, keys)
        if self._allowed is not None:
            if len(self._allowed.answers) > _REMEMBERED:
                self._allowed.answers.clear()
            for row in np.flatnonzero(rows):
                if not self._allowed.remembered(int(keys[row]), self, choices[row]):
                    keys[row] = INVALID

    def possible(self, partial: Array) -> Array:
        """Return a mask of the values that undecided choices can still take.

        A value is possible if a valid architecture has it together with all that the row has
        decided. The mask has a row for each row, with value k of choice c in column
        `offsets[c] + k`. The columns of decided choices are ignored. An override can start from
        `super().possible(partial)`, which allows everything.

        Args:
            partial: A row of integers for each architecture, with -1 for any undecided choice.
        """
        return np.ones((len(partial), self.offsets[-1]), np.bool_)

    @final
    def possible_edits(self, choices: Array) -> Array:
        """Return a mask of the values that each choice can take if all the others stay."""
        length = len(self.sizes)
        choice_of = np.arange(length).repeat(self.sizes)
        mask = np.ones((len(choices), len(choice_of)), np.bool_)
        if not self.has_masks:
            return mask
        block = max(1, _MOST_MASKED // (length * len(choice_of)))
        for start in range(0, len(choices), block):
            # Each architecture once for each choice, with that one undecided.
            some = choices[start : start + block, None]
            partial = np.where(np.eye(length, dtype=bool), UNDECIDED, some)
            each = self.possible(partial.reshape(-1, length)).reshape(len(some), length, -1)
            mask[start : start + block] = each[:, choice_of, np.arange(len(choice_of))]
        return mask

    @final
    def completed(self, partial: Array) -> Array:
        """Return the rows with each undecided choice in turn at its first possible value."""
        choices = partial.copy()
        for c in np.flatnonzero((partial == UNDECIDED).any(0)):
            first = self.possible(choices)[:, self.offsets[c] : self.offsets[c + 1]].argmax(1)
            choices[:, c] = np.where(partial[:, c] == UNDECIDED, first, partial[:, c])
        return choices

    @final
    def repair(self, streams: Array, rows: Array, choices: Array) -> None:
        """Make the flagged rows obey the masks, if the space has any.

        A value that the choices before it rule out is drawn again, uniformly among those that are
        possible. So a valid row stays as it is, and draws nothing.

        Args:
            streams: A random stream for each row.
            rows: Flags the rows to handle.
            choices: A row of integers for each architecture, which is changed in place.
        """
        if not self.has_masks or not rows.any():
            return
        indices = np.flatnonzero(rows)
        partial = np.full((len(indices), len(self.sizes)), UNDECIDED)
        for c in range(len(self.sizes)):
            mask = self.possible(partial)[:, self.offsets[c] : self.offsets[c + 1]]
            _redraw_masked(np.ascontiguousarray(mask), c, indices, streams, choices)
            partial[:, c] = choices[indices, c]

    def sample(self, streams: Array, rows: Array, choices: Array) -> None:
        """Overwrite the flagged rows with uniform draws that obey the masks. One may be invalid.

        Args:
            streams: A random stream for each row.
            rows: Flags the rows to handle.
            choices: Takes the draws.
        """
        if self._allowed is None:
            self._draw(streams, rows, choices)
        else:
            self._draw_until_valid(self._draw, _ATTEMPTS, streams, rows, choices)

    def _draw(self, streams: Array, rows: Array, choices: Array) -> None:
        self._draw_without_masks(streams, rows, choices)
        self.repair(streams, rows, choices)

    def _draw_without_masks(self, streams: Array, rows: Array, choices: Array) -> None:
        _sample_encodings(self.sizes, streams, rows, choices)

    def _draw_until_valid(
        self,
        draw: Callable[[Array, Array, Array], None],
        attempts: int,
        streams: Array,
        rows: Array,
        choices: Array,
    ) -> None:
        draw(streams, rows, choices)
        for _ in range(attempts - 1):
            keys = np.empty(len(rows), np.int64)
            self.identify(choices, rows, keys)
            rows = rows & (keys == INVALID)
            if not rows.any():
                return
            draw(streams, rows, choices)

    @final
    def keys(self, choices: Array) -> Array:
        """Return the key of every row, or -1 if it is invalid.

        Args:
            choices: A row of integers for each architecture.
        """
        keys = np.zeros(len(choices), np.int64)
        self.identify(choices, np.ones(len(choices), np.bool_), keys)
        return keys

    def answers(self, choices: Array) -> tuple[Array, Array]:
        """Return the canonical architecture that answers each proposal, and its key.

        The row of an invalid proposal means nothing.
        """
        choices = self.snapped(choices)
        keys = self.keys(choices)
        valid = keys != INVALID
        choices[valid] = self.canonical(choices[valid])
        return choices, keys

    def snap(self, choices: Array, rows: Array) -> None:
        """Overwrite the flagged rows with the architectures that answer them, if `snaps` is set."""

    @final
    def snapped(self, choices: Array) -> Array:
        """Return a copy of the rows, with each as the architecture that answers it."""
        choices = choices.copy()
        if self.snaps:
            self.snap(choices, np.ones(len(choices), np.bool_))
        return choices

    def listed(self) -> Array | None:
        """Return a row for each valid architecture, or None if the space has no such list."""
        return None

    def features(self, choices: Array) -> list[Array]:
        """Return groups of numbers that describe the structure of valid architectures.

        They follow from the architecture alone, never from any score.

        Args:
            choices: A row of integers for each architecture.
        """
        return []

    def graph(self, choices: Array) -> dict[str, Array]:
        """For `observation="graph"`: float32 arrays from 0 to 1, with a row for each architecture,
        valid or not. NAS-Bench-101 gives "adjacency" and one-hot "operations"."""
        raise ArgumentError("observation='graph' needs a space of graphs, such as NAS-Bench-101's")

    def paths(self, choices: Array) -> Array | None:
        """Return the path encoding of valid cells, or None if this space has no cells.

        It has a column for each sequence of operations, with 1 if that leads from input to output.
        """
        return None


def uniform_draws(space: Space, rng: np.random.Generator, count: int) -> Array:
    """Return that many of the space's samples."""
    choices = np.zeros((count, len(space.sizes)), np.int64)
    space.sample(
        rng.integers(2**64, size=count, dtype=np.uint64), np.ones(count, np.bool_), choices
    )
    return choices


def hashes_of(encodings: Array) -> Array:
    return Space({}).keys(np.ascontiguousarray(encodings))


@inner
def hash_of(encoding: Array) -> np.int64:
    """Return a 63-bit key. Two of a million architectures share one with probability 5e-8."""
    key = np.uint64(1)
    for value in encoding:
        key = mix(key + np.uint64(value))
    return np.int64(key >> np.uint64(1))


@kernel
def hash_encodings(choices: Array, rows: Array, keys: Array) -> None:
    for row in range(len(rows)):
        keys[row] = hash_of(choices[row]) if rows[row] else INVALID


@kernel
def _sample_encodings(sizes: Array, streams: Array, rows: Array, choices: Array) -> None:
    for row in range(len(rows)):
        if rows[row]:
            for c in range(len(sizes)):
                choices[row, c] = below(streams, row, sizes[c])


@kernel
def _redraw_masked(mask: Array, c: int, indices: Array, streams: Array, choices: Array) -> None:
    """`mask` has the possible values of choice c, for each of the rows in `indices`."""
    for k, row in enumerate(indices):
        count = 0
        for value in range(mask.shape[1]):
            count += mask[k, value]
        if count and not mask[k, choices[row, c]]:
            to_skip = below(streams, row, count)
            for value in range(mask.shape[1]):
                if mask[k, value] and to_skip == 0:
                    choices[row, c] = value
                to_skip -= mask[k, value]


@kernel
def draw_rows(encodings: Array, streams: Array, rows: Array, choices: Array) -> None:
    """Overwrite the flagged rows with uniform draws from a list."""
    for row in range(len(rows)):
        if rows[row]:
            drawn = below(streams, row, len(encodings))
            for c in range(choices.shape[1]):
                choices[row, c] = encodings[drawn, c]
