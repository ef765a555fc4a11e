"""Gymnasium environments for neural architecture search. Importing the package registers them."""

import gymnasium

from nas_gym.errors import ArgumentError, DataError, NASGymError, TrialError
from nas_gym.objective import Objective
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
]

ENV_IDS = tuple(ENVIRONMENTS)

for _id, _arguments in ENVIRONMENTS.items():
    # Entry points are strings, so that Numba loads with the first environment, not on import.
    gymnasium.register(
        _id,
        entry_point="nas_gym.env:NASEnv",
        vector_entry_point="nas_gym.vector_env:NASVectorEnv",
        kwargs=_arguments,
    )
