"""Gymnasium environments for neural architecture search. Importing the package registers them."""

import pkgutil
from typing import TYPE_CHECKING, Any

import gymnasium

from nas_gym.errors import ArgumentError, DataError, NASGymError, NASGymWarning, TrialError
from nas_gym.objective import ENTRY_POINTS, Objective, RunningTrial
from nas_gym.ranges import Float, Int
from nas_gym.tasks import ENVIRONMENTS
from nas_gym.version import __version__

if TYPE_CHECKING:
    from nas_gym.networks.building import to_torch

__all__ = [
    "ENV_IDS",
    "ArgumentError",
    "DataError",
    "Float",
    "Int",
    "NASGymError",
    "NASGymWarning",
    "Objective",
    "RunningTrial",
    "TrialError",
    "__version__",
    "register",
    "to_torch",
]
ENV_IDS = (*ENVIRONMENTS, "LearnToSearch-v0", "LearnToSearch-v1")


def register(id: str, task: Any, reduction: Any = "bandit", **arguments: Any) -> None:
    """Give a task an id, for `gymnasium.make`, `gymnasium.make_vec` and every command.

        register("Chain-v0", "my_module:Chain", length=6)

    Args:
        id: A new id, such as "Chain-v0".
        task: A `Task`, its class or an `Objective`, or best the name that imports one: then nothing
            loads until it is used.
        reduction: The environment's default reduction.
        **arguments: The defaults of the environment's other arguments.
    """
    gymnasium.register(
        id, **ENTRY_POINTS, kwargs={"task": task, "reduction": reduction, **arguments}
    )


def __getattr__(name: str) -> Any:
    """`to_torch` loads on first use, since it needs much that an import should not wait for."""
    if name != "to_torch":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return pkgutil.resolve_name("nas_gym.networks.building:to_torch")


for _id, _arguments in ENVIRONMENTS.items():
    register(_id, **_arguments)
gymnasium.register(
    "LearnToSearch-v0",
    entry_point="nas_gym.meta.env:LearnToSearchEnv",
    vector_entry_point="nas_gym.meta.env:LearnToSearchVectorEnv",
)
gymnasium.register(
    "LearnToSearch-v1",
    entry_point="nas_gym.meta.any_space:AnySpaceEnv",
    vector_entry_point="nas_gym.meta.any_space:AnySpaceVectorEnv",
)
