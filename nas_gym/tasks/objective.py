"""An `Objective` as a task."""

import copy
import inspect
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from nas_gym._core import checks
from nas_gym._core.calling import Caller
from nas_gym._core.choices import alternatives_of
from nas_gym._core.ranges import Ordered
from nas_gym._core.stored_values import storable, stored_name
from nas_gym.data.arrays import digest
from nas_gym.errors import ArgumentError
from nas_gym.fidelity import FidelitySpace, without_fidelity
from nas_gym.kernels.jit import Array
from nas_gym.objective import Objective
from nas_gym.space import Space
from nas_gym.task import TrainedTask, find_task

_REMEMBERED = 200_000


class ObjectiveTask(TrainedTask):
    """With `by_place`, each place in a list is a value of its own, named as format 1 named it.

    With `seed_by_place`, a trial's seed follows from the places of its values, as up to format 2.
    With `always_seeded`, it replaces even a value that `seed` has already, as up to format 3.
    """

    name = "objective"
    default_budget: ClassVar[dict[str, float]] = {"queries": 50}
    cost_unit = "the objective's unit"
    old_arguments: ClassVar[dict[int, dict[str, Any]]] = {
        1: {"by_place": True},
        2: {"seed_by_place": True},
        3: {"always_seeded": True},
    }

    def __init__(
        self,
        objective: str | Objective = "",
        time_limit: float | None = None,
        multi_fidelity: bool | None = None,
        by_place: bool = False,
        seed_by_place: bool = False,
        always_seeded: bool = False,
    ) -> None:
        found = find_task(objective) if isinstance(objective, str) else objective
        if not isinstance(found, Objective):
            checks.refuse(f"the task {objective}", "a nas_gym.Objective", found)
        if multi_fidelity is not None and multi_fidelity != bool(found.epochs):
            raise ArgumentError("an objective has a fidelity if it has epochs, and only then")
        self._by_place = by_place
        self._seed_by_place = seed_by_place
        self._seeded = found.seeded
        if always_seeded and "seed" not in found.choices:
            self._seeded = "seed" in inspect.signature(found.function).parameters
        self._search(found)
        self.default_known = tuple(found.known)
        self.uses_folders = found.takes_trial
        self.minimise, self.worst = found.minimise, found.worst
        self.title = found.title
        self.time_limit = (
            found.time_limit if time_limit is None else checks.positive("time_limit", time_limit)
        )
        named = {
            name: repr(values)
            if isinstance(values, Ordered)
            else (list(map(stored_name, values)) if by_place else storable(values))
            for name, values in found.choices.items()
        }
        self.protocol = {"choices": named, "minimise": self.minimise, "code": found.code_checksum()}
        if found.conditions:
            self.protocol["conditions"] = {
                name: _named_alternatives(ways)
                for name, ways in alternatives_of(found.conditions).items()
            }
        if found.epochs:
            self.protocol["epochs"] = found.epochs
            self.cost_unit = "epochs, or the objective's unit"

    def _search(self, objective: Objective) -> None:
        self._objective = objective
        self._answers: dict[tuple[str, int], float] = {}  # Of the `known` functions, by key.
        self.trainer = self._caller = Caller(objective, self._seeded)
        rules = (objective.conditions, objective.allowed)
        self.space = Space(objective.choices, *rules, merge_repeats=not self._by_place)
        if objective.epochs:
            self.space = FidelitySpace(self.space, range(1, objective.epochs + 1))

    def including(self, values: Mapping[str, Iterable[Any]]) -> "ObjectiveTask":
        """Return the task with those values in its ranges: see `Objective.including`."""
        wider = copy.copy(self)
        wider._search(self._objective.including(values))
        return wider

    def knowable(self) -> Sequence[str]:
        return self.default_known

    def known_metrics(self, architectures: Array, names: Sequence[str]) -> Array:
        space = without_fidelity(self.space)
        if len(self._answers) > _REMEMBERED:
            self._answers.clear()
        found = np.empty((len(architectures), len(names)))
        for row, key in enumerate(space.keys(architectures).tolist()):
            for column, name in enumerate(names):
                if (name, key) not in self._answers:
                    self._answers[name, key] = self._objective.known_value(name, architectures[row])
                found[row, column] = self._answers[name, key]
        return found

    def seed_key(self, choices: list[int], key: int) -> int:
        if self._seed_by_place:
            return key
        values = self._objective.rules.values_of(choices[: len(self._objective.choices)])
        named = [(k, stored_name(v)) for k, v in sorted(values.items()) if v is not None]
        return int(digest(json.dumps(named))[:16], 16)

    def release(self) -> None:
        self._caller.release()


def _named_alternatives(ways: list[Mapping[str, Any]]) -> Any:
    named = [{parent: _named(wanted) for parent, wanted in way.items()} for way in ways]
    return named if len(named) > 1 else named[0]


def _named(wanted: Any) -> Any:
    if isinstance(wanted, Ordered | range):
        return repr(wanted)
    listed = wanted if isinstance(wanted, list | tuple | set) else [wanted]
    return sorted(map(stored_name, listed), key=repr)
