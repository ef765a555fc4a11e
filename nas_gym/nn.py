"""Search your own PyTorch network, or a paper's cells. This needs the torch extra."""

from nas_gym.errors import require_extra

require_extra("nas_gym.nn", "torch", "torch")

from nas_gym.networks.cells import CellSpace, cells  # noqa: E402
from nas_gym.networks.declaring import choice, repeat, value  # noqa: E402
from nas_gym.networks.model_space import ModelSpace  # noqa: E402
from nas_gym.networks.supernet import Supernet  # noqa: E402

__all__ = ["CellSpace", "ModelSpace", "Supernet", "cells", "choice", "repeat", "value"]
