"""The ageing population and tournaments of regularized evolution (Real et al., 2018), and edits.

An edit changes one choice: a long ordered one to a nearby value, and any other to any value.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nas_agents.neural.learning import searches_that_fit
from nas_gym import checks
from nas_gym.choices import FEW
from nas_gym.kernels.jit import Array, flags, floats, hot_kernel, inlined, inner, integers, kernel
from nas_gym.kernels.streams import below, normal, seed_streams, uniform
from nas_gym.space import Space

SPREAD = 0.15  # The standard deviation of a move, as a share of the choice's values.
STEP_WEIGHT = 3  # A stepped choice is edited as often as a list with this many other values.


@dataclass(frozen=True)
class PopulationSettings:
    population: int = 500
    tournament: int = 50  # Drawn with replacement.
    initial: int = 1  # Valid uniform samples before the first tournament.
    fresh: float = 0.0  # The chance of a uniform sample instead of a child (reductions paper, A.4).
    keep: float = 0.7  # The chance that resampling keeps each of the parent's choices.

    def __post_init__(self) -> None:
        for name in ("population", "tournament", "initial"):
            checks.integer(name, getattr(self, name), 1, 100_000)
        checks.number("fresh", self.fresh, 0, 1)
        checks.number("keep", self.keep, 0, 1)

    def searches_that_fit(self, space: Space) -> int:
        return searches_that_fit(self.population * len(space.sizes))


class _Ring(NamedTuple):
    members: Array
    rewards: Array
    added: Array  # How many ever were.


class _Draw(NamedTuple):
    streams: Array
    choices: Array
    parents: Array
    fresh: Array


class Population:
    """The latest valid proposals of each search, in a ring, so that the oldest goes first."""

    def __init__(self, space: Space, seeds: Sequence[int], settings: PopulationSettings) -> None:
        rows = len(seeds)
        length = len(space.sizes)
        self._space = space
        self._rules = (int(settings.tournament), int(settings.initial), float(settings.fresh))
        self._ring = _Ring(
            members=np.zeros((rows, settings.population, length), np.int16),
            rewards=np.zeros((rows, settings.population)),
            added=np.zeros(rows, np.int64),
        )
        self.streams = seed_streams(seeds, "evolution")
        self.choices = np.zeros((rows, length), np.int64)
        self.parents = np.zeros(rows, np.bool_)
        self._keep = float(settings.keep)
        self._redraw = np.zeros((rows, length), np.bool_)
        self._draw = _Draw(self.streams, self.choices, self.parents, fresh=self.parents.copy())

    def select(self, active: Array) -> None:
        """Fill `choices` with tournament winners, where `parents` is set, or uniform samples."""
        if _select(flags(active), *self._rules, self._ring, self._draw):
            self._space.sample(self.streams, self._draw.fresh, self.choices)

    def redraw_mask(self) -> Array:
        """Keep each of a parent's choices with probability `keep` (Evo-NAS paper, 4)."""
        _draw_mask(self.parents, self._keep, self.streams, self._redraw)
        return self._redraw

    def add(self, rows: Array, choices: Array, reward: Array) -> None:
        _add(flags(rows), integers(choices), floats(reward), self._ring)


@hot_kernel
def _select(
    active: Array, tournament: int, initial: int, fresh_chance: float, ring: _Ring, draw: _Draw
) -> bool:
    """Return whether any row needs a uniform sample."""
    members, rewards, added = ring
    streams, choices, parents, fresh = draw
    any_fresh = False
    for row in range(len(active)):
        fresh[row] = active[row] and (added[row] < initial or uniform(streams, row) < fresh_chance)
        parents[row] = active[row] and not fresh[row]
        any_fresh |= fresh[row]
        if parents[row]:
            size = min(added[row], rewards.shape[1])
            winner = 0
            best = -np.inf
            for _ in range(tournament):
                entrant = below(streams, row, size)
                if rewards[row, entrant] > best:
                    winner = entrant
                    best = rewards[row, entrant]
            for c in range(choices.shape[1]):
                choices[row, c] = members[row, winner, c]
    return any_fresh


@hot_kernel
def _add(rows: Array, choices: Array, reward: Array, ring: _Ring) -> None:
    members, rewards, added = ring
    for row in range(len(rows)):
        if rows[row]:
            oldest = added[row] % rewards.shape[1]
            rewards[row, oldest] = reward[row]
            for c in range(choices.shape[1]):
                members[row, oldest, c] = choices[row, c]
            added[row] += 1


@kernel
def _draw_mask(parents: Array, keep: float, streams: Array, redraw: Array) -> None:
    for row in range(len(parents)):
        if parents[row]:
            for c in range(redraw.shape[1]):
                redraw[row, c] = uniform(streams, row) >= keep


def stepped_choices(space: Space) -> Array:
    """Return a mask of the ordered choices that move by steps. In a short list, all are near."""
    mask: Array = space.ordered & (space.is_range | (space.sizes > FEW))
    return mask


class Edits(NamedTuple):
    sizes: Array
    offsets: Array
    ranks: Array
    by_rank: Array
    stepped: Array
    choices: Array  # A choice appears once for each other value that an edit can give it.

    @staticmethod
    def of(space: Space) -> "Edits":
        stepped = stepped_choices(space)
        counts = np.where(stepped, np.minimum(space.sizes - 1, STEP_WEIGHT), space.sizes - 1)
        choices = np.repeat(np.arange(len(counts)), counts)
        return Edits(space.sizes, space.offsets, space.ranks, space.by_rank, stepped, choices)


@inner
def nearby(streams: Array, row: int, rank: int, size: int) -> int:
    """Return another rank, by a normal step that turns back at the ends."""
    step = normal(streams, row) * SPREAD * (size - 1)
    whole = max(1, int(abs(step) + 0.5)) * (1 if step > 0 else -1)
    moved = min(max(rank + whole, 0), size - 1)
    return moved if moved != rank else min(max(rank - whole, 0), size - 1)


@inlined
def edit(edits: Edits, streams: Array, row: int, choices: Array) -> None:
    """Change one of `choices[row]`. Without stepped choices, every possible edit is as likely."""
    if len(edits.choices):
        c = edits.choices[below(streams, row, len(edits.choices))]
        if edits.stepped[c]:
            start = edits.offsets[c]
            rank = nearby(streams, row, edits.ranks[start + choices[row, c]], edits.sizes[c])
            choices[row, c] = edits.by_rank[start + rank]
        else:
            other = below(streams, row, edits.sizes[c] - 1)
            choices[row, c] = other + (other >= choices[row, c])
