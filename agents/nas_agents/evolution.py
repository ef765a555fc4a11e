"""Regularized evolution (Real et al., 2018), with the mutation of either paper.

parent = the best of `tournament` members, drawn from the latest `population` valid proposals
child  = the parent with one choice changed, or with each redrawn unless it is kept
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from nas_agents.base import Problem, problem_of
from nas_agents.breeding import Edits, Population, PopulationSettings, edit, nearby
from nas_agents.proposing import Proposer, ProposingAgent
from nas_gym import checks
from nas_gym.kernels.jit import Array, hot_kernel
from nas_gym.kernels.streams import below
from nas_gym.space import Space


@dataclass(frozen=True)
class EvolutionSettings(PopulationSettings):
    # "edit": one editor action (reductions paper, A.4).
    # "resample": keep each choice, or draw it again (Evo-NAS paper, 5.1).
    mutation: str = "resample"

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.one_of("mutation", self.mutation, ("edit", "resample"))


_EDIT = {"population": 100, "tournament": 10, "fresh": 0.05}  # Reductions paper, A.4.
# The best of the grid in benchmarks/quality/evolution.py.
_TUNED = {"population": 50, "tournament": 100, "initial": 10, "fresh": 0.05}


class Evolution(ProposingAgent[EvolutionSettings]):
    """Mutate the winner of a tournament, and drop the oldest of the population."""

    name = "evolution"
    keeps_arrays = False
    Settings = EvolutionSettings
    # For each mutation, with the default one first.
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "default": {"edit": _TUNED, "resample": {}},
        "reductions": {"edit": _EDIT, "resample": {}},
        "evo-nas-count": {"resample": {}, "edit": _EDIT},
        "evo-nas-text": {"resample": {"keep": 0.5}, "edit": _TUNED},
    }

    def _read_preset(self, preset: Mapping[str, Any], problem: Problem) -> Mapping[str, Any]:
        mutation = self._given.get("mutation", next(iter(preset)))
        row = {"mutation": mutation, **preset[mutation]}
        if mutation == "edit":
            row.setdefault("initial", self._given.get("population", row["population"]))
        return row

    def searches_at_once(self, env: Any) -> int:
        return min(256, self.settings(env).searches_that_fit(problem_of(env).space))

    def proposer(
        self, problem: Problem, seeds: Sequence[int], settings: EvolutionSettings
    ) -> Proposer:
        return _Breeder(problem.space, seeds, settings)


class _Breeder(Proposer):
    def __init__(self, space: Space, seeds: Sequence[int], settings: EvolutionSettings) -> None:
        self._population = Population(space, seeds, settings)
        self._resamples = settings.mutation == "resample"
        self._edits = Edits.of(space)
        self._sizes = space.sizes
        self._ranges = space.ordered & space.is_range  # The paper draws a list's value anew.

    def ask(self, active: Array) -> Array:
        population = self._population
        population.select(active)
        children = population.parents, population.streams, population.choices
        if self._resamples:
            _resample(population.redraw_mask(), self._sizes, self._ranges, *children)
        else:
            _edit(self._edits, *children)
        return population.choices

    def tell(self, reward: Array, info: dict[str, Any]) -> None:
        self._population.add(info["valid"], info["choices"], reward)


@hot_kernel
def _edit(edits: Edits, rows: Array, streams: Array, choices: Array) -> None:
    for row in range(len(rows)):
        if rows[row]:
            edit(edits, streams, row, choices)


@hot_kernel
def _resample(
    redraw: Array, sizes: Array, ranges: Array, rows: Array, streams: Array, choices: Array
) -> None:
    for row in range(len(rows)):
        if rows[row]:
            for c in range(len(sizes)):
                if redraw[row, c] and ranges[c]:
                    choices[row, c] = nearby(streams, row, choices[row, c], sizes[c])
                elif redraw[row, c]:
                    choices[row, c] = below(streams, row, sizes[c])
