"""Gymnasium environments for neural architecture search. Importing the package registers them."""

from typing import Any

import gymnasium

from nas_gym.errors import ArgumentError, DataError, NASGymError, TrialError
from nas_gym.objective import ENTRY_POINTS, Objective
from nas_gym.ranges import Float, Int
from nas_gym.tasks import ENVIRONMENTS

__version__ = "0.1.0"
__all__ = [
    "ENV_IDS",
    "ArgumentError",
    "DataError",
    "Float",
    "Int",
    "NASGymError",
    "Objective",
    "TrialError",
    "register",
]
ENV_IDS = tuple(ENVIRONMENTS)


def register(id: str, task: Any, reduction: Any = "bandit", **arguments: Any) -> None:
    """Give a task an id, for `gymnasium.make`, `gymnasium.make_vec` and every command.

    >>> register("Chain-v0", "my_module:Chain", length=6)

    `task` is a `Task`, its class or an `Objective`, or best the name that imports one: then nothing
    loads until it is used. `reduction` and `arguments` are the environment's defaults.
    """
    gymnasium.register(
        id, **ENTRY_POINTS, kwargs={"task": task, "reduction": reduction, **arguments}
    )


for _id, _arguments in ENVIRONMENTS.items():
    register(_id, **_arguments)
