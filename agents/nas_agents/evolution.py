"""Regularized evolution, with the mutation of either paper."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nas_agents.base import base_of
from nas_agents.parts.population import (
    Population,
    PopulationSettings,
    flag_for_resampling,
    populations_that_fit,
)
from nas_agents.proposing import Proposer, ProposingAgent
from nas_gym import checks
from nas_gym.kernels.jit import Array, kernel
from nas_gym.kernels.streams import below
from nas_gym.space import Space


class Evolution(ProposingAgent):
    """Mutate the winner of a tournament, and drop the oldest of the population."""

    name = "evolution"

    @dataclass(frozen=True)
    class Settings(PopulationSettings):
        # "edit": one editor action (reductions paper, A.4).
        # "resample": keep each choice, or draw it uniformly (Evo-NAS paper, 5.1).
        mutation: str = "resample"

        def __post_init__(self) -> None:
            super().__post_init__()
            checks.one_of("mutation", self.mutation, ("edit", "resample"))

    def _defaults(self, base: Any) -> dict[str, Any]:
        text = base.task_name == "text"
        usual = "resample" if text or base.task_name == "count" else "edit"
        if self._given.get("mutation", usual) == "resample":
            return {"keep": 0.5} if text else {}
        # The reductions paper's population would not fill within the other tasks' usual budgets.
        size = self._given.get("population", 100 if base.task_name in ("nb101", "count") else 20)
        sizes = {"population": size, "initial": size, "tournament": 10}
        return {"mutation": "edit", "fresh": 0.05, **sizes}

    def searches_at_once(self, env: Any) -> int:
        return min(256, populations_that_fit(base_of(env).search_space, self.settings(env)))

    def proposer(self, space: Space, seeds: Sequence[int], settings: Any) -> Proposer:
        return _Breeder(space, seeds, settings)


class _Breeder(Proposer):
    def __init__(self, space: Space, seeds: Sequence[int], settings: Evolution.Settings) -> None:
        self._population = Population(space, seeds, settings)
        self._settings, self._sizes = settings, space.sizes
        # A choice appears once for each other value that an edit can give it.
        self._edits = np.repeat(np.arange(len(space.sizes)), space.sizes - 1)
        self._redraw = np.zeros(self._population.choices.shape, np.bool_)

    def ask(self, active: Array) -> Array:
        population = self._population
        population.select(active)
        parents, streams, choices = population.parents, population.streams, population.choices
        if self._settings.mutation == "edit":
            _edit(parents, self._edits, self._sizes, streams, choices)
        else:
            flag_for_resampling(parents, float(self._settings.keep), streams, self._redraw)
            _resample(parents, self._redraw, self._sizes, streams, choices)
        return choices

    def tell(self, reward: Array, info: dict[str, Any]) -> None:
        self._population.add(info["valid"], info["choices"], reward)


@kernel
def _edit(parents: Array, edits: Array, sizes: Array, streams: Array, choices: Array) -> None:
    """Apply one of the edits that change the parent, uniformly."""
    for row in range(len(parents)):
        if parents[row] and len(edits):
            c = edits[below(streams, row, len(edits))]
            other = below(streams, row, sizes[c] - 1)
            choices[row, c] = other + (other >= choices[row, c])


@kernel
def _resample(parents: Array, redraw: Array, sizes: Array, streams: Array, choices: Array) -> None:
    for row in range(len(parents)):
        if parents[row]:
            for c in range(len(sizes)):
                if redraw[row, c]:
                    choices[row, c] = below(streams, row, sizes[c])
