"""An `Objective` as a task."""

from collections.abc import Mapping
from typing import Any, ClassVar

from nas_gym._core import checks
from nas_gym._core.calling import Caller
from nas_gym._core.choices import alternatives_of
from nas_gym._core.ranges import Ordered
from nas_gym._core.stored_values import storable, stored_name
from nas_gym.errors import ArgumentError
from nas_gym.fidelity import FidelitySpace
from nas_gym.objective import Objective
from nas_gym.space import Space
from nas_gym.task import TrainedTask, find_task


class ObjectiveTask(TrainedTask):
    """With `by_place`, each place in a list is a value of its own, named as format 1 named it."""

    name = "objective"
    default_budget: ClassVar[dict[str, float]] = {"queries": 50}
    cost_unit = "the objective's unit"

    def __init__(
        self,
        objective: str | Objective = "",
        time_limit: float | None = None,
        multi_fidelity: bool | None = None,
        by_place: bool = False,
    ) -> None:
        found = find_task(objective) if isinstance(objective, str) else objective
        if not isinstance(found, Objective):
            checks.refuse(f"the task {objective}", "a nas_gym.Objective", found)
        if multi_fidelity is not None and multi_fidelity != bool(found.epochs):
            raise ArgumentError("an objective has a fidelity if it has epochs, and only then")
        self.trainer = self._caller = Caller(found)
        self.space = Space(found.choices, found.conditions, found.allowed, not by_place)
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
            self.space = FidelitySpace(self.space, range(1, found.epochs + 1))
            self.protocol["epochs"], self.cost_unit = (
                found.epochs,
                "epochs, or the objective's unit",
            )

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
