"""Each agent's scores are kept in a file, so that a long measurement can be stopped and go on."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


def kept(folder: Path, name: str, measure: Callable[[], Any]) -> Floats:
    """What `measure` returns, or returned in an earlier run with that folder."""
    path = folder / f"{name}.npy"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        np.save(path, np.array(measure(), float))
    found: Floats = np.load(path)
    return found


def mean(values: Floats, digits: int = 3) -> str:
    """The mean over seeds, with twice its standard error."""
    error = 2 * values.std(ddof=1) / np.sqrt(len(values))
    return f"{values.mean():.{digits}f} ± {error:.{digits}f}"
