"""Gymnasium environments for neural architecture search. Importing the package registers them."""

import gymnasium

from nas_gym.errors import ArgumentError, DataError, NASGymError, TrialError
from nas_gym.objective import Objective

__version__ = "0.1.0"
__all__ = ["ENV_IDS", "ArgumentError", "DataError", "NASGymError", "Objective", "TrialError"]

_ENVIRONMENTS = {
    "CountSeq-v0": {"task": "count", "reduction": "bandit"},
    "NB101Bandit-v0": {"task": "nb101", "reduction": "bandit"},
    "NB101Editor-v0": {"task": "nb101", "reduction": "editor"},
    "NB101Tree-v0": {"task": "nb101", "reduction": "tree"},
    "NBGraph-v0": {"task": "graph", "reduction": "bandit"},
    "NASTable-v0": {"task": "table", "reduction": "bandit"},
    "TextClsWideDeep-v0": {"task": "text", "reduction": "bandit"},
}
ENV_IDS = tuple(_ENVIRONMENTS)

for _id, _arguments in _ENVIRONMENTS.items():
    # Entry points are strings, so that Numba loads with the first environment, not on import.
    gymnasium.register(
        _id,
        entry_point="nas_gym.env:NASEnv",
        vector_entry_point="nas_gym.vector_env:NASVectorEnv",
        kwargs=_arguments,
    )
