"""A search space: named choices, and which assignments are the same architecture."""

from functools import cached_property

import numpy as np

from nas_gym.choices import Choices
from nas_gym.errors import ArgumentError
from nas_gym.kernels.jit import Array, inner, kernel
from nas_gym.kernels.streams import below, mix

INVALID = -1
_REDRAWS = 50  # Of a sample that `allowed` rejects.
_REMEMBERED = 200_000  # Answers of `allowed`, which may be slow to give them.


class Space(Choices):
    """Named choices, such as `Space({"depth": Int(1, 8), "norm": ["none", "batch"]})`.

    For rules of validity or sameness beyond the arguments, override `identify`. Methods work on a
    batch: `choices` has a row per architecture, and `rows` flags those to handle.

    Args:
        choices: For each name, a list of values, an `Int` or a `Float`.
        conditions: When each choice has an effect, as for an `Objective`.
        allowed: A function of the values. What it rejects is invalid.
        merge_repeats: Whether a value that is listed twice is one value.
    """

    snaps: bool = False  # Whether proposals go through `snap`.

    def identify(self, choices: Array, rows: Array, keys: Array) -> None:
        """Write a key for each row, which is equal for equal architectures.

        Args:
            choices: A row of integers for each architecture.
            rows: Flags the rows to handle.
            keys: Takes the keys, and -1 for a row that is invalid or not flagged.
        """
        if self.plain:
            hash_encodings(choices, rows, keys)
            return
        hash_encodings(np.maximum(self._merged(choices), 0), rows, keys)
        if self._allowed is not None:
            answers = self._verdicts
            if len(answers) > _REMEMBERED:
                answers.clear()
            for row in np.flatnonzero(rows):
                if (key := int(keys[row])) not in answers:
                    answers[key] = self.allows(choices[row])
                keys[row] = key if answers[key] else INVALID

    @cached_property
    def _verdicts(self) -> dict[int, bool]:
        return {}

    def sample(self, streams: Array, rows: Array, choices: Array) -> None:
        """Overwrite the flagged rows with uniform draws. A draw may be invalid.

        Args:
            streams: A random stream for each row.
            rows: Flags the rows to handle.
            choices: Takes the draws.
        """
        _sample_encodings(self.sizes, streams, rows, choices)
        for _ in range(0 if self._allowed is None else _REDRAWS):
            keys = np.empty(len(rows), np.int64)
            self.identify(choices, rows, keys)
            if not (rows := rows & (keys == INVALID)).any():
                return
            _sample_encodings(self.sizes, streams, rows, choices)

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
        choices = choices.copy()
        if self.snaps:
            self.snap(choices, np.ones(len(choices), np.bool_))
        keys = self.keys(choices)
        valid = keys != INVALID
        choices[valid] = self.canonical(choices[valid])
        return choices, keys

    def snap(self, choices: Array, rows: Array) -> None:
        """Overwrite the flagged rows with the architectures that answer them, if `snaps` is set."""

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


def hashes_of(encodings: Array) -> Array:
    return Space({}).keys(np.ascontiguousarray(encodings))


@inner
def hash_of(encoding: Array) -> np.int64:
    """63-bit keys: two of a million architectures share one with probability 5e-8."""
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
def draw_rows(encodings: Array, streams: Array, rows: Array, choices: Array) -> None:
    """Overwrite the flagged rows with uniform draws from a list."""
    for row in range(len(rows)):
        if rows[row]:
            drawn = below(streams, row, len(encodings))
            for c in range(choices.shape[1]):
                choices[row, c] = encodings[drawn, c]
