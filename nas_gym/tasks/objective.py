"""An `Objective` as a task."""

import pkgutil

from nas_gym import checks
from nas_gym.errors import ArgumentError
from nas_gym.objective import Objective
from nas_gym.search.about import stored_name
from nas_gym.space import Space
from nas_gym.task import TrainedTask


class ObjectiveTask(TrainedTask):
    name = "objective"
    default_budget = {"queries": 50}  # noqa: RUF012
    cost_unit = "the objective's unit"

    def __init__(self, objective: str | Objective = "", time_limit: float | None = None) -> None:
        found: object = objective
        if isinstance(objective, str):
            try:
                found = pkgutil.resolve_name(objective)
            except Exception as error:  # Whatever the user's module raises as it loads.
                cause = f"{type(error).__name__}: {error}"
                raise ArgumentError(f"cannot load the task {objective}: {cause}") from error
        if not isinstance(found, Objective):
            checks.refuse(f"the task {objective}", "a nas_gym.Objective", found)
        self.trainer, self.space, self.minimise = found, Space(found.choices), found.minimise
        self.time_limit = (
            found.time_limit if time_limit is None else checks.positive("time_limit", time_limit)
        )
        listed = {name: list(map(stored_name, values)) for name, values in found.choices.items()}
        self.protocol = {
            "choices": listed,
            "minimise": self.minimise,
            "code": found.code_checksum(),
        }
