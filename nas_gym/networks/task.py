"""The objective of a model space, as a task."""

import copy
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from nas_gym.errors import ArgumentError
from nas_gym.goals import Goal
from nas_gym.kernels.jit import Array
from nas_gym.networks.kinds import KINDS
from nas_gym.objective import Objective
from nas_gym.outcome import Outcome, Trial
from nas_gym.protocol import SCORED_WITH
from nas_gym.space import INVALID, Space
from nas_gym.trials.objective_task import ObjectiveTask

_ALWAYS_MEASURED = ("parameters", "flops")
_PROXIES = ("synflow", "naswot")


class ModelObjective(Objective):
    """An objective whose `known` functions are called only as far as a search needs them.

    Attributes:
        always_known: The names of those that are known unless a search's `known=` names others.
        cell: If the first choices are a ready cell's, its name.
        shares_weights: Whether the scores are a supernet's.
    """

    always_known: Sequence[str] = ()
    cell: str | None = None
    shares_weights = False

    @property
    def task_name(self) -> str:
        return f"{__name__}:{'CellModelTask' if self.cell else 'ModelTask'}"


class ModelTask(ObjectiveTask):
    """A limit makes its metric known. Other metrics that a search names are measured of trials."""

    old_arguments: ClassVar[dict[int, dict[str, Any]]] = {}
    _objective: ModelObjective

    def __init__(
        self,
        objective: str | Objective = "",
        time_limit: float | None = None,
        multi_fidelity: bool | None = None,
    ) -> None:
        super().__init__(objective, time_limit, multi_fidelity)
        self.known_in_limits = self.default_known
        self.default_known = self._objective.always_known
        self._measured = list(dict.fromkeys([*self.default_known, *_ALWAYS_MEASURED]))
        if self._objective.cell:
            self.protocol["cell"] = self._objective.cell
        if self._objective.shares_weights:
            self.protocol[SCORED_WITH] = "shared weights"

    def measuring(self, goal: Goal, known: Collection[str]) -> Self:
        for name in _PROXIES:
            if name in goal.objectives and name not in goal.maximised:
                raise ArgumentError(f"a higher {name} is better: in objectives, write max:{name}")
        names = [*known, *goal.names]
        added = [name for name in self.knowable() if name in names and name not in self._measured]
        if not added:
            return self
        task = copy.copy(self)
        task._measured = [*self._measured, *added]
        return task

    def completed(self, trial: Trial, outcome: Outcome) -> Outcome:
        """A metric that the trial reports under one of our names is its own to give."""
        completed = super().completed(trial, outcome)
        own = {k: v for k, v in outcome.metrics.items() if k not in self.default_known}
        return replace(completed, metrics=completed.metrics | own)

    @classmethod
    def label(cls, name: str, protocol: Mapping[str, Any]) -> str:
        if name == "score" and SCORED_WITH in protocol:
            return "score with shared weights"
        return super().label(name, protocol)


class CellModelTask(ModelTask):
    """Its first choices are those of a ready cell."""

    marks_inactive = True

    def _space_of(self, objective: Objective) -> Space:
        assert self._objective.cell
        return _WithCell(KINDS[self._objective.cell].space(), objective)

    @classmethod
    def notation(cls, choices: Sequence[int], protocol: Mapping[str, Any]) -> str | None:
        kind = KINDS[protocol["cell"]]
        return kind.notation(choices[: len(kind.choices)])

    @classmethod
    def draw(cls, choices: Sequence[int], protocol: Mapping[str, Any]) -> Array:
        kind = KINDS[protocol["cell"]]
        return kind.draw(choices[: len(kind.choices)])

    @classmethod
    def describe(cls, choices: Sequence[int], protocol: Mapping[str, Any]) -> str:
        kind = KINDS[protocol["cell"]]
        shown = cls.shown(choices, protocol)
        others = [f"{name}  {value}" for name, value in shown.items() if name not in kind.choices]
        return "\n".join([kind.describe(choices[: len(kind.choices)]), *others])


class _WithCell(Space):
    """A cell's choices under the cell's rules, and then an objective's others.

    Of equal cells, one answers for all, so a record names the very network that was trained.
    """

    snaps = True

    def __init__(self, cell: Space, objective: Objective) -> None:
        ordered = dict(zip(cell.names, cell.ordered.tolist(), strict=True))
        super().__init__(objective.choices, objective.conditions, objective.allowed, True, ordered)
        self.has_masks = cell.has_masks
        self._cell = cell
        self._length = len(cell.sizes)

    def _cells(self, choices: Array) -> Array:
        return np.ascontiguousarray(choices[:, : self._length], np.int64)

    def _snapped_cells(self, choices: Array) -> tuple[Array, Array]:
        """Return a copy in which each valid cell is the one that answers it, and those rows."""
        cells, keys = self._cell.answers(self._cells(choices))
        valid = keys != INVALID
        snapped = choices.copy()
        snapped[valid, : self._length] = cells[valid]
        return snapped, valid

    def identify(self, choices: Array, rows: Array, keys: Array) -> None:
        snapped, valid = self._snapped_cells(choices)
        super().identify(snapped, rows & valid, keys)

    def snap(self, choices: Array, rows: Array) -> None:
        choices[rows] = self._snapped_cells(choices[rows])[0]

    def canonical(self, choices: Array) -> Array:
        return super().canonical(self._snapped_cells(choices)[0])

    def possible(self, partial: Array) -> Array:
        mask = super().possible(partial)
        mask[:, : self.offsets[self._length]] = self._cell.possible(self._cells(partial))
        return mask

    def _draw(self, streams: Array, rows: Array, choices: Array) -> None:
        self._draw_without_masks(streams, rows, choices)
        cells = self._cells(choices)
        self._cell.sample(streams, rows, cells)
        choices[:, : self._length] = cells

    def features(self, choices: Array) -> list[Array]:
        return self._cell.features(self._cells(choices))

    def graph(self, choices: Array) -> dict[str, Array]:
        return self._cell.graph(self._cells(choices))

    def paths(self, choices: Array) -> Array | None:
        """They would hide the other choices, so a space with any has none."""
        return self._cell.paths(choices) if len(self.sizes) == self._length else None
