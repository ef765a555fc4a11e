"""Architectures as groups of numbers, for a model to measure distances between."""

from collections import defaultdict
from numbers import Real

import numpy as np

from nas_gym.kernels.jit import Array
from nas_gym.space import Space

# Prior weights in the kernel. All the choices share CHOICES, or if the space has structural
# features, those share it and the choices share BESIDE_STRUCTURE.
CHOICES, BESIDE_STRUCTURE = 0.4, 0.08
RANK = 0.8  # The part of a numeric choice's weight that goes to its rank.
COUNTS = 0.5  # The weight of a family's counts, as a share of its choices' weights.


class Encoding:
    """The groups are: each choice's value; its rank, if its values are numbers; how often each
    value occurs among choices that have the same values; and the space's own structural features.

    Each is scaled so that two of the `sample` are a mean squared distance of 1 apart in it.
    """

    def __init__(self, space: Space, sample: Array) -> None:
        self._space = space
        self._ranks = {
            c: np.array(values).argsort().argsort() / len(values)
            for c, values in enumerate(space.values)
            if len(values) > 2 and all(isinstance(value, Real) for value in values)
        }
        alike = defaultdict(list)
        for c, values in enumerate(space.values):
            alike[repr(values)].append(c)
        self._families = [members for members in alike.values() if len(members) > 1]
        structure = [group.shape[1] for group in space.features(sample[:1])]

        length, ranked = len(space.sizes), list(self._ranks)
        each = np.full(length, (BESIDE_STRUCTURE if structure else CHOICES) / length)
        ranks = RANK * each[ranked]
        each[ranked] -= ranks
        counts = [COUNTS * each[members].sum() for members in self._families]
        shares = [CHOICES / len(structure) for _ in structure]
        self.priors = np.array([*each, *ranks, *counts, *shares])
        tallies = [space.sizes[members[0]] for members in self._families]
        self.widths = np.array([*space.sizes, *[1] * len(ranked), *tallies, *structure])

        self._centre: Array = np.zeros(1, np.float32)
        self._scale: Array = np.ones(1, np.float32)
        raw = self(sample)
        spread = 2 * np.add.reduceat(raw.var(0), np.cumsum(self.widths) - self.widths)
        self._centre = raw.mean(0)
        self._scale = np.repeat(np.where(spread > 1e-9, spread, 1) ** -0.5, self.widths)
        self._scale = self._scale.astype(np.float32)

    def __call__(self, choices: Array) -> Array:
        space = self._space
        canonical = space.canonical(choices)
        active, width = canonical >= 0, space.offsets[-1]
        hot = np.zeros((len(choices), width + 1), np.float32)  # Inactive choices go to the last.
        hot[
            np.arange(len(choices))[:, None], np.where(active, space.offsets[:-1] + canonical, -1)
        ] = 1
        ranks = [
            np.where(active[:, c], r[canonical[:, c]], 0.5)[:, None] for c, r in self._ranks.items()
        ]
        tallies = [
            hot[:, space.offsets[members, None] + np.arange(space.sizes[members[0]])].sum(1)
            for members in self._families
        ]
        groups = [hot[:, :-1], *ranks, *tallies, *space.features(choices)]
        scaled: Array = (np.concatenate(groups, 1, dtype=np.float32) - self._centre) * self._scale
        return scaled
