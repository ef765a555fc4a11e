"""A search space: named categorical choices, and which assignments are the same architecture."""

from collections.abc import Mapping, Sequence

import numpy as np

from nas_gym.kernels.jit import Array, kernel
from nas_gym.kernels.streams import below, mix

INVALID = -1


class Space:
    """A space in which every assignment of the choices is a distinct, valid architecture.

    Methods work on a batch: `choices` has a row per architecture, and `rows` flags those to handle.
    """

    def __init__(self, choices: Mapping[str, Sequence[object]]) -> None:
        self.names = tuple(choices)
        self.values = tuple(tuple(values) for values in choices.values())
        self.sizes = np.array([len(values) for values in self.values], np.int64)
        # In a one-hot vector, choice c takes the places from offsets[c] up to offsets[c + 1].
        self.offsets = np.concatenate([[0], np.cumsum(self.sizes)])

    def identify(self, choices: Array, rows: Array, keys: Array) -> None:
        """Write a key per row, equal for equal architectures; INVALID if invalid or not flagged."""
        hash_encodings(choices, rows, keys)

    def sample(self, streams: Array, rows: Array, choices: Array) -> None:
        """Overwrite the flagged rows with uniform draws."""
        _sample_encodings(self.sizes, streams, rows, choices)

    def keys(self, choices: Array) -> Array:
        """The key of every row."""
        keys = np.zeros(len(choices), np.int64)
        self.identify(choices, np.ones(len(choices), np.bool_), keys)
        return keys

    def canonical(self, choices: Array) -> Array:
        """One encoding for each valid architecture, with -1 for a choice that has no effect."""
        return choices

    def features(self, choices: Array) -> list[Array]:
        """Groups of numbers that describe the structure of valid architectures, a row for each.

        They follow from the architecture alone, never from any score.
        """
        return []


def hashes_of(encodings: Array) -> Array:
    return Space({}).keys(np.ascontiguousarray(encodings))


@kernel
def hash_encodings(choices: Array, rows: Array, keys: Array) -> None:
    """63-bit keys: two of a million architectures share one with probability 5e-8."""
    for row in range(len(rows)):
        keys[row] = INVALID
        if rows[row]:
            key = np.uint64(1)
            for value in choices[row]:
                key = mix(key + np.uint64(value))
            keys[row] = key >> np.uint64(1)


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
